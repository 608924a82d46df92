//! IBS pseudo events. All that are asked of a unit come from one event of the hardware.

use skidless_hardware::ibs::{self, Caps, Cpu, Unit};

use super::PlannedEvent;
use crate::syntax::Selector;
use crate::{EventGroup, EventSpec, Machine, Refusal, matches_glob, parse_events};

/// A request's events, with a unit's own in the place of its first pseudo event.
pub(super) struct Folded {
    pub groups: Vec<EventGroup>,
    /// For each unit: its first pseudo event as it was written, and all of them.
    units: Vec<(Unit, EventSpec, Vec<&'static ibs::Event>)>,
}

/// By name, by number, or by a pattern such as `ibs_op:*`.
fn meant_by(spec: &EventSpec) -> Vec<&'static ibs::Event> {
    let Selector::Name(name) = &spec.selector else { return Vec::new() };
    let pattern = name.to_lowercase();
    let is_pattern = pattern.starts_with("ibs_op:") || pattern.starts_with("ibs_fetch:");
    let fits =
        |it: &&ibs::Event| is_pattern && matches_glob(&pattern, &it.to_string().to_lowercase());
    ibs::Event::find(name)
        .map_or_else(|| ibs::Event::all().iter().filter(fits).collect(), |it| vec![it])
}

/// Ops are counted instead of cycles where the CPU can, so that ratios of pseudo events are rates.
fn hardware_event(unit: Unit, spec: &EventSpec, machine: &Machine) -> Result<EventSpec, Refusal> {
    let can_count_ops =
        machine.pmu(unit.name()).is_some_and(|it| it.formats.contains_key("cnt_ctl"));
    let counts_ops = can_count_ops && spec.terms.iter().all(|term| term.name != "cnt_ctl");
    let own_terms = spec.text.split('/').nth(1).filter(|terms| !terms.is_empty());
    let terms = Vec::from_iter(counts_ops.then_some("cnt_ctl=1").into_iter().chain(own_terms));
    let text = format!("{}/{}/{}", unit.name(), terms.join(","), spec.modifiers.letters());
    Ok(parse_events(&text)?.remove(0).events.remove(0))
}

impl Folded {
    pub fn new(groups: &[EventGroup], machine: &Machine) -> Result<Self, Refusal> {
        let mut folded = Self { groups: Vec::new(), units: Vec::new() };
        for group in groups {
            let events = group.events.iter().filter_map(|it| folded.fold(it, machine).transpose());
            let events: Vec<EventSpec> = events.collect::<Result<_, _>>()?;
            folded.groups.extend((!events.is_empty()).then_some(EventGroup { events }));
        }
        Ok(folded)
    }

    /// The event to open for `spec`, unless an earlier one serves it.
    fn fold(&mut self, spec: &EventSpec, machine: &Machine) -> Result<Option<EventSpec>, Refusal> {
        let mut events = meant_by(spec);
        let Some(unit) = events.first().map(|event| event.unit()) else {
            if ["ibs_op:", "ibs_fetch:"].iter().any(
                |prefix| matches!(&spec.selector, Selector::Name(name) if name.starts_with(prefix)),
            ) {
                let cause = format!("there is no pseudo event {}", spec.text);
                return Err(Refusal::mistake(cause, "`skidless list ibs` shows them"));
            }
            return Ok(Some(spec.clone()));
        };
        // The caps word comes only with the samples, so only the model can rule an event out here.
        let cpu = Cpu::new(machine.cpu.family, machine.cpu.model);
        events.retain(|it| {
            machine.pmu(unit.name()).is_none() || it.is_available(cpu, Caps(u32::MAX))
        });
        if events.is_empty() {
            let cause = format!("{} is unavailable: this CPU cannot report it", spec.text);
            return Err(Refusal::new(cause, "leave it out"));
        }
        let Some((_, first, all)) = self.units.iter_mut().find(|it| it.0 == unit) else {
            self.units.push((unit, spec.clone(), events));
            return hardware_event(unit, spec, machine).map(Some);
        };
        if (&first.terms, &first.modifiers) != (&spec.terms, &spec.modifiers) {
            let cause = format!("{} and {} come from one hardware event", first.text, spec.text);
            return Err(Refusal::mistake(cause, "give them the same terms and modifiers"));
        }
        events.retain(|event| !all.contains(event));
        all.extend(events);
        Ok(None)
    }

    /// Tells each unit's event what it is recorded for.
    pub fn label(&self, events: &mut [PlannedEvent], machine: &Machine) {
        for (unit, _, pseudo_events) in &self.units {
            let kind = machine.pmu(unit.name()).map(|pmu| pmu.kind);
            if let Some(event) = events.iter_mut().find(|event| Some(event.attr.kind) == kind) {
                event.pseudo_events = pseudo_events.iter().map(ToString::to_string).collect();
            }
        }
    }
}
