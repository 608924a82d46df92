//! The first scan: which lines are contended, and how much.

use std::cmp::Reverse;
use std::io;

use skidless_engine::{Fold, Profile, Resolver, Sample, Selection, Tally, Weight};
use skidless_pmu::sample::Operation;

use super::counts::each_counter;
use super::{Counter, Counts, LineId, Query, access_of, line_of};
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
    /// Without data sources: accesses to a line that several threads use and one may write.
    SharedAccesses,
    /// From the software PMU: how often a line can have changed hands, by period.
    PossibleTransfers,
}

pub(super) struct Ranking {
    pub totals: Counts,
    pub evidence: Evidence,
    /// With their contention, the most first.
    pub chosen: Vec<(Reverse<u64>, LineId)>,
    pub contention: u64,
    pub minor: u64,
}

const SNOOPED: u64 = 0;
const READ: u64 = 1;
const MAYBE_WRITTEN: u64 = 2;

struct Ranker<'q> {
    query: &'q Query,
    totals: Counts,
    /// By line, thread and one of the three kinds above.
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
        let (thread, kind) = match (access.source, sample.task(), access.operation) {
            _ if is_snooped => (0, SNOOPED),
            (None, Some((_, tid)), Some(Operation::Load)) => (tid, READ),
            (None, Some((_, tid)), _) => (tid, MAYBE_WRITTEN),
            _ => return,
        };
        let [owner, place] = line_of(sample, address, self.query.line_size, resolver);
        self.sums.add(&[owner, place, thread as u64, kind], Weight::of(sample));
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
        0 if profile.capabilities().any(|it| it.comes_in_bursts()) => Evidence::PossibleTransfers,
        0 => Evidence::SharedAccesses,
        _ => Evidence::Snoops,
    };
    let (mut chosen, mut contention, mut contended) = (Vec::new(), 0u64, 0);
    let prune = |chosen: &mut Vec<(Reverse<u64>, LineId)>, contention: u64| {
        let least = if query.show_all { 0 } else { contention.div_ceil(SMALLEST_SHARE) };
        chosen.retain(|&(Reverse(own), _)| own >= least);
    };
    each_group(runs, |line, uses| {
        let own = match evidence {
            Evidence::PossibleTransfers => possible_transfers(uses),
            _ => contention_of(uses, evidence),
        };
        if own == 0 {
            return;
        }
        chosen.push((Reverse(own), [line[0], line[1]]));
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

fn contention_of(uses: &[([u64; 2], Weight)], evidence: Evidence) -> u64 {
    let is_shared = || {
        uses.iter().any(|([_, kind], _)| *kind == MAYBE_WRITTEN)
            && uses.iter().any(|([thread, _], _)| *thread != uses[0].0[0])
    };
    let counts_all = evidence == Evidence::SharedAccesses && is_shared();
    let counted = uses.iter().filter(|([_, kind], _)| counts_all || *kind == SNOOPED);
    counted.map(|(_, weight)| weight.samples).sum()
}

/// The software PMU sees all accesses, most of which hit the cache. A thread can miss only once for
/// each write of another, so a table that one thread fills and all read is hardly contended.
/// A dense burst keeps no more samples than a sparse one, so periods count.
fn possible_transfers(uses: &[([u64; 2], Weight)]) -> u64 {
    let period = |(_, weight): &([u64; 2], Weight)| u128::from(weight.period);
    let writes = |uses: &[([u64; 2], Weight)]| -> u128 {
        uses.iter().filter(|([_, kind], _)| *kind == MAYBE_WRITTEN).map(period).sum()
    };
    let all_writes = writes(uses);
    let of_thread = |own: &[([u64; 2], Weight)]| {
        own.iter().map(period).sum::<u128>().min(all_writes - writes(own))
    };
    let transfers: u128 = uses.chunk_by(|a, b| a.0[0] == b.0[0]).map(of_thread).sum();
    transfers.try_into().unwrap_or(u64::MAX)
}
