//! The samples that an editor writes.

use skidless_engine::{Moment, Place, Resolver, Sample};
use skidless_perfdata::{Callchain, ChainEntry, Record};

use super::fields::SampleEncoder;
use super::sink::Route;
use crate::rewriter::Rewriter;

/// What is `None` stays. A field is written only if the event's `sample_type` has it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Change<'a> {
    /// A place in [`Rewriter::events`].
    pub event: Option<usize>,
    pub stream_id: Option<u64>,
    /// The whole chain, with its context markers.
    pub callchain: Option<&'a [u64]>,
}

pub(super) enum Piece {
    Sample { sink: usize, input: usize, time: Option<u64>, is_ordered: bool },
    TooLarge,
    Other { input: usize, at: Moment },
}

/// The output of one worker for one window.
pub(crate) struct Samples<'r> {
    rewriter: &'r Rewriter<'r>,
    routes: &'r [Option<Route>],
    pub(super) bytes: Vec<u8>,
    /// Each piece, and where it ends in `bytes`.
    pub(super) pieces: Vec<(Piece, usize)>,
    joined_chain: Vec<u64>,
}

impl<'r> Samples<'r> {
    pub(super) fn new(rewriter: &'r Rewriter<'r>, routes: &'r [Option<Route>]) -> Self {
        Self { rewriter, routes, bytes: Vec::new(), pieces: Vec::new(), joined_chain: Vec::new() }
    }

    /// The place of the sample's own event in [`Rewriter::events`].
    pub(crate) fn event_of(&self, sample: &Sample<'_>) -> usize {
        self.rewriter.translations[sample.input.number].events[&sample.event]
    }

    /// Does nothing if the event is not one of those being written.
    pub fn write(&mut self, sample: &Sample<'_>, change: Change<'_>, resolver: &mut Resolver<'_>) {
        let event = change.event.unwrap_or_else(|| self.event_of(sample));
        let Some(route) = &self.routes[event] else { return };
        let translation = &self.rewriter.translations[sample.input.number];
        let own_id = sample.id().and_then(|id| translation.ids.get(&id)).filter(|it| it.1 == event);
        let callchain = match change.callchain {
            None => join_deferred(sample, resolver, &mut self.joined_chain),
            given => given,
        };
        let encoder = SampleEncoder {
            sample,
            translation,
            attr: &route.attr,
            id: own_id.map_or(route.id, |&(id, _)| id),
            period: sample.period.unwrap_or(1),
            stream_id: change.stream_id,
            callchain,
        };
        let piece = if encoder.encode(&mut self.bytes) {
            let (input, is_ordered) = (sample.input.number, sample.at.time != 0);
            Piece::Sample { sink: route.sink, input, time: sample.time(), is_ordered }
        } else {
            Piece::TooLarge
        };
        self.pieces.push((piece, self.bytes.len()));
    }

    pub(super) fn pass_on(&mut self, place: Place<'_>, record: Record<'_>) {
        self.bytes.extend(record.bytes());
        let piece = Piece::Other { input: place.input.number, at: place.at };
        self.pieces.push((piece, self.bytes.len()));
    }
}

/// The sample's call chain with the user part that came later. `None` if it has no such part.
fn join_deferred<'c>(
    sample: &Sample<'_>,
    resolver: &mut Resolver<'_>,
    joined: &'c mut Vec<u64>,
) -> Option<&'c [u64]> {
    let chain = sample.callchain()?;
    let marker = chain.0.len().checked_sub(2)?;
    if chain.0.get(marker)? != Callchain::USER_DEFERRED {
        return None;
    }
    let recorded = chain.entries().filter(|it| matches!(it, ChainEntry::Address(_))).count();
    let later = resolver.stack(sample).get(recorded..).unwrap_or_default();
    joined.clear();
    joined.extend(chain.0.iter().take(marker).chain([Callchain::USER]));
    joined.extend(later.iter().map(|frame| frame.address));
    Some(joined)
}
