//! A library that is mapped straight from a zip file. It is stored there whole and starts on a page,
//! so finding it takes no zip reader.

use std::path::Path;

use object::Endianness;
use object::elf::{ELFMAG, FileHeader32, FileHeader64};
use object::read::elf::FileHeader;

use super::ElfFile;
use crate::Unavailable;
use crate::contents::Contents;

const SMALLEST_PAGE: u64 = 4096;
/// How far before its code a library's start is looked for.
const LARGEST_LIBRARY: u64 = 1 << 30;

/// Up to the end of the section headers, which linkers put last.
fn size_of_file<Header: FileHeader<Endian = Endianness>>(start: &[u8]) -> Option<u64> {
    let header = Header::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let table = u64::from(header.e_shnum(endian)) * u64::from(header.e_shentsize(endian));
    table.checked_add(header.e_shoff(endian).into())
}

impl ElfFile {
    /// The member of the zip file at `path` that holds the byte at `offset`. Its offsets count from
    /// the start of the zip file, as those in a recording do.
    pub fn in_zip(path: &Path, offset: u64) -> Result<Self, Unavailable> {
        let zip = Contents::open(path).map_err(Unavailable::from_io(path))?;
        let member_at = |start: u64| {
            let header = zip.read(start, 64).filter(|it| it.starts_with(&ELFMAG))?;
            let size = size_of_file::<FileHeader64<_>>(&header)
                .or_else(|| size_of_file::<FileHeader32<_>>(&header))
                .filter(|&size| offset - start < size)?;
            Some((start, Self::parse(Contents::Memory(zip.read(start, size)?))?))
        };
        let last = offset.min(zip.size());
        let pages = last.saturating_sub(LARGEST_LIBRARY) / SMALLEST_PAGE..=last / SMALLEST_PAGE;
        let (start, mut file) = (pages.rev().find_map(|page| member_at(page * SMALLEST_PAGE)))
            .ok_or_else(|| {
                Unavailable::unreadable(path, "no library is stored where it was mapped")
            })?;
        file.segments.iter_mut().for_each(|it| it.offset = it.offset.saturating_add(start));
        for section in &mut file.sections {
            section.offset = section.offset.saturating_add(start);
            section.packed.iter_mut().for_each(|it| it.offset = it.offset.saturating_add(start));
        }
        Ok(Self { path: Some(path.to_owned()), bytes: zip, ..file })
    }
}
