//! The field table. A field is defined once, and is then a sort key, a filter operand and a column.

mod arguments;
mod branch;
mod code;
mod ibs;
mod memory;
mod record;
mod registers;
mod source;
mod tracepoints;
mod types;
mod value;
mod waits;

pub use tracepoints::{Formats, trace_number};
pub use value::{Key, Value};
pub use waits::internals_start;

use std::mem::discriminant;
use std::sync::{Arc, LazyLock};

use skidless_perfdata::SampleType;

use crate::branches::Hop;
use crate::registers::Register;
use crate::{Apart, Frame, GAP, Input, Resolver, Sample};

/// Every field, in the order that `skidless list fields` shows.
pub static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    [
        record::fields(),
        code::fields(),
        source::fields(),
        waits::fields(),
        tracepoints::fields(),
        registers::fields(),
        arguments::fields(),
        memory::fields(),
        types::fields(),
        branch::fields(),
        ibs::fields(),
    ]
    .into_iter()
    .flatten()
    .collect()
});

/// What a field's values are, when they are not absent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Text,
    Unsigned,
    Signed,
    /// Shown in hexadecimal.
    Address,
}

/// What a field is a property of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    Sample,
    /// A place in the code: the sampled one, or any frame of its stack.
    Frame,
    /// The frame that called that one.
    Caller,
}

/// What a field's value is, for the code that treats some fields specially.
#[derive(Clone, Copy, Debug)]
pub enum Role {
    Other,
    Event,
    Period,
    /// The period since the last sample that a filter kept.
    Accumulated,
    /// The start of a slice of time, which people see as seconds with this many decimals.
    TimeSlice(usize),
    Process,
    Thread,
    ThreadName,
    CommandLine,
    Binary,
    Function,
    /// A function and an offset in it.
    Instruction,
    SourceLine,
    SourceFile,
    /// The type or the variable that the causing instruction touches.
    DataName,
    Register(Register),
    Argument,
    /// An argument whose type only the program's debug information knows.
    NamedArgument,
    /// All of a tracepoint's fields as one text.
    Trace,
    TraceField,
    /// A tracepoint's field that is a number in some samples and text in others, or may be.
    MixedTraceField,
    /// A field of the IBS registers, with the decoder's entry for it.
    Ibs(&'static skidless_hardware::ibs::Field),
}

impl PartialEq for Role {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Register(own), Self::Register(other)) => own == other,
            (Self::Ibs(own), Self::Ibs(other)) => std::ptr::eq(*own, *other),
            _ => discriminant(self) == discriminant(other),
        }
    }
}

/// One end of a branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    From,
    To,
}

