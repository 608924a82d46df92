//! The fields of tracepoints. Their names and types come from the formats in a recording.

use std::sync::Arc;

use foldhash::HashMap;
use skidless_perfdata::SampleType;
use skidless_perfdata::tracing::{Shape, TraceField, TraceValue, Tracepoint};

use super::{Field, Key, Kind, Role, SampleReader, UnknownField, nearest};
use crate::{Input, Profile, Resolver, Sample};

/// How many texts a worker remembers. A field may have a new one in each sample.
const MOST_REMEMBERED: usize = 1 << 16;

pub(super) fn fields() -> Vec<Field> {
    let about = "a tracepoint's fields, as NAME=VALUE; NAME or trace.NAME is one of them";
    let trace = Field::of_sample("trace", about, Kind::Text, |sample, resolver| {
        let (format, raw) = payload(sample)?;
        let mut text = Vec::new();
        format.spell(raw, &mut text);
        Some(resolver.trace_text(&text))
    });
    let trace = trace.needing(SampleType::RAW).only_in(|input| formats_in(input).next().is_some());
    vec![trace.role(Role::Trace).titled("Trace output").live()]
}

/// The tracepoints among whose fields a name is looked up, if it is not in the table of fields.
#[derive(Clone, Debug)]
pub enum Formats {
    /// No recording is open yet, so any name may be a tracepoint's, of any type.
    NotYetKnown,
    Of(Vec<Tracepoint>),
}

impl Formats {
    pub const NONE: Self = Self::Of(Vec::new());

    pub fn of<'p>(profiles: impl IntoIterator<Item = &'p Profile>) -> Self {
        let inputs = profiles.into_iter().flat_map(|profile| &profile.inputs);
        Self::Of(inputs.flat_map(formats_in).cloned().collect())
    }

    /// The field of this name. Those in the table of fields come first.
    pub fn field(&self, name: &str) -> Result<Field, UnknownField> {
        let known = Field::named(name);
        let is_taken = known.as_ref().is_ok_and(|field| !field.is_of_tracepoint());
        let Some(path) = Path::parse(name).filter(|_| !is_taken) else { return known };
        let Self::Of(formats) = self else { return Ok(path.field(name, &[])) };
        match (path.among(formats), known) {
            (found, _) if !found.is_empty() => Ok(path.field(name, &found)),
            (_, Err(unknown)) => {
                let own =
                    formats.iter().flat_map(|format| &format.fields).map(|field| &*field.name);
                let own = nearest(&path.name, own).filter(|it| it != name);
                Err(UnknownField { nearest: own.or(unknown.nearest), ..unknown })
            }
            (_, absent) => absent,
        }
    }

    /// A tracepoint that has a field of the same name as `field`, which is one of ours.
    pub fn namesake_of(&self, field: &Field) -> Option<&Tracepoint> {
        let (Self::Of(formats), false) = (self, field.is_of_tracepoint()) else { return None };
        formats.iter().find(|format| format.fields.iter().any(|it| it.name == field.name))
    }

    /// Whether `field` is a tracepoint's, and none of these has it.
    pub fn lack(&self, field: &Field) -> bool {
        let path = Path::parse(&field.name).filter(|_| field.is_of_tracepoint());
        matches!((self, path), (Self::Of(formats), Some(path)) if path.among(formats).is_empty())
    }
}

/// The formats of an input's events, in the order of their ids.
fn formats_in(input: &Input) -> impl Iterator<Item = &Tracepoint> {
    let events = input.metadata.events.list().iter();
    let mut formats = Vec::from_iter(events.filter_map(|event| input.tracepoint(&event.attr)));
    formats.sort_by_key(|format| format.id);
    formats.dedup_by_key(|format| format.id);
    formats.into_iter()
}

/// `trace.NAME`, which means the same with any recording.
pub(super) fn named(name: &str) -> Option<Field> {
    Some(Path::parse(name).filter(|_| name.starts_with("trace."))?.field(name, &[]))
}

/// `[trace.|[SYSTEM:]EVENT.]NAME[[INDEX]][/raw]`.
#[derive(Clone)]
struct Path {
    event: Option<String>,
    name: String,
    index: Option<usize>,
    /// The number is wanted, and not its name.
    is_raw: bool,
}

