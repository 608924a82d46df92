//! Sorting the values of samples by function, argument and caller.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::ValueType;
use skidless_engine::registers::{Argument, Entry, Origin, State, function_named_by};
use skidless_engine::{
    Apart, Error, EventId, Field, Fold, Frame, Key, Profile, Resolver, Sample, Selection, SiteId,
    Tally, Trigger, UNKNOWN, Weight,
};
use skidless_pmu::software::CallWeights;

use super::call_times::{CallTimes, weights_of};
use super::draws::{Draw, Draws};
use super::{Query, Shares, functions_wanted_by};
use crate::aggregate::Labels;

/// The name of the series that only counts the calls of a function.
pub(super) const NO_PARAMETERS: &str = "";

/// A function as one event saw it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Subject {
    pub event: String,
    pub function: String,
    pub shares: Shares,
    /// `None` if no value is from the registers.
    pub origin: Option<Origin>,
}

/// One argument of a subject, or one field.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Series {
    pub subject: Subject,
    pub position: usize,
    pub name: String,
    pub type_name: Option<&'static str>,
}

/// Takes the values of one series from one caller.
pub(super) trait Collector: Send {
    fn add(&mut self, key: Key, weight: Weight);
    fn merge(&mut self, other: &Self);
}

pub(super) struct Collected<C> {
    pub argument: Option<Argument>,
    /// The value of `sym`.
    pub function: Key,
    pub by_caller: HashMap<Key, (C, Draws)>,
}

pub(super) type Collection<C> = BTreeMap<Series, Collected<C>>;

/// What a worker tells groups apart by, without spelling any name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct GroupKey {
    event: EventId,
    origin: Option<u8>,
    entry: Option<SiteId>,
    function: Key,
    caller: Key,
}

struct Group<C> {
    /// Empty for fields.
    arguments: Arc<[Argument]>,
    /// Empty for a function that is not wanted.
    series: Vec<(Series, (C, Draws))>,
}

struct Sorter<'q, C> {
    query: &'q Query,
    new: &'q (dyn Fn(&Series) -> C + Sync),
    function: Field,
    reads_registers: bool,
    /// Then the other events' samples are at an entry only by chance.
    only_emulated: bool,
    call_times: &'q CallTimes,
    groups: HashMap<GroupKey, Group<C>>,
}

pub(super) fn scan<C: Collector>(
    profile: &Profile,
    selection: &Selection,
    (query, call_times): (&Query, &CallTimes),
    new: &(dyn Fn(&Series) -> C + Sync),
) -> Result<(Collection<C>, Tally), Error> {
    let reads_registers = query.fields.iter().any(Field::is_machine_state);
    let only_emulated = query.fields.is_empty()
        && profile.capabilities().any(|it| it.trigger == Trigger::EmulatedCalls);
    let sorter = || {
        let (function, groups) = (Field::known("sym"), HashMap::default());
        Sorter { query, new, function, reads_registers, only_emulated, call_times, groups }
    };
    let (parts, tally) = profile.scan(selection, sorter)?;
    let mut collection = Collection::<C>::new();
    let mut labels = Labels::new(profile, &[]);
    for (key, Group { arguments, series }) in parts.into_iter().flatten() {
        let caller = labels.apart(key.caller, Apart::Everywhere);
        for (mut series, collector) in series {
            series.subject.function = function_label(&series.subject.event, key.function, profile);
            let position = series.position;
            let collected = collection.entry(series).or_insert_with(|| Collected {
                argument: arguments.get(position).cloned(),
                function: key.function,
                by_caller: HashMap::default(),
            });
            // Builds of one program share their labels, and the choice must not depend on the workers.
            collected.function = collected.function.min(key.function);
            let sum = collected.by_caller.entry(caller);
            sum.and_modify(|(values, draws)| {
                values.merge(&collector.0);
                draws.merge(&collector.1);
            })
            .or_insert(collector);
        }
    }
    Ok((collection, tally))
}

