//! A field's value: packed for grouping, and spelled out for people.

use std::borrow::Cow;
use std::fmt;

use skidless_binary::{ElfAddress, Position, SymbolIndex};

use crate::{BinaryId, TextId};

/// Cheap to hash and compare, and the same for every worker. Code is identified by where it is, and
/// gets its name only from [`crate::Profile::show`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Key {
    Absent,
    Unsigned(u64),
    Signed(i64),
    Address(u64),
    Text(TextId),
    /// A process or thread id, with the process space that it belongs to.
    Task(u32, i32),
    /// The name of a thread that no record names.
    UnnamedThread(i32),
    /// `None` where nothing was mapped.
    Binary(Option<BinaryId>),
    Symbol(BinaryId, SymbolIndex),
    /// A function without a symbol, by the start that the unwind tables give it.
    Unnamed(BinaryId, Position),
    /// All of a binary's code that lies in no known function; `None` where nothing was mapped.
    UnknownCode(Option<BinaryId>),
    /// A function that was inlined. The text holds its name and its declaration.
    Inlined(BinaryId, TextId),
    /// An instruction, by its offset in a symbol.
    Offset(BinaryId, SymbolIndex, u32),
    /// The same where a source line is wanted and there is none. perf spells it differently.
    LinelessOffset(BinaryId, SymbolIndex, u32),
    /// A byte of a binary.
    Position(BinaryId, Position),
    /// A source file, by its whole path.
    File(BinaryId, TextId),
    Line(BinaryId, TextId, u32),
    /// A byte of static data. It is spelled late, since an array has a name for each element.
    Variable(BinaryId, ElfAddress),
    /// An address in the place of a name.
    Unmapped(u64),
}

const _: () = assert!(size_of::<Key>() == 16);

impl Key {
    /// Whether it identifies code or data, and so needs the profile to name it.
    #[inline]
    pub fn needs_label(self) -> bool {
        !matches!(
            self,
            Self::Absent
                | Self::Unsigned(_)
                | Self::Signed(_)
                | Self::Address(_)
                | Self::Text(_)
                | Self::Task(..)
                | Self::UnnamedThread(_)
                | Self::Unmapped(_)
        )
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value<'p> {
    Absent,
    Unsigned(u64),
    Signed(i64),
    Address(u64),
    /// Unescaped.
    Text(Cow<'p, str>),
}

/// Nothing for an absent value.
impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Absent => Ok(()),
            Self::Unsigned(number) => number.fmt(formatter),
            Self::Signed(number) => number.fmt(formatter),
            Self::Address(address) => write!(formatter, "{address:#x}"),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
