//! Cache lines that threads fight over. One scan ranks the lines, and a second one looks closely at
//! the chosen few.

mod counts;
mod detail;
mod overlap;
mod ranking;
mod verdict;

pub use counts::{Counter, Counts};
pub use detail::Use;
pub use ranking::Evidence;
pub use verdict::Sharing;

use skidless_engine::memory::Access;
use skidless_engine::{Profile, Resolver, Sample, Selection, Tally};
use skidless_pmu::sample::Arch;
use skidless_pmu::software::BURST_SPAN;

use super::Error;

/// Which loads show contention.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Contention {
    #[default]
    AnyHitm,
    LocalHitm,
    RemoteHitm,
    Peer,
}

impl Contention {
    fn counters(self) -> &'static [Counter] {
        match self {
            Self::AnyHitm => &[Counter::LocalHitm, Counter::RemoteHitm],
            Self::LocalHitm => &[Counter::LocalHitm],
            Self::RemoteHitm => &[Counter::RemoteHitm],
            Self::Peer => &[Counter::Peer],
        }
    }
}

/// What tells the uses of one offset apart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Grouping {
    pub process: bool,
    pub thread: bool,
    pub instruction: bool,
    pub binary: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Query {
    pub contention: Contention,
    pub grouping: Grouping,
    /// In bytes; a power of two.
    pub line_size: u64,
    /// Also the lines with under a thousandth of the contention.
    pub show_all: bool,
    pub source_lines: bool,
}

impl Query {
    /// What `c2c report` asks without flags.
    pub fn usual(profile: &Profile) -> Self {
        let is_from_arm64 = profile.inputs.iter().all(|input| input.arch == Arch::Arm64);
        Self {
            contention: if is_from_arm64 { Contention::Peer } else { Contention::AnyHitm },
            grouping: Grouping { thread: true, instruction: true, ..Grouping::default() },
            line_size: skidless_engine::memory::CACHE_LINE,
            show_all: false,
            source_lines: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Line<'p> {
    /// The lowest, if processes map it at different addresses.
    pub address: u64,
    /// Its share of the contention.
    pub percent: f64,
    /// The share of the CPU time that its accesses took while it was contended, if that was measured.
    pub time_percent: Option<f64>,
    pub counts: Counts,
    pub threads: u64,
    pub sharing: Sharing,
    /// By offset.
    pub uses: Vec<Use<'p>>,
}

#[derive(Clone, Debug)]
pub struct Lines<'p> {
    pub totals: Counts,
    pub evidence: Evidence,
    /// The most contended first.
    pub shown: Vec<Line<'p>>,
    /// Contended, but too little to be shown.
    pub minor: u64,
}

pub fn lines<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
) -> Result<(Lines<'p>, Tally), Error> {
    let (ranking, mut tally) = ranking::rank(profile, selection, query)?;
    let mut shown = Vec::new();
    if !ranking.chosen.is_empty() {
        (shown, tally) = detail::describe(profile, selection, query, &ranking)?;
    }
    let ranking::Ranking { totals, evidence, minor, .. } = ranking;
    Ok((Lines { totals, evidence, shown, minor }, tally))
}

/// The software PMU's data source tells a load from a store, and nothing of who served it.
#[inline]
fn access_of(sample: &Sample<'_>) -> Access {
    let access = sample.memory();
    Access { source: access.source.filter(|_| !sample.capabilities().comes_in_bursts()), ..access }
}

/// The time of a sample, which those of a burst share.
#[inline]
fn moment(sample: &Sample<'_>) -> u64 {
    let time = sample.time().unwrap_or(sample.at.time);
    if sample.capabilities().comes_in_bursts() { time / BURST_SPAN * BURST_SPAN } else { time }
}

/// One line of real memory: whose it is, and where it lies there.
type LineId = [u64; 2];

/// Equal addresses in two processes are different memory, unless it is the kernel's or shared.
#[inline]
fn line_of(sample: &Sample<'_>, address: u64, size: u64, resolver: &mut Resolver<'_>) -> LineId {
    const SHARED: u64 = 1 << 63;
    const KERNEL: u32 = u32::MAX;
    let recording = u64::from(sample.input.process_space) << 32;
    let (owner, place) = if address >> 63 == 1 {
        (KERNEL.into(), address)
    } else if let Some(mapping) = resolver.mapping(sample, address).filter(|it| it.is_shared) {
        (SHARED | u64::from(mapping.binary.0), mapping.position_of(address).0)
    } else {
        (sample.task().map_or(0, |(pid, _)| u64::from(pid as u32)), address)
    };
    [recording | owner, place & !(size - 1)]
}
