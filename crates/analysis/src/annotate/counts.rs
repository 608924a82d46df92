//! Samples by function and instruction.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_binary::{Position, SymbolIndex};
use skidless_engine::{
    BinaryId, Error, EventId, Field, Key, Pending, Precision, Profile, Scan, Selection, Tally,
    Weight,
};

use crate::aggregate::{Grouped, group_by};

/// A weight for each of [`Sampled::events`].
pub type Hits = Vec<Weight>;

/// The greatest share that `hits` have of any event.
pub fn greatest_percent(hits: &[Weight], whole: &[Weight]) -> f64 {
    hits.iter().zip(whole).map(|(own, &all)| own.percent_of(all)).fold(0.0, f64::max)
}

#[derive(Clone, Debug)]
pub struct Function {
    pub binary: BinaryId,
    /// The value of `sym`.
    pub key: Key,
    pub symbol: Option<SymbolIndex>,
    pub total: Hits,
    /// By position.
    pub(super) hits: BTreeMap<u64, Hits>,
    pub(super) operands: BTreeMap<u64, BTreeMap<u64, Weight>>,
}

impl Function {
    /// Its label beside its binary. `None` for the code that lies in no known function.
    pub fn name(&self, profile: &Profile) -> Option<String> {
        (!matches!(self.key, Key::UnknownCode(_))).then(|| profile.show(self.key).to_string())
    }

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

struct Count {
    function: Key,
    binary: BinaryId,
    position: u64,
    event: EventId,
    weight: Weight,
    is_exact: bool,
    operand: Option<u64>,
}

impl Sampled {
    pub fn scan(profile: &Profile, selection: &Selection) -> Result<Self, Error> {
        Ok(Scan::alone(profile, selection, Self::request)?.0)
    }

    /// The same, from a scan that may serve other views too.
    pub fn request<'a>(scan: &mut Scan<'a>) -> Pending<'a, Self> {
        let (profile, mut fields) =
            (scan.profile, vec![Field::known("sym"), Field::position(), Field::known("exact")]);
        fields.extend(
            profile.capabilities().any(|it| it.comes_in_bursts()).then(|| Field::known("operand")),
        );
        // Bursts explain the timer's samples, and get columns of their own only if they are asked for.
        let hides_bursts = scan.selection.events.is_none() && profile.timer_of_bursts().is_some();
        group_by(scan, &fields)
            .map(move |grouped, tally| Self::of(&grouped, tally.clone(), profile, hides_bursts))
    }

    fn of(grouped: &Grouped<Weight>, tally: Tally, profile: &Profile, hides_bursts: bool) -> Self {
        let of_event = |event| {
            grouped.unlabelled(event).filter_map(move |(keys, &weight)| match *keys {
                [function, Key::Position(binary, Position(position)), exact, ref rest @ ..] => {
                    let is_exact = exact == Key::Unsigned(1);
                    let operand =
                        if let [Key::Unsigned(value)] = rest { Some(*value) } else { None };
                    Some(Count { function, binary, position, event, weight, is_exact, operand })
                }
                _ => None,
            })
        };
        let is_hidden =
            |it: &Count| hides_bursts && profile.event(it.event).capabilities.comes_in_bursts();
        let (hidden, counts): (Vec<_>, Vec<_>) =
            grouped.events().flat_map(of_event).partition(is_hidden);
        let mut exactness = BTreeMap::<EventId, (u64, u64)>::new();
        for count in &counts {
            let (exact, all) = exactness.entry(count.event).or_default();
            *exact += if count.is_exact { count.weight.samples } else { 0 };
            *all += count.weight.samples;
        }
        let events: Vec<EventId> = exactness.keys().copied().collect();
        let skids = exactness.iter().map(|(&event, &(exact, all))| {
            exact * 2 <= all && profile.event(event).capabilities.precision == Precision::Skids
        });
        let whole: Hits = events.iter().map(|event| tally.events[event.0 as usize]).collect();
        let mut functions = by_function(counts, hidden, &events);
        // Numbers that are not negative have the order of their bits.
        functions.sort_by_cached_key(|it| Reverse(greatest_percent(&it.total, &whole).to_bits()));
        Self { events, whole, skids: skids.collect(), functions, tally }
    }

    /// The functions with this name or label, and the copies that a compiler made of them.
    pub fn named(&self, name: &str, profile: &Profile) -> Result<Vec<&Function>, UnknownFunction> {
        let binaries = &profile.binaries;
        let mut aliases = HashMap::default();
        let mut is_it = |binary: BinaryId, symbol: SymbolIndex| {
            let own = binaries.symbol_name(binary, symbol);
            let find = || binaries.load(binary).map_or(Vec::new(), |it| it.symbols_named(name));
            own.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
                || aliases.entry(binary).or_insert_with(find).contains(&symbol)
        };
        let found = Vec::from_iter(self.functions.iter().filter(|it| {
            it.symbol.is_some_and(|symbol| is_it(it.binary, symbol))
                || profile.is_named(it.key, name)
        }));
        if !found.is_empty() {
            return Ok(found);
        }
        let names = || self.functions.iter().filter_map(|it| it.name(profile));
        let hint = match (names().find(|it| it.contains(name)), names().next()) {
            _ if name.contains('…') => {
                "that name is shortened; --full-symbols shows it whole".into()
            }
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

fn by_function(counts: Vec<Count>, hidden: Vec<Count>, events: &[EventId]) -> Vec<Function> {
    let none = || vec![Weight::default(); events.len()];
    let mut functions = BTreeMap::new();
    for Count { function: key, binary, position, event, weight, .. } in counts {
        let symbol = if let Key::Symbol(_, symbol) = key { Some(symbol) } else { None };
        let (hits, operands) = Default::default();
        let new = || Function { binary, key, symbol, total: none(), hits, operands };
        let function = functions.entry((binary, key)).or_insert_with(new);
        let column = events.partition_point(|&other| other < event);
        function.total[column] += weight;
        function.hits.entry(position).or_insert_with(none)[column] += weight;
    }
    for Count { function, binary, position, weight, operand, .. } in hidden {
        if let Some((function, value)) = functions.get_mut(&(binary, function)).zip(operand) {
            *function.operands.entry(position).or_default().entry(value).or_default() += weight;
        }
    }
    functions.into_values().collect()
}
