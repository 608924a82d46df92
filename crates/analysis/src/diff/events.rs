//! Which event of one recording is which of the other.

use skidless_engine::waits::WALL_TIME;
use skidless_engine::{EventId, Tally, Weight};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags};

use super::{Error, Side};
use crate::table::{Section, sections};

const MODIFIERS: &str = "ukhHGIpPSDWeb";
const LEVELS: AttrFlags = AttrFlags::EXCLUDE_USER.union(AttrFlags::EXCLUDE_KERNEL);

/// Includes events without samples, whose amount is zero. The scheduler decides how work is split
/// between a hybrid CPU's core types, so only their sum is compared.
fn events_of(Side { profile, selection }: Side<'_>) -> Vec<Section> {
    let is_wanted = |id| selection.has_event(profile, id) && !profile.event(id).attr.is_dummy();
    let ids = (0..profile.events().len() as u32).map(EventId);
    let mut tally = Tally::of(profile, selection);
    tally.events = ids.map(|id| Weight { period: 0, samples: is_wanted(id).into() }).collect();
    let all = sections(profile, &tally);
    let is_of_cores = |it: &&Section| it.events.len() > 1 && it.name != WALL_TIME;
    let is_in_sum = |id: EventId| all.iter().filter(is_of_cores).any(|it| it.events.contains(&id));
    all.iter().filter(|it| it.events.len() > 1 || !is_in_sum(it.events[0])).cloned().collect()
}

/// What an event counts, whatever its modifiers and whichever of its names it was given.
fn plain_name(name: &str) -> &str {
    let end = name
        .rfind([':', '/'])
        .filter(|&at| name[at + 1..].chars().all(|it| MODIFIERS.contains(it)));
    match &name[..end.unwrap_or(name.len())] {
        "task-clock" => "cpu-clock",
        "cpu-cycles" => "cycles",
        "faults" => "page-faults",
        "cs" => "context-switches",
        "branch-instructions" => "branches",
        other => other,
    }
}

fn attr<'p>(side: Side<'p>, section: &Section) -> &'p Attr {
    &side.profile.event(section.events[0]).attr
}

fn counts_time(side: Side<'_>, section: &Section) -> bool {
    side.profile.event(section.events[0]).capabilities.counts_nanoseconds
}

fn listed(sections: &[Section]) -> String {
    Vec::from_iter(sections.iter().map(|it| format!("{:?}", it.name))).join(", ")
}

/// Pairs the events, in the order of the earlier recording.
pub(super) fn pair(sides: [Side<'_>; 2]) -> Result<(Vec<[Section; 2]>, Vec<Finding>), Error> {
    let ([mut before, mut after], mut pairs) = (sides.map(events_of), Vec::new());
    for spell in [|name| name, plain_name] as [fn(&str) -> &str; 2] {
        before.retain(|earlier| {
            let is_same = |later: &Section| {
                spell(&earlier.name) == spell(&later.name)
                    && counts_time(sides[0], earlier) == counts_time(sides[1], later)
            };
            let found = after.iter().position(is_same);
            found.map(|index| pairs.push([earlier.clone(), after.remove(index)])).is_none()
        });
    }
    if pairs.is_empty() {
        return Err(Error::NoCommonEvent(listed(&before), listed(&after)));
    }
    pairs.sort_by_key(|[earlier, _]| (earlier.name == WALL_TIME, earlier.events[0]));
    let mut findings = Vec::from_iter(pairs.iter().filter_map(|it| different_levels(sides, it)));
    for (side, alone) in sides.iter().zip([before, after]).filter(|(_, alone)| !alone.is_empty()) {
        let message =
            format!("only {} has {}, so that is not compared", side.name(), listed(&alone));
        findings.push(Finding::new(Kind::UnmatchedEvents, message));
    }
    Ok((pairs, findings))
}

fn different_levels(sides: [Side<'_>; 2], pair: &[Section; 2]) -> Option<Finding> {
    let [before, after] = [0, 1].map(|side| match attr(sides[side], &pair[side]).flags & LEVELS {
        AttrFlags::EXCLUDE_KERNEL => "only user code",
        AttrFlags::EXCLUDE_USER => "only the kernel",
        _ => "user code and the kernel",
    });
    let message = format!(
        "{:?} counts {before}, but {:?} counts {after}, so the totals are not comparable",
        pair[0].name, pair[1].name
    );
    (before != after)
        .then(|| Finding::new(Kind::DifferentLevels, message).remedy("record both alike"))
}
