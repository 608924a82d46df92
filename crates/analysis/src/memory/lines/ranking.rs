//! The first scan: which lines are contended, and how much.

use std::cmp::Reverse;
use std::io;

use skidless_engine::{Fold, Profile, Resolver, Sample, Selection, Tally, Weight};
use skidless_pmu::sample::{DataSource, Operation, Snoop};

use super::counts::each_counter;
use super::overlap::{CHANGED, MAYBE_WRITTEN, READ, Times, Use};
use super::{Counter, Counts, LineId, Query, access_of, line_of, moment};
use crate::memory::Error;
use crate::memory::sorter::Run;
use crate::memory::sums::{Sums, each_group};

/// A line is shown if it has one part in this many of all contention, as in perf.
const SMALLEST_SHARE: u64 = 1000;

/// What contention is measured in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evidence {
    /// Loads that another core's cache had to answer.
    Snoops,
    /// Without data sources: accesses to a line while several threads take turns at it.
    SharedAccesses,
    /// From the software PMU: the time at a line's accesses while other threads changed it.
    TimeLost,
}

pub(super) struct Ranking {
    pub totals: Counts,
    pub evidence: Evidence,
    /// With their contention, the most first.
    pub chosen: Vec<Chosen>,
    pub contention: u64,
    pub minor: u64,
}

/// A line's contention, and when it had it.
pub(super) type Chosen = (Reverse<u64>, LineId, Times);

const SNOOPED: u64 = 0;
/// The nanoseconds within which a line must come back to a thread.
const LONGEST_TURN: u64 = 10_000_000;

struct Ranker<'q> {
    query: &'q Query,
    totals: Counts,
    /// By line, time, thread and kind of use.
    sums: Sums,
}

impl Fold for Ranker<'_> {
    type Part = (Counts, io::Result<Vec<Run>>);

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let access = access_of(sample);
        if !access.is_known() {
            return;
        }
        self.totals.add(&access);
        let Some(address) = access.address else { return };
        let mut is_snooped = false;
        each_counter(&access, |it| is_snooped |= self.query.contention.counters().contains(&it));
        let is_changed = sample.capabilities().comes_in_bursts()
            && sample.memory().source.and_then(DataSource::snoop) == Some(Snoop::HitModified);
        let [time, thread, kind] = match (access.source, sample.task(), access.operation) {
            _ if is_snooped => [0, 0, SNOOPED],
            (None, Some((_, tid)), operation) => {
                let kind = if operation == Some(Operation::Load) { READ } else { MAYBE_WRITTEN };
                [moment(sample), tid as u64, if is_changed { CHANGED } else { kind }]
            }
            _ => return,
        };
        let [owner, place] = line_of(sample, address, self.query.line_size, resolver);
        self.sums.add(&[owner, place, time, thread, kind], Weight::of(sample));
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        (self.totals, self.sums.finish())
    }
}

pub(super) fn rank(
    profile: &Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Ranking, Tally), Error> {
    let new = || Ranker { query, totals: Counts::default(), sums: Sums::default() };
    let (parts, tally) = profile.scan(selection, new)?;
    let (mut totals, mut runs) = (Counts::default(), Vec::new());
    for (counts, part) in parts {
        totals += counts;
        runs.extend(part.map_err(Error::Spill)?);
    }
    let evidence = match totals[Counter::WithSource] {
        0 if profile.capabilities().any(|it| it.has_timed_accesses()) => Evidence::TimeLost,
        0 => Evidence::SharedAccesses,
        _ => Evidence::Snoops,
    };
    // A thread's bursts are a period apart.
    let bursts = profile.events().iter().filter(|it| it.capabilities.comes_in_bursts());
    let has_bursts = bursts.clone().next().is_some();
    let window = bursts.map(|it| it.attr.sample_period / 2 * 3).fold(LONGEST_TURN, u64::max);
    let (mut chosen, mut contention, mut contended) = (Vec::new(), 0u64, 0);
    let prune = |chosen: &mut Vec<Chosen>, contention: u64| {
        let least = if query.show_all { 0 } else { contention.div_ceil(SMALLEST_SHARE) };
        chosen.retain(|&(Reverse(own), ..)| own >= least);
    };
    each_group(runs, |line, uses| {
        let times = match evidence {
            Evidence::Snoops => Times::always(),
            Evidence::SharedAccesses => Times::of_turns(uses, window),
            Evidence::TimeLost => Times::around_changes(uses),
        };
        let amount = |([time, _, kind], weight): &Use| match evidence {
            _ if !times.contains(*time) => 0,
            Evidence::Snoops if *kind != SNOOPED => 0,
            Evidence::Snoops => weight.samples,
            // A dense burst keeps no more samples than a sparse one.
            _ if has_bursts => weight.period,
            _ => weight.samples,
        };
        let own = uses.iter().map(amount).fold(0, u64::saturating_add);
        if own == 0 {
            return;
        }
        chosen.push((Reverse(own), [line[0], line[1]], times));
        contention = contention.saturating_add(own);
        contended += 1;
        // The sum only grows, so a line that is minor now stays so.
        if !query.show_all && contended % SMALLEST_SHARE == 0 {
            prune(&mut chosen, contention);
        }
    })
    .map_err(Error::Spill)?;
    prune(&mut chosen, contention);
    chosen.sort_unstable();
    let minor = contended - chosen.len() as u64;
    Ok((Ranking { totals, evidence, chosen, contention, minor }, tally))
}
