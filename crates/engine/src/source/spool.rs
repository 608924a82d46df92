//! Temporary storage for what cannot be read in place: a pipe, a wrapped file, and compressed or
//! big-endian records.
//!
//! Workers read blocks in any order, which none of those allow. The bytes are stored as small zstd
//! frames that each decompress alone, because the temporary folder may be in memory.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use skidless_perfdata::Storage;
use zstd::bulk::{Compressor, Decompressor};

use crate::{Error, temporary_folder};

/// Bytes in a frame before compression.
const FRAME: usize = 256 << 10;
const LEVEL: i32 = -1;

/// The value that others hold already, or else a new one. Thousands of inputs then need only one
/// descriptor.
pub(super) fn shared<T>(slot: &Mutex<Weak<T>>, new: fn() -> io::Result<T>) -> io::Result<Arc<T>> {
    let mut slot = slot.lock().unwrap_or_else(PoisonError::into_inner);
    let value = slot.upgrade().map_or_else(|| new().map(Arc::new), Ok)?;
    *slot = Arc::downgrade(&value);
    Ok(value)
}

/// An unlinked file that holds the frames of all spools.
struct Frames {
    file: File,
    end: AtomicU64,
    /// Frames that were read lately, since a block is smaller than a frame.
    recent: Vec<Mutex<Recent>>,
}

#[derive(Default)]
struct Recent {
    offset: Option<u64>,
    bytes: Vec<u8>,
    decompressor: Option<Decompressor<'static>>,
}

impl Frames {
    fn new() -> io::Result<Self> {
        let cpus = std::thread::available_parallelism().map_or(1, usize::from);
        let recent = (0..4 * cpus + 3).map(|_| Mutex::default()).collect();
        Ok(Self { file: tempfile::tempfile_in(temporary_folder())?, end: 0.into(), recent })
    }
}

pub(crate) struct Spool {
    frames: Arc<Frames>,
    /// The offset and the compressed size of each of its frames.
    extents: Vec<(u64, usize)>,
    size: u64,
}

impl Storage for Spool {
    fn size(&self) -> io::Result<u64> {
        Ok(self.size)
    }

    fn fill(&self, mut buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        if offset.saturating_add(buffer.len() as u64) > self.size {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
        while !buffer.is_empty() {
            let number = (offset / FRAME as u64) as usize;
            let (start, size) = self.extents[number];
            let slot = (self.extents[0].0 as usize).wrapping_add(number) % self.frames.recent.len();
            let recent =
                &mut *self.frames.recent[slot].lock().unwrap_or_else(PoisonError::into_inner);
            if recent.offset.take() != Some(start) {
                let mut packed = vec![0; size];
                self.frames.file.read_exact_at(&mut packed, start)?;
                recent.bytes.clear();
                recent.bytes.reserve(FRAME);
                recent
                    .decompressor
                    .get_or_insert_default()
                    .decompress_to_buffer(&packed, &mut recent.bytes)?;
            }
            recent.offset = Some(start);
            offset += buffer.write(&recent.bytes[(offset % FRAME as u64) as usize..])? as u64;
        }
        Ok(())
    }
}

pub(crate) struct SpoolWriter {
    spool: Spool,
    pending: Vec<u8>,
    compressor: Compressor<'static>,
}

impl SpoolWriter {
    pub fn new() -> Result<Self, Error> {
        static FRAMES: Mutex<Weak<Frames>> = Mutex::new(Weak::new());
        let frames = shared(&FRAMES, Frames::new).map_err(Error::Spool)?;
        let spool = Spool { frames, extents: Vec::new(), size: 0 };
        Ok(Self {
            spool,
            pending: Vec::new(),
            compressor: Compressor::new(LEVEL).map_err(Error::Spool)?,
        })
    }

    /// How many bytes have been written.
    pub fn size(&self) -> u64 {
        self.spool.size
    }

    pub fn finish(mut self) -> Result<Spool, Error> {
        self.store_pending().map_err(Error::Spool)?;
        Ok(self.spool)
    }

    fn store_pending(&mut self) -> io::Result<()> {
        let packed = self.compressor.compress(&self.pending)?;
        let start = self.spool.frames.end.fetch_add(packed.len() as u64, Ordering::Relaxed);
        self.spool.extents.push((start, packed.len()));
        self.pending.clear();
        self.spool.frames.file.write_all_at(&packed, start)
    }
}

impl Write for SpoolWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.pending.len() == FRAME {
            self.store_pending()?;
        }
        let count = bytes.len().min(FRAME - self.pending.len());
        self.pending.extend_from_slice(&bytes[..count]);
        self.spool.size += count as u64;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
