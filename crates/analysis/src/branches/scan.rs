//! A worker's counts of branches, of pairs of them and of longer sequences.

use foldhash::HashMap;
use skidless_engine::branches::Hop;
use skidless_engine::{Error, Fold, Frame, Moment, Resolver, Sample, Selection, Tally};

use super::code::{Code, Edge, End, Place};
use super::trace::{Grouped, PATH_BRANCHES, Passes, Taken, Trace};
use crate::spread::group_of;

pub(super) fn scan(
    code: Code<'_>,
    selection: &Selection,
    wants_paths: bool,
) -> Result<(Trace, Tally), Error> {
    let new = || BranchCounter { wants_paths, ..BranchCounter::default() };
    let (parts, tally) = code.profile.scan(selection, new)?;
    Ok((Trace::sum(parts, code), tally))
}

#[derive(Default)]
struct BranchCounter {
    wants_paths: bool,
    /// A record that reads a group of counters comes once for each member.
    last_record: Option<Moment>,
    numbers: HashMap<(End, End), u32>,
    edges: Vec<((End, End), Taken)>,
    /// By the numbers of the branches around each run, the older first.
    runs: HashMap<[u32; 2], Passes>,
    paths: HashMap<[u32; PATH_BRANCHES], Passes>,
    /// The counts of edges and of runs again, for each group of bursts.
    grouped_edges: HashMap<(u32, u8), u64>,
    grouped_runs: HashMap<([u32; 2], u8), u64>,
    hops: Vec<Hop>,
    /// The numbers of the branches that follow each other without a gap, newest first.
    chain: Vec<u32>,
    trace: Trace,
}

impl BranchCounter {
    #[inline]
    fn count_edge(&mut self, hop: &Hop) -> u32 {
        let end = |frame: Frame| frame.site.ok_or(frame.address);
        let ends = (end(hop.from), end(hop.to));
        let number = *self.numbers.entry(ends).or_insert_with(|| {
            self.edges.push((ends, Taken::default()));
            self.edges.len() as u32 - 1
        });
        self.edges[number as usize].1 += Taken::once(hop.flags);
        number
    }

    /// Whether code can have run straight from `start` to `last`. Counts it if not.
    #[inline]
    fn is_run(&mut self, start: Frame, last: Frame, resolver: &Resolver<'_>) -> bool {
        // In one mapping, positions are as far apart as addresses.
        let origin = |frame: Frame| {
            let site = resolver.site(frame.site?);
            Some((site.binary, frame.address.wrapping_sub(site.position.0)))
        };
        let dropped = &mut self.trace.dropped_runs;
        dropped.recorded += 1;
        if origin(start).is_none() || origin(start) != origin(last) {
            dropped.unmapped += 1;
        } else if start.address > last.address {
            dropped.backward += 1;
        } else {
            return true;
        }
        false
    }

    /// Counts the run and the path that begin with the hop at `oldest`, which is last in `chain`.
    #[inline]
    fn count_sequences(&mut self, oldest: usize) {
        if let [.., newer, older] = self.chain[..] {
            let cycles = self.hops[oldest - 1].flags.cycles().map(u64::from);
            *self.runs.entry([older, newer]).or_default() += Passes::once(cycles);
        }
        if let Some(&(mut path)) = self.chain.last_chunk().filter(|_| self.wants_paths) {
            path.reverse();
            let timed = &self.hops[oldest + 1 - PATH_BRANCHES..oldest];
            let cycles = timed.iter().map(|hop| hop.flags.cycles().map(u64::from)).sum();
            *self.paths.entry(path).or_default() += Passes::once(cycles);
        }
    }

    /// Counts the edge that is last in `chain`, and the run that begins with it.
    fn count_in_group(&mut self, number: u32, group: u8) {
        *self.grouped_edges.entry((number, group)).or_default() += 1;
        if let [.., newer, older] = self.chain[..] {
            *self.grouped_runs.entry(([older, newer], group)).or_default() += 1;
        }
    }
}

impl Fold for BranchCounter {
    type Part = Trace;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if self.last_record.replace(sample.at) == Some(sample.at) {
            return;
        }
        if sample.branches().is_none() && sample.ibs().is_none() {
            return;
        }
        // Findings weigh a missing binary by the samples that were taken in it.
        resolver.frame(sample);
        resolver.branches(sample, &mut self.trace.cleaning, &mut self.hops);
        let group = sample.burst().map(group_of);
        if !self.hops.is_empty() {
            self.trace.samples_in_bursts += u64::from(group.is_some());
            *self.trace.samples.entry(sample.event).or_default() += 1;
        }
        for index in 0..self.hops.len() {
            let hop = self.hops[index];
            if !(hop.adjoins_newer && self.is_run(hop.to, self.hops[index - 1].from, resolver)) {
                self.chain.clear();
            }
            let number = self.count_edge(&hop);
            self.chain.push(number);
            self.count_sequences(index);
            if let Some(group) = group {
                self.count_in_group(number, group);
            }
        }
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Trace {
        let place = |end: End| Place::of(end, resolver);
        let edge = |((from, to), taken)| (Edge { from: place(from), to: place(to) }, taken);
        Trace {
            edges: self.edges.into_iter().map(edge).collect(),
            runs: self.runs.into_iter().collect(),
            paths: self.paths.into_iter().collect(),
            grouped: Grouped {
                edges: self.grouped_edges.into_iter().collect(),
                runs: self.grouped_runs.into_iter().collect(),
            },
            ..self.trace
        }
    }
}
