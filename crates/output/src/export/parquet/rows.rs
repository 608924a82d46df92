//! A worker that turns samples into cells.

use foldhash::HashMap;
use parquet::schema::types::SchemaDescriptor;
use skidless_analysis::samples::{Detail, Locator, distinct_event_names};
use skidless_binary::ValueType;
use skidless_engine::branches::{Cleaning, Hop};
use skidless_engine::registers::Entry;
use skidless_engine::{
    BinaryId, Field, Item, Key, Profile, Resolver, Sample, Sequence, trace_number,
};
use skidless_perfdata::tracing::TraceValue;

use super::cells::Cells;
use super::schema::Part;
use crate::export::build_id;

/// An array of more numbers than this is exported as text.
const MOST_ELEMENTS: usize = 16;

pub struct Rows<'s> {
    parts: &'s [Part],
    /// In the order of the schema's leaves.
    columns: Vec<Cells>,
    reader: Reader,
}

struct Reader {
    event_names: Vec<Key>,
    build_ids: HashMap<BinaryId, Key>,
    locator: Locator,
    hops: Vec<Hop>,
    /// Each parameter's name as a key, and its field `arg.NAME`.
    parameters: HashMap<String, (Key, Option<Field>)>,
    arguments: Vec<Argument>,
}

/// An argument, or a tracepoint's field.
struct Argument {
    name: Key,
    number: Option<Key>,
    text: Option<Key>,
}

impl<'s> Rows<'s> {
    pub fn new(profile: &Profile, parts: &'s [Part], schema: &SchemaDescriptor) -> Self {
        let intern = |name: String| Key::Text(profile.texts.intern(name));
        let reader = Reader {
            event_names: distinct_event_names(profile).into_iter().map(intern).collect(),
            build_ids: HashMap::default(),
            locator: Locator::new(Detail::as_in_reports(profile)),
            hops: Vec::new(),
            parameters: HashMap::default(),
            arguments: Vec::new(),
        };
        let columns = schema.columns().iter().map(|leaf| Cells::new(leaf.max_def_level()));
        Self { parts, columns: columns.collect(), reader }
    }

    pub fn take(&mut self) -> Vec<Cells> {
        self.columns.iter_mut().map(Cells::take).collect()
    }
}

impl Sequence for Rows<'_> {
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        let Item::Sample(sample) = item else { return };
        let (reader, mut columns) = (&mut self.reader, Columns(self.columns.iter_mut()));
        for part in self.parts {
            match part {
                Part::Field(field) => columns.next().push(field.read(sample, resolver)),
                Part::Event => columns.next().push(reader.event_names[sample.event.0 as usize]),
                Part::BuildId => columns.next().push(reader.build_id(sample, resolver)),
                Part::Stack => reader.stack(sample, resolver, &mut columns),
                Part::Branches(fields) => reader.branches(fields, sample, resolver, &mut columns),
                Part::Arguments => reader.arguments(sample, resolver, &mut columns),
                Part::Tracepoint => reader.tracepoint(sample, resolver, &mut columns),
            }
        }
    }

    fn looks_ahead(&self) -> bool {
        true
    }
}

/// The columns that the row has yet to fill.
struct Columns<'c>(std::slice::IterMut<'c, Cells>);

impl Columns<'_> {
    #[inline]
    fn next(&mut self) -> &mut Cells {
        self.0.next().expect("the schema has a leaf for all that its parts fill")
    }
}

impl Reader {
    fn build_id(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Key {
        let Some(site) = resolver.frame(sample).and_then(|it| it.site) else { return Key::Absent };
        let (binary, profile) = (resolver.site(site).binary, resolver.profile);
        *self.build_ids.entry(binary).or_insert_with(|| {
            build_id(profile, binary).map_or(Key::Absent, |it| Key::Text(profile.texts.intern(it)))
        })
    }

    fn stack(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>, to: &mut Columns<'_>) {
        let has_stack = sample.callchain().is_some() || !resolver.stack(sample).is_empty();
        let is_cut = has_stack.then(|| self.locator.walk(sample, resolver));
        let calls = || has_stack.then(|| self.locator.calls()).into_iter().flatten();
        to.next().push_list(calls().map(|(_, _, call)| call.function));
        to.next().push_list(calls().map(|(_, binary, _)| Key::Binary(binary)));
        to.next().push_list(calls().map(|(address, ..)| address.map_or(Key::Absent, Key::Address)));
        to.next().push(is_cut.map_or(Key::Absent, |is_cut| Key::Unsigned(is_cut.into())));
    }

    fn branches(
        &mut self,
        fields: &[Field],
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        to: &mut Columns<'_>,
    ) {
        resolver.branches(sample, &mut Cleaning::default(), &mut self.hops);
        for field in fields {
            let read = |&hop: &Hop| field.read_branch(hop, resolver).unwrap_or(Key::Absent);
            to.next().push_list(self.hops.iter().map(read));
        }
    }

    fn arguments(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        to: &mut Columns<'_>,
    ) {
        self.arguments.clear();
        if let Some(entry) = Entry::of(sample, resolver) {
            self.read_arguments(&entry, sample, resolver);
        }
        self.push_maps(to);
    }

    fn tracepoint(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        to: &mut Columns<'_>,
    ) {
        self.arguments.clear();
        let (format, raw) =
            (sample.input.tracepoint(sample.attr()), sample.raw().unwrap_or_default());
        for field in format.iter().flat_map(|format| &format.fields) {
            let Some(value) = field.value(raw) else { continue };
            let length = if let TraceValue::Bytes(bytes) = value {
                field.elements(bytes).map(Iterator::count)
            } else {
                None
            };
            if let Some(length @ ..=MOST_ELEMENTS) = length {
                self.arguments.extend((0..length).map(|index| Argument {
                    name: resolver.trace_text(format!("{}[{index}]", field.name).as_bytes()),
                    number: field.element(raw, index).and_then(trace_number),
                    text: None,
                }));
            } else {
                let name = resolver.trace_text(field.name.as_bytes());
                let text = field.text(value).map(|text| resolver.trace_text(&text));
                self.arguments.push(Argument { name, number: trace_number(value), text });
            }
        }
        self.push_maps(to);
    }

    /// Fills a map of the numbers, and one of the texts.
    fn push_maps(&self, to: &mut Columns<'_>) {
        for value in [|it: &Argument| it.number, |it: &Argument| it.text] {
            let present = || self.arguments.iter().filter_map(|it| Some((it.name, value(it)?)));
            to.next().push_list(present().map(|(name, _)| name));
            to.next().push_list(present().map(|(_, value)| value));
        }
    }

    fn read_arguments(
        &mut self,
        entry: &Entry<'_>,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
    ) {
        for declared in entry.declared(resolver).unwrap_or_default().iter() {
            if !self.parameters.contains_key(&declared.name) {
                let name = Key::Text(resolver.profile.texts.intern(&declared.name));
                let field = Field::named(&format!("arg.{}", declared.name)).ok();
                self.parameters.insert(declared.name.clone(), (name, field));
            }
            let (name, field) = &self.parameters[&declared.name];
            // The members of a C++ parameter pack share a name, and a map takes it once.
            if self.arguments.iter().any(|it| it.name == *name) {
                continue;
            }
            let is_float = matches!(declared.value_type, Some(ValueType::Float { .. }));
            let shown = field.as_ref().map(|field| field.read(sample, resolver));
            self.arguments.push(Argument {
                name: *name,
                number: declared.number(entry, sample).filter(|_| !is_float),
                text: shown.filter(|key| matches!(key, Key::Text(_))),
            });
        }
    }
}
