//! Opening a plan's events on every thread and CPU that they cover.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::sync::Arc;

use foldhash::HashSet;
use rustix::process::Resource;
use skidless_perfdata::Attr;
use skidless_pmu::{Fallbacks, Machine, Plan, PlannedEvent, Refusal, Request};

use crate::error::{Context, out_of_descriptors};
use crate::symbol_events::SymbolEvents;
use crate::system::event::{EventFd, Subject};
use crate::system::process::raise_limit;
use crate::{Error, Target};

/// An event on one thread or CPU, or on one pair of them.
pub(crate) struct Instance {
    /// The event's index in the plan.
    pub event: usize,
    pub tid: Option<i32>,
    pub cpu: Option<u32>,
    pub id: u64,
    pub descriptor: EventFd,
}

/// Opens events on a target's threads or CPUs.
pub(crate) struct Opener<'a> {
    pub machine: &'a Machine,
    pub target: &'a Target,
    /// The process that will execute the command.
    pub workload: Option<i32>,
    /// Open a thread's events once for each CPU, as the rings of inherited events need.
    pub for_each_cpu: bool,
    /// How often to list the target's threads.
    pub listings: usize,
    /// One for all events, or one for each as they were written.
    pub cgroups: &'a [Option<File>],
}

/// The kernel's answer for the event at an index.
pub(crate) struct Rejection(pub usize, pub io::Error);

#[derive(Default)]
pub(crate) struct Attached {
    pub instances: Vec<Instance>,
    /// Some thread may have its events twice: by inheritance, and from us.
    pub may_overlap: bool,
    /// Threads of the target's user that we may not watch.
    pub forbidden: usize,
    /// The real events behind the instances that are placeholders for an event on a symbol.
    pub symbol_events: Arc<SymbolEvents>,
}

impl Opener<'_> {
    /// Plans and opens a recording, and plans again while the kernel refuses an event that has a
    /// fallback. The request keeps the fallbacks that were taken.
    pub fn open_plan(
        &self,
        request: &mut Request,
        plan: impl Fn(&Request) -> Result<Plan, Refusal>,
    ) -> Result<(Plan, Attached), Refusal> {
        request.cpus = self.target.cpus();
        loop {
            let plan = plan(request)?;
            match try_breakpoints(&plan.events).and_then(|()| self.attach(&plan.events, &[])) {
                Ok(attached) => return Ok((plan, attached.unless_empty()?)),
                Err(rejection) => self.fall_back(&mut request.fallbacks, &plan, &rejection)?,
            }
        }
    }

    pub fn fall_back(
        &self,
        fallbacks: &mut Fallbacks,
        plan: &Plan,
        rejection: &Rejection,
    ) -> Result<(), Refusal> {
        let (Rejection(index, error), why) = (rejection, self.explain(&plan.events, rejection));
        if fallbacks.fall_back(&plan.events[*index], error, &why) { Ok(()) } else { Err(why) }
    }

    pub fn explain(&self, events: &[PlannedEvent], Rejection(index, error): &Rejection) -> Refusal {
        let PlannedEvent { attr, name, .. } = &events[*index];
        match error.raw_os_error() {
            Some(libc::EMFILE) => out_of_descriptors(),
            _ if let Some(refusal) = error.get_ref().and_then(|it| it.downcast_ref()) => {
                Refusal::clone(refusal)
            }
            _ => self.machine.explain(attr, error).of(format_args!("cannot open {name}")),
        }
    }

    fn cpus_of(&self, event: &PlannedEvent) -> Vec<Option<u32>> {
        let cpus = match self.target {
            // A process may map a file on one CPU and run it on another.
            Target::Cpus(cpus) if !event.is_side_band => cpus,
            Target::Cpus(_) => &self.machine.online_cpus,
            _ if self.for_each_cpu => &self.machine.online_cpus,
            _ => return vec![None],
        };
        let exists_on = |cpu: &&u32| event.cpus.as_ref().is_none_or(|own| own.contains(cpu));
        cpus.iter().filter(exists_on).map(|&cpu| Some(cpu)).collect()
    }

    /// Opens all events but those whose indices are `skipped`.
    ///
    /// A thread inherits events only if its parent had them when it was born, so threads that are
    /// born while we work have to be looked for again. Each listing is shorter than the last.
    pub fn attach(
        &self,
        events: &[PlannedEvent],
        skipped: &[usize],
    ) -> Result<Attached, Rejection> {
        let mut attached = Attached::default();
        if matches!(self.target, Target::Command | Target::Cpus(_)) {
            let tid = self.workload.filter(|_| *self.target == Target::Command);
            attached.instances = self.open_all(events, skipped, tid)?;
            return Ok(attached);
        }
        let mut seen = HashSet::default();
        for listing in 0..self.listings {
            let new =
                Vec::from_iter(self.target.threads().into_iter().filter(|&tid| seen.insert(tid)));
            if new.is_empty() {
                break;
            }
            attached.may_overlap = listing > 0;
            for tid in new {
                match self.open_all(events, skipped, Some(tid)) {
                    Ok(instances) => attached.instances.extend(instances),
                    Err(Rejection(_, error)) if error.raw_os_error() == Some(libc::ESRCH) => {}
                    Err(Rejection(_, error))
                        if error.kind() == io::ErrorKind::PermissionDenied
                            && matches!(self.target, Target::User(_)) =>
                    {
                        attached.forbidden += 1
                    }
                    Err(rejection) => return Err(rejection),
                }
            }
        }
        Ok(attached)
    }

    fn open_all(
        &self,
        events: &[PlannedEvent],
        skipped: &[usize],
        tid: Option<i32>,
    ) -> Result<Vec<Instance>, Rejection> {
        let (mut instances, mut group_start) = (Vec::<Instance>::new(), 0);
        for (index, event) in events.iter().enumerate() {
            if skipped.contains(&index) || event.is_made() || event.is_refused {
                continue;
            }
            if !event.is_member {
                group_start = instances.len();
            }
            let subject = tid.map_or_else(|| self.everyone_in_cgroup_of(event), Subject::Thread);
            for cpu in self.cpus_of(event) {
                let leader = instances[group_start..]
                    .iter()
                    .find(|leader| event.is_member && leader.cpu == cpu);
                let open = || {
                    EventFd::open(
                        &event.initial_attr(),
                        subject,
                        cpu,
                        leader.map(|leader| &leader.descriptor),
                    )
                };
                let descriptor = open().or_else(|error| match error.raw_os_error() {
                    Some(libc::EMFILE) if raise_limit(Resource::Nofile) => open(),
                    _ => Err(error),
                });
                let opened = descriptor.and_then(|descriptor| Ok((descriptor.id()?, descriptor)));
                let (id, descriptor) = opened.map_err(|error| Rejection(index, error))?;
                set_filter(event, &descriptor).map_err(|error| Rejection(index, error))?;
                instances.push(Instance { event: index, tid, cpu, id, descriptor });
            }
        }
        Ok(instances)
    }

    fn everyone_in_cgroup_of(&self, event: &PlannedEvent) -> Subject<'_> {
        let cgroup = self.cgroups.get(if self.cgroups.len() == 1 { 0 } else { event.position });
        match cgroup {
            Some(Some(folder)) if !event.is_side_band => Subject::Cgroup(folder.as_fd()),
            _ => Subject::Everyone,
        }
    }
}

