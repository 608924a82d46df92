//! Time at cache lines that threads take from each other.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashSet;
use skidless_engine::{Selection, Value};

use super::activity::Activity;
use super::memory::{first_names, has_accesses, name_of};
use super::rows::{Instruction, Place, Rows, Served};
use super::{Cause, Evidence};
use crate::memory::Error;
use crate::memory::lines::{self, Counter, Line, Query, Sharing, Use};

fn instructions<'a>(of: &'a Use<'_>) -> impl Iterator<Item = Instruction> + 'a {
    of.sites.iter().map(|it| (it.binary, it.position))
}

/// The busiest first.
fn uses<'l, 'p>(lines: &[&'l Line<'p>]) -> Vec<&'l Use<'p>> {
    let all = lines.iter().flat_map(|it| &it.uses).filter(|it| it.sharing != Sharing::Unknown);
    let mut all = Vec::from_iter(all);
    // What is written tells more of the cause than what is only read beside it.
    all.sort_by_key(|it| Reverse((it.counts[Counter::Stores], it.counts[Counter::Samples])));
    all
}

/// Lines that the same code uses in the same way are one cause, as those of an array are.
pub(super) fn causes<'p>(
    rows: &mut Rows<'p>,
    selection: &Selection,
) -> Result<Vec<Cause<'p>>, Error> {
    let profile = rows.profile;
    if !has_accesses(profile) {
        return Ok(Vec::new());
    }
    let selection =
        Selection { by_measured_time: profile.measure_accesses()?, ..selection.clone() };
    let found = lines::lines(profile, &selection, &Query::usual(profile))?.0;
    let mut groups = BTreeMap::<_, Vec<&Line<'p>>>::new();
    for line in &found.shown {
        if let Some(first) = uses(&[line]).first() {
            let key =
                (first.sharing == Sharing::False, first.member.clone(), first.function.clone());
            groups.entry(key).or_default().push(line);
        }
    }
    let mut causes = Vec::new();
    for ((is_false, ..), lines) in groups {
        let uses = uses(&lines);
        let sites = HashSet::from_iter(uses.iter().flat_map(|it| instructions(it)));
        let is_there = |place: &Place| place.cause.is_some_and(|it| sites.contains(&it));
        let before = rows.sum(is_there).time;
        let mut claim = match lines.iter().map(|it| it.time_percent).sum::<Option<f64>>() {
            // The same instructions may also touch lines that nobody contends for.
            Some(percent) => {
                let there = rows.sum(is_there);
                let share = percent / 100.0 * rows.cpu as f64 / there.cpu.max(1) as f64;
                rows.take_up_to((there.time as f64 * share) as u64, is_there)
            }
            None => {
                let own: u64 = uses.iter().map(|it| it.counts[Counter::Samples]).sum();
                let share = own as f64 / rows.sum(is_there).samples.max(1) as f64;
                let share_of = |it: &Place| match it.served {
                    Served::OtherCore => Some(((), 1.0)),
                    Served::FarAway | Served::Slowly => Some(((), share)),
                    _ => None,
                };
                let mut claims = rows.take_by(|it| share_of(it).filter(|_| is_there(it)));
                claims.remove(&()).unwrap_or_default()
            }
        };
        // Where the line holds a lock, the rest of the time in that lock has the same remedy.
        let locking = claim.parts.iter().filter(|it| it.0.activity == Activity::Locking);
        let (callers, share) = (
            HashSet::from_iter(locking.map(|it| it.0.function)),
            claim.time as f64 / before.max(1) as f64,
        );
        let is_of_lock =
            |it: &Place| it.activity == Activity::Locking && callers.contains(&it.function);
        claim.add(
            rows.take_by(|it| is_of_lock(it).then_some(((), share)))
                .remove(&())
                .unwrap_or_default(),
        );
        let names =
            uses.iter().filter_map(|it| name_of(&it.variable, instructions(it).min()?, profile));
        let mut sites = uses.iter().map(|it| &it.allocation_site);
        let evidence = Evidence::Sharing {
            is_false,
            data: first_names(names.map(without_internals)),
            threads: lines.iter().map(|it| it.threads).max().unwrap_or(0),
            allocated_at: sites.find(|it| **it != Value::Absent).cloned().unwrap_or(Value::Absent),
        };
        causes.push(rows.cause(&claim, evidence));
    }
    Ok(causes)
}

fn without_internals(mut name: String) -> String {
    name.truncate(skidless_engine::internals_start(&name).unwrap_or(usize::MAX));
    name.truncate(name.rfind("+0x").unwrap_or(usize::MAX));
    name
}
