//! The file header, and the sections that it points to.

use super::{Damage, Metadata, Storage};
use crate::cursor::{ByteOrder, Cursor};
use crate::features::number;
use crate::{Error, Malformed};

pub(crate) const MAGIC: u64 = u64::from_le_bytes(*b"PERFILE2");
const OLD_MAGIC: &[u8; 8] = b"PERFFILE";
const PIPE_HEADER_SIZE: u64 = 16;
const SIZE_WITHOUT_FEATURES: u64 = 72;
const SIZE: u64 = 104;

/// Where the records are. Without an end, they run to the end of the storage.
pub(super) struct Data {
    pub start: u64,
    pub end: Option<u64>,
}

#[derive(Clone, Copy)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn parse(fields: &mut Cursor<'_>) -> Result<Self, Malformed> {
        Ok(Self { offset: fields.u64()?, size: fields.u64()? })
    }
}

/// Reads sections. Real ones do not overlap, so together they are no larger than the file.
struct Sections<'s> {
    storage: &'s dyn Storage,
    allowance: u64,
}

impl Sections<'_> {
    fn read(&mut self, section: Section) -> Result<Option<Vec<u8>>, Error> {
        if section.size > self.allowance {
            return Ok(None);
        }
        let bytes = self.storage.read_section(section.offset, section.size)?;
        self.allowance -= bytes.as_ref().map_or(0, |_| section.size);
        Ok(bytes)
    }
}

struct Header {
    attr_entry_size: u64,
    attrs: Section,
    data: Section,
    features: Vec<u8>,
}

pub(super) fn read(storage: &dyn Storage, metadata: &mut Metadata) -> Result<Data, Error> {
    let size = storage.size()?;
    let start = storage.read_section(0, size.min(SIZE))?.unwrap_or_default();
    metadata.order = byte_order(&start)?;
    let mut fields = Cursor::new(&start[8..], metadata.order);
    let header = match fields.u64() {
        Ok(PIPE_HEADER_SIZE) => {
            metadata.is_pipe = true;
            return Ok(Data { start: PIPE_HEADER_SIZE, end: None });
        }
        Ok(..SIZE_WITHOUT_FEATURES) => return Err(Error::CorruptHeader("its size is impossible")),
        header_size => header_size.and_then(|size| parse(&mut fields, size, metadata.order)),
    };
    let mut sections = Sections { storage, allowance: size };
    match header {
        Ok(header) if read_events(&header, &mut sections, metadata)? => {
            locate_data(&header, &mut sections, metadata)
        }
        _ => {
            metadata.add_damage(Damage::HeaderCut);
            Ok(Data { start: size, end: None })
        }
    }
}

fn byte_order(start: &[u8]) -> Result<ByteOrder, Error> {
    match start.first_chunk::<8>() {
        None if start.is_empty() => Err(Error::Empty),
        Some(&magic) if magic == MAGIC.to_le_bytes() => Ok(ByteOrder::Little),
        Some(&magic) if magic == MAGIC.to_be_bytes() => Ok(ByteOrder::Big),
        // This one reads the same in both orders, but the header's size is a small number.
        Some(OLD_MAGIC) if start.get(8) == Some(&0) => Ok(ByteOrder::Big),
        Some(OLD_MAGIC) => Ok(ByteOrder::Little),
        _ => Err(Error::Foreign),
    }
}

fn parse(fields: &mut Cursor<'_>, size: u64, order: ByteOrder) -> Result<Header, Malformed> {
    let (attr_entry_size, attrs) = (fields.u64()?, Section::parse(fields)?);
    let (data, _event_types) = (Section::parse(fields)?, Section::parse(fields)?);
    let features = if size < SIZE { Vec::new() } else { feature_numbers(fields.take(32)?, order) };
    Ok(Header { attr_entry_size, attrs, data, features })
}

/// The bitmap is an array of the recorder's `long`, whose width shows only on a big-endian
/// machine. Every recorder sets the host name's bit, which gives the width away.
fn feature_numbers(bitmap: &[u8], order: ByteOrder) -> Vec<u8> {
    let numbers = |word_size: usize| -> Vec<u8> {
        let is_set =
            |&bit: &u8| bitmap[usize::from(bit / 8) ^ (word_size - 1)] >> (bit % 8) & 1 != 0;
        (0..=u8::MAX).filter(is_set).collect()
    };
    match order {
        ByteOrder::Little => numbers(1),
        ByteOrder::Big if numbers(4).contains(&number::HOSTNAME) => numbers(4),
        ByteOrder::Big => numbers(8),
    }
}

/// `false` if the file ends before the events are described.
fn read_events(
    header: &Header,
    sections: &mut Sections<'_>,
    metadata: &mut Metadata,
) -> Result<bool, Error> {
    let entry_size = header.attr_entry_size;
    if entry_size < 64 + 16 || !header.attrs.size.is_multiple_of(entry_size) {
        return Err(Error::CorruptHeader("the size of its events is impossible"));
    }
    let Some(entries) = sections.read(header.attrs)? else { return Ok(false) };
    for entry in entries.chunks_exact(entry_size as usize) {
        let (attr, place) = entry.split_at(entry.len() - 16);
        let Ok(place) = Section::parse(&mut Cursor::new(place, metadata.order)) else { continue };
        let Some(ids) = sections.read(place)? else { return Ok(false) };
        metadata.add_event(attr, &ids)?;
    }
    Ok(true)
}

fn locate_data(
    header: &Header,
    sections: &mut Sections<'_>,
    metadata: &mut Metadata,
) -> Result<Data, Error> {
    let Section { offset: start, size } = header.data;
    let end = start.saturating_add(size);
    let table = Section { offset: end, size: 16 * header.features.len() as u64 };
    let table_bytes = sections.read(table)?.unwrap_or_default();
    let mut entries = Cursor::new(&table_bytes, metadata.order);
    let places: Vec<Section> = std::iter::from_fn(|| Section::parse(&mut entries).ok()).collect();
    // With no records at all, a finished file has its features where the data would begin.
    if size == 0 && places.first().is_none_or(|first| first.offset != end + table.size) {
        metadata.add_damage(Damage::Unfinished);
        return Ok(Data { start, end: None });
    }
    let mut whole = places.len() == header.features.len();
    for (&feature, place) in header.features.iter().zip(places) {
        match sections.read(place)? {
            Some(bytes) => metadata.add_feature(feature, &bytes)?,
            None => whole = false,
        }
    }
    if !whole && end <= sections.storage.size()? {
        metadata.add_damage(Damage::FeaturesCut);
    }
    Ok(Data { start, end: Some(end) })
}