impl Path {
    fn parse(text: &str) -> Option<Self> {
        let (text, is_raw) = text.strip_suffix("/raw").map_or((text, false), |rest| (rest, true));
        let (text, index) = match text.strip_suffix(']') {
            Some(open) => {
                open.split_once('[').and_then(|it| Some((it.0, Some(it.1.parse().ok()?))))?
            }
            None => (text, None),
        };
        let (event, name) = text.rsplit_once('.').unwrap_or(("trace", text));
        let is_name =
            !name.is_empty() && name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
        // A mistake in one of our own families is not left until a recording is open.
        let is_ours =
            ["ibs", "reg", "arg"].iter().any(|family| event.split('.').next() == Some(family));
        let event = (event != "trace").then(|| event.to_owned());
        (is_name && !is_ours).then(|| Self { event, name: name.to_owned(), index, is_raw })
    }

    #[inline]
    fn within<'f>(&self, format: &'f Tracepoint) -> Option<&'f TraceField> {
        let is_meant = |event: &String| {
            format
                .name
                .strip_suffix(event)
                .is_some_and(|system| system.is_empty() || system.ends_with(':'))
        };
        let field = format.fields.iter().find(|field| field.name == self.name)?;
        let has_index = self.index.is_none() || field.element_shape().is_some();
        (has_index && self.event.as_ref().is_none_or(is_meant)).then_some(field)
    }

    fn among<'f>(&self, formats: &'f [Tracepoint]) -> Vec<&'f TraceField> {
        formats.iter().filter_map(|format| self.within(format)).collect()
    }

    /// `found` has the field's declaration in each tracepoint that is known to have it.
    fn field(&self, name: &str, found: &[&TraceField]) -> Field {
        let kind_of = |field: &&TraceField| match self
            .index
            .and(field.element_shape())
            .unwrap_or(field.shape)
        {
            _ if field.has_names() && !self.is_raw => None,
            Shape::Text | Shape::Bytes => Some(Kind::Text),
            Shape::Signed => Some(Kind::Signed),
            Shape::Unsigned => Some(Kind::Unsigned),
            Shape::Address => Some(Kind::Address),
        };
        let common = |first: Option<Kind>, second: Option<Kind>| match (first?, second?) {
            (first, second) if first == second => Some(first),
            (Kind::Text, _) | (_, Kind::Text) => None,
            _ => Some(Kind::Signed),
        };
        let kind = found.iter().map(kind_of).reduce(common).flatten();
        let (shown, compared) = (self.clone(), self.clone());
        let about = "a field of a tracepoint (`skidless evlist --trace-fields` lists them)";
        let field =
            Field::of_sample(name, about, kind.unwrap_or(Kind::Signed), move |sample, resolver| {
                let (field, value) = shown.value(sample)?;
                let number = trace_number(value);
                let wants_number = number.is_some() && (shown.is_raw || shown.index.is_some());
                let text = if wants_number { None } else { field.text(value) };
                text.map(|text| resolver.trace_text(&text)).or(number)
            });
        let number_reader: SampleReader = Arc::new(move |sample, _| {
            compared.value(sample).and_then(|(_, value)| trace_number(value)).unwrap_or(Key::Absent)
        });
        let role = if kind.is_some() { Role::TraceField } else { Role::MixedTraceField };
        Field {
            number_reader: Some(number_reader),
            ..field.needing(SampleType::RAW).role(role).live()
        }
    }

    #[inline]
    fn value<'s>(&self, sample: &'s Sample<'_>) -> Option<(&'s TraceField, TraceValue<'s>)> {
        let (format, raw) = payload(sample)?;
        let field = self.within(format)?;
        let value = match self.index {
            Some(index) => field.element(raw, index),
            None => field.value(raw),
        };
        Some((field, value?))
    }
}

#[inline]
fn payload<'s>(sample: &'s Sample<'_>) -> Option<(&'s Tracepoint, &'s [u8])> {
    sample.input.tracepoint(sample.attr()).zip(sample.raw())
}

/// `None` for a string or an array.
#[inline]
pub fn trace_number(value: TraceValue<'_>) -> Option<Key> {
    match value {
        TraceValue::Signed(number) => Some(Key::Signed(number)),
        TraceValue::Unsigned(number) => Some(Key::Unsigned(number)),
        TraceValue::Address(address) => Some(Key::Address(address)),
        TraceValue::Text(_) | TraceValue::Bytes(_) => None,
    }
}

#[derive(Default)]
struct Remembered(HashMap<Box<[u8]>, Key>);

impl Resolver<'_> {
    /// The key of a text from a tracepoint. A text that this worker has met takes no lock.
    pub fn trace_text(&mut self, text: &[u8]) -> Key {
        let profile = self.profile;
        let Remembered(keys) = self.cache();
        if let Some(&key) = keys.get(text) {
            return key;
        }
        if keys.len() >= MOST_REMEMBERED {
            keys.clear();
        }
        *keys.entry(text.into()).or_insert(Key::Text(profile.texts.intern(text)))
    }
}
