//! The weight at each causing instruction that touches memory.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_binary::{Data, ElfAddress, Object};
use skidless_engine::{
    BinaryId, Error, EventId, Fold, Key, Profile, Resolver, Sample, Selection, Site, Tally, Weight,
};

pub(super) struct Cost {
    pub site: Site,
    pub data: Data,
    /// The binary whose debug information has the type.
    pub holder: BinaryId,
    pub function: Key,
    pub user_line: Key,
    pub weight: Weight,
}

/// The samples of one instruction, with one member of one variable, for one line of the user's.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Group {
    event: EventId,
    site: Site,
    variable: Key,
    user_line: Key,
}

/// The weight, and the lowest static address among the samples.
type Sum = (Weight, Option<(BinaryId, ElfAddress)>);

fn add(sum: &mut Sum, more: Sum) {
    sum.0 += more.0;
    sum.1 = sum.1.into_iter().chain(more.1).min();
}

#[derive(Default)]
struct Sums {
    /// Whether the samples of bursts are left to a timer.
    has_timer: bool,
    wholes: BTreeMap<EventId, Weight>,
    groups: HashMap<Group, Sum>,
    touches_memory: HashMap<Site, bool>,
}

impl Fold for Sums {
    type Part = Self;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let it = sample.capabilities();
        if it.is_off_cpu || it.comes_in_bursts() && (self.has_timer || !it.has_accesses) {
            return;
        }
        *self.wholes.entry(sample.event).or_default() += Weight::of(sample);
        let Some(site) = resolver.cause(sample).map(|id| resolver.site(id)) else { return };
        let data = || resolver.profile.binaries.load(site.binary)?.data_of(site.position);
        if !*self.touches_memory.entry(site).or_insert_with(|| data().is_some()) {
            return;
        }
        let place = match resolver.access(sample).address.map(|it| resolver.variable(sample, it)) {
            Some(Key::Variable(binary, address)) => Some((binary, address)),
            _ => None,
        };
        let group = Group {
            event: sample.event,
            site,
            variable: resolver.data_names(sample).variable,
            user_line: resolver.user_line_of_cause(sample).unwrap_or(Key::Absent),
        };
        add(self.groups.entry(group).or_default(), (Weight::of(sample), place));
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self {
        self
    }
}

/// Each event's whole weight, and its costs with the heaviest first.
pub(super) type Costs = BTreeMap<EventId, (Weight, Vec<Cost>)>;

pub(super) fn costs(profile: &Profile, selection: &Selection) -> Result<(Costs, Tally), Error> {
    let has_timer = profile.timer_of_bursts().is_some_and(|it| selection.has_event(profile, it));
    let (parts, tally) = profile.scan(selection, || Sums { has_timer, ..Sums::default() })?;
    let (mut costs, mut groups) = (Costs::new(), HashMap::<Group, Sum>::default());
    for part in parts {
        part.wholes.into_iter().for_each(|(event, it)| costs.entry(event).or_default().0 += it);
        part.groups.into_iter().for_each(|(group, it)| add(groups.entry(group).or_default(), it));
    }
    profile.name_places(groups.keys().map(|it| (it.site.binary, it.site.position)), false);
    for (Group { event, site, user_line, .. }, (weight, place)) in groups {
        let load = |binary| profile.binaries.load(binary);
        let mut data =
            load(site.binary).and_then(|it| it.data_of(site.position)).unwrap_or_default();
        let mut holder = site.binary;
        // As for the fields, the address tells what the instruction does not.
        if let Some((binary, address)) = place.filter(|_| data.variable.is_none())
            && let Some(there) = load(binary).and_then(|it| it.data_at(address))
        {
            data.variable = there.variable;
            if data.object == Object::Unknown {
                (data.object, holder) = (there.object, binary);
            }
        }
        let function = profile.function_at(site.binary, site.position);
        costs.entry(event).or_default().1.push(Cost {
            site,
            data,
            holder,
            function,
            user_line,
            weight,
        });
    }
    for (_, costs) in costs.values_mut() {
        costs.sort_by_cached_key(|it| {
            let names = (profile.show(it.user_line), it.data.variable.clone());
            (Reverse(it.weight), it.site.binary, it.site.position, names)
        });
    }
    Ok((costs, tally))
}
