//! The software PMU. At each tick of a timer, the running thread is stopped while an emulator runs
//! ahead of it.
//!
//! ```text
//! timer -> ring -> ticks and mappings -> a worker on each CPU -> samples -> drain
//! ```

mod affinity;
mod burst_length;
mod figures;
mod mappings;
mod preconditions;
mod samplers;
mod samples;
mod stop_permits;
mod thread;
mod timer;
mod worker;

pub use figures::Figures;

use std::collections::BTreeSet;
use std::io::{self, PipeWriter};
use std::sync::{Arc, Mutex};

use skidless_perfdata::AttrFlags as F;
use skidless_pmu::Plan;
use skidless_pmu::software::Product;

use crate::attach::Attached;
use crate::error::Context;
use crate::ring::Rings;
use crate::system::lock;
use crate::system::signals::Signals;
use crate::{Error, Options, Target};
use burst_length::BurstLength;
pub(crate) use preconditions::check_system;
use stop_permits::StopPermits;
use timer::TimerRings;
use worker::Shared;

/// Dropping it ends the workers. They are not joined, since one may be waiting for a thread that
/// is stuck in the kernel; our exit lets that go.
pub(crate) struct SoftwarePmu {
    shared: Arc<Shared>,
    _end: PipeWriter,
}

impl SoftwarePmu {
    /// `None` if the plan is not for it. Takes the rings for samples, which hold its timer's ticks.
    pub fn start(
        plan: &Plan,
        attached: &Attached,
        rings: &mut Rings,
        options: &Options,
        (signals, child): (&Signals, Option<i32>),
    ) -> Result<Option<Self>, Error> {
        let attr = plan.events[0].attr;
        let Some(product) = Product::of(&attr) else { return Ok(None) };
        preconditions::check(options, child)?;
        signals.prepare_for_pauses().context("take over signals")?;
        let rings = std::mem::take(&mut rings.samples);
        let wakeups: io::Result<Vec<_>> = rings.iter().map(|ring| ring.owner.try_clone()).collect();
        let sees_all_threads =
            attr.flags.contains(F::INHERIT) && !matches!(options.target, Target::Threads(_));
        let (end, _end) = io::pipe().context("make a pipe")?;
        let may_stretch = product.may_stretch(&attr);
        let shared = Arc::new(Shared {
            attr,
            product,
            child,
            timer: Mutex::new(TimerRings::new(
                rings,
                &plan.events[0].initial_attr(),
                sees_all_threads,
            )),
            figures: Mutex::new(Figures::new(product, attr.sample_period)),
            burst_length: Mutex::new(BurstLength::new(may_stretch.then_some(attr.sample_period))),
            samples: Arc::default(),
            stop_permits: StopPermits::default(),
            end,
        });
        let cpus = BTreeSet::from_iter(attached.instances.iter().filter_map(|it| it.cpu));
        for (cpu, wakeup) in cpus.into_iter().zip(wakeups.context("share a ring")?) {
            let (shared, real_time) = (Arc::clone(&shared), options.real_time);
            let thread = std::thread::Builder::new().name(format!("software-pmu/{cpu}"));
            thread
                .spawn(move || worker::run(&shared, cpu, &wakeup, real_time))
                .context("start a thread")?;
        }
        Ok(Some(Self { shared, _end }))
    }

    pub fn samples(&self) -> Arc<Mutex<Vec<u8>>> {
        Arc::clone(&self.shared.samples)
    }

    /// Call it before the timer is enabled: until then, it has reported no mappings.
    pub fn forget_mappings(&self) {
        lock(&self.shared.timer).forget_all();
    }

    /// Waits until no thread is stopped, and stops no more until [`Self::resume`].
    pub fn suspend(&self) {
        self.shared.stop_permits.close();
    }

    pub fn resume(&self) {
        self.shared.stop_permits.open();
    }

    /// The totals since the recording began.
    pub fn figures(&self, attached: &Attached) -> Figures {
        let timers = attached.instances.iter().filter(|instance| instance.event == 0);
        let counts = timers.filter_map(|timer| timer.descriptor.read().ok()?.first().copied());
        let mut figures = lock(&self.shared.figures).clone();
        figures.cpu_time = counts.sum();
        figures
    }
}
