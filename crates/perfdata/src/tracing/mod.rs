//! Tracepoint formats, as the tracing-data feature holds them, and the fields that they describe.

mod names;

use std::borrow::Cow;
use std::io::Write;

use crate::Malformed;
use crate::cursor::{ByteOrder, Cursor, text, until_nul};
use names::Names;

const MAGIC: &[u8] = b"\x17\x08\x44tracing";

/// The formats in a tracing-data section. The rest of it serves only ftrace's own buffers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TracingData {
    pub big_endian: bool,
    /// Each format's subsystem and text, as in tracefs.
    pub formats: Vec<(String, String)>,
}

impl TracingData {
    pub fn parse(section: &[u8]) -> Result<Self, Malformed> {
        let mut data = Cursor::little(section.strip_prefix(MAGIC).ok_or(Malformed)?);
        let _version = data.c_string();
        let big_endian = data.take(2)?[0] != 0;
        let mut data = Cursor::new(data.rest(), order(big_endian));
        let _page_size = data.u32()?;
        let sized = |data: &mut Cursor<'_>| data.u64().and_then(|size| data.take(size)).map(text);
        for _page_and_event_header in 0..2 {
            data.c_string();
            sized(&mut data)?;
        }
        let mut formats = data.list(|data| Ok(("ftrace".to_owned(), sized(data)?)))?;
        for _ in 0..data.u32()? {
            // A name from a real tracefs is short, and this one is copied for each format.
            let system = text(data.c_string().chunks(255).next().unwrap_or_default());
            formats.extend(data.list(|data| Ok((system.clone(), sized(data)?)))?);
        }
        Ok(Self { big_endian, formats })
    }

    /// The tracepoints whose format can be read.
    pub fn tracepoints(&self) -> impl Iterator<Item = Tracepoint> {
        self.formats
            .iter()
            .filter_map(|(system, text)| Tracepoint::parse(system, text, self.big_endian))
    }
}

fn order(big_endian: bool) -> ByteOrder {
    if big_endian { ByteOrder::Big } else { ByteOrder::Little }
}

#[derive(Clone, Debug)]
pub struct Tracepoint {
    /// The event's `attr.config`.
    pub id: u64,
    /// As `system:name`.
    pub name: String,
    /// Without those that every tracepoint has.
    pub fields: Vec<TraceField>,
}

impl Tracepoint {
    /// Appends each field that `raw` holds as `name=value`, with spaces between. Nothing is escaped.
    pub fn spell(&self, raw: &[u8], out: &mut Vec<u8>) {
        let values = self.fields.iter().filter_map(|field| Some((field, field.value(raw)?)));
        for (index, (field, value)) in values.enumerate() {
            out.extend((index > 0).then_some(b' '));
            out.extend_from_slice(field.name.as_bytes());
            out.push(b'=');
            // Writing to memory cannot fail.
            let _ = match (field.text(value), value) {
                (None, TraceValue::Signed(number)) => write!(out, "{number}"),
                (None, TraceValue::Unsigned(number)) => write!(out, "{number}"),
                (None, TraceValue::Address(address)) => write!(out, "{address:#x}"),
                (text, _) => out.write_all(&text.unwrap_or_default()),
            };
        }
    }

    fn parse(system: &str, format: &str, big_endian: bool) -> Option<Self> {
        let value = |key| format.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        let fields = format.lines().filter_map(|line| TraceField::parse(line, order(big_endian)));
        let mut fields = Vec::from_iter(fields.filter(|field| !field.name.starts_with("common_")));
        // A name is a key, so a damaged format must not have it twice.
        let mut seen = foldhash::HashSet::default();
        fields.retain(|field| seen.insert(field.name.clone()));
        let mut names = Names::in_print_format(value("print fmt:").unwrap_or_default());
        for field in
            fields.iter_mut().filter(|it| matches!(it.shape, Shape::Signed | Shape::Unsigned))
        {
            field.names = names.remove(&*field.name);
        }
        Some(Self {
            id: value("ID:")?.parse().ok()?,
            name: format!("{system}:{}", value("name:")?),
            fields,
        })
    }
}

