//! Tracepoint formats, as the tracing-data feature holds them, and the fields that they describe.

use crate::Malformed;
use crate::cursor::{ByteOrder, Cursor, text, until_nul};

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
    fn parse(system: &str, format: &str, big_endian: bool) -> Option<Self> {
        let value = |key| format.lines().find_map(|line| Some(line.strip_prefix(key)?.trim()));
        let fields = format.lines().filter_map(|line| TraceField::parse(line, order(big_endian)));
        Some(Self {
            id: value("ID:")?.parse().ok()?,
            name: format!("{system}:{}", value("name:")?),
            fields: fields.filter(|field| !field.name.starts_with("common_")).collect(),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Shape {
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
    /// Of an array whose declaration says how many elements it has.
    element_size: Option<usize>,
    shape: Shape,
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
        let shape =
            if is_array && !is_pointer && kind.contains("char") && !kind.contains("unsigned") {
                Shape::Text
            } else if is_array || !matches!(size, 1 | 2 | 4 | 8) {
                Shape::Bytes
            } else if is_pointer || name == "ip" || name.ends_with("_ip") {
                Shape::Address
            } else if value("signed:") == Some("1") {
                Shape::Signed
            } else {
                Shape::Unsigned
            };
        let offset = value("offset:")?.parse().ok()?;
        let element_size = bound.parse().ok().and_then(|count| size.checked_div(count));
        Some(Self { name: name.to_owned(), offset, size, element_size, shape, place, order })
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
            Shape::Unsigned => TraceValue::Unsigned(number()),
            Shape::Signed => {
                let unused = 64 - 8 * bytes.len();
                TraceValue::Signed((number() as i64) << unused >> unused)
            }
        })
    }
}
