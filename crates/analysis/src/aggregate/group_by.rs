//! The group-by: a measure for each distinct combination of some fields' values, by event.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use foldhash::HashMap;
use skidless_engine::ibs::{Bundle, BundleWeight, Bundler};
use skidless_engine::{
    EventId, Field, Fold, Key, Kind, Pending, Profile, Resolver, Sample, Scan, Scope, Spot, Weight,
};

use super::contexts::Contexts;
use super::{Batched, Groups, Labels, Measure};

/// Keys as the scan read them, before they have labels.
#[derive(Default)]
pub struct Grouped<M> {
    /// A group may be in several workers' tables.
    by_event: BTreeMap<EventId, Vec<Groups<Key, M>>>,
}

impl<M: Measure> Grouped<M> {
    #[inline]
    pub(crate) fn entry(&mut self, event: EventId, keys: &[Key]) -> &mut M {
        self.by_event.entry(event).or_insert_with(|| vec![Groups::default()])[0].entry(keys)
    }

    pub(crate) fn merge(parts: impl IntoIterator<Item = Self>) -> Self {
        let mut all = Self::default();
        for (event, tables) in parts.into_iter().flat_map(|part| part.by_event) {
            all.by_event.entry(event).or_default().extend(tables);
        }
        all
    }

    /// Those that have groups.
    pub fn events(&self) -> impl Iterator<Item = EventId> {
        self.by_event.keys().copied()
    }

    /// The same keys may come more than once.
    pub fn unlabelled(&self, event: EventId) -> impl Iterator<Item = (&[Key], &M)> {
        self.by_event.get(&event).into_iter().flatten().flat_map(Groups::iter)
    }

    /// The sum of these events, with a group for each distinct combination of labels.
    pub fn rows(&self, events: &[EventId], labels: &mut Labels<'_>) -> Groups<Key, M> {
        let (mut rows, mut labelled) = (Groups::<Key, M>::default(), Vec::new());
        for (keys, &measure) in events.iter().flat_map(|&event| self.unlabelled(event)) {
            labelled.clear();
            labelled.extend(keys.iter().enumerate().map(|(column, &key)| labels.of(column, key)));
            *rows.entry(&labelled) += measure;
        }
        rows
    }
}

pub fn group_by<'a, M: Measure + 'a>(
    scan: &mut Scan<'a>,
    fields: &[Field],
) -> Pending<'a, Grouped<M>> {
    let (fields, backwards) = (fields.to_vec(), AtomicBool::new(false));
    // A large measure for each sampled instruction would take too much memory.
    let by_spot = size_of::<M>() <= 32 && fields.iter().any(follows_from_spot);
    let parts = scan.add(move || GroupBy::<M> {
        goes_backwards: backwards.fetch_not(Ordering::Relaxed),
        contexts: Contexts::new(&fields, |field| !(by_spot && follows_from_spot(field))),
        fields: fields.clone(),
        by_spot,
        of_spots: Batched::default(),
        of_contexts: Vec::new(),
        bundled: Bundled::default(),
    });
    parts.map(|parts, _| Grouped::merge(parts))
}

fn follows_from_spot(field: &Field) -> bool {
    field.scope() == Scope::Frame && field.kind != Kind::Address
}

/// It counts by spot first, and reads the fields of each distinct spot once, at the end.
struct GroupBy<M> {
    fields: Vec<Field>,
    by_spot: bool,
    /// Half the workers name their spots from the last, so that two binaries load at once.
    goes_backwards: bool,
    contexts: Contexts,
    /// By spot and context.
    of_spots: Batched<u128, M>,
    /// By context, where all fields are read for each sample.
    of_contexts: Vec<Option<M>>,
    bundled: Bundled,
}

