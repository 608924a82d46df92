//! How well the software PMU did.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::Note;
use skidless_pmu::software::Product;
use skidless_runahead::End;

/// With fewer, a function that takes a tenth of the time has an error of a third.
const FEWEST_BURSTS: u64 = 100;
const MOST_REASONS: usize = 5;

/// Why a tick led to no stop.
#[derive(Clone, Copy)]
pub(super) enum Miss {
    /// By now its thread sleeps, ends, may be in a system call, or has had another tick.
    TooLate,
    Forbidden,
    Not64Bit,
}

/// Times are in nanoseconds. It prints as a summary.
#[derive(Clone, Debug)]
pub struct Figures {
    product: Product,
    period: u64,
    pub(super) cpu_time: u64,
    stopped_time: u64,
    stops_in_system_calls: u64,
    branch_entries: u64,
    /// The ticks that the bursts stand for.
    ticks: u64,
    ends: BTreeMap<End, u64>,
    /// Indexed by [`Miss`].
    misses: [u64; 3],
    unprivileged_programs: u64,
    /// The processes in which a stop may have cut a transfer short.
    pub(super) cut_short: BTreeSet<i32>,
}

fn percent(part: u64, whole: u64) -> f64 {
    100.0 * part as f64 / whole.max(1) as f64
}

impl Figures {
    pub(super) fn new(product: Product, period: u64) -> Self {
        Self {
            product,
            period,
            cpu_time: 0,
            stopped_time: 0,
            stops_in_system_calls: 0,
            branch_entries: 0,
            ticks: 0,
            ends: BTreeMap::new(),
            misses: [0; 3],
            unprivileged_programs: 0,
            cut_short: BTreeSet::new(),
        }
    }

    pub(super) fn count_misses(&mut self, miss: Miss, count: u64) {
        self.misses[miss as usize] += count;
    }

    pub(super) fn count_stop(&mut self, time: u64, in_system_call: bool, lost_privileges: bool) {
        self.stopped_time += time;
        self.stops_in_system_calls += u64::from(in_system_call);
        self.unprivileged_programs += u64::from(lost_privileges);
    }

    pub(super) fn count_burst(&mut self, end: End, branch_entries: u64, ticks: u32) {
        self.ticks += u64::from(ticks);
        *self.ends.entry(end).or_default() += 1;
        self.branch_entries += branch_entries;
    }

    fn bursts(&self) -> u64 {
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
        let stopped = percent(self.stopped_time, self.cpu_time);
        let mut figures = vec![
            (Kind::SoftwareBursts, bursts, "bursts".to_owned()),
            (
                Kind::SoftwareFullBursts,
                full,
                format!("bursts reached their full length, {}", of_bursts(full)),
            ),
            (
                Kind::SoftwareSystemCallStops,
                self.stops_in_system_calls,
                "stops landed in a system call".into(),
            ),
            (
                Kind::SoftwareSkippedTicks,
                self.misses.iter().sum(),
                "ticks of the timer led to no stop".into(),
            ),
            (Kind::SoftwareCpuNs, self.cpu_time, "ns of CPU time were watched".into()),
            (
                Kind::SoftwareStoppedNs,
                self.stopped_time,
                format!("ns were spent stopped, {stopped:.2}% of that"),
            ),
        ];
        if self.product == Product::Branches {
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
        let [_, forbidden, narrow] = self.misses;
        let all = [
            (
                bursts < FEWEST_BURSTS,
                Kind::FewBursts,
                format!("the software PMU ran too few bursts to give good shares: {bursts}"),
                if self.period > 1_100_000 {
                    "run for longer, or raise the rate with -F 997"
                } else {
                    "run for longer"
                },
            ),
            (
                due >= FEWEST_BURSTS / 4 && 2 * self.ticks < due,
                Kind::UnsampledTime,
                format!(
                    "bursts stand for only {:.0}% of the CPU time, and miss the kernel, threads that \
                     end within {:.1} ms, and ticks that the recorder reached too late",
                    percent(self.ticks, due),
                    self.period as f64 / 1e6
                ),
                "raise -F for short threads; on a busy machine, lower it or record as root",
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
                format!("{forbidden} bursts are missing, of threads that could not be traced"),
                "detach any debugger, and record as root",
            ),
            (
                narrow > 0,
                Kind::NarrowThreads,
                format!("{narrow} bursts are missing, of 32-bit programs"),
                "build them for 64 bits",
            ),
            (
                !self.cut_short.is_empty(),
                Kind::ShortTransfer,
                format!(
                    "a stop may have caused a short read or write in the processes {:?}, so they \
                     were stopped again only when that was safe",
                    self.cut_short
                ),
                "record as root or with `ulimit -r 1`, which keeps stops out of system calls",
            ),
            (
                self.unprivileged_programs > 0,
                Kind::PrivilegesWithheld,
                "a set-uid program started during a stop, and ran without its privileges".into(),
                "run it again",
            ),
        ];
        let found = all.into_iter().filter(|(applies, ..)| *applies);
        found.map(|(_, kind, message, remedy)| Finding::new(kind, message).remedy(remedy)).collect()
    }
}

impl fmt::Display for Figures {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{} burst{}", self.bursts(), if self.bursts() == 1 { "" } else { "s" })?;
        if self.product == Product::Branches {
            write!(out, " with {} branch entries", self.branch_entries)?;
        }
        if self.bursts() > 0 {
            write!(out, ", {:.1}% of full length", percent(self.full_bursts(), self.bursts()))?;
        }
        if self.full_bursts() < self.bursts() {
            write!(out, " (early ends: {})", self.reasons())?;
        }
        let stopped = percent(self.stopped_time, self.cpu_time);
        write!(out, "; threads were stopped for {stopped:.2}% of their CPU time")?;
        write!(out, "; stops in a system call: {}", self.stops_in_system_calls)
    }
}
