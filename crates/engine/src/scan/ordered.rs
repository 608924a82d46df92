//! The second pass in order of time, still on all workers.
//!
//! Time is cut into windows. A worker reads the blocks that overlap its window, sorts the records
//! inside it and processes them; then it waits until the windows before have been emitted, and
//! emits its own. So a slow consumer holds at most one window for each worker.

use std::io;
use std::ops::{Range, RangeInclusive};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Condvar, Mutex, PoisonError};

use skidless_perfdata::Record;

use super::entries::{self, Entry, Role};
use crate::filter::Accumulator;
use crate::index::Block;
use crate::selection::Selector;
use crate::{Error, Input, Moment, Profile, Resolver, Sample, Selection, SiteId, Stage, Tally};

/// Bytes of records. Their text, several times as large, should stay in the processor's caches.
const WINDOW_SIZES: RangeInclusive<usize> = 256 << 10..=4 << 20;
/// Within those sizes. With fewer, workers spend their time waiting for their turns.
const SAMPLES_IN_WINDOW: u64 = 500;

/// Which input a record is from, and when it happened.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub input: &'a Input,
    pub at: Moment,
}

#[derive(Clone, Copy)]
pub enum Item<'a> {
    Sample(&'a Sample<'a>),
    /// Any other record, whether or not the selection covers it.
    Other(Place<'a>, Record<'a>),
}

/// A worker's state. It sees whole windows, each in order, but not consecutive ones.
pub trait Sequence {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>);

    /// As for [`super::Fold`].
    fn looks_ahead(&self) -> bool {
        false
    }

    fn expect(&self, _: &[SiteId]) {}
}

fn deliver(
    entries: &[(&Input, Entry<'_>)],
    sequence: &mut impl Sequence,
    selector: &mut Selector<'_>,
    resolver: &mut Resolver<'_>,
) {
    if selector.selects_all && sequence.looks_ahead() {
        let samples = entries.iter().filter_map(|(input, entry)| entry.plain_sample(input));
        sequence.expect(resolver.look_ahead(samples));
    }
    for &(input, ref entry) in entries {
        if let Role::Other = entry.role {
            sequence.add(Item::Other(Place { input, at: entry.at }, entry.record), resolver);
        }
        entry.deliver(input, selector, resolver, |sample, _, resolver| {
            sequence.add(Item::Sample(sample), resolver);
        });
    }
}

struct Window<'p> {
    span: Range<Moment>,
    blocks: Vec<(&'p Input, &'p Block)>,
}

fn windows<'p>(mut blocks: Vec<(&'p Input, &'p Block)>, size: usize) -> Vec<Window<'p>> {
    blocks.sort_unstable_by_key(|(_, block)| block.earliest);
    let mut windows = Vec::new();
    let mut open = Window { span: Moment::default()..Moment::END, blocks: Vec::new() };
    let (mut fresh, mut carried) = (0, 0);
    for (input, block) in blocks {
        // Blocks that span windows are read for each. This bounds how much that adds.
        if fresh >= size.max(3 * carried) {
            let spanning = open.blocks.iter().filter(|(_, it)| it.latest >= block.earliest);
            let next =
                Window { span: block.earliest..Moment::END, blocks: spanning.copied().collect() };
            (fresh, carried) = (0, next.blocks.iter().map(|(_, it)| it.size).sum());
            open.span.end = block.earliest;
            windows.push(std::mem::replace(&mut open, next));
        }
        open.blocks.push((input, block));
        fresh += block.size;
    }
    windows.push(open);
    windows
}

impl<'p> Window<'p> {
    fn read<'b>(&self, buffer: &'b mut Vec<u8>) -> Result<Vec<(&'p Input, Entry<'b>)>, Error> {
        buffer.resize(buffer.len().max(self.blocks.iter().map(|(_, block)| block.size).sum()), 0);
        let (mut rest, mut inside) = (&mut buffer[..], Vec::new());
        for &(input, block) in &self.blocks {
            let bytes = rest.split_off_mut(..block.size).unwrap_or_default();
            input.read_block(block, bytes)?;
            entries::each(input, block, bytes, |entry| {
                if self.span.contains(&entry.at) {
                    inside.push((input, entry));
                }
            });
        }
        // Stable: it merges the sorted runs, and keeps a group's members in their order.
        inside.sort_by_key(|(_, entry)| entry.at);
        Ok(inside)
    }
}

/// Lets workers emit one at a time, in the order of their windows.
struct Turns<E> {
    /// Whose turn it is; `None` once any worker has failed.
    state: Mutex<(Option<usize>, E)>,
    changed: Condvar,
}

impl<E> Turns<E> {
    /// `false` if the scan was abandoned.
    fn take(
        &self,
        turn: usize,
        emit: impl FnOnce(&mut E) -> io::Result<()>,
    ) -> Result<bool, Error> {
        let state = self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = self.changed.wait_while(state, |(next, _)| next.is_some_and(|it| it != turn));
        let (next, emitter) = &mut *waited.unwrap_or_else(PoisonError::into_inner);
        if next.is_some() {
            emit(emitter).map_err(Error::Output)?;
            *next = Some(turn + 1);
            self.changed.notify_all();
        }
        Ok(next.is_some())
    }
}

/// Releases the other workers if this one leaves early, by an error or a panic.
struct Abandon<'t, E>(&'t Turns<E>);

impl<E> Drop for Abandon<'_, E> {
    fn drop(&mut self) {
        self.0.state.lock().unwrap_or_else(PoisonError::into_inner).0 = None;
        self.0.changed.notify_all();
    }
}

impl Profile {
    /// Calls `emit` on a worker's state after each window, in order of time and never at once.
    pub fn scan_in_order<S: Sequence>(
        &self,
        selection: &Selection,
        new_sequence: impl Fn() -> S + Sync,
        emit: impl FnMut(&mut S) -> io::Result<()> + Send,
    ) -> Result<Tally, Error> {
        let samples: u64 = self.events.list.iter().map(|event| event.samples).sum();
        let size = (self.record_bytes / samples.max(1)).saturating_mul(SAMPLES_IN_WINDOW) as usize;
        let windows =
            windows(self.blocks(selection), size.clamp(*WINDOW_SIZES.start(), *WINDOW_SIZES.end()));
        let turns = Turns { state: Mutex::new((Some(0), emit)), changed: Condvar::new() };
        let next = AtomicUsize::new(0);
        let accumulator = Accumulator::new(self, selection);
        let scanned = self.on_workers(selection, windows.len(), |resolver| {
            let (mut sequence, mut selector, mut buffer) =
                (new_sequence(), Selector::new(&accumulator), Vec::new());
            let abandon = Abandon(&turns);
            loop {
                let turn = next.fetch_add(1, Ordering::Relaxed);
                let Some(window) = windows.get(turn) else { break };
                for some in window.read(&mut buffer)?.chunks(entries::LOOK_AHEAD) {
                    deliver(some, &mut sequence, &mut selector, resolver);
                }
                if !turns.take(turn, |emit| emit(&mut sequence))? {
                    break;
                }
                self.options.report(Stage::Scanning, turn as u64 + 1, windows.len() as u64);
            }
            std::mem::forget(abandon);
            Ok(())
        });
        scanned.map(|(_, tally)| tally)
    }
}
