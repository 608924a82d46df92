//! How well the software PMU did.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, BranchFilter, Note};
use skidless_pmu::software::Product;
use skidless_runahead::End;

use super::Burst;
use super::samples::branch_entries;

/// With fewer, a function that takes a tenth of the time has an error of a third.
const FEWEST_BURSTS: u64 = 100;
const MOST_REASONS: usize = 5;

/// Why a tick led to no burst.
#[derive(Clone, Copy)]
pub(super) enum Miss {
    /// The worker did not get its CPU at once, so the thread ran on.
    NotHeld,
    Forbidden,
    Not64Bit,
}

/// Times are in nanoseconds. It prints as a summary.
#[derive(Clone, Debug)]
pub struct Figures {
    /// `None` unless branches are recorded.
    filter: Option<BranchFilter>,
    /// The longest between ticks.
    period: u64,
    pub(crate) cpu_time: u64,
    held_time: u64,
    branch_entries: u64,
    /// What the bursts stand for.
    sampled_time: u64,
    ends: BTreeMap<End, u64>,
    /// Indexed by [`Miss`].
    misses: [u64; 3],
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Figures {
    pub(super) fn new(products: &[(Product, Attr)]) -> Self {
        let branches = products.iter().find(|(product, _)| *product == Product::Branches);
        Self {
            filter: branches.map(|(_, attr)| attr.branch_sample_type),
            period: products[0].1.sample_period,
            cpu_time: 0,
            held_time: 0,
            branch_entries: 0,
            sampled_time: 0,
            ends: BTreeMap::new(),
            misses: [0; 3],
        }
    }

    pub(super) fn count_misses(&mut self, miss: Miss, count: u64) {
        self.misses[miss as usize] += count;
    }

    /// `took` is the time from its tick until the worker had finished.
    pub(super) fn count_burst(&mut self, Burst { tick, trace, released, .. }: &Burst, now: u64) {
        self.sampled_time = self.sampled_time.saturating_add(tick.period);
        self.held_time += now.min(*released).saturating_sub(tick.time);
        *self.ends.entry(trace.end).or_default() += 1;
        self.branch_entries += self.filter.map_or(0, |filter| branch_entries(trace, filter));
    }

    pub(super) fn bursts(&self) -> u64 {
        self.ends.values().sum()
    }

    fn full_bursts(&self) -> u64 {
        self.ends.get(&End::FullLength).copied().unwrap_or(0)
    }

    /// The commonest first.
    fn early_ends(&self) -> Vec<(End, u64)> {
        let mut ends = Vec::from_iter(self.ends.clone());
        ends.retain(|(end, _)| *end != End::FullLength);
        ends.sort_by_key(|(_, count)| Reverse(*count));
        ends.truncate(MOST_REASONS);
        ends
    }

    fn reasons(&self) -> String {
        let reason = |(end, count)| format!("{end} {:.1}%", percent(count, self.bursts()));
        Vec::from_iter(self.early_ends().into_iter().map(reason)).join(", ")
    }

    /// The figures as notes in the file, which `check` lists.
    pub(crate) fn notes(&self, event_id: u64) -> Vec<Note> {
        let (bursts, full) = (self.bursts(), self.full_bursts());
        let of_bursts = |count| format!("{:.1}% of the bursts", percent(count, bursts));
        let held = percent(self.held_time, self.cpu_time);
        let mut figures = vec![
            (Kind::SoftwareBursts, bursts, "bursts".to_owned()),
            (
                Kind::SoftwareFullBursts,
                full,
                format!("bursts reached their full length, {}", of_bursts(full)),
            ),
            (
                Kind::SoftwareSkippedTicks,
                self.misses.iter().sum(),
                "ticks of the timer led to no burst".into(),
            ),
            (Kind::SoftwareCpuNs, self.cpu_time, "ns of CPU time were watched".into()),
            (
                Kind::SoftwareStoppedNs,
                self.held_time,
                format!("ns were spent waiting for bursts, {held:.2}% of that"),
            ),
        ];
        if self.filter.is_some() {
            figures.push((
                Kind::SoftwareBranchEntries,
                self.branch_entries,
                "branch entries".into(),
            ));
        }
        figures.extend(self.early_ends().into_iter().map(|(end, count)| {
            (Kind::SoftwareEarlyEnd, count, format!("ended early, {}: {end}", of_bursts(count)))
        }));
        let note =
            |(kind, count, words)| Note::finding(event_id, &Finding::figure(kind, count, words));
        figures.into_iter().map(note).collect()
    }

    pub(crate) fn findings(&self) -> Vec<Finding> {
        let (bursts, due) = (self.bursts(), self.cpu_time / self.period);
        let early = bursts - self.full_bursts();
        let [not_held, forbidden, narrow] = self.misses;
        let is_outranked = not_held > bursts.max(FEWEST_BURSTS / 10);
        let all = [
            (
                is_outranked,
                Kind::UnsampledTime,
                format!(
                    "{not_held} ticks have no burst and {bursts} have one, as the recorder did not \
                     get the thread's CPU at once"
                ),
                "record as root or with `ulimit -r 1`; for a real-time program, give -r a priority \
                 above its own",
            ),
            (
                bursts < FEWEST_BURSTS && !is_outranked,
                Kind::FewBursts,
                format!("the software PMU ran too few bursts to give good shares: {bursts}"),
                if self.cpu_time > 2 * FEWEST_BURSTS * 1_100_000 && self.period > 1_100_000 {
                    "run for longer, or raise the rate with -F 997"
                } else {
                    "run for longer"
                },
            ),
            (
                due >= FEWEST_BURSTS / 4 && self.sampled_time < self.cpu_time / 2 && !is_outranked,
                Kind::UnsampledTime,
                format!(
                    "bursts stand for only {:.0}% of the CPU time, and miss the kernel, threads that \
                     end within {:.1} ms, and ticks at which the recorder did not get the CPU at once",
                    percent(self.sampled_time, self.cpu_time),
                    self.period as f64 / 1e6
                ),
                "raise -F for short threads; record as root or with `ulimit -r 1` to get the CPU",
            ),
            (
                bursts >= FEWEST_BURSTS / 4 && 4 * early > bursts,
                Kind::ShortBursts,
                format!(
                    "{:.0}% of the bursts ended early ({}), so the code that follows those \
                     instructions is under-counted",
                    percent(early, bursts),
                    self.reasons()
                ),
                "compare with a plain `skidless record`",
            ),
            (
                forbidden > 0,
                Kind::ThreadsNotStopped,
                format!("{forbidden} bursts are missing, of threads whose memory may not be read"),
                "record as root",
            ),
            (
                narrow > 0,
                Kind::NarrowThreads,
                format!("{narrow} bursts are missing, of 32-bit programs"),
                "build them for 64 bits",
            ),
        ];
        let found = all.into_iter().filter(|(applies, ..)| *applies);
        found.map(|(_, kind, message, remedy)| Finding::new(kind, message).remedy(remedy)).collect()
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} burst{}", self.bursts(), if self.bursts() == 1 { "" } else { "s" })?;
        if self.filter.is_some() {
            write!(out, " with {} branch entries", self.branch_entries)?;
        }
        if self.bursts() > 0 {
            write!(out, ", {:.1}% of full length", percent(self.full_bursts(), self.bursts()))?;
        }
        if self.full_bursts() < self.bursts() {
            write!(out, " (early ends: {})", self.reasons())?;
        }
        let held = percent(self.held_time, self.cpu_time);
        write!(out, "; threads waited for them for {held:.2}% of their CPU time")
    }
}
