//! Reading a recording from front to back.

mod embedded;
mod header;
mod metadata;
mod swap;
mod unpack;
mod window;

pub use metadata::{Damage, Metadata, Skipped};
pub use unpack::expansion_limit;
pub use window::{Sequential, Storage};

pub(crate) use header::MAGIC;
pub(crate) use metadata::UPDATE_NAME;

use std::ops::Range;

use crate::cursor::{ByteOrder, Cursor};
use crate::{Error, Record, RecordType, Records};
use embedded::Embedded;
use unpack::Unpacker;
use window::Window;

/// Whole, uncompressed, little-endian records. The payload that follows an AUXTRACE or
/// TRACING_DATA record is left out.
#[derive(Clone, Copy, Debug)]
pub struct Chunk<'a> {
    pub bytes: &'a [u8],
    /// Where the storage holds exactly these bytes, if it does.
    pub offset: Option<u64>,
    /// What is known so far. A pipe describes its events as it goes.
    pub metadata: &'a Metadata,
}

pub struct Reader<'s> {
    storage: &'s dyn Storage,
    metadata: Metadata,
    /// Of the storage, and of what its compressed records hold.
    outer: Window,
    unpacker: Unpacker,
    /// The records of a chunk, where they had to be changed.
    converted: Vec<u8>,
    /// Where the header says that the data ends, if it says.
    promised_end: Option<u64>,
    has_samples: bool,
    ended: bool,
}

/// A record's header, in either byte order.
#[derive(Clone, Copy)]
struct Header {
    kind: RecordType,
    size: usize,
    /// simpleperf's own records keep the upper half of their size where others have flags.
    size_beyond: u64,
}

impl Header {
    #[inline]
    fn first(bytes: &[u8], order: ByteOrder) -> Option<Self> {
        let &[a, b, c, d, e, f, g, h] = bytes.first_chunk()?;
        let word = u64::from_le_bytes(match order {
            ByteOrder::Little => [a, b, c, d, e, f, g, h],
            ByteOrder::Big => [d, c, b, a, f, e, h, g],
        });
        let (kind, misc, size) = (word as u32, (word >> 32) as u16, (word >> 48) as u16);
        let size_beyond = if (32769..33024).contains(&kind) { u64::from(misc) << 16 } else { 0 };
        Some(Self { kind: RecordType(kind), size: size.into(), size_beyond })
    }

    /// Only known types come unaligned, which tells a newer record from stray bytes.
    fn is_plausible(self) -> bool {
        let aligned = self.size.is_multiple_of(8) || self.kind.name().is_some();
        self.size >= Record::HEADER_SIZE && self.kind.0 != 0 && aligned
    }

    #[inline]
    fn is_plain(self) -> bool {
        match self.kind {
            RecordType(1..=22) | RecordType::FINISHED_ROUND => self.size >= Record::HEADER_SIZE,
            _ => false,
        }
    }
}

/// The length of the leading records that are whole and need no attention.
fn plain_run(bytes: &[u8], order: ByteOrder) -> usize {
    let mut end = 0;
    while let Some(header) = Header::first(&bytes[end..], order) {
        if !header.is_plain() || header.size > bytes.len() - end {
            break;
        }
        end += header.size;
    }
    end
}

/// Records that were found, by their place in a window's buffer.
enum Found {
    Stored(Range<usize>, u64),
    Unpacked(Range<usize>),
}

impl<'s> Reader<'s> {
    /// Reads the header, and the features if they are there. `packed_size` is the size of the file
    /// that the user gave, which bounds how far it may expand.
    pub fn open(storage: &'s dyn Storage, packed_size: u64) -> Result<Self, Error> {
        let mut metadata = Metadata::default();
        let data = header::read(storage, &mut metadata)?;
        Self::over(storage, metadata, data.start, data.end, packed_size)
    }

    /// Reads one of a directory's `data.N` files, which have no header of their own.
    pub fn open_bare(storage: &'s dyn Storage, metadata: Metadata) -> Result<Self, Error> {
        Self::over(storage, metadata, 0, None, storage.size()?)
    }

    fn over(
        storage: &'s dyn Storage,
        metadata: Metadata,
        start: u64,
        promised_end: Option<u64>,
        packed_size: u64,
    ) -> Result<Self, Error> {
        let end = storage.size()?.min(promised_end.unwrap_or(u64::MAX));
        let (outer, unpacker) = (Window::over(start.min(end)..end), Unpacker::new(packed_size));
        Ok(Self {
            storage,
            metadata,
            outer,
            unpacker,
            converted: Vec::new(),
            promised_end,
            has_samples: false,
            ended: false,
        })
    }

    /// How many bytes of the storage have been read.
    pub fn position(&self) -> u64 {
        self.outer.position()
    }

    pub fn into_metadata(self) -> Metadata {
        self.metadata
    }

