//! Counting samples by their own fields, without stacks.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use skidless_engine::ibs::{Bundle, BundleWeight, Bundler};
use skidless_engine::{
    Error, EventId, Field, Fold, Key, Kind, Profile, Resolver, Sample, Scope, Selection, Spot,
    Tally, Weight,
};

use super::contexts::Contexts;
use super::{Counted, Names, Row, Section, Whole, sorted};
use crate::groups::{Batched, Groups};

#[derive(Default)]
pub(super) struct Counts(BTreeMap<EventId, Groups<Key, Weight>>);

/// Counts by spot first, and reads the fields of each distinct spot once, at the end.
struct Counter<'q> {
    fields: &'q [Field],
    needs_spot: bool,
    /// Half the workers name their spots from the last, so that two binaries load at once.
    goes_backwards: bool,
    contexts: Contexts<'q>,
    /// By spot and context.
    samples: Batched<u128, Weight>,
    /// The keys of the samples that came in bundles. There are too many bundles for each spot to
    /// have its own and for those to stay in the processor's caches, so spots become rows at once.
    rows: Groups<Key, ()>,
    /// A number in `rows` for each spot and context.
    row_of: HashMap<u128, u32>,
    bundles: HashMap<(u32, Bundle), BundleWeight>,
}

fn follows_from_spot(field: &Field) -> bool {
    field.scope() == Scope::Frame && field.kind != Kind::Address
}

impl Counter<'_> {
    #[inline(always)]
    fn classify(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> u128 {
        let spot = if self.needs_spot { resolver.spot(sample) } else { Spot::NONE };
        spot.pack(self.contexts.number(sample, resolver))
    }
}

/// Finds the keys of a spot and a context. Sorted spots read each symbol table from front to back.
struct Rows<'c> {
    fields: &'c [Field],
    contexts: &'c Contexts<'c>,
    names: Names<'c>,
    keys: Vec<Key>,
}

impl Rows<'_> {
    fn keys(&mut self, class: u128, resolver: &mut Resolver<'_>) -> (EventId, &[Key]) {
        let (spot, context) = Spot::unpack(class);
        let frame = resolver.frame_at(spot);
        let (event, of_sample) = self.contexts.get(context);
        self.keys.clear();
        for (field, &key) in self.fields.iter().zip(of_sample) {
            let frame = frame.filter(|_| follows_from_spot(field));
            self.keys.push(self.names.of(frame.map_or(key, |it| field.read_frame(it, resolver))));
        }
        (event, &self.keys)
    }
}

impl Fold for Counter<'_> {
    type Part = Counts;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let class = self.classify(sample, resolver);
        self.samples.add(class, Weight::of(sample));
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
        let class = self.classify(sample, resolver);
        let row = *self.row_of.entry(class).or_insert_with(|| {
            let keys = self.fields.iter().map(|field| field.read(sample, resolver));
            self.rows.number(&Vec::from_iter(keys))
        });
        *self.bundles.entry((row, bundle)).or_default() += weight;
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Counts {
        let (fields, contexts, names) = (self.fields, &self.contexts, Names::new(resolver.profile));
        let (mut rows, mut counts) =
            (Rows { fields, contexts, names, keys: Vec::new() }, Counts::default());
        let mut samples = self.samples.into_sums();
        samples.sort_unstable_by_key(|&(class, _)| class);
        if self.goes_backwards {
            samples.reverse();
        }
        for (class, weight) in samples {
            let (event, keys) = rows.keys(class, resolver);
            *counts.0.entry(event).or_default().entry(keys) += weight;
        }
        let mut numbers = Groups::<Key, ()>::default();
        let renumbered = Vec::from_iter(self.rows.iter().map(|(keys, ())| {
            numbers.number(&Vec::from_iter(keys.iter().map(|&key| rows.names.of(key))))
        }));
        let mut by_event = BTreeMap::<_, Vec<_>>::new();
        for ((row, Bundle { recorded, members }), weight) in self.bundles {
            by_event.entry(recorded).or_default().push((renumbered[row as usize], members, weight));
        }
        for (recorded, mut bundles) in by_event {
            bundles.sort_by_key(|&(row, ..)| row);
            counts.add_bundles(recorded, &bundles, &numbers, resolver.profile);
        }
        counts
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Counts, Tally), Error> {
    let backwards = AtomicBool::new(false);
    let (mut parts, tally) = profile.scan(selection, || Counter {
        goes_backwards: backwards.fetch_not(Ordering::Relaxed),
        fields,
        needs_spot: fields.iter().any(follows_from_spot),
        contexts: Contexts::new(fields, |field| !follows_from_spot(field)),
        samples: Batched::default(),
        rows: Groups::default(),
        row_of: HashMap::default(),
        bundles: HashMap::default(),
    })?;
    let mut counts = parts.pop().unwrap_or_default();
    for (event, groups) in parts.into_iter().flat_map(|part| part.0) {
        counts.0.entry(event).or_default().merge(groups, |key| key);
    }
    Ok((counts, tally))
}

impl Counts {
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
