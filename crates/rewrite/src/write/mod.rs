//! Workers encode the samples of a window of time. In turn, each then hands them to the files,
//! with the other records in between, which depend on what came before.

mod duplicates;
mod fields;
mod samples;
mod side_band;
mod sink;

pub(crate) use samples::{Change, Samples};
pub(crate) use sink::Target;

use skidless_engine::{Item, Resolver, Sample, Selection, Sequence, Tally};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::Record;

use crate::error::Error;
use crate::output::OutputFile;
use crate::rewriter::{Rewriter, Written};
use samples::Piece;
use side_band::Copier;
use sink::{Sink, routes};

/// The editor that changes nothing.
pub(crate) fn keep(sample: &Sample<'_>, resolver: &mut Resolver<'_>, out: &mut Samples<'_>) {
    out.write(sample, Change::default(), resolver);
}

struct Worker<'r, E> {
    editor: E,
    samples: Samples<'r>,
}

impl<E: FnMut(&Sample<'_>, &mut Resolver<'_>, &mut Samples<'_>)> Sequence for Worker<'_, E> {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        match item {
            Item::Sample(sample) => (self.editor)(sample, resolver, &mut self.samples),
            Item::Other(place, record) => self.samples.pass_on(place, record),
        }
    }
}

/// Writes every event to `output`, and commits it.
pub(crate) fn one<E: FnMut(&Sample<'_>, &mut Resolver<'_>, &mut Samples<'_>)>(
    rewriter: &Rewriter<'_>,
    output: OutputFile,
    new_editor: impl Fn() -> E + Sync,
) -> Result<(Written, Tally), Error> {
    let events = (0..rewriter.events.len()).collect();
    let target = Target { output, events, takes_stray_losses: true };
    all(rewriter, vec![target], new_editor).map(|(mut written, tally)| (written.remove(0), tally))
}

/// Each worker has an editor, which writes each sample any number of times.
pub(crate) fn all<E: FnMut(&Sample<'_>, &mut Resolver<'_>, &mut Samples<'_>)>(
    rewriter: &Rewriter<'_>,
    targets: Vec<Target>,
    new_editor: impl Fn() -> E + Sync,
) -> Result<(Vec<Written>, Tally), Error> {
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
    let committed = finished.into_iter().map(|(output, written)| output.commit().map(|()| written));
    Ok((committed.collect::<Result<_, _>>()?, tally))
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
        Finding::if_any(kind, count, |_| format!("{} of the original {what}", counted(count, noun)))
    };
    all.into_iter().filter_map(finding).collect()
}
