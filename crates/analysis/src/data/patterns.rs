//! How an instruction moves through memory, from the addresses in the software PMU's bursts.
//!
//! A recording keeps only some of each burst's accesses. So the distance between two neighbours is
//! some multiple of the stride, and the stride is what all those distances have in common.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::{HashMap, HashSet};
use skidless_binary::gcd;
use skidless_engine::memory::CACHE_LINE;
use skidless_engine::{Error, Fold, Key, Moment, Profile, Resolver, Sample, Selection, Site};

/// How many bursts are kept for an instruction. They are a random choice.
const MOST_BURSTS: usize = 256;
/// Fewer steps within bursts than this are no evidence.
const FEWEST_STEPS: usize = 20;
/// The share of the steps that a verdict must explain.
const AGREEMENT: f64 = 0.8;
const PAGE: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pattern {
    SameAddress,
    /// In bytes.
    Stride(i64),
    /// Each address is loaded from the one before, within this many bytes.
    Chain(u64),
    /// In no order that shows, within this many bytes.
    Random(u64),
}

/// How much memory an instruction goes through, in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Footprint {
    /// The extent of its addresses.
    pub span: u64,
    /// The cache lines within that which it touches. Of several threads, the widest counts.
    pub touched: u64,
}

/// As in `256 MiB`.
pub fn spell_bytes(bytes: u64) -> String {
    match bytes {
        ..1024 => format!("{bytes} bytes"),
        1024..1_048_576 => format!("{:.0} KiB", bytes as f64 / 1024.0),
        _ => format!("{:.0} MiB", bytes as f64 / 1_048_576.0),
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::SameAddress => formatter.write_str("same address"),
            Self::Stride(bytes) => write!(formatter, "stride {bytes}"),
            Self::Chain(span) => write!(formatter, "dependent chain over {}", spell_bytes(span)),
            Self::Random(span) => write!(formatter, "random over {}", spell_bytes(span)),
        }
    }
}

#[derive(Clone, Copy)]
struct Touch {
    at: Moment,
    process: Option<i32>,
    thread: Option<i32>,
    address: u64,
    variable: Key,
}

/// The accesses of one instruction, by burst.
#[derive(Default)]
pub(super) struct Trace(BTreeMap<u64, Vec<Touch>>);

impl Trace {
    /// Keeping the lowest numbers makes the choice the same however the samples were shared out.
    fn add(&mut self, burst: u64, touches: impl IntoIterator<Item = Touch>) {
        self.0.entry(burst).or_default().extend(touches);
        if self.0.len() > MOST_BURSTS {
            self.0.pop_last();
        }
    }

    /// The static variable that nearly all the accesses are to.
    pub fn variable(&self) -> Key {
        let variables = || self.0.values().flatten().map(|it| it.variable);
        let usual = commonest(variables()).filter(|it| agrees(it.1, variables().count()));
        usual.map_or(Key::Absent, |it| it.0)
    }

    pub fn pattern(&self, is_chained: impl Fn() -> bool) -> Option<Pattern> {
        let steps_of = |burst: &Vec<Touch>| {
            Vec::from_iter(
                burst.windows(2).map(|it| it[1].address.wrapping_sub(it[0].address).cast_signed()),
            )
        };
        let steps = Vec::from_iter(self.0.values().flat_map(steps_of));
        let span = self.span();
        match regular(&steps) {
            _ if steps.len() < FEWEST_STEPS => None,
            None if is_chained() => Some(Pattern::Chain(span)),
            None => Some(Pattern::Random(span)),
            regular => regular,
        }
    }

    /// Where the same cache lines come back, their number is Chao's estimate, from those that were seen
    /// in one burst and in two.
    pub fn footprint(&self) -> Option<Footprint> {
        const FEWEST_REPEATS: u64 = 3;
        let mut bursts_by_line = HashMap::<_, u64>::default();
        for burst in self.0.values() {
            let lines =
                HashSet::from_iter(burst.iter().map(|it| (it.process, it.address / CACHE_LINE)));
            lines.into_iter().for_each(|line| *bursts_by_line.entry(line).or_default() += 1);
        }
        let seen_in = |bursts| bursts_by_line.values().filter(|&&it| it == bursts).count() as u64;
        let (seen, once, twice) = (bursts_by_line.len() as u64, seen_in(1), seen_in(2));
        let lines = seen + once * once.saturating_sub(1) / (2 * (twice + 1));
        let bound = if seen - once < FEWEST_REPEATS { u64::MAX } else { lines * CACHE_LINE };
        let bound = bound.min(self.widest_thread());
        let has_evidence = bursts_by_line.values().sum::<u64>() >= FEWEST_STEPS as u64;
        has_evidence.then(|| self.span()).map(|span| Footprint { span, touched: span.min(bound) })
    }

