//! What limits how far a result can be trusted.

mod binaries;
mod file;
mod ibs;
mod interrupts;
mod loss;
mod short_lived;
mod stacks;

pub use ibs::{of_filter, unavailable};
pub(crate) use interrupts::interrupts_off;
pub(crate) use loss::Losses;
pub use short_lived::short_lived;
pub use stacks::of_stacks;

use skidless_engine::{Field, Formats, Input, Profile, StackTally, Tally, Value};
use skidless_findings::{Finding, Kind, Severity, counted};

use crate::table::Table;

/// All that the index and a scan have shown. Binaries appear only if the scan needed them.
pub fn of(profile: &Profile, tally: &Tally) -> Vec<Finding> {
    let mut findings = of_each_input(profile, |input| of_input(input, profile));
    findings.extend(file::of_scan(tally));
    findings.extend(binaries::of(profile, tally));
    // A field such as `userline` asks only about the stacks that it has to walk.
    let judged = tally.stacks.judged.max(tally.kept);
    findings.extend(of_stacks(profile, &StackTally { judged, ..tally.stacks.clone() }));
    findings.extend(Finding::if_any(Kind::UnendedWaits, profile.unended_waits(), |count| {
        let waits = counted(count, "wait");
        format!("offcpu-time lacks {waits} whose end was not recorded; record with --switch-events")
    }));
    findings
}

/// The recorder's plain counts. They limit nothing, so only `check` has them.
pub(crate) fn figures(profile: &Profile) -> Vec<Finding> {
    of_each_input(profile, |input| file::noted(input).filter(|it| it.severity == Severity::Figure))
}

/// Where there are several inputs, each finding names its own.
fn of_each_input<'p, I: Iterator<Item = Finding>>(
    profile: &'p Profile,
    of: impl Fn(&'p Input) -> I,
) -> Vec<Finding> {
    let mut findings = Vec::new();
    for input in &profile.inputs {
        findings.extend(of(input).map(|finding| match profile.inputs.len() {
            1 => finding,
            _ => finding.about(format!("{}:", input.path.display())),
        }));
    }
    findings
}

/// Says which of the fields that were asked for no sample has.
pub fn of_fields(profile: &Profile, fields: &[Field]) -> Vec<Finding> {
    let formats = Formats::of([profile]);
    let is_missing = |field: &&Field| {
        !field.needs.is_empty()
            && !profile.attrs().any(|it| it.known_fields().intersects(field.needs))
            || !profile.inputs.iter().any(field.is_in)
            || formats.lack(field)
    };
    let finding = |field: &Field| {
        let message = format!("`{}` was not recorded, so it is empty: {}", field.name, field.about);
        Finding::new(Kind::FieldNotRecorded, message)
    };
    let of_ibs = |field| ibs::of_field(profile, field);
    // As in perf, nobody takes a column such as `comm` for a tracepoint's.
    let of_name = |field: &Field| if field.is_basic { None } else { of_name(&formats, field) };
    let of_field = |it| of_name(it).or_else(|| of_ibs(it)).or(is_missing(&it).then(|| finding(it)));
    fields.iter().filter_map(of_field).collect()
}

/// Says that a field of ours hides a tracepoint's.
pub fn of_name(formats: &Formats, field: &Field) -> Option<Finding> {
    let (tracepoint, Field { name, about, .. }) = (&formats.namesake_of(field)?.name, field);
    let message = format!("`{name}` is {about}, and not the field of {tracepoint}");
    Some(
        Finding::new(Kind::AmbiguousField, message).remedy(format!("for that, write trace.{name}")),
    )
}

/// The same for a table's keys, and for any other key that is empty in every row.
pub fn of_columns(profile: &Profile, keys: &[Field], tables: &[Table<'_>]) -> Vec<Finding> {
    let rows = || tables.iter().flat_map(|table| &table.rows);
    let finding = |(column, field): (usize, &Field)| {
        let is_empty =
            rows().next().is_some() && rows().all(|row| row.values[column] == Value::Absent);
        let message = format!("`{}` is empty in every row; it is {}", field.name, field.about);
        let not_recorded = of_fields(profile, std::slice::from_ref(field)).pop();
        not_recorded.or(is_empty.then(|| Finding::new(Kind::FieldNotRecorded, message)))
    };
    keys.iter().enumerate().filter_map(finding).collect()
}

fn of_input(input: &Input, profile: &Profile) -> impl Iterator<Item = Finding> {
    file::of(input).into_iter().chain(loss::of(input, profile)).chain(ibs::of_input(input, profile))
}
