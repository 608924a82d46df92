//! Recordings inside gzip, xz or zstd. One layer is opened.

use std::fs::File;
use std::io::{self, BufReader, Read, Seek, Write};
use std::path::Path;

use skidless_perfdata::{Storage, expansion_limit};

use crate::Error;

const GZIP: &[u8] = b"\x1f\x8b";
const XZ: &[u8] = b"\xfd7zXZ\0";
const ZSTD: &[u8] = b"\x28\xb5\x2f\xfd";
pub(super) const ARCHIVE: &[u8] = super::archive::MANIFEST.as_bytes().split_at(8).0;
const RECORDINGS: [&[u8]; 4] = [b"PERFILE2", b"2ELIFREP", b"PERFFILE", ARCHIVE];
/// 128 MiB, which the highest levels of xz and zstd stay within.
const WINDOW_LOG: u32 = 27;

pub(super) fn start_of(file: &File) -> Vec<u8> {
    file.read_section(0, 8).ok().flatten().unwrap_or_default()
}

pub(super) fn may_be_recording(start: &[u8]) -> bool {
    RECORDINGS.iter().chain(&[GZIP, XZ, ZSTD]).any(|magic| start.starts_with(magic))
}

/// Whether the file begins as a recording or an archive does, inside any wrapper.
pub fn is_recording(file: &File) -> bool {
    let mut start = start_of(file);
    if let Ok(Some((decoder, _))) = decoder(file) {
        start.clear();
        let _ = decoder.take(8).read_to_end(&mut start);
    }
    RECORDINGS.contains(&&*start)
}

/// The file itself, or what it wraps; and whether the wrapper was damaged.
pub(super) fn unwrap(file: File, path: &Path) -> Result<(File, bool), Error> {
    if let Some((decoder, limit)) = decoder(&file).map_err(|cause| Error::reading(path, cause))? {
        return spool(decoder, limit, &file, path);
    }
    Ok((file, false))
}

/// How far so many packed bytes may expand.
type Limit = fn(u64) -> u64;

/// `None` if the file has no wrapper.
fn decoder(mut file: &File) -> io::Result<Option<(Box<dyn Read + '_>, Limit)>> {
    let start = start_of(file);
    file.rewind()?;
    let packed = BufReader::new(file);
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
    limit_for: Limit,
    mut packed: &File,
    path: &Path,
) -> Result<(File, bool), Error> {
    let refuse = |why: &str| Error::reading(path, io::Error::other(why));
    let mut spool = io::BufWriter::with_capacity(1 << 20, super::spool()?);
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
        let crosses_mebibyte = (total ^ (total + read.len() as u64)) >> 20 != 0;
        total += read.len() as u64;
        if crosses_mebibyte {
            let limit =
                limit_for(packed.stream_position().map_err(|cause| Error::reading(path, cause))?);
            if total > limit {
                return Err(Error::reading(
                    path,
                    skidless_perfdata::Error::ExpandsTooFar { limit },
                ));
            }
        }
        spool.write_all(read).map_err(Error::Spool)?;
    };
    if damaged && total < 8 {
        return Err(refuse(
            "its compression is cut or corrupt before any data; fetch another copy",
        ));
    }
    let spool = spool.into_inner().map_err(|error| Error::Spool(error.into_error()))?;
    Ok((spool, damaged))
}
