//! From summaries to the commonest values and a histogram.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skidless_engine::registers::Argument;
use skidless_engine::{Key, Profile, Value, Weight};

use super::draws::{Draws, Lengths};
use super::scan::{Collected, Collection, Collector, Series};
use super::summary::{Span, Summary, is_common};
use super::{Query, Shares};
use crate::spread::wilson;

const FEWEST_SAMPLES: u64 = 20;

#[derive(Clone, Debug)]
pub struct ArgumentValues<'p> {
    pub name: String,
    /// `None` without debug information.
    pub type_name: Option<&'static str>,
    /// Its weight is zero if no sample holds the argument.
    pub all: Distribution<'p>,
    /// Heaviest first.
    pub by_caller: Vec<(Value<'p>, Distribution<'p>)>,
}

/// Every count in it is exact.
#[derive(Clone, Debug)]
pub struct Distribution<'p> {
    pub weight: Weight,
    /// `None` if there are more than [`super::CAPACITY`] values. Then only those with at least
    /// [`super::LEAST_PERCENT`] are among the commonest.
    pub distinct: Option<usize>,
    pub commonest: Vec<(Value<'p>, Weight)>,
    /// For each of those, its percentage of the calls. Empty unless bursts agree on them.
    pub of_calls: Vec<f64>,
    /// From 0 to 1: the least share of the calls that the samples show one value to have.
    pub least_constancy: Option<f64>,
    /// Whether the samples are too few to speak for the run.
    pub is_scarce: bool,
    pub is_from_bursts: bool,
    /// From the least value to the greatest. Like the histogram, it is only for integers.
    pub span: Option<Span>,
    pub histogram: Vec<(Span, Weight)>,
    /// Empty unless it is from bursts.
    pub lengths: Lengths,
}

impl Distribution<'_> {
    /// How nearly constant the argument is: the percentage of its commonest value.
    pub fn constancy(&self) -> Option<f64> {
        match self.is_from_bursts {
            true => self.of_calls.iter().copied().reduce(f64::max),
            false => self.commonest.first().map(|(_, weight)| weight.percent_of(self.weight)),
        }
    }
}

impl Collector for Summary {
    #[inline]
    fn add(&mut self, key: Key, weight: Weight) {
        self.add(key, weight);
    }

    fn merge(&mut self, other: &Self) {
        self.merge(other);
    }
}

type Candidates = Arc<HashSet<Key>>;

/// The second scan, which counts the candidates alone.
#[derive(Default)]
pub(super) struct Recount {
    candidates: Option<Candidates>,
    counts: HashMap<Key, Weight>,
}

impl Recount {
    pub fn of(candidates: Option<&Candidates>) -> Self {
        Self { candidates: candidates.cloned(), counts: HashMap::default() }
    }
}

impl Collector for Recount {
    #[inline]
    fn add(&mut self, key: Key, weight: Weight) {
        if self.candidates.as_ref().is_some_and(|candidates| candidates.contains(&key)) {
            *self.counts.entry(key).or_default() += weight;
        }
    }

    fn merge(&mut self, other: &Self) {
        for (&key, &weight) in &other.counts {
            *self.counts.entry(key).or_default() += weight;
        }
    }
}

fn over_all_callers<C: Collector + Default>(collected: &Collected<C>) -> C {
    let mut sum = C::default();
    collected.by_caller.values().for_each(|(part, _)| sum.merge(part));
    sum
}

/// What has to be counted again, for each series that has any.
pub(super) fn candidates(summaries: &Collection<Summary>) -> BTreeMap<&Series, Candidates> {
    let of = |collected: &Collected<Summary>| {
        let all = over_all_callers(collected);
        let summaries = collected.by_caller.values().map(|it| &it.0);
        Arc::new(summaries.chain([&all]).flat_map(Summary::candidates).collect())
    };
    let all = summaries.iter().map(|(series, collected)| (series, of(collected)));
    all.filter(|(_, candidates): &(_, Candidates)| !candidates.is_empty()).collect()
}

impl<'p> ArgumentValues<'p> {
    pub(super) fn withhold_verdicts(&mut self) {
        for values in self.by_caller.iter_mut().map(|it| &mut it.1).chain([&mut self.all]) {
            (values.is_scarce, values.least_constancy, values.of_calls) = (true, None, Vec::new());
        }
    }

