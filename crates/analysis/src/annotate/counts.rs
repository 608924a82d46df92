//! Samples by function and instruction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_binary::{Position, SymbolIndex};
use skidless_engine::{
    BinaryId, Error, EventId, Fold, Precision, Profile, Resolver, Sample, Selection, SiteId, Tally,
    Weight,
};
use skidless_perfdata::Misc;

/// A weight for each of [`Sampled::events`].
pub type Hits = Vec<Weight>;

/// The greatest share that `hits` have of any event.
pub fn greatest_percent(hits: &[Weight], whole: &[Weight]) -> f64 {
    hits.iter().zip(whole).map(|(own, &all)| own.percent_of(all)).fold(0.0, f64::max)
}

#[derive(Clone, Debug)]
pub struct Function {
    pub binary: BinaryId,
    /// `None` for all the code of a binary that no symbol covers.
    pub symbol: Option<SymbolIndex>,
    pub total: Hits,
    /// By position.
    pub(super) hits: BTreeMap<u64, Hits>,
}

impl Function {
    /// The [`super::Line::address`] that has the greatest share of any event.
    pub fn hottest_address(&self, profile: &Profile) -> Option<u64> {
        let share = |hits: &Hits| greatest_percent(hits, &self.total);
        let (&at, _) = self.hits.iter().max_by(|a, b| share(a.1).total_cmp(&share(b.1)))?;
        let linked = profile.binaries.load(self.binary).and_then(|it| it.address_of(Position(at)));
        Some(linked.map_or(at, |address| address.0))
    }
}

/// Every function that has samples.
pub struct Sampled {
    /// Those that have samples.
    pub events: Vec<EventId>,
    /// For each event, what the functions' shares are of.
    pub whole: Hits,
    /// For each event, whether its samples fall some way after the instruction that caused them.
    pub skids: Vec<bool>,
    /// By their greatest share of any event.
    pub functions: Vec<Function>,
    pub tally: Tally,
}

#[derive(Debug, thiserror::Error)]
#[error("no function named {name:?} has samples; {hint}")]
pub struct UnknownFunction {
    name: String,
    hint: String,
}

#[derive(Default)]
struct Counter(HashMap<(SiteId, EventId), (Weight, u64)>);

struct Count {
    function: (BinaryId, Option<SymbolIndex>),
    position: u64,
    event: EventId,
    weight: Weight,
    exact: u64,
}

impl Fold for Counter {
    type Part = Vec<Count>;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if let Some(site) = resolver.frame(sample).and_then(|frame| frame.site) {
            let (weight, exact) = self.0.entry((site, sample.event)).or_default();
            *weight += Weight::of(sample);
            *exact += u64::from(sample.misc().has(Misc::EXACT_IP));
        }
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Vec<Count> {
        let counts = self.0.into_iter().map(|((id, event), (weight, exact))| {
            let site = resolver.site(id);
            let function = (site.binary, resolver.function(id));
            Count { function, position: site.position.0, event, weight, exact }
        });
        counts.collect()
    }
}

impl Sampled {
    pub fn scan(profile: &Profile, selection: &Selection) -> Result<Self, Error> {
        let (parts, tally) = profile.scan(selection, Counter::default)?;
        let counts: Vec<Count> = parts.into_iter().flatten().collect();
        let mut exactness = BTreeMap::<EventId, (u64, u64)>::new();
        for count in &counts {
            let (exact, all) = exactness.entry(count.event).or_default();
            (*exact, *all) = (*exact + count.exact, *all + count.weight.samples);
        }
        let events: Vec<EventId> = exactness.keys().copied().collect();
        let skids = exactness.iter().map(|(&event, &(exact, all))| {
            exact * 2 <= all && profile.event(event).capabilities.precision == Precision::Skids
        });
        let whole: Hits = events.iter().map(|event| tally.events[event.0 as usize]).collect();
        let mut functions = by_function(counts, &events);
        // Numbers that are not negative have the order of their bits.
        functions.sort_by_cached_key(|it| Reverse(greatest_percent(&it.total, &whole).to_bits()));
        Ok(Self { events, whole, skids: skids.collect(), functions, tally })
    }

    /// The functions with this name, and the copies that a compiler made of them.
    pub fn named(&self, name: &str, profile: &Profile) -> Result<Vec<&Function>, UnknownFunction> {
        let binaries = &profile.binaries;
        let named = || self.functions.iter().filter_map(|it| Some((it, it.symbol?)));
        let mut aliases = HashMap::default();
        let mut is_it = |binary: BinaryId, symbol: SymbolIndex| {
            let own = binaries.symbol_name(binary, symbol);
            let find = || binaries.load(binary).map_or(Vec::new(), |it| it.symbols_named(name));
            own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || aliases.entry(binary).or_insert_with(find).contains(&symbol)
        };
        let found: Vec<_> =
            named().filter(|(it, symbol)| is_it(it.binary, *symbol)).map(|it| it.0).collect();
        if !found.is_empty() {
            return Ok(found);
        }
        let names = || named().map(|(it, symbol)| binaries.symbol_name(it.binary, symbol));
        let hint = match (names().find(|it| it.contains(name)), names().next()) {
            (Some(similar), _) => format!("did you mean {similar:?}?"),
            (None, Some(hottest)) => format!(
                "if it was inlined, name its caller; the hottest function is {hottest:?}, and \
                 `skidless report` shows the others"
            ),
            (None, None) => "no sample has a function's name, since the binaries are stripped or \
                             missing; without a name, annotate shows the sampled addresses"
                .into(),
        };
        Err(UnknownFunction { name: name.into(), hint })
    }
}

fn by_function(counts: Vec<Count>, events: &[EventId]) -> Vec<Function> {
    let none = || vec![Weight::default(); events.len()];
    let mut functions = BTreeMap::new();
    for Count { function: (binary, symbol), position, event, weight, .. } in counts {
        let new = || Function { binary, symbol, total: none(), hits: BTreeMap::new() };
        let function = functions.entry((binary, symbol)).or_insert_with(new);
        let column = events.partition_point(|&other| other < event);
        function.total[column] += weight;
        function.hits.entry(position).or_insert_with(none)[column] += weight;
    }
    functions.into_values().collect()
}