type SampleReader = Arc<dyn Fn(&Sample<'_>, &mut Resolver<'_>) -> Key + Send + Sync>;
type BranchReader = Arc<dyn Fn(Hop, &mut Resolver<'_>) -> Key + Send + Sync>;
type FrameReader = fn(Frame, &mut Resolver<'_>) -> Key;

#[derive(Clone)]
enum Reader {
    Sample(SampleReader),
    Frame(FrameReader),
    Caller(FrameReader),
    /// For a whole sample, it reads the newest branch.
    Branch(BranchReader),
}

#[derive(Clone)]
pub struct Field {
    pub name: String,
    /// Other names that perf has for it.
    pub aliases: &'static [&'static str],
    pub about: &'static str,
    pub kind: Kind,
    /// A sample must hold one of these to have the field. Empty if every sample has it.
    pub needs: SampleType,
    /// False for a recording that lacks something else that the field needs.
    pub is_in: fn(&Input) -> bool,
    pub role: Role,
    /// For a field about one end of a branch.
    pub end: Option<End>,
    /// True if the value depends only on the data address, its allocation and what served the access.
    pub is_of_data: bool,
    /// True if the sample alone gives the value, without threads' names, mappings or symbols.
    pub is_live: bool,
    /// True for the fields that every export of samples has, whether they were recorded or not.
    pub is_basic: bool,
    title: Option<&'static str>,
    reader: Reader,
    /// For a field that shows some numbers as names.
    number_reader: Option<SampleReader>,
}

#[derive(Debug, thiserror::Error)]
#[error("there is no field `{name}`; {}`skidless list fields` shows them all", suggestion(.nearest))]
pub struct UnknownField {
    pub name: String,
    pub nearest: Option<String>,
}

fn suggestion(nearest: &Option<String>) -> String {
    nearest.as_ref().map_or(String::new(), |name| format!("did you mean `{name}`? "))
}

impl Field {
    fn new(name: impl Into<String>, about: &'static str, kind: Kind, reader: Reader) -> Self {
        let (name, needs) = (name.into(), SampleType::empty());
        Self {
            name,
            aliases: &[],
            about,
            kind,
            needs,
            is_in: |_| true,
            reader,
            role: Role::Other,
            end: None,
            is_of_data: false,
            is_live: false,
            is_basic: false,
            title: None,
            number_reader: None,
        }
    }

    /// A view may also make one of its own, to group by something that users have no field for.
    pub fn of_sample(
        name: impl Into<String>,
        about: &'static str,
        kind: Kind,
        read: impl Fn(&Sample<'_>, &mut Resolver<'_>) -> Option<Key> + Send + Sync + 'static,
    ) -> Self {
        let read: SampleReader =
            Arc::new(move |sample, resolver| read(sample, resolver).unwrap_or(Key::Absent));
        Self::new(name, about, kind, Reader::Sample(read))
    }

    fn needing(self, needs: SampleType) -> Self {
        Self { needs, ..self }
    }

    fn only_in(self, is_in: fn(&Input) -> bool) -> Self {
        Self { is_in, ..self }
    }

    fn role(self, role: Role) -> Self {
        Self { role, ..self }
    }

    fn titled(self, title: &'static str) -> Self {
        Self { title: Some(title), ..self }
    }

    fn live(self) -> Self {
        Self { is_live: true, ..self }
    }

    fn basic(self) -> Self {
        Self { is_basic: true, ..self }
    }

    fn of_data(self) -> Self {
        Self { is_of_data: true, ..self }
    }

    fn also_named(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// The field keeps the name that it was asked for by. [`Formats::field`] also finds those of a
    /// recording's tracepoints by their bare names.
    pub fn named(name: &str) -> Result<Self, UnknownField> {
        match FIELDS.iter().find(|field| field.name == name || field.aliases.contains(&name)) {
            Some(field) => Ok(Self { name: name.into(), ..field.clone() }),
            None => arguments::named(name).or_else(|| tracepoints::named(name)).ok_or_else(|| {
                let nearest = nearest(name, FIELDS.iter().map(|field| &*field.name));
                UnknownField { name: name.into(), nearest }
            }),
        }
    }

    /// For a name that is written in the source.
    ///
    /// # Panics
    /// If there is no such field.
    pub fn known(name: &'static str) -> Self {
        Self::named(name).expect("the name is in the table of fields")
    }

    /// The heading of its column: perf's where perf has one, and else its name.
    pub fn title(&self) -> &str {
        self.title.unwrap_or(&self.name)
    }

    /// Whether it is `sym`: the function of a frame, and not of its caller or of a branch.
    pub fn is_function(&self) -> bool {
        self.role == Role::Function && self.scope() == Scope::Frame
    }

    /// What its labels must tell a function apart from, in a table with these columns.
    pub fn apart_among(&self, columns: &[Self]) -> Apart {
        let is_its_binary = |other: &Self| {
            let is_code = other.role == Role::Binary && !other.is_of_data;
            is_code && (other.scope(), other.end) == (self.scope(), self.end)
        };
        if columns.iter().any(is_its_binary) { Apart::InBinary } else { Apart::Everywhere }
    }

    /// Whether reading it takes debug information.
    pub fn is_about_source(&self) -> bool {
        matches!(self.role, Role::SourceLine | Role::SourceFile)
    }

    /// Whether its value comes from a sample's registers.
    pub fn is_machine_state(&self) -> bool {
        matches!(self.role, Role::Register(_) | Role::Argument | Role::NamedArgument)
    }

    /// Whether one sample has a value for each event that it is delivered as.
    pub fn differs_by_event(&self) -> bool {
        matches!(self.role, Role::Event | Role::Period | Role::Accumulated)
    }

    pub fn is_of_tracepoint(&self) -> bool {
        matches!(self.role, Role::TraceField | Role::MixedTraceField)
    }

    pub fn is_of_branch(&self) -> bool {
        matches!(self.reader, Reader::Branch(_))
    }

    /// True if the value can be cached by the code address and the data address.
    pub fn is_of_place(&self) -> bool {
        self.is_of_data || self.role == Role::DataName || self.scope() == Scope::Frame
    }

    pub fn scope(&self) -> Scope {
        match self.reader {
            Reader::Sample(_) | Reader::Branch(_) => Scope::Sample,
            Reader::Frame(_) => Scope::Frame,
            Reader::Caller(_) => Scope::Caller,
        }
    }

    #[inline]
    pub fn read(&self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Key {
        let (frame, read) = match &self.reader {
            Reader::Sample(read) => return read(sample, resolver),
            Reader::Branch(read) => {
                return resolver.branch(sample).map_or(Key::Absent, |it| read(it, resolver));
            }
            Reader::Frame(read) => (resolver.frame(sample), read),
            Reader::Caller(read) => match resolver.caller(sample) {
                None if resolver.skips_caller(sample) => return resolver.text((GAP, 0), || GAP),
                caller => (caller, read),
            },
        };
        frame.map_or(Key::Absent, |frame| read(frame, resolver))
    }

    /// The number behind a name, such as an enumerator's; otherwise what [`Self::read`] gives.
    #[inline]
    pub(crate) fn read_number(&self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Key {
        match &self.number_reader {
            Some(read) => read(sample, resolver),
            None => self.read(sample, resolver),
        }
    }

    /// The value with `frame` as the frame, or the caller, that the field is about.
    #[inline]
    pub fn read_frame(&self, frame: Frame, resolver: &mut Resolver<'_>) -> Key {
        match self.reader {
            Reader::Sample(_) | Reader::Branch(_) => Key::Absent,
            Reader::Frame(read) | Reader::Caller(read) => read(frame, resolver),
        }
    }

    /// The value for one of a sample's branches, if it depends on the branch. As in perf, a field
    /// of frames is about the branch's target.
    pub fn read_branch(&self, hop: Hop, resolver: &mut Resolver<'_>) -> Option<Key> {
        match &self.reader {
            Reader::Branch(read) => Some(read(hop, resolver)),
            Reader::Frame(read) => Some(read(hop.to, resolver)),
            Reader::Sample(_) | Reader::Caller(_) => None,
        }
    }
}

fn nearest<'k>(name: &str, known: impl Iterator<Item = &'k str>) -> Option<String> {
    let name = name.to_lowercase();
    let distances = known.map(|known| (strsim::osa_distance(&name, known), known));
    let (distance, nearest) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= 1 + name.len() / 4).then(|| nearest.to_owned())
}