    /// `None` at the end, or at damage, which [`Metadata::damage`] then describes.
    pub fn next_chunk(&mut self) -> Result<Option<Chunk<'_>>, Error> {
        let (bytes, offset) = match self.find()? {
            Some(Found::Stored(range, offset)) => (self.outer.held(range), Some(offset)),
            Some(Found::Unpacked(range)) => (self.unpacker.window.held(range), None),
            None => return Ok(None),
        };
        // A pipe names its events as it goes, so this waits for the first sample.
        if !self.has_samples && self.metadata.order == ByteOrder::Little {
            self.has_samples = Records(bytes).any(|it| it.kind() == RecordType::SAMPLE);
            if self.has_samples && self.metadata.embedded.is_none() {
                self.metadata.embedded = Embedded::take_over(&mut self.metadata.events);
            }
        }
        let metadata = &self.metadata;
        self.converted.clear();
        match (metadata.order, &metadata.embedded) {
            (ByteOrder::Little, None) => return Ok(Some(Chunk { bytes, offset, metadata })),
            (ByteOrder::Little, Some(it)) => {
                it.convert(bytes, &metadata.events, &mut self.converted)
            }
            (ByteOrder::Big, _) => {
                self.converted.extend_from_slice(bytes);
                swap::to_little_endian(&mut self.converted, &metadata.events);
            }
        }
        Ok(Some(Chunk { bytes: &self.converted, offset: None, metadata }))
    }

    fn find(&mut self) -> Result<Option<Found>, Error> {
        loop {
            if let Some(range) = self.find_unpacked()? {
                return Ok(Some(Found::Unpacked(range)));
            }
            if self.ended {
                if self.unpacker.discard() && self.metadata.damage.is_empty() {
                    self.metadata.add_damage(Damage::Cut { offset: self.position() });
                }
                if self.metadata.is_open && self.metadata.damage.is_empty() {
                    self.metadata.add_damage(Damage::Unfinished);
                }
                return Ok(None);
            }
            if let Some(found) = self.find_stored()? {
                return Ok(Some(found));
            }
        }
    }

    fn find_unpacked(&mut self) -> Result<Option<Range<usize>>, Error> {
        loop {
            let (window, order) = (&mut self.unpacker.window, self.metadata.order);
            let run = plain_run(window.unread(), order);
            if run > 0 {
                return Ok(Some(window.consume(run)));
            }
            let intact = match Header::first(window.unread(), order) {
                Some(header) if !header.is_plausible() || is_compressed(header.kind) => false,
                Some(header) if header.size <= window.unread().len() => {
                    self.metadata.absorb(header.kind, &window.unread()[..header.size])?;
                    return Ok(Some(window.consume(header.size)));
                }
                _ => match self.unpacker.advance()? {
                    unpack::Progress::Starved => return Ok(None),
                    progress => progress == unpack::Progress::Made,
                },
            };
            if !intact {
                self.unpacker.discard();
                self.stop(Damage::Corrupt { offset: self.position() });
            }
        }
    }

    /// `None` if the caller should look again.
    fn find_stored(&mut self) -> Result<Option<Found>, Error> {
        self.outer.refill(self.storage)?;
        let (offset, order) = (self.position(), self.metadata.order);
        let unread = self.outer.unread();
        let run = plain_run(unread, order);
        if run > 0 {
            return Ok(Some(Found::Stored(self.outer.consume(run), offset)));
        }
        match Header::first(unread, order) {
            Some(header) if !header.is_plausible() && header.size_beyond == 0 => {
                self.stop(Damage::Corrupt { offset });
            }
            Some(header) if is_compressed(header.kind) => {
                let size = header.size.min(unread.len());
                self.unpacker.feed(header.kind, &unread[Record::HEADER_SIZE..size], order);
                self.skip(header.size as u64, offset);
            }
            Some(header) if header.size_beyond > 0 => {
                self.skip(header.size as u64 + header.size_beyond, offset);
            }
            Some(header) if header.size <= unread.len() => return self.take_special(header),
            None if unread.is_empty() && self.promised_end.is_none_or(|end| end == offset) => {
                self.ended = true;
            }
            _ => self.stop(Damage::Cut { offset }),
        }
        Ok(None)
    }

    fn take_special(&mut self, header: Header) -> Result<Option<Found>, Error> {
        let offset = self.position();
        let range = self.outer.consume(header.size);
        let record = self.outer.held(range.clone());
        self.metadata.absorb(header.kind, record)?;
        let mut body = Cursor::new(&record[Record::HEADER_SIZE..], self.metadata.order);
        match header.kind {
            RecordType::AUXTRACE => {
                let size = body.u64().unwrap_or(0);
                self.metadata.skipped.aux_bytes += size.min(self.outer.remaining());
                self.skip(size, offset);
            }
            RecordType::TRACING_DATA if header.size <= 16 => {
                let size = body.u32().unwrap_or(0).into();
                let formats = self.storage.read_section(self.position(), size)?;
                self.metadata.features.tracing_data = formats;
                self.skip(size, offset);
            }
            _ => {}
        }
        Ok(Some(Found::Stored(range, offset)))
    }

    /// Steps over part of the record that began at `offset`.
    fn skip(&mut self, size: u64, offset: u64) {
        if size > self.outer.remaining() {
            self.stop(Damage::Cut { offset });
        } else {
            self.outer.skip(size);
        }
    }

    fn stop(&mut self, damage: Damage) {
        self.metadata.add_damage(damage);
        self.ended = true;
    }
}

fn is_compressed(kind: RecordType) -> bool {
    kind == RecordType::COMPRESSED || kind == RecordType::COMPRESSED2
}
