//! A field's value: packed for grouping, and spelled out for people.

use std::borrow::Cow;
use std::fmt;

use skidless_binary::{ElfAddress, Position, SymbolIndex};

use crate::{BinaryId, Profile, TextId};

/// Cheap to hash and compare, and the same for every worker.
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
    /// Code that no symbol covers.
    Unnamed(BinaryId, Position),
    /// A byte of static data. It is spelled late, since an array has a name for each element.
    Variable(BinaryId, ElfAddress),
    /// An address where nothing was mapped, in the place of a name.
    Unmapped(u64),
}

const _: () = assert!(size_of::<Key>() == 16);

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

/// A stripped binary has a row for each address, and `format!` would take longer than the rest of it.
fn full_width_hex(address: u64) -> String {
    let digits =
        (0..16).rev().map(|place| b"0123456789abcdef"[(address >> (4 * place)) as usize & 15]);
    let mut text = String::with_capacity(18);
    text.extend(b"0x".iter().copied().chain(digits).map(char::from));
    text
}

impl Profile {
    /// A key that equals another exactly when they read the same, as one function does in two
    /// builds of a program. Process and thread ids stay apart.
    pub fn by_name(&self, key: Key) -> Key {
        match key {
            Key::Unnamed(_, Position(address)) => Key::Unmapped(address),
            Key::Binary(_) | Key::Symbol(..) | Key::Variable(..) => {
                Key::Text(self.texts.intern(self.show(key).to_string()))
            }
            _ => key,
        }
    }

    /// The value, as perf's `report` would name it.
    pub fn show(&self, key: Key) -> Value<'_> {
        Value::Text(match key {
            Key::Absent => return Value::Absent,
            Key::Unsigned(number) => return Value::Unsigned(number),
            Key::Signed(number) => return Value::Signed(number),
            Key::Address(address) => return Value::Address(address),
            Key::Task(_, id) => return Value::Signed(id.into()),
            Key::Text(text) => self.texts.text(text),
            Key::UnnamedThread(tid) => format!(":{tid}").into(),
            Key::Binary(Some(binary)) => (&self.binaries.info(binary).name).into(),
            Key::Binary(None) => "[unknown]".into(),
            Key::Symbol(binary, symbol) => self.binaries.symbol_name(binary, symbol),
            Key::Variable(binary, at) => match self.binaries.variable_at(binary, at) {
                Some(variable) => variable.to_string().into(),
                None => return Value::Absent,
            },
            Key::Unnamed(_, Position(address)) | Key::Unmapped(address) => {
                full_width_hex(address).into()
            }
        })
    }
}