    /// The largest extent of one thread's addresses. Threads have stacks and arenas that lie far apart,
    /// and each core's caches hold only what its own thread uses.
    fn widest_thread(&self) -> u64 {
        /// A thread with fewer bursts has shown only stretches of its walk, unless it stays in place.
        const FEWEST_BURSTS: u64 = 8;
        let mut threads = HashMap::<_, [u64; 3]>::default();
        for burst in self.0.values() {
            for (index, &Touch { thread, address, .. }) in burst.iter().enumerate() {
                let [low, high, bursts] = threads.entry(thread).or_insert([address, address, 0]);
                (*low, *high) = (address.min(*low), address.max(*high));
                *bursts += u64::from(index == 0);
            }
        }
        let widest = threads.values().map(|[low, high, _]| high - low).max().unwrap_or(0);
        let is_known = widest < PAGE || threads.values().any(|it| it[2] >= FEWEST_BURSTS);
        if is_known { widest } else { u64::MAX }
    }

    /// The extent of the addresses in one process, without the voids between its mappings.
    fn span(&self) -> u64 {
        /// A gap this many times the size of a large one lies between two regions.
        const VOID: u64 = 64;
        let process = commonest(self.0.values().flatten().map(|it| it.process)).and_then(|it| it.0);
        let gaps = |most_of_burst: usize| {
            let all = self.0.values().flat_map(|burst| burst.iter().take(most_of_burst));
            let mut addresses =
                Vec::from_iter(all.filter(|it| it.process == process).map(|it| it.address));
            addresses.sort_unstable();
            addresses.dedup();
            let mut gaps = Vec::from_iter(addresses.windows(2).map(|it| it[1] - it[0]));
            gaps.sort_unstable();
            gaps
        };
        let tenths = |gaps: &[u64], count: usize| {
            gaps.get(gaps.len().saturating_sub(1) * count / 10).copied()
        };
        // A burst sees only a short stretch of a walk through an array, so the gaps between bursts count too.
        let (all, of_bursts) = (gaps(usize::MAX), gaps(1));
        let between = tenths(&of_bursts, 5).filter(|_| of_bursts.len() >= FEWEST_STEPS);
        let large = tenths(&all, 9).max(between).map_or(0, |it| it.max(PAGE));
        let widest = large.saturating_mul(VOID).min(self.widest_thread());
        all.iter().filter(|&&it| it <= widest).sum()
    }
}

fn agrees(some: usize, all: usize) -> bool {
    some as f64 >= AGREEMENT * all as f64
}

fn commonest<T: Ord + Copy>(values: impl Iterator<Item = T>) -> Option<(T, usize)> {
    let mut counts = BTreeMap::<T, usize>::new();
    values.for_each(|it| *counts.entry(it).or_default() += 1);
    counts.into_iter().max_by_key(|it| it.1)
}

/// A stride shows as steps in one direction that are small multiples of one which itself occurs.
fn regular(steps: &[i64]) -> Option<Pattern> {
    const MOST_SKIPPED: i64 = 4096;
    let count = |holds: &dyn Fn(i64) -> bool| steps.iter().filter(|&&it| holds(it)).count();
    let moves = count(&|it| it != 0);
    if moves * 100 <= steps.len() {
        return Some(Pattern::SameAddress);
    }
    let direction = if count(&|it| it > 0) * 2 > moves { 1 } else { -1 };
    let onward = Vec::from_iter(
        steps.iter().filter(|it| it.signum() == direction).map(|it| it.unsigned_abs()),
    );
    // The commonest divisor of a few steps at a time is not spoiled by a jump to another array.
    let divisors = onward.chunks(8).map(|some| some.iter().fold(0, |all, &it| gcd(all, it)));
    let stride = direction * i64::try_from(commonest(divisors)?.0).ok()?;
    let is_multiple =
        |it: i64| it.checked_rem(stride) == Some(0) && (1..=MOST_SKIPPED).contains(&(it / stride));
    let occurs = count(&|it| it == stride) > 0;
    (occurs && agrees(count(&is_multiple), moves)).then_some(Pattern::Stride(stride))
}