    pub(super) fn new(
        series: &Series,
        summaries: &Collected<Summary>,
        recounts: Option<&Collected<Recount>>,
        query: &Query,
        profile: &'p Profile,
    ) -> Self {
        let speller = Speller {
            argument: summaries.argument.as_ref(),
            is_integer: matches!(series.type_name, None | Some("signed" | "unsigned")),
            counts_calls: series.subject.shares == Shares::Calls,
            top: query.top,
            profile,
        };
        let of_caller = |(caller, (summary, draws)): (&Key, &(Summary, Draws))| {
            let recount = recounts.and_then(|recounts| Some(&recounts.by_caller.get(caller)?.0));
            // Samples say how many of their function a burst has, but not of their caller.
            let values = speller.distribution(summary, recount, draws);
            (
                profile.show(*caller),
                Distribution {
                    of_calls: Vec::new(),
                    least_constancy: values.least_constancy.filter(|_| !values.is_from_bursts),
                    ..values
                },
            )
        };
        let mut by_caller = Vec::from_iter(summaries.by_caller.iter().map(of_caller));
        by_caller.retain(|(_, values)| values.weight.samples > 0);
        by_caller.sort_by(|a, b| (Reverse(a.1.weight), &a.0).cmp(&(Reverse(b.1.weight), &b.0)));
        let recount = recounts.map(over_all_callers);
        let mut draws = Draws::default();
        summaries.by_caller.values().for_each(|(_, part)| draws.merge(part));
        let all = speller.distribution(&over_all_callers(summaries), recount.as_ref(), &draws);
        Self { name: series.name.clone(), type_name: series.type_name, all, by_caller }
    }
}

struct Speller<'a, 'p> {
    argument: Option<&'a Argument>,
    is_integer: bool,
    counts_calls: bool,
    top: usize,
    profile: &'p Profile,
}

impl<'p> Speller<'_, 'p> {
    fn distribution(
        &self,
        summary: &Summary,
        recount: Option<&Recount>,
        draws: &Draws,
    ) -> Distribution<'p> {
        let (totals, exact) = (summary.totals(), summary.exact());
        let distinct = exact.as_ref().map(Vec::len);
        let counts = exact.unwrap_or_else(|| {
            let counts = recount.into_iter().flat_map(|recount| recount.counts.clone());
            counts.filter(|(_, weight)| is_common(weight.period, totals.weight.period)).collect()
        });
        let mut commonest =
            Vec::from_iter(counts.into_iter().map(|it| (self.value(it.0), it.1, it.0)));
        commonest.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        commonest.truncate(self.top);
        let (all, calls) = (totals.weight, draws.shares_of_calls().unwrap_or_default());
        let of_calls = Vec::from_iter(commonest.iter().filter_map(|it| calls.get(&it.2)));
        let has_every_call = self.counts_calls && all.samples == all.period;
        let least_constancy = match commonest.first().map(|it| it.1.percent_of(all) / 100.0) {
            Some(share) if has_every_call => Some(share),
            Some(share) if self.counts_calls => Some(wilson(share, all.samples as f64).0),
            _ => of_calls.iter().map(|share| share.low).reduce(f64::max),
        };
        Distribution {
            weight: all,
            distinct,
            of_calls: of_calls.iter().map(|share| 100.0 * share.value).collect(),
            commonest: commonest.into_iter().map(|(value, weight, _)| (value, weight)).collect(),
            least_constancy,
            is_scarce: !draws
                .are_enough()
                .unwrap_or(has_every_call || all.samples >= FEWEST_SAMPLES),
            is_from_bursts: draws.are_enough().is_some(),
            lengths: draws.lengths.clone(),
            span: totals.span.filter(|_| self.is_integer),
            histogram: if self.is_integer { totals.histogram() } else { Vec::new() },
        }
    }

    fn value(&self, key: Key) -> Value<'p> {
        match self.argument.and_then(|argument| argument.spell(key, self.profile)) {
            Some(text) => Value::Text(text.into()),
            None => self.profile.show(key),
        }
    }
}
