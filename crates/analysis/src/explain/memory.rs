//! Time at accesses that miss the caches.
//!
//! Samples gather at cheap loads too. So a verdict needs the hardware's word, or bursts that show more
//! data than a core's caches hold, in an order that prefetching does not hide.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_binary::{Data, Object};
use skidless_engine::memory::CACHE_LINE;
use skidless_engine::{Capabilities, Error, EventId, Profile, Selection, Trigger, Value};
use skidless_hardware::ibs::Unit;

use super::rows::{Claim, Instruction, Rows, Served};
use super::{Cause, Evidence};
use crate::data::{self, AccessCost, Pattern, TypeCost};

/// The largest second-level caches hold this much.
const LEAST_FOOTPRINT: u64 = 2 << 20;
const MOST_NAMES: usize = 2;

/// Whether the hardware says of each sample which cache served it.
pub(super) fn samples_accesses(it: &Capabilities) -> bool {
    it.has_accesses && !matches!(it.trigger, Trigger::Fault | Trigger::Watchpoint | Trigger::Hook)
}

pub(super) fn has_accesses(profile: &Profile) -> bool {
    profile.capabilities().any(samples_accesses) || profile.ibs_events(Unit::Op).is_ok()
}

/// As in `particles[].mass` for static data, and else `order.next` or only the type.
pub(super) fn name_of(variable: &Value<'_>, at: Instruction, profile: &Profile) -> Option<String> {
    if let Value::Text(name) = variable {
        return Some(name.to_string());
    }
    let Data { object: Object::Typed(typed), .. } = profile.binaries.load(at.0)?.data_of(at.1)?
    else {
        return None;
    };
    let keywords = ["struct ", "union ", "class "];
    let name = keywords.iter().find_map(|it| typed.type_name.strip_prefix(it));
    let dot = if typed.member.is_empty() { "" } else { "." };
    Some(format!("{}{dot}{}", name.unwrap_or(&typed.type_name), typed.member))
}

/// The first few distinct ones.
pub(super) fn first_names(all: impl Iterator<Item = String>) -> Vec<String> {
    let mut names = Vec::new();
    for name in all {
        if names.len() < MOST_NAMES && !names.contains(&name) {
            names.push(name);
        }
    }
    names
}

fn misses(access: &AccessCost<'_>, profile: &Profile) -> bool {
    let covered =
        || profile.binaries.load(access.site.binary)?.bytes_per_turn(access.site.position);
    let is_prefetched = |stride: i64| {
        stride.unsigned_abs() < CACHE_LINE || covered() >= Some(stride.unsigned_abs() / 2)
    };
    match access.pattern {
        Some(Pattern::SameAddress) => false,
        Some(Pattern::Stride(stride)) if is_prefetched(stride) => false,
        _ => access.footprint.is_some_and(|it| it.touched >= LEAST_FOOTPRINT),
    }
}

fn is_measured(claim: &Claim) -> bool {
    claim.parts.iter().any(|it| it.0.served.is_slow())
}

fn instruction(access: &AccessCost<'_>) -> Instruction {
    (access.site.binary, access.site.position)
}

/// There is one for each structure. Other data is told apart by the function that touches it.
pub(super) fn causes<'p>(
    rows: &mut Rows<'p>,
    selection: &Selection,
    events: &[EventId],
) -> Result<Vec<Cause<'p>>, Error> {
    let profile = rows.profile;
    let selection = Selection { events: Some(events.to_vec()), ..selection.clone() };
    let profiles = data::profiles(profile, &selection)?.0;
    let is_chained =
        |(binary, at)| profile.binaries.load(binary).is_some_and(|it| it.is_chained(at));
    let mut own_times = BTreeMap::<Value<'p>, u64>::new();
    let has_accesses = has_accesses(profile);
    for (place, times) in rows.left.iter().filter(|_| !has_accesses) {
        let sum = own_times.entry(profile.show(place.sampled_function)).or_default();
        *sum = sum.saturating_add(times.cpu);
    }
    // Without addresses, only a list's load that has most of its function's time is clear enough.
    let is_slow_chain = |it: &AccessCost<'p>| {
        own_times.get(&it.function).is_some_and(|all| it.weight.period > all / 2)
            && is_chained(instruction(it))
    };
    let mut accesses =
        HashMap::<Instruction, (usize, &TypeCost<'p>, &AccessCost<'p>, bool)>::default();
    let mut groups = BTreeMap::new();
    for (cost, member, access) in profiles.iter().flat_map(|it| it.accesses()) {
        let structure = cost.name.as_ref().filter(|_| !member.name.is_empty());
        let (key, next) = (structure.ok_or((&access.function, &access.variable)), groups.len());
        let group = *groups.entry(key).or_insert(next);
        let is_slow = misses(access, profile) || is_slow_chain(access);
        for site in &access.sites {
            accesses.entry((site.binary, site.position)).or_insert((group, cost, access, is_slow));
        }
    }
    let claims = rows.take_by(|place| {
        let &(group, _, _, is_slow) = accesses.get(&place.cause?)?;
        let is_missing = place.served.is_slow() || is_slow && place.served == Served::NotSaid;
        is_missing.then_some((group, 1.0))
    });
    let causes = claims.into_values().filter_map(|claim| {
        let taken = claim.parts.iter().filter_map(|it| accesses.get(&it.0.cause?));
        let mut taken = Vec::from_iter(taken.map(|it| (it.1, it.2)));
        taken.sort_by_key(|it| (std::cmp::Reverse(it.1.weight), instruction(it.1)));
        taken.dedup_by_key(|it| instruction(it.1));
        let &(cost, first) = taken.first()?;
        let names =
            taken.iter().filter_map(|it| name_of(&it.1.variable, instruction(it.1), profile));
        let evidence = Evidence::Memory {
            data: first_names(names),
            type_name: cost.name.clone().filter(|_| cost.layout.is_some()),
            pattern: first.pattern,
            is_chained: is_chained(instruction(first)),
            span: first.footprint.map(|it| it.span),
            is_measured: is_measured(&claim),
            allocated_at: claim.usual(profile, |it| it.allocated_at),
        };
        Some(rows.cause(&claim, evidence))
    });
    let mut causes = Vec::from_iter(causes);
    // The hardware's word needs no binary.
    for claim in rows.take_by(|it| it.served.is_slow().then_some((it.function, 1.0))).into_values()
    {
        let evidence = Evidence::Memory {
            data: Vec::new(),
            type_name: None,
            pattern: None,
            is_chained: false,
            span: None,
            is_measured: is_measured(&claim),
            allocated_at: claim.usual(profile, |it| it.allocated_at),
        };
        causes.push(rows.cause(&claim, evidence));
    }
    Ok(causes)
}