struct Collector<'a> {
    sites: &'a HashSet<Site>,
    traces: HashMap<Site, Trace>,
}

impl Fold for Collector<'_> {
    type Part = HashMap<Site, Trace>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if let Some(burst) = sample.burst()
            && let Some(address) = resolver.access(sample).address
            && let Some(site) = resolver.cause(sample).map(|id| resolver.site(id))
            && self.sites.contains(&site)
        {
            let ((process, thread), variable) =
                (sample.task().unzip(), resolver.data_names(sample).variable);
            self.traces
                .entry(site)
                .or_default()
                .add(burst, [Touch { at: sample.at, process, thread, address, variable }]);
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.traces
    }
}

pub(super) fn traces(
    profile: &Profile,
    selection: &Selection,
    sites: &HashSet<Site>,
) -> Result<HashMap<Site, Trace>, Error> {
    let mut all = HashMap::<Site, Trace>::default();
    if !profile.capabilities().any(|it| it.comes_in_bursts() && it.has_accesses) {
        return Ok(all);
    }
    // The bursts explain whichever event is selected, and an access counts even if it took no time.
    let (times, cpus, lists) =
        (selection.times.clone(), selection.cpus.clone(), selection.lists.clone());
    let selection =
        Selection { times, cpus, lists, filter: selection.filter.clone(), ..Selection::default() };
    let (parts, _) =
        profile.scan(&selection, || Collector { sites, traces: HashMap::default() })?;
    for (site, Trace(bursts)) in parts.into_iter().flatten() {
        let trace = all.entry(site).or_default();
        bursts.into_iter().for_each(|(burst, touches)| trace.add(burst, touches));
    }
    all.values_mut().flat_map(|it| it.0.values_mut()).for_each(|it| it.sort_by_key(|it| it.at));
    Ok(all)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stride_shows_through_skipped_accesses_and_a_return_to_the_start() {
        let skipped = [3, 1, 7, 2, 2, 12, 5, 1, 4, 9, -4000, 6, 2, 3];
        assert_eq!(regular(&skipped.map(|it| it * 256)), Some(Pattern::Stride(256)));
        assert_eq!(regular(&skipped.map(|it| it * -24)), Some(Pattern::Stride(-24)));
    }

    /// The threads take turns at 64 bursts. `addresses` gets the numbers of the thread and the burst.
    fn footprint(threads: u64, addresses: impl Fn(u64, u64) -> Vec<u64>) -> u64 {
        let mut trace = Trace::default();
        for burst in 0..64 {
            let (at, process, variable) = (Moment::default(), Some(1), Key::Absent);
            let thread = Some((burst % threads) as i32);
            let touch = |address| Touch { at, process, thread, address, variable };
            trace.add(burst, addresses(burst % threads, burst).into_iter().map(touch));
        }
        trace.footprint().unwrap().touched
    }

    #[test]
    fn the_distance_between_the_stacks_of_threads_is_no_footprint() {
        for threads in [2, 64] {
            assert!(footprint(threads, |thread, _| vec![thread << 23]) <= CACHE_LINE);
        }
        assert!(footprint(16, |_, burst| vec![(burst * 37 % 64) << 20]) > 32 << 20);
    }

    #[test]
    fn threads_that_each_show_one_stretch_of_a_walk_have_the_whole_as_their_footprint() {
        let stretch = |_, burst| Vec::from_iter((0..16).map(|step| (burst << 20) + step * PAGE));
        assert!(footprint(64, stretch) > 32 << 20);
    }

    #[test]
    fn aligned_addresses_in_no_order_have_no_stride() {
        let steps = [16, -48, 160, -16, -320, 32, 64, -112, 16, -80];
        assert_eq!(regular(&steps), None);
        assert_eq!(regular(&[0; 30]), Some(Pattern::SameAddress));
    }
}
