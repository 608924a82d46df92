use std::fmt;

use skidless_engine as engine;

use super::{Error, ErrorKind};

/// A named value that a sample may have, such as `sym`, `period`, `reg.di` or `arg.len`.
///
/// ```
/// use skidless::{ErrorKind, Field};
///
/// assert_eq!(Field::new("ibs.dc_miss_lat")?.name(), "ibs.dc_miss_lat");
/// assert_eq!(Field::new("wieght").unwrap_err().kind(), ErrorKind::UnknownField);
/// # Ok::<(), skidless::Error>(())
/// ```
#[derive(Clone)]
pub struct Field(pub(super) engine::Field);

impl Field {
    /// The field of this name, among those that `skidless list fields` shows. A tracepoint's field
    /// is `trace.NAME`.
    pub fn new(name: &str) -> Result<Self, Error> {
        engine::Field::named(name).map(Self).map_err(|it| Error::new(ErrorKind::UnknownField, it))
    }

    /// The name that it was made with.
    pub fn name(&self) -> &str {
        &self.0.name
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_tuple("Field").field(&self.name()).finish()
    }
}

/// A test of samples, in the language of `--where`.
#[derive(Clone, Debug)]
pub struct Filter(pub(super) engine::filter::Filter);

impl Filter {
    /// Compiles an expression such as `weight > 200 && dso == "libc.so.6"`.
    pub fn new(expression: &str) -> Result<Self, Error> {
        let parsed = engine::filter::Filter::parse(expression);
        parsed.map(Self).map_err(|mistake| Error::new(ErrorKind::InvalidFilter, mistake))
    }
}

/// A field's value in one sample. It displays as in `skidless report`, but is not escaped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Value {
    /// A count, a time or a flag.
    Unsigned(u64),
    /// A process or thread id, or an argument of a signed type.
    Signed(i64),
    /// An address or a register, which displays in hexadecimal.
    Address(u64),
    /// A name. Bytes that are not UTF-8 have become U+FFFD.
    Text(String),
}

impl Value {
    pub(super) fn of(value: engine::Value<'_>) -> Option<Self> {
        Some(match value {
            engine::Value::Absent => return None,
            engine::Value::Unsigned(number) => Self::Unsigned(number),
            engine::Value::Signed(number) => Self::Signed(number),
            engine::Value::Address(address) => Self::Address(address),
            engine::Value::Text(text) => Self::Text(text.into_owned()),
        })
    }

    /// The number or address, unless it is negative or the value is text.
    pub fn as_u64(&self) -> Option<u64> {
        match *self {
            Self::Unsigned(number) | Self::Address(number) => Some(number),
            Self::Signed(number) => number.try_into().ok(),
            Self::Text(_) => None,
        }
    }
}

impl fmt::Display for Value {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unsigned(number) => number.fmt(formatter),
            Self::Signed(number) => number.fmt(formatter),
            Self::Address(address) => formatter.pad(&format!("{address:#x}")),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}