impl<C: Collector> Fold for Sorter<'_, C> {
    type Part = HashMap<GroupKey, Group<C>>;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if self.only_emulated && sample.capabilities().trigger == Trigger::Interrupt {
            return;
        }
        let (fields, entry) = (&self.query.fields, Entry::of(sample, resolver));
        let (own, caller, origin) = match &entry {
            Some(it) => (Some(it.function), it.caller(sample, resolver), Some(it.state.origin)),
            None if fields.is_empty() => return,
            None => {
                let state = State::of(sample).filter(|_| self.reads_registers);
                (resolver.frame(sample), resolver.caller(sample), state.map(|it| it.origin))
            }
        };
        let mut name = |frame: Option<Frame>| {
            frame.map_or(Key::Absent, |frame| self.function.read_frame(frame, resolver))
        };
        let key = GroupKey {
            event: sample.event,
            origin: origin.map(|origin| origin as u8),
            entry: entry.and_then(|entry| entry.function.site),
            function: name(own),
            caller: name(caller),
        };
        let group = self.groups.entry(key).or_insert_with(|| {
            let subject = subject(sample, &key, origin, resolver.profile);
            Group::new(subject, entry.filter(|_| fields.is_empty()), self.query, self.new, resolver)
        });
        let (weights, site) = (weights_of(sample), caller.and_then(|frame| frame.site));
        let site = site.map(|id| resolver.site(id));
        let time = weights.and_then(|it| self.call_times.time(it, key.function, site));
        let weight = Weight { period: time.or(sample.period).unwrap_or(1).max(1), samples: 1 };
        // A burst holds only the start of a long call, so the timer's stacks give its length.
        let weights = weights.map(|it| match time {
            Some(time) if it.is_unfinished => CallWeights { time, ..it },
            _ => it,
        });
        let draw = sample.burst().map(|burst| Draw { burst, weights });
        for (index, (_, (collector, draws))) in group.series.iter_mut().enumerate() {
            let value = match (group.arguments.get(index), &entry) {
                (Some(argument), Some(entry)) => argument.read(entry, sample, resolver),
                _ => fields.get(index).map_or(Some(Key::Unsigned(0)), |field| {
                    Some(field.read(sample, resolver)).filter(|key| *key != Key::Absent)
                }),
            };
            value.inspect(|&value| collector.add(value, weight));
            value.zip(draw).inspect(|&(value, draw)| draws.add(value, draw));
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.groups
    }
}

/// An event at a function's entry names it as the user did, who may have used an alias.
fn function_label(event: &str, function: Key, profile: &Profile) -> String {
    match (function_named_by(event), function) {
        (Some(name), _) if profile.plain(function).to_string() != name => name.to_owned(),
        (_, Key::Absent) => UNKNOWN.to_owned(),
        (_, key) => profile.label(key, Apart::Everywhere).to_string(),
    }
}

fn subject(
    sample: &Sample<'_>,
    key: &GroupKey,
    origin: Option<Origin>,
    profile: &Profile,
) -> Subject {
    let event = profile.event(sample.event).name.clone();
    let function = function_label(&event, key.function, profile);
    let shares = match sample.capabilities().shares {
        // A breakpoint in the middle of a function.
        Shares::Calls if key.entry.is_none() => Shares::Events,
        shares => shares,
    };
    Subject { event, function, shares, origin }
}

impl<C> Group<C> {
    #[cold]
    fn new(
        subject: Subject,
        entry: Option<Entry<'_>>,
        query: &Query,
        new: &dyn Fn(&Series) -> C,
        resolver: &mut Resolver<'_>,
    ) -> Self {
        let wanted = functions_wanted_by(query, &subject.event);
        if !wanted.is_empty() && !wanted.iter().any(|name| subject.is_called(name)) {
            return Self { arguments: Arc::new([]), series: Vec::new() };
        }
        let arguments: Arc<[Argument]> = match entry.map(|entry| entry.declared(resolver)) {
            Some(Some(declared)) if declared.iter().any(Argument::is_located) => declared,
            Some(Some(declared)) => Argument::by_position().take(declared.len()).collect(),
            Some(None) => Argument::by_position().collect(),
            None => Arc::new([]),
        };
        let labels = arguments.iter().map(|it| (&it.name, it.value_type.as_ref().map(type_name)));
        let labels = labels.chain(query.fields.iter().map(|field| (&field.name, None)));
        // A function without parameters is shown only to whoever asked for it by name.
        let none = &NO_PARAMETERS.to_owned();
        let is_bare = arguments.is_empty() && query.fields.is_empty() && !wanted.is_empty();
        let labels = labels.chain(is_bare.then_some((none, None)));
        let series = labels.enumerate().map(|(position, (name, type_name))| {
            let series =
                Series { subject: subject.clone(), position, name: name.clone(), type_name };
            let collector = new(&series);
            (series, (collector, Draws::default()))
        });
        Self { series: series.collect(), arguments }
    }
}

impl Subject {
    /// PEBS sees a call into a library arrive at its PLT entry.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.function == name || self.function.strip_suffix("@plt") == Some(name)
    }
}

fn type_name(value_type: &ValueType) -> &'static str {
    match value_type {
        ValueType::Signed { .. } => "signed",
        ValueType::Unsigned { .. } => "unsigned",
        ValueType::Bool => "bool",
        ValueType::Enum { .. } => "enum",
        ValueType::Pointer => "pointer",
        ValueType::Float { .. } => "float",
        ValueType::Other => "other",
    }
}
