//! Counting the entries of branch stacks, each as one sample of period 1.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::branches::{Cleaning, Hop};
use skidless_engine::filter::Evaluator;
use skidless_engine::{
    Error, EventId, Field, Fold, Frame, Key, Profile, Resolver, Sample, Scope, Selection, SiteId,
    Tally, Weight,
};
use skidless_perfdata::BranchFlags;

use super::{Counted, Names, Query, Table, sections, sorted};
use crate::groups::Groups;

/// All that a row's keys can depend on. Fields are read once for each of these, not for each entry.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Distinct {
    /// The event, and the number of the keys that are about the whole sample.
    context: (u32, u32),
    addresses: [u64; 2],
    sites: [Option<SiteId>; 2],
    flags: BranchFlags,
}

impl std::hash::Hash for Distinct {
    /// Sites nearly always follow from addresses.
    #[inline]
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let [from, to] = self.addresses;
        hasher.write_u64(from ^ u64::from(self.context.1) << 40);
        hasher.write_u64(to ^ self.flags.0.rotate_left(36));
    }
}

#[derive(Default)]
struct Counts {
    by_event: BTreeMap<EventId, Groups<Key, Weight>>,
    cleaning: Cleaning,
}

struct Counter<'q> {
    fields: &'q [Field],
    /// One that is about single branches.
    filter: Option<Evaluator<'q>>,
    /// Absent where a key depends on the branch.
    contexts: Groups<Key, ()>,
    entries: HashMap<Distinct, u64>,
    cleaning: Cleaning,
    keys: Vec<Key>,
    hops: Vec<Hop>,
}

impl Fold for Counter<'_> {
    type Part = Counts;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        // Findings weigh a missing binary by the samples that were taken in it.
        resolver.frame(sample);
        self.keys.clear();
        self.keys.extend(self.fields.iter().map(|field| {
            let varies = field.is_of_branch() || field.scope() == Scope::Frame;
            if varies { Key::Absent } else { field.read(sample, resolver) }
        }));
        let context = (sample.event.0, self.contexts.number(&self.keys));
        resolver.branches(sample, &mut self.cleaning, &mut self.hops);
        if let Some(filter) = &mut self.filter {
            self.hops.retain(|&hop| resolver.with_branch(hop, |it| filter.matches(sample, it)));
        }
        for &Hop { from, to, flags, .. } in &self.hops {
            let (addresses, sites) = ([from.address, to.address], [from.site, to.site]);
            *self.entries.entry(Distinct { context, addresses, sites, flags }).or_default() += 1;
        }
    }

    fn finish(mut self, resolver: &mut Resolver<'_>) -> Counts {
        let mut counts = Counts { cleaning: self.cleaning, ..Counts::default() };
        let mut names = Names::new(resolver.profile);
        for (Distinct { context: (event, context), addresses, sites, flags }, count) in self.entries
        {
            let [from, to] = [0, 1].map(|end| Frame { address: addresses[end], site: sites[end] });
            let hop = Hop { from, to, flags, adjoins_newer: false };
            let keys = self.fields.iter().zip(self.contexts.keys(context));
            self.keys.clear();
            self.keys.extend(keys.map(|(field, &of_sample)| {
                names.of(field.read_branch(hop, resolver).unwrap_or(of_sample))
            }));
            let groups = counts.by_event.entry(EventId(event)).or_default();
            *groups.entry(&self.keys) += Weight { period: count, samples: count };
        }
        counts
    }
}

fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Vec<Counts>, Tally), Error> {
    let mut selection = selection.clone();
    let filter = selection.filter.take_if(|it| it.fields().iter().any(Field::is_of_branch));
    profile.scan(&selection, || Counter {
        fields,
        filter: filter.as_ref().map(Evaluator::new),
        contexts: Groups::default(),
        entries: HashMap::default(),
        cleaning: Cleaning::default(),
        keys: Vec::new(),
        hops: Vec::new(),
    })
}

fn rows_of<'c>(
    parts: &'c [Counts],
    events: &'c [EventId],
) -> impl Iterator<Item = (&'c [Key], &'c Weight)> {
    let groups = parts.iter().flat_map(|part| events.iter().filter_map(|it| part.by_event.get(it)));
    groups.flat_map(Groups::iter)
}

/// A table for each event that has branches. The query's stack options do not apply.
pub fn branch_tables<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Vec<Table<'p>>, Tally, Cleaning), Error> {
    let (parts, tally) = scan(profile, selection, &query.keys)?;
    let with_hidden = match query.relative || selection.lists.is_empty() {
        true => None,
        false => Some(scan(profile, &Selection { lists: Vec::new(), ..selection.clone() }, &[])?.0),
    };
    let mut tables = Vec::new();
    for section in sections(profile, &tally) {
        let all = rows_of(with_hidden.as_ref().unwrap_or(&parts), &section.events);
        let whole = all.map(|(_, &weight)| weight).sum();
        let mut sum = Groups::<Key, Weight>::default();
        rows_of(&parts, &section.events).for_each(|(keys, &weight)| *sum.entry(keys) += weight);
        let counted =
            sum.iter().map(|(keys, &own)| Counted { keys, own, total: own, tree: Vec::new() });
        let rows = sorted(counted, whole, query, profile);
        tables.extend((whole != Weight::default()).then_some(Table {
            section,
            whole,
            rows,
            counts_branches: true,
        }));
    }
    let mut cleaning = Cleaning::default();
    parts.iter().for_each(|part| cleaning += part.cleaning);
    Ok((tables, tally, cleaning))
}
