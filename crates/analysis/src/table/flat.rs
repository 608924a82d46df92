//! Counting samples by their own fields, without stacks.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_engine::ibs::{Bundle, BundleWeight, Bundler};
use skidless_engine::{
    Error, EventId, Field, Fold, Key, Profile, Resolver, Sample, Selection, Tally, Weight,
};

use super::{Counted, Names, Row, Section, Whole, sorted};
use crate::groups::Groups;

#[derive(Default)]
pub(super) struct Counts(BTreeMap<EventId, Groups<Key, Weight>>);

struct Counter<'q> {
    fields: &'q [Field],
    keys: Vec<Key>,
    counts: Counts,
    /// The keys of the samples that came in bundles.
    rows: Groups<Key, ()>,
    /// By recorded event, and then by a number in `rows` and the bundle's members.
    bundles: BTreeMap<EventId, HashMap<(u32, u64), BundleWeight>>,
}

impl Counter<'_> {
    #[inline]
    fn read_keys(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        for (key, field) in self.keys.iter_mut().zip(self.fields) {
            *key = field.read(sample, resolver);
        }
    }
}

impl Fold for Counter<'_> {
    type Part = Counts;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        self.read_keys(sample, resolver);
        *self.counts.0.entry(sample.event).or_default().entry(&self.keys) += Weight::of(sample);
    }

    fn takes_bundles(&self) -> bool {
        !self.fields.iter().any(Field::differs_by_event)
    }

    fn add_bundle(
        &mut self,
        sample: &Sample<'_>,
        bundle: Bundle,
        weight: BundleWeight,
        resolver: &mut Resolver<'_>,
    ) {
        self.read_keys(sample, resolver);
        let row = self.rows.number(&self.keys);
        *self
            .bundles
            .entry(bundle.recorded)
            .or_default()
            .entry((row, bundle.members))
            .or_default() += weight;
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Counts {
        let (mut named, mut names) = (Counts::default(), Names::new(resolver.profile));
        named.merge(self.counts, |key| names.of(key));
        let mut rows = Groups::<Key, ()>::default();
        let renumbered =
            Vec::from_iter(self.rows.iter().map(|(keys, ())| {
                rows.number(&Vec::from_iter(keys.iter().map(|&key| names.of(key))))
            }));
        for (recorded, bundles) in self.bundles {
            let mut bundles = Vec::from_iter(
                bundles
                    .into_iter()
                    .map(|((row, members), weight)| (renumbered[row as usize], members, weight)),
            );
            bundles.sort_unstable_by_key(|&(row, ..)| row);
            named.add_bundles(recorded, &bundles, &rows, resolver.profile);
        }
        named
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Counts, Tally), Error> {
    let new = || Counter {
        fields,
        keys: vec![Key::Absent; fields.len()],
        counts: Counts::default(),
        rows: Groups::default(),
        bundles: BTreeMap::new(),
    };
    let (mut parts, tally) = profile.scan(selection, new)?;
    let mut counts = parts.pop().unwrap_or_default();
    parts.into_iter().for_each(|part| counts.merge(part, |key| key));
    Ok((counts, tally))
}

impl Counts {
    fn merge(&mut self, other: Self, mut convert: impl FnMut(Key) -> Key) {
        for (event, groups) in other.0 {
            self.0.entry(event).or_default().merge(groups, &mut convert);
        }
    }

    /// `bundles` are sorted by their rows, so each row is looked up once for each of its events.
    fn add_bundles(
        &mut self,
        recorded: EventId,
        bundles: &[(u32, u64, BundleWeight)],
        rows: &Groups<Key, ()>,
        profile: &Profile,
    ) {
        let Some(bundler) = Bundler::new(profile, recorded, |_| true) else { return };
        let mut weights = vec![Weight::default(); profile.events().len()];
        for of_row in bundles.chunk_by(|a, b| a.0 == b.0) {
            let parts = of_row.iter().flat_map(|&(_, members, it)| bundler.expand(members, it));
            parts.for_each(|(event, weight)| weights[event.0 as usize] += weight);
            let matched = (0..).map(EventId).zip(&mut weights).filter(|it| it.1.samples > 0);
            for (event, weight) in matched {
                *self.0.entry(event).or_default().entry(rows.keys(of_row[0].0)) +=
                    std::mem::take(weight);
            }
        }
    }

    pub fn rows<'p>(
        &self,
        section: &Section,
        whole: Whole<'_>,
        profile: &'p Profile,
    ) -> (Weight, Vec<Row<'p>>) {
        let parts: Vec<_> = section.events.iter().filter_map(|event| self.0.get(event)).collect();
        let mut sum = Groups::<Key, Weight>::default();
        let groups = if let [only] = parts[..] {
            only
        } else {
            let all = parts.iter().flat_map(|groups| groups.iter());
            all.for_each(|(keys, &weight)| *sum.entry(keys) += weight);
            &sum
        };
        let base = whole.given(groups.iter().map(|(_, &weight)| weight).sum());
        let counted =
            groups.iter().map(|(keys, &own)| Counted { keys, own, total: own, tree: Vec::new() });
        (base, sorted(counted, base, whole.query, profile))
    }
}
