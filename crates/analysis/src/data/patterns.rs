//! How an instruction moves through memory, from the addresses in the software PMU's bursts.
//!
//! A recording keeps only some of each burst's accesses. So the distance between two neighbours is
//! some multiple of the stride, and the stride is what all those distances have in common.

use std::collections::BTreeMap;
use std::fmt;

use foldhash::{HashMap, HashSet};
use skidless_binary::gcd;
use skidless_engine::{Error, Fold, Key, Moment, Profile, Resolver, Sample, Selection, Site};

/// How many bursts are kept for an instruction. They are a random choice.
const MOST_BURSTS: usize = 256;
/// Fewer steps within bursts than this are no evidence.
const FEWEST_STEPS: usize = 20;
/// The share of the steps that a verdict must explain.
const AGREEMENT: f64 = 0.8;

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

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let size = |bytes: u64| match bytes {
            ..1024 => format!("{bytes} bytes"),
            1024..1_048_576 => format!("{:.0} KiB", bytes as f64 / 1024.0),
            _ => format!("{:.0} MiB", bytes as f64 / 1_048_576.0),
        };
        match *self {
            Self::SameAddress => formatter.write_str("same address"),
            Self::Stride(bytes) => write!(formatter, "stride {bytes}"),
            Self::Chain(span) => write!(formatter, "dependent chain over {}", size(span)),
            Self::Random(span) => write!(formatter, "random over {}", size(span)),
        }
    }
}

#[derive(Clone, Copy)]
struct Touch {
    at: Moment,
    process: Option<i32>,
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

    /// The extent of the addresses in one process, without the voids between its mappings.
    fn span(&self) -> u64 {
        /// A gap this many times the size of a large one lies between two regions.
        const VOID: u64 = 64;
        const PAGE: u64 = 4096;
        let all = || self.0.values().flatten();
        let process = commonest(all().map(|it| it.process)).and_then(|it| it.0);
        let mut addresses =
            Vec::from_iter(all().filter(|it| it.process == process).map(|it| it.address));
        addresses.sort_unstable();
        addresses.dedup();
        let mut gaps = Vec::from_iter(addresses.windows(2).map(|it| it[1] - it[0]));
        gaps.sort_unstable();
        let large = gaps.get(gaps.len().saturating_sub(1) * 9 / 10).map_or(0, |&it| it.max(PAGE));
        gaps.iter().filter(|&&it| it <= large.saturating_mul(VOID)).sum()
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
            let (process, variable) =
                (sample.task().map(|it| it.0), resolver.data_names(sample).variable);
            self.traces
                .entry(site)
                .or_default()
                .add(burst, [Touch { at: sample.at, process, address, variable }]);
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

    #[test]
    fn aligned_addresses_in_no_order_have_no_stride() {
        let steps = [16, -48, 160, -16, -320, 32, 64, -112, 16, -80];
        assert_eq!(regular(&steps), None);
        assert_eq!(regular(&[0; 30]), Some(Pattern::SameAddress));
    }
}
