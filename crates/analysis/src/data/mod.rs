//! Which data costs the time: the types and members that the causing instructions touch.

mod layout;
mod patterns;
mod scan;

pub use layout::{Entry, LayoutRow};
pub use patterns::{Footprint, Pattern, spell_bytes};

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;

use foldhash::HashMap;
use skidless_binary::{Data, Layout, Object};
use skidless_engine::{Error, EventId, Key, Profile, Selection, Site, Tally, Value, Weight};

use self::scan::Cost;

/// An instruction with this share of its type's weight is costly.
const COSTLY_PERCENT: f64 = 1.0;
/// Patterns are looked for at this many instructions.
const MOST_PATTERNS: usize = 256;

/// What one event's samples touch.
#[derive(Clone, Debug)]
pub struct DataProfile<'p> {
    pub event: EventId,
    pub whole: Weight,
    /// The samples that are due to an instruction which touches memory.
    pub at_memory: Weight,
    /// Those of them that have a type, which the stack's operations and unnamed slots do not.
    pub typed: Weight,
    /// The costliest first.
    pub types: Vec<TypeCost<'p>>,
}

#[derive(Clone, Debug)]
pub struct TypeCost<'p> {
    /// The value of the field `type`. `None` for the accesses whose type is not known.
    pub name: Option<String>,
    pub weight: Weight,
    pub layout: Option<Layout>,
    /// The costliest first.
    pub members: Vec<MemberCost<'p>>,
    /// The bytes that the loops of its costly instructions touch, whether those accesses take time or not.
    pub used: Vec<Range<u64>>,
}

#[derive(Clone, Debug)]
pub struct MemberCost<'p> {
    /// As in `items[].key`. Empty for a type without members.
    pub name: String,
    pub offset: u64,
    pub weight: Weight,
    /// The costliest first.
    pub accesses: Vec<AccessCost<'p>>,
}

/// The accesses of one line of the user's to one member.
#[derive(Clone, Debug)]
pub struct AccessCost<'p> {
    pub weight: Weight,
    pub variable: Value<'p>,
    pub function: Value<'p>,
    pub user_line: Value<'p>,
    /// The costliest of its instructions.
    pub site: Site,
    /// That of this instruction.
    pub pattern: Option<Pattern>,
    /// Also of this instruction, if bursts show enough of it.
    pub footprint: Option<Footprint>,
    /// All its instructions.
    pub sites: Vec<Site>,
}

impl<'p> DataProfile<'p> {
    /// The accesses of all types, the costliest first.
    pub fn accesses(&self) -> Vec<(&TypeCost<'p>, &MemberCost<'p>, &AccessCost<'p>)> {
        let members = self.types.iter().flat_map(|of| of.members.iter().map(move |it| (of, it)));
        let all =
            members.flat_map(|(of, member)| member.accesses.iter().map(move |it| (of, member, it)));
        let mut all = Vec::from_iter(all);
        all.sort_by_key(|it| Reverse(it.2.weight));
        all
    }
}

/// One for each selected event that has samples. Bursts beside a timer only explain the timer's.
pub fn profiles<'p>(
    profile: &'p Profile,
    selection: &Selection,
) -> Result<(Vec<DataProfile<'p>>, Tally), Error> {
    let (costs, tally) = scan::costs(profile, selection)?;
    let mut heaviest = Vec::from_iter(costs.values().flat_map(|it| &it.1));
    heaviest.sort_by_key(|it| Reverse(it.weight));
    let sites = heaviest.iter().take(MOST_PATTERNS).map(|it| it.site).collect();
    let traces = patterns::traces(profile, selection, &sites)?;
    let profiles = costs.into_iter().map(|(event, (whole, costs))| {
        let mut by_type = BTreeMap::<_, Vec<Cost>>::new();
        for cost in costs {
            // Types of one name in two programs or files may differ.
            let size = if let Object::Typed(typed) = &cost.data.object { typed.size } else { 0 };
            by_type
                .entry((cost.data.object.type_name().map(str::to_owned), size))
                .or_default()
                .push(cost);
        }
        let types =
            by_type.into_iter().map(|((name, _), costs)| type_cost(name, &costs, &traces, profile));
        let mut types = Vec::from_iter(types);
        types.sort_by_key(|it| Reverse(it.weight));
        let at_memory = types.iter().map(|it| it.weight).sum();
        let typed = types.iter().filter(|it| it.layout.is_some()).map(|it| it.weight).sum();
        DataProfile { event, whole, at_memory, typed, types }
    });
    Ok((profiles.collect(), tally))
}

/// `costs` has the costliest first.
fn type_cost<'p>(
    name: Option<String>,
    costs: &[Cost],
    traces: &HashMap<Site, patterns::Trace>,
    profile: &'p Profile,
) -> TypeCost<'p> {
    let weight: Weight = costs.iter().map(|it| it.weight).sum();
    let mut members = BTreeMap::<_, BTreeMap<_, AccessCost<'p>>>::new();
    for Cost { site, data, weight, function, user_line, .. } in costs {
        let trace = traces.get(site);
        let variable = match &data.variable {
            Some(name) => Value::Text(name.clone().into()),
            None => profile.show(trace.map_or(Key::Absent, patterns::Trace::variable)),
        };
        let (function, user_line) = (profile.show(*function), profile.show(*user_line));
        let member = match &data.object {
            Object::Typed(typed) => (typed.offset, typed.member.clone()),
            _ => (0, String::new()),
        };
        let key = (variable.clone(), function.clone(), user_line.clone());
        let access = members.entry(member).or_default().entry(key).or_insert_with(|| {
            let is_chained = || {
                profile.binaries.load(site.binary).is_some_and(|it| it.is_chained(site.position))
            };
            let pattern = trace.and_then(|it| it.pattern(is_chained));
            AccessCost {
                weight: Weight::default(),
                variable,
                function,
                user_line,
                site: *site,
                pattern,
                footprint: trace.and_then(patterns::Trace::footprint),
                sites: Vec::new(),
            }
        });
        access.sites.push(*site);
        access.weight += *weight;
    }
    let mut members = Vec::from_iter(members.into_iter().map(|((offset, name), accesses)| {
        let mut accesses = Vec::from_iter(accesses.into_values());
        accesses.sort_by_key(|it| Reverse(it.weight));
        MemberCost { name, offset, weight: accesses.iter().map(|it| it.weight).sum(), accesses }
    }));
    members.sort_by_key(|it| Reverse(it.weight));

    let layout = costs.first().and_then(|cost| match &cost.data.object {
        Object::Typed(typed) => profile.binaries.load(cost.holder)?.layout(typed.id),
        _ => None,
    });
    let costly = costs
        .iter()
        .filter(|it| layout.is_some() && it.weight.percent_of(weight) >= COSTLY_PERCENT);
    let touched = costly.flat_map(|cost| {
        let around =
            profile.binaries.load(cost.site.binary).map(|it| it.data_around(cost.site.position));
        around.into_iter().flatten().chain([cost.data.clone()])
    });
    let used = touched.filter_map(|Data { object, .. }| match object {
        Object::Typed(typed) if Some(&typed.type_name) == name.as_ref() => {
            Some(typed.bytes.clone())
        }
        _ => None,
    });
    let used = layout::merged(used.collect());
    TypeCost { name, weight, layout, members, used }
}
