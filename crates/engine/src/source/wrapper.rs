//! Recordings inside gzip, xz or zstd. One layer is opened.

use std::cell::Cell;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;

use skidless_perfdata::{Sequential, Storage, expansion_limit};

use super::spool::{Spool, SpoolWriter};
use crate::Error;

const GZIP: &[u8] = b"\x1f\x8b";
const XZ: &[u8] = b"\xfd7zXZ\0";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
pub(super) const ARCHIVE: &[u8] = super::archive::MANIFEST.as_bytes().split_at(8).0;
const RECORDINGS: [&[u8]; 4] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE", ARCHIVE];
/// 128 MiB, which the highest levels of xz and zstd stay within.
const WINDOW_LOG: u32 = 27;

pub(super) fn start_of(file: &dyn Storage) -> Vec<u8> {
    file.read_section(0, 8).ok().flatten().unwrap_or_default()
}

pub(super) fn may_be_recording(start: &[u8]) -> bool {
    RECORDINGS.iter().chain(&[GZIP, XZ, ZSTD]).any(|magic| start.starts_with(magic))
}

/// Whether the file begins as a recording or an archive does, inside any wrapper.
pub fn is_recording(file: &dyn Storage) -> bool {
    let mut start = start_of(file);
    if let Ok(Some((decoder, _))) = decoder(&start, Sequential::new(file)) {
        start.clear();
        let _ = decoder.take(8).read_to_end(&mut start);
    }
    RECORDINGS.contains(&&*start)
}

/// What the file wraps, and whether the wrapper was damaged. `None` if it has no wrapper.
pub(super) fn unwrap(file: &dyn Storage, path: &Path) -> Result<Option<(Spool, bool)>, Error> {
    let (consumed, failure) = (Cell::new(0), Cell::new(None));
    let packed = Watched { reader: Sequential::new(file), consumed: &consumed, failure: &failure };
    let decoder = decoder(&start_of(file), packed).map_err(|cause| Error::reading(path, cause))?;
    let unwrapped = decoder.map(|(it, limit)| spool(it, || limit(consumed.get()), path));
    failure.take().map_or(unwrapped.transpose(), |cause| Err(Error::reading(path, cause)))
}

/// Counts what a decoder reads, and keeps an error of the file apart from damage in its contents.
struct Watched<'a> {
    reader: Sequential<'a>,
    consumed: &'a Cell<u64>,
    failure: &'a Cell<Option<io::Error>>,
}

impl Read for Watched<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer).unwrap_or_else(|error| {
            self.failure.set(Some(error));
            0
        });
        self.consumed.set(self.consumed.get() + count as u64);
        Ok(count)
    }
}

/// How far so many packed bytes may expand.
type Limit = fn(u64) -> u64;

/// `None` if the file has no wrapper.
fn decoder<'a>(
    start: &[u8],
    packed: impl Read + 'a,
) -> io::Result<Option<(Box<dyn Read + 'a>, Limit)>> {
    let packed = BufReader::new(packed);
    Ok(if start.starts_with(GZIP) {
        Some((Box::new(flate2::bufread::MultiGzDecoder::new(packed)), gzip_limit))
    } else if start.starts_with(XZ) {
        Some((Box::new(super::xz::Decoder::new(packed, 1 << (WINDOW_LOG - 10))), expansion_limit))
    } else if start.starts_with(ZSTD) {
        let mut decoder = zstd::Decoder::with_buffer(packed)?;
        decoder.window_log_max(WINDOW_LOG)?;
        Some((Box::new(decoder), expansion_limit))
    } else {
        None
    })
}

/// gzip cannot shrink anything much over a thousandfold, so the general limit would pass every bomb.
fn gzip_limit(packed: u64) -> u64 {
    expansion_limit(0).saturating_add(packed.saturating_mul(768))
}

/// zstd's errors have no kind of their own.
fn wants_larger_window(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::OutOfMemory || error.to_string().contains("too much memory")
}

fn spool(
    mut decoder: impl Read,
    limit: impl Fn() -> u64,
    path: &Path,
) -> Result<(Spool, bool), Error> {
    let refuse = |why: &str| Error::reading(path, io::Error::other(why));
    let mut spool = SpoolWriter::new()?;
    // Small reads, because a decoder that fails drops what it had produced in that call.
    let (mut buffer, mut total) = ([0; 4096], 0u64);
    let damaged = loop {
        let read = match decoder.read(&mut buffer) {
            Ok(0) => break false,
            Ok(read) => &buffer[..read],
            Err(error) if wants_larger_window(&error) => {
                return Err(refuse(
                    "its compression needs a window of over 128 MiB; if you trust it, decompress \
                     it with another tool first",
                ));
            }
            Err(_) => break true,
        };
        if total == 0 && read.len() >= 8 && !RECORDINGS.contains(&&read[..8]) {
            return Err(Error::reading(path, skidless_perfdata::Error::Foreign));
        }
        total += read.len() as u64;
        if total > limit() {
            return Err(Error::reading(
                path,
                skidless_perfdata::Error::ExpandsTooFar { limit: limit() },
            ));
        }
        spool.write_all(read).map_err(Error::Spool)?;
    };
    if damaged && total < 8 {
        return Err(refuse(
            "its compression is cut or corrupt before any data; fetch another copy",
        ));
    }
    Ok((spool.finish()?, damaged))
}