/// The samples that came as bundles of pseudo events. There are too many bundles for each spot to
/// have its own and for those to stay in the processor's caches, so spots become rows at once.
#[derive(Default)]
struct Bundled {
    rows: Groups<Key, ()>,
    /// A number in `rows` for each spot and context.
    row_of: HashMap<u128, u32>,
    weights: HashMap<(u32, Bundle), BundleWeight>,
}

impl<M: Measure> Fold for GroupBy<M> {
    type Part = Grouped<M>;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let context = self.contexts.number(sample, resolver);
        if self.by_spot {
            return self.of_spots.add(resolver.spot(sample).pack(context), M::of(sample));
        }
        if self.of_contexts.len() <= context as usize {
            self.of_contexts.resize(context as usize + 1, None);
        }
        self.of_contexts[context as usize].get_or_insert_default().add_sample(sample);
    }

    fn takes_bundles(&self) -> bool {
        M::OF_WEIGHT.is_some() && !self.fields.iter().any(Field::differs_by_event)
    }

    fn add_bundle(
        &mut self,
        sample: &Sample<'_>,
        bundle: Bundle,
        weight: BundleWeight,
        resolver: &mut Resolver<'_>,
    ) {
        let spot = if self.by_spot { resolver.spot(sample) } else { Spot::NONE };
        let Bundled { rows, row_of, weights } = &mut self.bundled;
        let row =
            row_of.entry(spot.pack(self.contexts.number(sample, resolver))).or_insert_with(|| {
                rows.number(&Vec::from_iter(self.fields.iter().map(|it| it.read(sample, resolver))))
            });
        *weights.entry((*row, bundle)).or_default() += weight;
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Grouped<M> {
        let mut grouped = Grouped::<M>::default();
        for ((event, keys), measure) in self.contexts.iter().zip(self.of_contexts) {
            if let Some(measure) = measure {
                *grouped.entry(event, keys) += measure;
            }
        }
        // Sorted spots read each symbol table from front to back.
        let mut spots = self.of_spots.into_sums();
        spots.sort_unstable_by_key(|&(packed, _)| packed);
        if self.goes_backwards {
            spots.reverse();
        }
        let mut keys = Vec::new();
        for (packed, measure) in spots {
            let (spot, context) = Spot::unpack(packed);
            let ((event, of_sample), frame) = (self.contexts.get(context), resolver.frame_at(spot));
            keys.clear();
            keys.extend(self.fields.iter().zip(of_sample).map(|(field, &key)| {
                let frame = frame.filter(|_| follows_from_spot(field));
                frame.map_or(key, |frame| field.read_frame(frame, resolver))
            }));
            *grouped.entry(event, &keys) += measure;
        }
        self.bundled.expand(&mut grouped, resolver.profile);
        grouped
    }
}

impl Bundled {
    /// It sums a row's bundles first, so the row is looked up once for each of its events.
    fn expand<M: Measure>(self, grouped: &mut Grouped<M>, profile: &Profile) {
        let Some(of_weight) = M::OF_WEIGHT else { return };
        let mut all = Vec::from_iter(self.weights);
        all.sort_unstable_by_key(|&((row, bundle), _)| (bundle.recorded, row));
        let mut sums = vec![Weight::default(); profile.events().len()];
        for of_event in all.chunk_by(|a, b| a.0.1.recorded == b.0.1.recorded) {
            let Some(bundler) = Bundler::new(profile, of_event[0].0.1.recorded, |_| true) else {
                continue;
            };
            for of_row in of_event.chunk_by(|a, b| a.0.0 == b.0.0) {
                let parts =
                    of_row.iter().flat_map(|&((_, it), weight)| bundler.expand(it.members, weight));
                parts.for_each(|(event, weight)| sums[event.0 as usize] += weight);
                for (event, sum) in (0..).map(EventId).zip(&mut sums).filter(|it| it.1.samples > 0)
                {
                    *grouped.entry(event, self.rows.keys(of_row[0].0.0)) +=
                        of_weight(std::mem::take(sum));
                }
            }
        }
    }
}
