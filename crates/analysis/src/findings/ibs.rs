//! What a recording cannot answer about IBS.

use skidless_engine::filter::Filter;
use skidless_engine::{Field, Input, Profile, Role};
use skidless_findings::{Finding, Kind, counted, share};
use skidless_hardware::ibs::{Caps, Cpu, Unit};

use super::{of_fields, of_name};

/// Samples whose registers say nothing.
pub fn of_input(input: &Input, profile: &Profile) -> impl Iterator<Item = Finding> {
    let events = input.event_ids.iter().zip(&input.health.events);
    events.filter(|(_, counts)| counts.invalid_ibs > 0).map(|(&event, counts)| {
        let message = format!(
            "the registers in {} of {} ({}) are not valid, so those have no ibs fields and match no \
             pseudo event; a newer kernel drops such samples",
            counted(counts.invalid_ibs, "sample"),
            profile.event(event).name,
            share(counts.invalid_ibs, counts.samples),
        );
        Finding::new(Kind::InvalidIbsSamples, message).counting(counts.invalid_ibs)
    })
}

/// Pseudo events that were asked for in vain.
pub fn unavailable(names: &[String]) -> Option<Finding> {
    let message =
        format!("unavailable on the recorded CPU, which is not zero: {}", names.join(", "));
    let finding = Finding::new(Kind::UnavailableEvents, message).counting(names.len() as u64);
    (!names.is_empty()).then_some(finding)
}

fn unanswerable(
    profile: &Profile,
    name: &str,
    unit: Unit,
    is_available: impl Fn(Cpu, Caps) -> bool,
) -> Option<Finding> {
    let why = match profile.ibs_events(unit) {
        Ok(events) if events.iter().all(|&it| profile.can_report(it, &is_available)) => {
            return None;
        }
        Ok(_) => "the recorded CPU cannot report it".into(),
        Err(why) => why,
    };
    Some(Finding::new(Kind::FieldNotRecorded, format!("`{name}` is unavailable: {why}")))
}

/// Says so if this is a field of IBS that the recording cannot have.
pub fn of_field(profile: &Profile, field: &Field) -> Option<Finding> {
    let Role::Ibs(decoded) = field.role else { return None };
    unanswerable(profile, &field.name, decoded.unit(), |cpu, caps| decoded.is_available(cpu, caps))
}

/// The parts of an expression that no sample can have.
pub fn of_filter(profile: &Profile, filter: &Filter) -> Vec<Finding> {
    let mut findings = of_fields(profile, filter.fields());
    // In the kernel's filters, `pid` and `comm` are the tracepoint's.
    let formats = skidless_engine::Formats::of([profile]);
    let basic = filter.fields().iter().filter(|field| field.is_basic);
    findings.extend(basic.filter_map(|field| of_name(&formats, field)));
    findings.extend(filter.pseudo_events().iter().filter_map(|event| {
        let is_available = |cpu, caps| event.is_available(cpu, caps);
        unanswerable(profile, &event.to_string(), event.unit(), is_available)
    }));
    let has_registers = profile.inputs.iter().any(|input| input.ibs.iter().any(Option::is_some));
    if filter.reads_ibs() && !has_registers && findings.is_empty() {
        let message = "`match` and `any_set` read IBS registers, which the recording does not have";
        findings.push(Finding::new(Kind::FieldNotRecorded, message));
    }
    findings
}
