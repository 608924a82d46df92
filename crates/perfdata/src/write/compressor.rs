//! Packing records into COMPRESSED records, the type that every perf with zstd reads.

use std::io;

use super::LARGEST_RECORD;
use crate::{Compression, Record, RecordType, Records};

/// Input for one zstd frame. Frames end between records, so damage costs one frame at most.
const FRAME_INPUT: usize = 256 << 10;

pub struct Compressor {
    zstd: zstd::bulk::Compressor<'static>,
    level: i32,
    frame: Vec<u8>,
    bytes_in: u64,
    bytes_out: u64,
}

impl Compressor {
    pub fn new(level: i32) -> io::Result<Self> {
        let frame = Vec::with_capacity(zstd::zstd_safe::compress_bound(FRAME_INPUT));
        Ok(Self {
            zstd: zstd::bulk::Compressor::new(level)?,
            level,
            frame,
            bytes_in: 0,
            bytes_out: 0,
        })
    }

    /// Appends `records`, which must be whole, in compressed form.
    pub fn compress(&mut self, mut records: &[u8], out: &mut Vec<u8>) -> io::Result<()> {
        while !records.is_empty() {
            let ends = Records(records).scan(0, |end, record| {
                *end += record.bytes().len();
                Some(*end)
            });
            let end = ends.take_while(|&end| end <= FRAME_INPUT).last();
            let (batch, rest) = records.split_at(end.ok_or(io::ErrorKind::InvalidInput)?);
            self.zstd.compress_to_buffer(batch, &mut self.frame)?;
            // Unpadded: readers feed every byte of the body to zstd.
            for piece in self.frame.chunks(LARGEST_RECORD - Record::HEADER_SIZE) {
                let size = (Record::HEADER_SIZE + piece.len()) as u64;
                out.extend((u64::from(RecordType::COMPRESSED.0) | size << 48).to_le_bytes());
                out.extend(piece);
            }
            self.bytes_in += batch.len() as u64;
            self.bytes_out += self.frame.len() as u64;
            records = rest;
        }
        Ok(())
    }

    /// The feature that a file with these records needs.
    pub fn feature(&self) -> Compression {
        Compression {
            level: self.level as u32,
            ratio: self.bytes_in.checked_div(self.bytes_out).unwrap_or(0) as u32,
            buffer_size: 2 * FRAME_INPUT as u32,
        }
    }
}
