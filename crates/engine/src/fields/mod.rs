//! The field table. A field is defined once, and is then a sort key, a filter operand and a column.

mod arguments;
mod branch;
mod code;
mod ibs;
mod memory;
mod record;
mod registers;
mod source;
mod value;

pub use value::{Key, Value};

use std::sync::{Arc, LazyLock};

use skidless_perfdata::SampleType;

use crate::branches::Hop;
use crate::{Frame, Resolver, Sample};

/// Every field, in the order that `skidless list fields` shows.
pub static FIELDS: LazyLock<Vec<Field>> = LazyLock::new(|| {
    [
        record::fields(),
        code::fields(),
        source::fields(),
        registers::fields(),
        arguments::fields(),
        memory::fields(),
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
    reader: Reader,
    is_of_data: bool,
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
            reader,
            is_of_data: false,
            number_reader: None,
        }
    }

    fn of_sample(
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

    fn of_data(self) -> Self {
        Self { is_of_data: true, ..self }
    }

    fn also_named(self, aliases: &'static [&'static str]) -> Self {
        Self { aliases, ..self }
    }

    /// The field keeps the name that it was asked for by.
    pub fn named(name: &str) -> Result<Self, UnknownField> {
        match FIELDS.iter().find(|field| field.name == name || field.aliases.contains(&name)) {
            Some(field) => Ok(Self { name: name.into(), ..field.clone() }),
            None => arguments::named(name)
                .ok_or_else(|| UnknownField { name: name.into(), nearest: nearest(name) }),
        }
    }

    /// `sym`.
    pub fn function() -> Self {
        code::function_field()
    }

    pub fn is_function(&self) -> bool {
        self.name == "sym" || self.name == "symbol"
    }

    pub fn is_of_branch(&self) -> bool {
        matches!(self.reader, Reader::Branch(_))
    }

    /// Whether the instruction, the address space and the access, without its latency, decide it.
    pub fn is_of_place(&self) -> bool {
        self.is_of_data || self.scope() == Scope::Frame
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
            Reader::Caller(read) => (resolver.caller(sample), read),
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

fn nearest(name: &str) -> Option<String> {
    let name = name.to_lowercase();
    let distances =
        FIELDS.iter().map(|field| (strsim::osa_distance(&name, &field.name), &field.name));
    let (distance, nearest) = distances.min_by_key(|(distance, _)| *distance)?;
    (distance <= 1 + name.len() / 4).then(|| nearest.clone())
}
