//! The names of functions, source files and binaries, which are the same in every view.
//!
//! Things that would read alike get a qualifier, as in `run (a/util.c)`. That depends on what else
//! the recording holds, so each scan notes what it has met, and names are given after it.

mod namesakes;
mod places;
mod qualifiers;

pub use namesakes::{INLINED, Namesake, base_name, labels};
pub use qualifiers::Apart;

pub(crate) use namesakes::{inlined_key, path_id};

use std::borrow::Cow;
use std::sync::{OnceLock, PoisonError, RwLock};

use foldhash::HashMap;
use skidless_binary::Position;

use crate::{BinaryId, Key, Profile, TextId, Value};
use namesakes::Declared;

/// Stands for the binary and the function at an address where nothing was mapped.
pub const UNKNOWN: &str = "[unknown]";

/// Stands for a caller that a walk along frame pointers skipped.
pub const GAP: &str = "[gap]";

/// Functions, files and binaries, each with whether a sample was taken in it.
pub(crate) type Seen = HashMap<Key, bool>;

type Labels<'l, 'p> = &'l dyn Fn(Key) -> Option<Cow<'p, str>>;

#[derive(Default)]
pub(crate) struct Names(RwLock<Known>);

#[derive(Default)]
struct Known {
    seen: Seen,
    /// Only those that differ from the plain name. They are chosen when the first is needed.
    labels: OnceLock<HashMap<(Key, Apart), TextId>>,
}

