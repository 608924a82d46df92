//! The software PMU. Each tick of a timer wakes a worker that takes the thread's CPU, and runs ahead
//! of the thread in an emulator. The thread is never traced, signalled or written to.
//!
//! ```text
//! timer -> ring -> a worker on each CPU -> bursts -> drain -> writer -> samples
//! ```

mod call_stack;
mod calls;
mod figures;
mod holds;
mod mappings;
mod pace;
mod preconditions;
mod samples;
mod spaces;
mod thread;
mod ticks;
mod worker;

pub use figures::Figures;
pub(crate) use preconditions::check_system;
pub(crate) use samples::BurstEncoder;
pub(crate) use worker::{Burst, Output};

use std::collections::BTreeSet;
use std::io::{self, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};

use skidless_perfdata::{AttrFlags as F, Event, Events};
use skidless_pmu::software::Product;
use skidless_pmu::{Plan, Ticks};

use crate::attach::{Attached, Instance, Opener};
use crate::error::Context;
use crate::heap::HeapRings;
use crate::ring::ring_for_ticks;
use crate::system::lock;
use crate::{Error, Options, Target};
use pace::Pace;
use ticks::TickRings;
use worker::Shared;

/// Dropping it ends the workers. They are not joined, since one may be reading a page that is stuck
/// on its way from a disk.
pub(crate) struct SoftwarePmu {
    shared: Arc<Shared>,
    timers: Mutex<Timers>,
    _end: PipeWriter,
}

/// The instances of [`Ticks::events`].
struct Timers {
    instances: Vec<Instance>,
    /// The event whose turn it is.
    current: usize,
    last: usize,
    is_enabled: bool,
}

impl Timers {
    fn apply(&self) -> Result<(), Error> {
        let mut active = self.instances.iter().filter(|it| it.event <= self.current);
        active
            .try_for_each(|instance| instance.descriptor.set_enabled(self.is_enabled))
            .context("start or stop the software PMU's timer")
    }
}

impl SoftwarePmu {
    /// `None` if the plan is not for it.
    pub fn start(
        plan: &Plan,
        opener: &Opener<'_>,
        options: &Options,
        heap: Option<&HeapRings>,
    ) -> Result<Option<Self>, Error> {
        let Some(ticks) = &plan.ticks else { return Ok(None) };
        preconditions::check(options, opener.workload)?;
        let attached = opener.attach(&ticks.events, &[]);
        let instances = attached.map_err(|it| opener.explain(&ticks.events, &it))?.instances;
        let rings = connect(plan, ticks, &instances, options)?;
        let wakeups = rings.wakeups().context("share a ring")?;
        let (end, _end) = io::pipe().context("make a pipe")?;
        let products = plan.events.iter().filter_map(|it| Some((Product::of(&it.attr)?, it.attr)));
        let products = Vec::from_iter(products);
        let shared = Arc::new(Shared {
            output: Arc::new(Mutex::new(Output::new(Figures::new(&products)))),
            products,
            is_sparing: ticks.is_sparing,
            rings: Mutex::new(rings),
            pace: Pace::new().context("make an eventfd")?,
            heap: heap.map(HeapRings::share_with_bursts),
            end,
        });
        for (cpu, wakeup) in wakeups {
            let (shared, real_time) = (Arc::clone(&shared), options.real_time);
            let thread = std::thread::Builder::new().name(format!("software-pmu/{cpu}"));
            thread
                .spawn(move || worker::run(&shared, cpu, &wakeup, real_time))
                .context("start a thread")?;
        }
        let is_enabled = ticks.events[0].attr.flags.contains(F::ENABLE_ON_EXEC);
        let timers = Timers { instances, current: 1, last: ticks.events.len() - 1, is_enabled };
        Ok(Some(Self { shared, timers: Mutex::new(timers), _end }))
    }

    pub fn output(&self) -> Arc<Mutex<Output>> {
        Arc::clone(&self.shared.output)
    }

    pub fn set_enabled(&self, is_enabled: bool) -> Result<(), Error> {
        // While they were off, no change was reported.
        lock(&self.shared.rings).forget_all();
        let mut timers = lock(&self.timers);
        timers.is_enabled = is_enabled;
        timers.apply()
    }

    /// Call it when this is readable. The kernel changes no period of an event that a thread has
    /// inherited, so each pace has an event of its own.
    pub fn keep_pace(&self) -> Result<(), Error> {
        let mut timers = lock(&self.timers);
        let Timers { instances, current, last, .. } = &mut *timers;
        let Some(ended) = self.shared.pace.take_ended().filter(|_| current != last) else {
            return Ok(());
        };
        *current = (1 + ended).min(*last);
        instances.retain(|instance| !(1..*current).contains(&instance.event));
        timers.apply()
    }

    /// No burst is added after this.
    pub fn close(&self) {
        // An error leaves a timer running until the recorder ends, a moment later.
        let _ = self.set_enabled(false);
        lock(&self.shared.output).is_closed = true;
    }

    /// The totals since the recording began. The first of its events is the ordinary timer.
    pub fn figures(&self, attached: &Attached) -> Figures {
        let timers = attached.instances.iter().filter(|instance| instance.event == 0);
        let counts = timers.filter_map(|timer| timer.descriptor.read().ok()?.first().copied());
        let mut figures = lock(&self.shared.output).figures.clone();
        figures.cpu_time = counts.sum();
        figures
    }
}

impl AsFd for SoftwarePmu {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.shared.pace.as_fd()
    }
}

/// Maps a ring for each CPU, and sends the timers' records there.
fn connect(
    plan: &Plan,
    ticks: &Ticks,
    instances: &[Instance],
    options: &Options,
) -> Result<TickRings, Error> {
    let mut rings = Vec::new();
    for cpu in BTreeSet::from_iter(instances.iter().filter_map(|it| it.cpu)) {
        let ring = ring_for_ticks(cpu, plan.clock())
            .context("map the software PMU's ring within the limit of `ulimit -l`")?;
        for instance in instances.iter().filter(|it| it.cpu == Some(cpu)) {
            match instance.descriptor.redirect(&ring.owner) {
                // Its thread has ended.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                result => result.context("connect an event to its ring")?,
            }
        }
        rings.push((cpu, ring));
    }
    let events = ticks.events.iter().map(|it| Event { attr: it.attr, ids: Vec::new(), name: None });
    let mut events = Vec::from_iter(events);
    instances.iter().for_each(|instance| events[instance.event].ids.push(instance.id));
    let events = Events::new(events).map_err(io::Error::other).context("lay out the events")?;
    let sees_all_threads =
        !options.request.no_inherit && !matches!(options.target, Target::Threads(_));
    Ok(TickRings::new(rings, events, ticks.branches.clone(), sees_all_threads))
}
