//! Counting the entries of branch stacks, each as one sample of period 1.

use foldhash::HashMap;
use skidless_engine::branches::{Cleaning, Hop, each_kept};
use skidless_engine::filter::Evaluator;
use skidless_engine::{
    Error, Field, Fold, Frame, Key, Profile, Resolver, Sample, Scope, Selection, SiteId, Tally,
    Weight,
};
use skidless_perfdata::{AttrFlags, BranchFlags};

use super::{Query, Table, of_groups};
use crate::aggregate::contexts::Contexts;
use crate::aggregate::{Batched, Grouped, Labels, sections};

/// All that a row's keys can depend on. Fields are read once for each of these, not for each entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Distinct {
    context: u32,
    /// A number in [`Ends`].
    ends: u32,
    flags: BranchFlags,
}

/// Numbers the pairs of a source and a target.
#[derive(Default)]
struct Ends {
    frames: Vec<[Frame; 2]>,
    /// By address space and addresses, which spares resolving them.
    by_address: HashMap<[u64; 3], u32>,
    by_site: HashMap<[(u64, Option<SiteId>); 2], u32>,
}

impl Ends {
    fn number(&mut self, Hop { from, to, .. }: Hop) -> u32 {
        *self.by_site.entry([from, to].map(|it| (it.address, it.site))).or_insert_with(|| {
            self.frames.push([from, to]);
            self.frames.len() as u32 - 1
        })
    }
}

struct Counter<'q> {
    fields: &'q [Field],
    /// One that is about single branches.
    filter: Option<Evaluator<'q>>,
    /// Absent where a key depends on the branch.
    contexts: Contexts,
    ends: Ends,
    entries: Batched<Distinct, u64>,
    cleaning: Cleaning,
    keys: Vec<Key>,
    hops: Vec<Hop>,
}

impl Fold for Counter<'_> {
    type Part = (Grouped<Weight>, Cleaning);

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        // Findings weigh a missing binary by the samples that were taken in it.
        resolver.frame(sample);
        let context = self.contexts.number(sample, resolver);
        // On a chosen clock, what an address of generated code means can depend on the time.
        if self.filter.is_some() || sample.attr().flags.contains(AttrFlags::USE_CLOCKID) {
            resolver.branches(sample, &mut self.cleaning, &mut self.hops);
            if let Some(filter) = &mut self.filter {
                self.hops.retain(|&hop| resolver.with_branch(hop, |it| filter.matches(sample, it)));
            }
            for &hop in &self.hops {
                self.entries
                    .add(Distinct { context, ends: self.ends.number(hop), flags: hop.flags }, 1);
            }
            return;
        }
        let space = resolver.address_space(sample);
        each_kept(sample, &mut self.cleaning, |entry, _| {
            let addresses = [space, entry.from, entry.to];
            let ends = self.ends.by_address.get(&addresses).copied().unwrap_or_else(|| {
                let number = self.ends.number(resolver.hop(sample, entry, false));
                self.ends.by_address.insert(addresses, number);
                number
            });
            self.entries.add(Distinct { context, ends, flags: entry.flags }, 1);
        });
    }

    fn finish(mut self, resolver: &mut Resolver<'_>) -> Self::Part {
        let mut grouped = Grouped::default();
        for (Distinct { context, ends, flags }, count) in self.entries.into_sums() {
            let ([from, to], (event, of_sample)) =
                (self.ends.frames[ends as usize], self.contexts.get(context));
            let hop = Hop { from, to, flags, adjoins_newer: false };
            let keys = self.fields.iter().zip(of_sample);
            self.keys.clear();
            self.keys.extend(
                keys.map(|(field, &of_sample)| {
                    field.read_branch(hop, resolver).unwrap_or(of_sample)
                }),
            );
            *grouped.entry(event, &self.keys) += Weight { period: count, samples: count };
        }
        (grouped, self.cleaning)
    }
}

fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Grouped<Weight>, Cleaning, Tally), Error> {
    let mut selection = selection.clone();
    let filter = selection.filter.take_if(|it| it.fields().iter().any(Field::is_of_branch));
    let (parts, tally) = profile.scan(&selection, || Counter {
        fields,
        filter: filter.as_ref().map(Evaluator::new),
        contexts: Contexts::new(fields, |it| !it.is_of_branch() && it.scope() != Scope::Frame),
        ends: Ends::default(),
        entries: Batched::default(),
        cleaning: Cleaning::default(),
        keys: Vec::new(),
        hops: Vec::new(),
    })?;
    let mut cleaning = Cleaning::default();
    parts.iter().for_each(|part| cleaning += part.1);
    Ok((Grouped::merge(parts.into_iter().map(|part| part.0)), cleaning, tally))
}

/// A table for each event that has branches. The query's stack options do not apply.
pub fn branch_tables<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Vec<Table<'p>>, Tally, Cleaning), Error> {
    let (grouped, cleaning, tally) = scan(profile, selection, &query.keys)?;
    let with_hidden = match query.relative || selection.lists.is_empty() {
        true => None,
        false => Some(scan(profile, &Selection { lists: Vec::new(), ..selection.clone() }, &[])?.0),
    };
    let (mut tables, mut labels) = (Vec::new(), Labels::new(profile, &query.keys));
    for section in sections(profile, &tally) {
        let all = section
            .events
            .iter()
            .flat_map(|&it| with_hidden.as_ref().unwrap_or(&grouped).unlabelled(it));
        let all = all.map(|(_, &weight)| weight).sum();
        let table = of_groups(&grouped, section, all, &mut labels, profile, query);
        tables
            .extend((all != Weight::default()).then_some(Table { counts_branches: true, ..table }));
    }
    Ok((tables, tally, cleaning))
}
