//! The second pass, on all workers: samples in no particular order.

mod combined;
mod entries;
mod ordered;
mod tally;

pub use combined::{Pending, Scan};
pub use ordered::{Item, Place, Sequence};
pub use tally::{Tally, Weight};

use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use skidless_binary::parallel;

use crate::filter::Accumulator;
use crate::ibs::{Bundle, BundleWeight};
use crate::index::Block;
use crate::selection::Selector;
use crate::{Error, Input, Key, Profile, Resolver, Sample, Selection, SiteId, Stage};

/// A worker's share of an analysis. The result of merging the parts must not depend on which
/// worker saw which sample.
pub trait Fold {
    type Part: Send;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>);

    /// Whether the catalogue's pseudo events go to [`Self::add_bundle`], and not one by one to
    /// [`Self::add`].
    fn takes_bundles(&self) -> bool {
        false
    }

    /// The sample is that of the recorded event.
    fn add_bundle(&mut self, _: &Sample<'_>, _: Bundle, _: BundleWeight, _: &mut Resolver<'_>) {}

    /// Whether every sample is asked for its frame, so that it pays to look several up together.
    fn looks_ahead(&self) -> bool {
        false
    }

    /// The sites of the samples that come next, for the fold to fetch what it keeps for them.
    fn expect(&self, _: &[SiteId]) {}

    /// The last use of this worker's site ids.
    fn finish(self, resolver: &mut Resolver<'_>) -> Self::Part;
}

/// Blocks that a worker takes at once. Neighbours share their threads and code.
const BATCH: usize = 8;

fn fold_block(
    fold: &mut impl Fold,
    input: &Input,
    block: &Block,
    bytes: &[u8],
    selector: &mut Selector<'_>,
    resolver: &mut Resolver<'_>,
) {
    if !selector.selects_all || !fold.looks_ahead() {
        return entries::each(input, block, bytes, |entry| {
            entry.deliver(input, selector, resolver, |sample, bundle, resolver| match bundle {
                None => fold.add(sample, resolver),
                Some((bundle, weight)) => fold.add_bundle(sample, bundle, weight, resolver),
            });
        });
    }
    let mut all = Vec::with_capacity(bytes.len() / 64);
    entries::each(input, block, bytes, |entry| all.push(entry));
    for some in all.chunks(entries::LOOK_AHEAD) {
        fold.expect(resolver.look_ahead(some.iter().filter_map(|it| it.plain_sample(input))));
        for entry in some {
            entry.deliver(input, selector, resolver, |sample, _, resolver| {
                fold.add(sample, resolver)
            });
        }
    }
}

impl Profile {
    /// Gives each worker's part, and what was counted on the way.
    pub fn scan<F: Fold>(
        &self,
        selection: &Selection,
        new_fold: impl Fn() -> F + Sync,
    ) -> Result<(Vec<F::Part>, Tally), Error> {
        let blocks = self.blocks(selection);
        let total = blocks.iter().map(|(_, block)| block.size as u64).sum();
        let (next, done) = (AtomicUsize::new(0), AtomicU64::new(0));
        let accumulator = Accumulator::new(self, selection);
        self.on_workers(selection, blocks.len().div_ceil(BATCH), |resolver| {
            let (mut fold, mut selector, mut buffer) =
                (new_fold(), Selector::new(&accumulator), Vec::new());
            if fold.takes_bundles() {
                selector.deliver_bundles();
            }
            while let Some(batch) = blocks.chunks(BATCH).nth(next.fetch_add(1, Ordering::Relaxed)) {
                for &(input, block) in batch {
                    buffer.resize(buffer.len().max(block.size), 0);
                    let bytes = &mut buffer[..block.size];
                    input.read_block(block, bytes)?;
                    fold_block(&mut fold, input, block, bytes, &mut selector, resolver);
                }
                let size = batch.iter().map(|(_, block)| block.size as u64).sum();
                self.options.report(
                    Stage::Scanning,
                    done.fetch_add(size, Ordering::Relaxed),
                    total,
                );
            }
            selector.tally_bundles(resolver);
            Ok(fold.finish(resolver))
        })
    }

    fn blocks(&self, selection: &Selection) -> Vec<(&Input, &Block)> {
        let all =
            self.inputs.iter().flat_map(|input| input.blocks.iter().map(move |it| (input, it)));
        all.filter(|(input, block)| selection.may_include(block) || input.has_waits()).collect()
    }

    /// Runs `work` on this thread and on as many others as `tasks` can keep busy.
    fn on_workers<T: Send>(
        &self,
        selection: &Selection,
        tasks: usize,
        work: impl Fn(&mut Resolver<'_>) -> Result<T, Error> + Sync,
    ) -> Result<(Vec<T>, Tally), Error> {
        let run = |_| {
            let mut resolver = Resolver::new(self);
            resolver.tally.events.resize(self.events().len(), Weight::default());
            work(&mut resolver).map(|part| (part, resolver.into_tally()))
        };
        let workers = self.options.jobs.get().min(tasks).max(1);
        let results = parallel::map(workers, workers, run);
        let (mut parts, mut tally) = (Vec::new(), Tally::of(self, selection));
        for result in results {
            let (part, counted) = result?;
            parts.push(part);
            tally.merge(counted);
        }
        // In a damaged pipe, a late attr can leave a sample without the event that the index gave it.
        let indexed = self.inputs.iter().map(|input| input.health.unidentified_samples).sum();
        tally.malformed += tally.unidentified.saturating_sub(indexed);
        let mut seen = std::mem::take(&mut tally.seen);
        seen.extend(tally.binaries.iter().map(|(&id, &own)| (Key::Binary(Some(id)), own > 0)));
        self.learn_names(seen);
        Ok((parts, tally))
    }
}