/// The error holds a [`Refusal`], so that it is not taken for a failure to open the event.
fn set_filter(event: &PlannedEvent, descriptor: &EventFd) -> io::Result<()> {
    let Some(filter) = &event.filter else { return Ok(()) };
    descriptor.set_filter(filter).map_err(|error| {
        io::Error::other(Refusal::mistake(
            format!("the kernel refuses the filter `{filter}` for {}: {error}", event.name),
            "compare fields of its `format` file in tracefs with numbers or quoted text, as in \
             'count > 5 && comm ~ \"sh*\"'",
        ))
    })
}

/// Breakpoints on functions are set only once the program runs, which is too late to fall back. So
/// they are tried on our own thread first, all at once and without being started.
fn try_breakpoints(events: &[PlannedEvent]) -> Result<(), Rejection> {
    const EXECUTE: u32 = 4;
    const ANY_ADDRESS: u64 = 0x1_0000;
    let on_functions = events
        .iter()
        .enumerate()
        .filter(|(_, it)| it.symbol.is_some() && it.attr.bp_type == EXECUTE);
    let open = |(index, event): (usize, &PlannedEvent)| {
        let attr = Attr { config1: ANY_ADDRESS, ..event.attr };
        EventFd::open(&attr, Subject::Thread(0), None, None).map_err(|it| Rejection(index, it))
    };
    on_functions.map(open).collect::<Result<Vec<_>, _>>().map(drop)
}

impl Attached {
    pub fn unless_empty(self) -> Result<Self, Refusal> {
        if self.instances.is_empty() {
            let cause = "the target has no running thread that you may watch";
            return Err(Refusal::new(cause, "check that it still runs, and who owns it"));
        }
        Ok(self)
    }

    /// Starts or stops the groups whose leaders `chosen` accepts.
    pub fn set_enabled(
        &self,
        plan: &Plan,
        enabled: bool,
        chosen: impl Fn(&PlannedEvent) -> bool,
    ) -> Result<(), Error> {
        for (index, _) in plan.events.iter().enumerate().filter(|(_, event)| chosen(event)) {
            self.symbol_events.set_enabled(index, enabled);
        }
        let is_chosen = |instance: &&Instance| {
            let event = &plan.events[instance.event];
            !event.is_member && chosen(event)
        };
        let mut instances = self.instances.iter().filter(is_chosen);
        instances
            .try_for_each(|instance| instance.descriptor.set_enabled(enabled))
            .context("start or stop the events")
    }
}
