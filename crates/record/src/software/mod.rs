//! The software PMU. A timer names a thread, which is stopped while an emulator runs ahead of it.
//!
//! ```text
//! timer -> ring -> watch (ticks, mappings) -> a worker on each CPU -> samples -> drain
//! ```

mod admission;
mod figures;
mod gate;
mod mappings;
mod pace;
mod products;
mod samples;
mod seat;
mod thread;
mod watch;
mod worker;

pub use figures::Figures;

use std::collections::BTreeSet;
use std::io::{self, PipeReader, PipeWriter};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use skidless_perfdata::{Attr, AttrFlags as F, EventType, SampleType as S};
use skidless_pmu::Plan;
use skidless_pmu::software::Product;

use crate::attach::Attached;
use crate::error::Doing;
use crate::ring::Rings;
use crate::system::signals::Signals;
use crate::{Error, Options, Target};
pub(crate) use admission::check_system;
use gate::Gate;
use pace::Pace;
use watch::Watch;

const INSTRUCTION_POINTER: u64 = 1 << 8;

/// What is opened in the place of an event of the software PMU.
pub(crate) fn timer_attr(event: &Attr) -> Attr {
    Attr {
        kind: EventType::SOFTWARE,
        sample_period: event.sample_period,
        // The registers tell a 32-bit thread before it is stopped.
        sample_type: S::IDENTIFIER | S::TID | S::TIME | S::CPU | S::REGS_USER,
        sample_regs_user: INSTRUCTION_POINTER,
        read_format: event.read_format,
        flags: event.flags | F::MMAP | F::MMAP2 | F::MMAP_DATA | F::COMM | F::COMM_EXEC | F::TASK,
        wakeup_events: 1,
        clockid: event.clockid,
        ..Attr::default()
    }
}

/// Samples that wait for the drain.
pub(crate) type Made = Arc<Mutex<Vec<u8>>>;

/// What the workers share.
struct Shared {
    /// Of the file's event.
    attr: Attr,
    product: Product,
    /// The workload.
    child: Option<i32>,
    watch: Mutex<Watch>,
    figures: Mutex<Figures>,
    pace: Mutex<Pace>,
    made: Made,
    gate: Gate,
    /// Readable once the recording is over.
    end: PipeReader,
}

/// A worker that panics lets its thread go, and leaves nothing half done that others rely on.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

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
        admission::check(options, child)?;
        signals.prepare_for_pauses().doing("take over signals")?;
        let rings = std::mem::take(&mut rings.samples);
        let bells: io::Result<Vec<_>> = rings.iter().map(|ring| ring.owner.try_clone()).collect();
        let sees_all_threads =
            attr.flags.contains(F::INHERIT) && !matches!(options.target, Target::Threads(_));
        let (end, _end) = io::pipe().doing("make a pipe")?;
        let may_stretch = product.may_stretch(&attr);
        let shared = Arc::new(Shared {
            attr,
            product,
            child,
            watch: Mutex::new(Watch::new(rings, &timer_attr(&attr), sees_all_threads)),
            figures: Mutex::new(Figures::new(product, attr.sample_period)),
            pace: Mutex::new(Pace::new(may_stretch.then_some(attr.sample_period))),
            made: Made::default(),
            gate: Gate::default(),
            end,
        });
        let cpus = BTreeSet::from_iter(attached.instances.iter().filter_map(|it| it.cpu));
        for (cpu, bell) in cpus.into_iter().zip(bells.doing("share a ring")?) {
            let (shared, real_time) = (Arc::clone(&shared), options.real_time);
            let thread = std::thread::Builder::new().name(format!("software-pmu/{cpu}"));
            thread
                .spawn(move || worker::run(&shared, cpu, &bell, real_time))
                .doing("start a thread")?;
        }
        Ok(Some(Self { shared, _end }))
    }

    pub fn made(&self) -> Made {
        Arc::clone(&self.shared.made)
    }

    /// Call it before the timer is enabled: until then, it has reported no mappings.
    pub fn forget_mappings(&self) {
        lock(&self.shared.watch).forget_all();
    }

    /// Returns once no thread is stopped. None is, until [`Self::go_on`].
    pub fn hold(&self) {
        self.shared.gate.close();
    }

    pub fn go_on(&self) {
        self.shared.gate.open();
    }

    /// Since the recording began.
    pub fn figures(&self, attached: &Attached) -> Figures {
        let timers = attached.instances.iter().filter(|instance| instance.event == 0);
        let counts = timers.filter_map(|timer| timer.descriptor.read().ok()?.first().copied());
        let mut figures = lock(&self.shared.figures).clone();
        figures.cpu_time = counts.sum();
        figures
    }
}
