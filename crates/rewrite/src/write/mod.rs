//! Workers encode the samples of a window of time. In turn, each then hands them to the files,
//! with the other records in between, which depend on what came before.

mod duplicates;
mod fields;
mod samples;
mod side_band;
mod sink;

pub use samples::{Change, Editor, KeepAll, Samples};

use skidless_engine::{Item, Resolver, Selection, Sequence, Tally};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::{Attr, AttrFlags, Record, SampleType};

use crate::{Error, OutputFile, Rewriter, Written};
use samples::Piece;
use side_band::Copier;
use sink::Sink;

/// A file to write. No event may be in two of them.
pub(crate) struct Target {
    pub output: OutputFile,
    /// Places in [`Rewriter::events`].
    pub events: Vec<usize>,
    /// Whether it gets the LOST records. They belong to no event, and must count only once.
    pub takes_stray_losses: bool,
}

/// Where an event's records go, and in what form.
#[derive(Clone, Copy)]
struct Route {
    sink: usize,
    attr: Attr,
    /// For a record without an id of this event.
    id: u64,
}

/// By the event's place.
fn routes(rewriter: &Rewriter<'_>, targets: &[Target]) -> Vec<Option<Route>> {
    let mut routes = vec![None; rewriter.events.len()];
    let has_trailers =
        rewriter.events.iter().any(|event| event.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL));
    for (sink, target) in targets.iter().enumerate() {
        for &place in &target.events {
            let (mut attr, id) = (rewriter.events[place].attr, rewriter.events[place].ids[0]);
            attr.flags.set(AttrFlags::SAMPLE_ID_ALL, has_trailers);
            if target.events.len() > 1 {
                attr.sample_type = (attr.sample_type - SampleType::ID) | SampleType::IDENTIFIER;
            }
            routes[place] = Some(Route { sink, attr, id });
        }
    }
    routes
}

struct Worker<'r, E> {
    editor: E,
    samples: Samples<'r>,
}

impl<E: Editor> Sequence for Worker<'_, E> {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        match item {
            Item::Sample(sample) => self.editor.edit(sample, resolver, &mut self.samples),
            Item::Other(place, record) => self.samples.pass_on(place, record),
        }
    }
}

pub(crate) fn all<E: Editor>(
    rewriter: &Rewriter<'_>,
    targets: Vec<Target>,
    new_editor: impl Fn() -> E + Sync,
) -> Result<Vec<Written>, Error> {
    let routes = routes(rewriter, &targets);
    let sinks = targets.into_iter().map(|target| Sink::start(rewriter, &routes, target));
    let mut sinks = sinks.collect::<Result<Vec<_>, _>>()?;
    let (mut copier, mut failure) = (Copier::new(rewriter, &routes), None);
    let new_worker = || Worker { editor: new_editor(), samples: Samples::new(rewriter, &routes) };
    let scanned = rewriter.profile.scan_in_order(&Selection::default(), new_worker, |worker| {
        hand_over(&mut worker.samples, &mut copier, &mut sinks);
        failure = sinks.iter_mut().try_for_each(Sink::end_round).err();
        if failure.is_some() { Err(std::io::ErrorKind::Other.into()) } else { Ok(()) }
    });
    let tally = failure.map_or_else(|| Ok(scanned?), Err)?;
    copier.close_losses(&mut sinks);
    let late = late_findings(&tally, copier.too_large);
    let finished = sinks.into_iter().map(|sink| sink.finish(rewriter, &late));
    let finished = finished.collect::<Result<Vec<_>, _>>()?;
    finished.into_iter().map(|(output, written)| output.commit().map(|()| written)).collect()
}

fn hand_over(samples: &mut Samples<'_>, copier: &mut Copier<'_>, sinks: &mut [Sink]) {
    let mut start = 0;
    for (piece, end) in samples.pieces.drain(..) {
        let bytes = &samples.bytes[std::mem::replace(&mut start, end)..end];
        match piece {
            Piece::Sample { sink, input, time, is_ordered } => {
                sinks[sink].add_sample(bytes, time, is_ordered);
                copier.note_sample(input, time);
            }
            Piece::TooLarge => copier.too_large += 1,
            Piece::Other { input, at } => {
                if let Some(record) = Record::first(bytes) {
                    copier.copy(input, at, record, sinks);
                }
            }
        }
    }
    samples.bytes.clear();
}

fn late_findings(tally: &Tally, too_large: u64) -> Vec<Finding> {
    let missing = tally.missing_deferred_chains;
    let all = [
        (Kind::RecordsLeftOut, tally.malformed, "sample", "did not fit their event's layout"),
        (Kind::RecordsLeftOut, too_large, "record", "would exceed 64 KiB and are left out"),
        (Kind::MissingCallchains, missing, "stack", "lack a deferred user part that never came"),
    ];
    let finding = |(kind, count, noun, what)| {
        Finding::new(kind, format!("{} of the original {what}", counted(count, noun)))
            .counting(count)
    };
    all.into_iter().filter(|it| it.1 > 0).map(finding).collect()
}
