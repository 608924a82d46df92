//! Copies a binary without the large sections that names, lines and unwinding do not need.
//!
//! The result is a debug file as `eu-strip` makes them: the omitted sections become `SHT_NOBITS`,
//! and the program headers stay, so that file offsets in a recording still translate to addresses.
//! `object`'s ELF builder would load every section and lay the segments out anew.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::FileExt;

use object::elf::{self, FileHeader64, SectionHeader64};
use object::read::elf::FileHeader;
use object::{Endianness, pod};

use crate::elf::{ElfFile, SectionEntry};

/// Smaller sections are always kept.
const LARGE: u64 = 8 << 20;

/// Returns whether the copy is whole.
pub(super) fn copy(elf: &ElfFile, original: &mut File, mut out: &File) -> io::Result<bool> {
    let size_of = |prefix| {
        elf.sections.iter().filter(|it| it.name.starts_with(prefix)).map(|it| it.size).sum::<u64>()
    };
    let is_bulk = |it: &SectionEntry| {
        let is_data =
            it.name.starts_with(".rodata") || matches!(&*it.name, ".data" | ".lrodata" | ".ldata");
        // A build with full debug information is one that people annotate.
        it.size > LARGE && (is_data || it.is_code() && it.size > size_of(".debug_"))
    };
    let Some((mut header, mut sections)) =
        headers(elf).filter(|_| elf.sections.iter().any(is_bulk))
    else {
        return io::copy(original, &mut out).map(|_| true);
    };
    let repeats_symtab = |it: &SectionEntry| {
        matches!(&*it.name, ".dynsym" | ".dynstr" | ".gnu.hash") && elf.has(".symtab")
    };
    let is_omitted = |it: &SectionEntry| is_bulk(it) || repeats_symtab(it);
    // All that lies before the first omitted section, such as the headers, stays where it is.
    let omitted = elf.sections.iter().filter(|it| is_omitted(it));
    let head = omitted.map(|it| it.offset).min().unwrap_or(0);
    let mut append = |offset, size| {
        let start = out.stream_position()?.next_multiple_of(64);
        out.seek(SeekFrom::Start(start))?;
        original.seek(SeekFrom::Start(offset))?;
        io::copy(&mut Read::take(&mut *original, size), &mut out).map(|_| start)
    };
    append(0, head)?;
    for (entry, section) in elf.sections.iter().zip(&mut sections) {
        if is_omitted(entry) {
            section.sh_type.set(elf.endian, elf::SHT_NOBITS);
        } else if entry.offset >= head && entry.kind != elf::SHT_NOBITS {
            section.sh_offset.set(elf.endian, append(entry.offset, entry.size)?);
        }
    }
    header.e_shoff.set(elf.endian, append(0, 0)?);
    out.write_all(pod::bytes_of_slice(&sections))?;
    out.write_all_at(pod::bytes_of(&header), 0).map(|()| false)
}

/// `None` for a 32-bit file, which is copied whole.
fn headers(elf: &ElfFile) -> Option<(FileHeader64<Endianness>, Vec<SectionHeader64<Endianness>>)> {
    let header = FileHeader64::parse(&elf.bytes).ok()?;
    Some((*header, header.section_headers(elf.endian, &elf.bytes).ok()?.to_vec()))
}
