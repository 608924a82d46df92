//! From summaries to the commonest values and a histogram.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skidless_engine::registers::Argument;
use skidless_engine::{Key, Profile, Value, Weight};

use super::Query;
use super::scan::{Collected, Collection, Collector, Series};
use super::summary::{Span, Summary, is_common};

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
    /// From the least value to the greatest. Like the histogram, it is only for integers.
    pub span: Option<Span>,
    pub histogram: Vec<(Span, Weight)>,
}

impl Distribution<'_> {
    /// How nearly constant the argument is: the percentage of its commonest value.
    pub fn constancy(&self) -> Option<f64> {
        self.commonest.first().map(|(_, weight)| weight.percent_of(self.weight))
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
    collected.by_caller.values().for_each(|part| sum.merge(part));
    sum
}

/// What has to be counted again, for each series that has any.
pub(super) fn candidates(summaries: &Collection<Summary>) -> BTreeMap<&Series, Candidates> {
    let of = |collected: &Collected<Summary>| {
        let all = over_all_callers(collected);
        Arc::new(collected.by_caller.values().chain([&all]).flat_map(Summary::candidates).collect())
    };
    let all = summaries.iter().map(|(series, collected)| (series, of(collected)));
    all.filter(|(_, candidates): &(_, Candidates)| !candidates.is_empty()).collect()
}

impl<'p> ArgumentValues<'p> {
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
            top: query.top,
            profile,
        };
        let of_caller = |(caller, summary): (&Key, &Summary)| {
            let recount = recounts.and_then(|recounts| recounts.by_caller.get(caller));
            (profile.show(*caller), speller.distribution(summary, recount))
        };
        let mut by_caller = Vec::from_iter(summaries.by_caller.iter().map(of_caller));
        by_caller.retain(|(_, values)| values.weight.samples > 0);
        by_caller.sort_by(|a, b| (Reverse(a.1.weight), &a.0).cmp(&(Reverse(b.1.weight), &b.0)));
        let recount = recounts.map(over_all_callers);
        let all = speller.distribution(&over_all_callers(summaries), recount.as_ref());
        Self { name: series.name.clone(), type_name: series.type_name, all, by_caller }
    }
}

struct Speller<'a, 'p> {
    argument: Option<&'a Argument>,
    is_integer: bool,
    top: usize,
    profile: &'p Profile,
}

impl<'p> Speller<'_, 'p> {
    fn distribution(&self, summary: &Summary, recount: Option<&Recount>) -> Distribution<'p> {
        let (totals, exact) = (summary.totals(), summary.exact());
        let distinct = exact.as_ref().map(Vec::len);
        let counts = exact.unwrap_or_else(|| {
            let counts = recount.into_iter().flat_map(|recount| recount.counts.clone());
            counts.filter(|(_, weight)| is_common(weight.period, totals.weight.period)).collect()
        });
        let mut commonest = Vec::from_iter(counts.into_iter().map(|it| (self.value(it.0), it.1)));
        commonest.sort_unstable_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
        commonest.truncate(self.top);
        commonest.shrink_to_fit();
        Distribution {
            weight: totals.weight,
            distinct,
            commonest,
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
