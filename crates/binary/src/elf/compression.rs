//! Compressed sections, compressed kernel modules and `.gnu_debugdata`.

use std::io::Read;
use std::path::Path;

use object::elf;

use super::ElfFile;
use crate::Unavailable;
use crate::contents::Contents;

/// Debug information shrinks about tenfold at best, and zlib cannot do better than this.
const MOST_GROWTH: u64 = 1032;

#[derive(Clone, Copy)]
pub(super) enum Codec {
    Zlib,
    Gzip,
    Zstd,
    Xz,
}

impl Codec {
    pub fn of_section(kind: elf::CompressionType) -> Option<Self> {
        match kind {
            elf::ELFCOMPRESS_ZLIB => Some(Self::Zlib),
            elf::ELFCOMPRESS_ZSTD => Some(Self::Zstd),
            _ => None,
        }
    }

    fn of_file(bytes: &[u8]) -> Option<Self> {
        match bytes {
            [0x1f, 0x8b, ..] => Some(Self::Gzip),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Some(Self::Zstd),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => Some(Self::Xz),
            _ => None,
        }
    }

    pub fn section(self, stream: &[u8], size: u64) -> Option<Vec<u8>> {
        self.unpack(stream, size).filter(|contents| contents.len() as u64 == size)
    }

    fn unpack(self, stream: &[u8], expected: u64) -> Option<Vec<u8>> {
        let limit = (stream.len() as u64).saturating_mul(MOST_GROWTH);
        let decoder: Box<dyn Read> = match self {
            Self::Zlib => Box::new(flate2::bufread::ZlibDecoder::new(stream)),
            Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(stream)),
            Self::Zstd => Box::new(zstd::Decoder::with_buffer(stream).ok()?),
            Self::Xz => Box::new(lzma_rust2::XzReader::new(stream, false)),
        };
        let mut contents = Vec::new();
        contents.try_reserve_exact(usize::try_from(expected.min(limit)).ok()?).ok()?;
        decoder.take(limit).read_to_end(&mut contents).ok()?;
        Some(contents)
    }
}

/// Opens a kernel module, which distributions compress as a whole.
pub(crate) fn open_module(path: &Path) -> Result<ElfFile, Unavailable> {
    let bytes = Contents::open(path).map_err(Unavailable::from_io(path))?;
    let codec = bytes.starting_at(0).and_then(Codec::of_file);
    let unpacked = codec.and_then(|codec| codec.unpack(&bytes.read(0, bytes.size())?, 0));
    ElfFile::parse_from(path, unpacked.map_or(bytes, Contents::Memory))
}

/// The ELF file inside `.gnu_debugdata`, which holds the symbols that `.dynsym` lacks.
pub(crate) fn open_mini_debug_info(file: &ElfFile) -> Option<ElfFile> {
    ElfFile::parse(Contents::Memory(Codec::Xz.unpack(file.section(".gnu_debugdata")?.bytes, 0)?))
}