impl Profile {
    /// The value as views show it, beside its binary or where that does not matter.
    pub fn show(&self, key: Key) -> Value<'_> {
        self.label(key, Apart::InBinary)
    }

    /// The same, telling it apart from more or from less.
    pub fn label(&self, key: Key, apart: Apart) -> Value<'_> {
        self.spell(key, &|key| {
            let known = self.names.0.read().unwrap_or_else(PoisonError::into_inner);
            let labels = known.labels.get_or_init(|| self.choose_labels(&known.seen));
            labels.get(&(key, apart)).map(|&label| self.texts.text(label))
        })
    }

    /// The value without any qualifier, as perf names it. It does not depend on what scans have met.
    pub fn plain(&self, key: Key) -> Value<'_> {
        self.spell(key, &|_| None)
    }

    /// Whether `text` is the plain name, or any label that the value has or could be given.
    pub fn is_named(&self, key: Key, text: &str) -> bool {
        let plain = self.plain(key);
        let split = |separator| text.rsplit_once(separator);
        plain != Value::Absent && plain.to_string() == text
            || match key {
                Key::Line(binary, file, line) => split(":").is_some_and(|(name, number)| {
                    number.parse() == Ok(line) && self.is_named(Key::File(binary, file), name)
                }),
                Key::Offset(binary, symbol, offset) => {
                    split("+0x").is_some_and(|(name, number)| {
                        u32::from_str_radix(number, 16) == Ok(offset)
                            && self.is_named(Key::Symbol(binary, symbol), name)
                    })
                }
                Key::LinelessOffset(binary, symbol, offset) => {
                    split("+").is_some_and(|(name, number)| {
                        number.parse() == Ok(offset)
                            && self.is_named(Key::Symbol(binary, symbol), name)
                    })
                }
                _ => Namesake::of(self, key, true).is_some_and(|it| it.may_be_labelled(text)),
            }
    }

    /// The functions, files and binaries that scans have met so far.
    pub fn namesakes(&self) -> Vec<Namesake<'_>> {
        self.namesakes_of(&self.names.0.read().unwrap_or_else(PoisonError::into_inner).seen)
    }

    fn namesakes_of(&self, seen: &Seen) -> Vec<Namesake<'_>> {
        seen.iter().filter_map(|(&key, &sampled)| Namesake::of(self, key, sampled)).collect()
    }

    /// Ends a scan, by adding what it has met to the things that get labels.
    pub(crate) fn learn_names(&self, seen: Seen) {
        let mut known = self.names.0.write().unwrap_or_else(PoisonError::into_inner);
        for (key, sampled) in seen {
            if known.seen.get(&key).is_none_or(|&was| sampled && !was) {
                known.seen.insert(key, sampled);
                known.labels.take();
            }
        }
    }

    fn choose_labels(&self, seen: &Seen) -> HashMap<(Key, Apart), TextId> {
        let qualified = |things: &[Namesake<'_>]| {
            let all = labels(things, false).into_iter();
            HashMap::from_iter(
                all.map(|(at, apart, it)| ((things[at].key, apart), self.texts.intern(it))),
            )
        };
        // A function's label may hold that of its binary, so binaries come first.
        let (binaries, mut others): (Vec<_>, Vec<_>) =
            self.namesakes_of(seen).into_iter().partition(|it| matches!(it.key, Key::Binary(_)));
        let mut all = qualified(&binaries);
        for thing in &mut others {
            if let Some(&label) = all.get(&(Key::Binary(Some(thing.binary_id)), Apart::InBinary)) {
                thing.binary = self.texts.text(label);
            }
        }
        all.extend(qualified(&others));
        all
    }

    /// The value, with the labels that `labels` has for the functions, files and binaries in it.
    pub fn spell<'p>(&'p self, key: Key, labels: Labels<'_, 'p>) -> Value<'p> {
        match key {
            Key::Absent => Value::Absent,
            Key::Unsigned(number) => Value::Unsigned(number),
            Key::Signed(number) => Value::Signed(number),
            Key::Address(address) => Value::Address(address),
            Key::Task(_, id) => Value::Signed(id.into()),
            Key::Variable(binary, at) => match self.binaries.variable_at(binary, at) {
                Some(variable) => Value::Text(variable.to_string().into()),
                None => Value::Absent,
            },
            _ => Value::Text(self.name(key, labels)),
        }
    }

    fn name<'p>(&'p self, key: Key, labels: Labels<'_, 'p>) -> Cow<'p, str> {
        let name = |key| self.name(key, labels);
        let binary = |id| name(Key::Binary(Some(id)));
        match key {
            Key::Text(text) => self.texts.text(text),
            Key::UnnamedThread(tid) => format!(":{tid}").into(),
            Key::Binary(None) | Key::UnknownCode(None) => UNKNOWN.into(),
            Key::Binary(Some(id)) => labels(key).unwrap_or((&self.binaries.info(id).name).into()),
            Key::Symbol(id, symbol) => {
                labels(key).unwrap_or_else(|| self.binaries.symbol_name(id, symbol))
            }
            Key::Inlined(_, text) => labels(key).unwrap_or_else(|| {
                format!("{}{INLINED}", Declared::unpack(self.texts.as_str(text)).name).into()
            }),
            Key::File(_, path) if self.options.full_source_paths => self.texts.text(path),
            Key::File(_, path) => labels(key).unwrap_or(base_name(self.texts.as_str(path)).into()),
            Key::Unnamed(id, start) => {
                format!("{}@{:#x}", binary(id), self.linked(id, start)).into()
            }
            Key::UnknownCode(Some(id)) => match binary(id) {
                name if name.starts_with('[') => name,
                name => format!("[{name}]").into(),
            },
            Key::Offset(id, symbol, offset) => {
                format!("{}+{offset:#x}", name(Key::Symbol(id, symbol))).into()
            }
            Key::LinelessOffset(id, symbol, offset) => {
                format!("{}+{offset}", name(Key::Symbol(id, symbol))).into()
            }
            Key::Position(id, at) => match self.function_without_symbol(id, at) {
                function @ Key::Unnamed(_, start) => {
                    format!("{}+{:#x}", name(function), at.0 - start.0).into()
                }
                _ => format!("{}+{:#x}", binary(id), at.0).into(),
            },
            Key::Line(id, path, line) => format!("{}:{line}", name(Key::File(id, path))).into(),
            Key::Unmapped(address) => full_width_hex(address).into(),
            _ => self.spell(key, labels).to_string().into(),
        }
    }

    /// The address that a disassembler shows for a position.
    fn linked(&self, binary: BinaryId, at: Position) -> u64 {
        self.binaries.load(binary).and_then(|it| it.address_of(at)).map_or(at.0, |it| it.0)
    }
}

/// A table of data can have a row for each address, and `format!` would take most of its time.
fn full_width_hex(address: u64) -> String {
    let digits =
        (0..16).rev().map(|place| b"0123456789abcdef"[(address >> (4 * place)) as usize & 15]);
    let mut text = String::with_capacity(18);
    text.extend(b"0x".iter().copied().chain(digits).map(char::from));
    text
}