/// Which [`TraceValue`] a field has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Signed,
    Unsigned,
    Address,
    Text,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Place {
    Inline,
    /// The field holds the offset and length of the value.
    FromStart,
    /// The same, with the offset counted from the end of the field.
    FromField,
}

#[derive(Clone, Debug)]
pub struct TraceField {
    pub name: String,
    offset: usize,
    size: usize,
    /// Of an array whose declaration tells it.
    element_size: Option<usize>,
    pub shape: Shape,
    is_signed: bool,
    /// How many of a number's bytes count. A system call's `int` is stored in eight.
    width: usize,
    names: Option<Names>,
    place: Place,
    order: ByteOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TraceValue<'a> {
    Signed(i64),
    Unsigned(u64),
    Address(u64),
    Text(&'a [u8]),
    Bytes(&'a [u8]),
}

impl TraceField {
    /// From a line such as `field:char comm[16]; offset:8; size:16; signed:0;`.
    fn parse(line: &str, order: ByteOrder) -> Option<Self> {
        let value = |key| line.split(';').find_map(|item| item.trim().strip_prefix(key));
        let declaration = value("field:")?.trim();
        let (without_bounds, bound) = match declaration.strip_suffix(']') {
            Some(open) => open.rsplit_once('[')?,
            None => (declaration, ""),
        };
        let (kind, name) = without_bounds.trim_end().rsplit_once([' ', '*'])?;
        let size: usize = value("size:")?.parse().ok()?;
        let place = match kind.split(' ').next() {
            Some("__data_loc") => Place::FromStart,
            Some("__rel_loc") => Place::FromField,
            _ => Place::Inline,
        };
        let is_array = declaration.contains('[') || place != Place::Inline;
        let is_pointer = declaration.contains('*');
        let declared = integer_type(kind).filter(|_| !is_pointer);
        // The formats of system calls mark every argument as unsigned.
        let is_signed = value("signed:") == Some("1") || declared.is_some_and(|it| it.is_signed);
        let width = declared.and_then(|it| it.size).map_or(size, |width| width.min(size));
        let shape =
            if is_array && !is_pointer && kind.contains("char") && !kind.contains("unsigned") {
                Shape::Text
            } else if is_array || !matches!(size, 1 | 2 | 4 | 8) {
                Shape::Bytes
            } else if is_pointer || name == "ip" || name.ends_with("_ip") {
                Shape::Address
            } else if is_signed {
                Shape::Signed
            } else {
                Shape::Unsigned
            };
        let offset = value("offset:")?.parse().ok()?;
        let element_size = bound.parse().ok().and_then(|count| size.checked_div(count));
        let element_size = element_size.or(declared.and_then(|it| it.size)).filter(|&it| it > 0);
        let name = name.to_owned();
        Some(Self {
            name,
            offset,
            size,
            element_size,
            shape,
            is_signed,
            width,
            names: None,
            place,
            order,
        })
    }

    /// Whether the format gives names to its numbers.
    pub fn has_names(&self) -> bool {
        self.names.is_some()
    }

    /// The shape of an array's elements, if they are numbers.
    pub fn element_shape(&self) -> Option<Shape> {
        let are_numbers = self.shape == Shape::Bytes && matches!(self.element_size?, 1 | 2 | 4 | 8);
        are_numbers.then_some(if self.is_signed { Shape::Signed } else { Shape::Unsigned })
    }

    /// One number of an array.
    pub fn element(&self, raw: &[u8], index: usize) -> Option<TraceValue<'static>> {
        let (shape, TraceValue::Bytes(bytes)) = (self.element_shape()?, self.value(raw)?) else {
            return None;
        };
        let element = bytes.chunks_exact(self.element_size?).nth(index)?;
        Some(integer(self.number(element), element.len(), shape))
    }

    /// A string, an array in hexadecimal, or a number's name. `None` for any other number.
    pub fn text<'a>(&'a self, value: TraceValue<'a>) -> Option<Cow<'a, [u8]>> {
        let name = |number| Some(self.names.as_ref()?.of(number)?.into_bytes().into());
        match value {
            TraceValue::Signed(number) => name(number as u64),
            TraceValue::Unsigned(number) => name(number),
            TraceValue::Address(_) => None,
            TraceValue::Text(text) => Some(text.into()),
            TraceValue::Bytes(bytes) => {
                let text = match self.elements(bytes) {
                    Some(all) => format!(
                        "{{{}}}",
                        Vec::from_iter(all.map(|it| format!("{it:#x}"))).join(",")
                    ),
                    None => bytes.iter().map(|byte| format!("{byte:02x}")).collect(),
                };
                Some(text.into_bytes().into())
            }
        }
    }

    /// The numbers in this field's [`TraceValue::Bytes`], if it is an array of them.
    pub fn elements(&self, bytes: &[u8]) -> Option<impl Iterator<Item = u64>> {
        let size = self.element_size.filter(|size| matches!(size, 2 | 4 | 8))?;
        Some(bytes.chunks_exact(size).map(|element| self.number(element)))
    }

    fn number(&self, bytes: &[u8]) -> u64 {
        let push = |number: u64, &byte: &u8| number << 8 | u64::from(byte);
        match self.order {
            ByteOrder::Big => bytes.iter().fold(0, push),
            ByteOrder::Little => bytes.iter().rev().fold(0, push),
        }
    }

    /// `None` if the sample's raw payload does not hold the field.
    pub fn value<'a>(&self, raw: &'a [u8]) -> Option<TraceValue<'a>> {
        let from_field = raw.get(self.offset..)?;
        // An array of no size runs to the end.
        let own = if self.size == 0 { from_field } else { from_field.get(..self.size)? };
        let bytes = match self.place {
            Place::Inline => own,
            place => {
                let word = Cursor::new(own, self.order).u32().ok()? as usize;
                let base = if place == Place::FromField { &from_field[4..] } else { raw };
                base.get(word & 0xffff..)?.get(..word >> 16)?
            }
        };
        let number = || self.number(bytes);
        Some(match self.shape {
            Shape::Text => TraceValue::Text(until_nul(bytes)),
            Shape::Bytes => TraceValue::Bytes(bytes),
            Shape::Address => TraceValue::Address(number()),
            shape => integer(number(), self.width, shape),
        })
    }
}

