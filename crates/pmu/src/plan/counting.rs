//! Plans for counting.

use skidless_findings::Kind;
use skidless_perfdata::{Attr, EventType, ReadFormat};

use super::ladder::{Source, Step};
use super::resolve::{check_some_left, not_filtered};
use super::{Plan, PlannedEvent, Planner, Request};
use crate::syntax::Selector;
use crate::{Catalogue, EventGroup, EventSpec, Machine, Refusal, parse_events};

const USUAL_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,\
    cycles,instructions,branches,branch-misses";

/// What each `-d` adds.
const DETAILED_EVENTS: [&str; 3] = [
    "L1-dcache-loads,L1-dcache-load-misses,LLC-loads,LLC-load-misses",
    "L1-icache-loads,L1-icache-load-misses,dTLB-loads,dTLB-load-misses,iTLB-loads,iTLB-load-misses",
    "L1-dcache-prefetches,L1-dcache-prefetch-misses",
];

/// The software event that counts nothing.
const DUMMY: u64 = 9;

/// A time that `stat` reads from a clock or from the kernel's accounts, and shows as an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TimeEvent {
    Duration,
    User,
    System,
}

impl TimeEvent {
    /// Each with its name and description.
    pub const ALL: [(Self, &str, &str); 3] = [
        (Self::Duration, "duration_time", "elapsed nanoseconds (stat only)"),
        (Self::User, "user_time", "nanoseconds of CPU time in user mode (stat only)"),
        (Self::System, "system_time", "nanoseconds of CPU time in the kernel (stat only)"),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().find(|(_, known, _)| *known == name).map(|&(time, ..)| time)
    }

    fn of(spec: &EventSpec) -> Option<Self> {
        if let Selector::Name(name) = &spec.selector { Self::named(name) } else { None }
    }

    fn plan(self, spec: &EventSpec) -> Result<PlannedEvent, Refusal> {
        if spec.filter.is_some() {
            return Err(not_filtered().of(format_args!("cannot use {}", spec.text)));
        }
        Ok(PlannedEvent {
            name: spec.text.clone(),
            attr: Attr { kind: EventType::SOFTWARE, config: DUMMY, ..Attr::default() },
            unit: Some((1.0, "ns".to_owned())),
            time: Some(self),
            ..PlannedEvent::default()
        })
    }
}

/// Plans counters. A hardware event stays in the plan even if the machine has no PMU, so that it
/// can be reported as unsupported beside the others.
pub fn plan_counting(
    request: &Request,
    machine: &Machine,
    catalogue: &dyn Catalogue,
) -> Result<Plan, Refusal> {
    let mut groups = request.events.clone();
    if !request.no_usual_events {
        let usual = groups.is_empty().then_some(USUAL_EVENTS);
        for list in usual.into_iter().chain(DETAILED_EVENTS.into_iter().take(request.detail.into()))
        {
            groups.extend(parse_events(list)?);
        }
    }
    // Times alone need no permission to open events.
    let mut planner =
        match groups.iter().flat_map(|it| &it.events).all(|it| TimeEvent::of(it).is_some()) {
            true => Planner { request, machine, findings: Vec::new() },
            false => Planner::new(request, machine)?,
        };
    let mut events = Vec::new();
    for EventGroup { events: specs } in &groups {
        let counters =
            Vec::from_iter(specs.iter().filter(|it| TimeEvent::of(it).is_none()).cloned());
        if !counters.is_empty() {
            events.extend(plan_group(&mut planner, EventGroup { events: counters }, catalogue)?);
        }
        for spec in specs {
            events.extend(TimeEvent::of(spec).map(|time| time.plan(spec)).transpose()?);
        }
    }
    check_some_left(&groups, events.len())?;
    if request.events.is_empty() && !events.is_empty() {
        planner.leave_out_refused(&mut events)?;
    }
    Ok(Plan { events, findings: planner.findings, ..Plan::default() })
}

fn plan_group(
    planner: &mut Planner<'_>,
    group: EventGroup,
    catalogue: &dyn Catalogue,
) -> Result<Vec<PlannedEvent>, Refusal> {
    let (groups, mut events) = ([group], Vec::new());
    for mut group in planner.resolve(&groups, catalogue)? {
        planner.schedule(&mut group);
        for mut draft in group {
            let name = &draft.spec.text;
            if draft.event.symbol.is_some() {
                let cause = format!("cannot count {name}: only `record` finds symbols");
                return Err(Refusal::mistake(cause, "record it, or give an address"));
            }
            planner
                .set_levels(&mut draft)
                .map_err(|why| why.of(format_args!("cannot count {name}")))?;
            let event = &mut draft.event;
            event.attr.precise_ip = draft.spec.modifiers.precision();
            event.attr.read_format =
                ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING;
            if event.attr.is_timer() {
                event.unit = Some((1e-6, "msec".to_owned()));
            }
            events.push(draft.event);
        }
    }
    Ok(events)
}

impl Planner<'_> {
    /// Any of the usual events may be given up, as long as one is left.
    fn leave_out_refused(&mut self, events: &mut [PlannedEvent]) -> Result<(), Refusal> {
        let mut refusals = Vec::new();
        for event in events.iter_mut() {
            let source = Source::Counter(event.key());
            event.steps.push(Step::Without(source));
            if let Err(why) = self.request.fallbacks.allow(source) {
                event.is_refused = true;
                refusals.push((why, event.attr.kind));
            }
        }
        if refusals.len() == events.len() {
            return Err(refusals.remove(0).0);
        }
        // Without a PMU it is no surprise, and the rows say that the events are not supported.
        let has_pmu = !self.machine.core_pmus().is_empty();
        for (why, _) in refusals.into_iter().filter(|it| has_pmu || it.1 == EventType::SOFTWARE) {
            self.note(why.into_finding(Kind::FellBack));
        }
        Ok(())
    }
}
