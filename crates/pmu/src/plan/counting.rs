//! Plans for counting.

use skidless_perfdata::ReadFormat;

use super::resolve::resolve;
use super::{Plan, Planner, Request};
use crate::{Catalogue, Machine, Refusal, parse_events};

const USUAL_EVENTS: &str = "task-clock,context-switches,cpu-migrations,page-faults,\
    cycles,instructions,branches,branch-misses";

/// Plans counters. A hardware event stays in the plan even if the machine has no PMU, so that it
/// can be reported as unsupported beside the others.
pub fn plan_counting(
    request: &Request,
    machine: &Machine,
    catalogue: &dyn Catalogue,
) -> Result<Plan, Refusal> {
    let mut planner = Planner::new(request, machine)?;
    let usual = parse_events(USUAL_EVENTS)?;
    let groups = if request.events.is_empty() { &usual } else { &request.events };
    let mut events = Vec::new();
    for mut group in resolve(groups, machine, catalogue)? {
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
    Ok(Plan { events, findings: planner.findings, ..Plan::default() })
}