/// The low `width` bytes of `number`, where `width` is from 1 to 8.
fn integer(number: u64, width: usize, shape: Shape) -> TraceValue<'static> {
    let unused = 64 - 8 * width;
    match shape {
        Shape::Signed => TraceValue::Signed((number as i64) << unused >> unused),
        _ => TraceValue::Unsigned(number << unused >> unused),
    }
}

#[derive(Clone, Copy)]
struct IntegerType {
    is_signed: bool,
    /// `None` if it depends on the machine.
    size: Option<usize>,
}

/// What a declaration's type says, if it is one of the kernel's usual integers.
fn integer_type(kind: &str) -> Option<IntegerType> {
    let words = kind.trim_end_matches("[]").split(' ');
    let words = words.filter(|word| !["const", "__data_loc", "__rel_loc", ""].contains(word));
    let (is_signed, size) = match Vec::from_iter(words).join(" ").trim_start_matches("__") {
        "int" | "s32" | "pid_t" | "clockid_t" => (true, Some(4)),
        "unsigned int" | "unsigned" | "u32" => (false, Some(4)),
        "long" | "off_t" => (true, None),
        "s64" | "loff_t" => (true, Some(8)),
        "u64" => (false, Some(8)),
        "u16" => (false, Some(2)),
        "u8" | "unsigned char" => (false, Some(1)),
        _ => return None,
    };
    Some(IntegerType { is_signed, size })
}
