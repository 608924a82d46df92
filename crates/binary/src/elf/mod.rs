//! One ELF file, of either width and byte order.

mod compression;
mod in_memory;
mod in_zip;
mod plt;
mod symbols;
pub(crate) mod unwind_tables;

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use object::elf::{self, FileHeader32, FileHeader64};
use object::read::elf::{CompressionHeader, FileHeader, ProgramHeader, SectionHeader};
use object::{Endianness, FileKind};

use self::compression::Codec;
pub(crate) use self::compression::{open_mini_debug_info, open_module};
pub(crate) use self::in_memory::read_from_process;
pub(crate) use self::plt::{add_plt_entries, indirect_slots};
pub(crate) use self::symbols::{Placement, add_symbols, value_of};
use crate::contents::Contents;
use crate::{ElfAddress, Unavailable, build_id, parallel};

/// The build id of an ELF file, which may be a compressed kernel module.
pub fn build_id_of(path: &Path) -> Option<Vec<u8>> {
    open_module(path).ok()?.build_id
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    X86_64,
    X86,
    Arm64,
    Arm,
    Other,
}

impl Machine {
    pub(crate) fn from_code(code: elf::Machine) -> Self {
        match code {
            elf::EM_X86_64 => Self::X86_64,
            elf::EM_386 => Self::X86,
            elf::EM_AARCH64 => Self::Arm64,
            elf::EM_ARM => Self::Arm,
            _ => Self::Other,
        }
    }
}

/// The contents of a section, decompressed.
#[derive(Clone, Copy, Debug)]
pub struct Section<'a> {
    pub address: ElfAddress,
    pub bytes: &'a [u8],
}

pub(crate) struct SectionEntry {
    pub name: String,
    pub kind: elf::SectionType,
    pub flags: elf::SectionFlags,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub link: u32,
    pub align: u64,
    pub entry_size: u64,
    packed: Option<Box<Packed>>,
}

/// Where the compressed stream of a section is.
struct Packed {
    codec: Option<Codec>,
    offset: u64,
    size: u64,
    unpacked_size: u64,
    unpacked: OnceLock<Option<Contents>>,
}

impl SectionEntry {
    pub fn is_code(&self) -> bool {
        self.flags.contains(elf::SHF_EXECINSTR)
    }
}

pub(crate) struct Segment {
    pub address: u64,
    pub offset: u64,
    pub file_size: u64,
    pub memory_size: u64,
    pub is_code: bool,
}

pub(crate) struct ElfFile {
    /// `None` for an image in memory.
    pub path: Option<PathBuf>,
    pub bytes: Contents,
    pub endian: Endianness,
    pub is_64_bit: bool,
    pub machine: Machine,
    pub build_id: Option<Vec<u8>>,
    pub sections: Vec<SectionEntry>,
    pub segments: Vec<Segment>,
    /// Code or data has been left out, so the segments no longer say where the bytes are.
    pub is_reduced: bool,
}

impl ElfFile {
    pub fn open(path: &Path) -> Result<Self, Unavailable> {
        Self::parse_from(path, Contents::open(path).map_err(Unavailable::from_io(path))?)
    }

    pub fn parse_from(path: &Path, bytes: Contents) -> Result<Self, Unavailable> {
        let file = Self::parse(bytes)
            .ok_or_else(|| Unavailable::unreadable(path, "not a whole ELF file"))?;
        Ok(Self { path: Some(path.to_owned()), ..file })
    }

    pub fn parse(mut bytes: Contents) -> Option<Self> {
        let headers = match FileKind::parse(&bytes).ok()? {
            FileKind::Elf32 => Self::parse_as::<FileHeader32<Endianness>>(&bytes).ok()?,
            FileKind::Elf64 => Self::parse_as::<FileHeader64<Endianness>>(&bytes).ok()?,
            _ => return None,
        };
        bytes.forget();
        Some(Self { bytes, ..headers })
    }

    fn parse_as<Header: FileHeader<Endian = Endianness>>(data: &Contents) -> object::Result<Self> {
        let header = Header::parse(data)?;
        let endian = header.endian()?;
        let table = header.sections(endian, data)?;
        let programs = header.program_headers(endian, data)?;
        let section_notes = table.iter().filter_map(|it| it.notes(endian, data).ok()?);
        let segment_notes = programs.iter().filter_map(|it| it.notes(endian, data).ok()?);
        let entry = |section| {
            let name = table.section_name(endian, section).unwrap_or_default();
            section_entry::<Header>(section, &String::from_utf8_lossy(name), endian, data)
        };
        let is_left_out = |section: &Header::SectionHeader| {
            let name = table.section_name(endian, section).unwrap_or_default();
            section.sh_type(endian) == elf::SHT_NOBITS
                && (!section.sh_flags(endian).contains(elf::SHF_WRITE) || name.ends_with(b"data"))
        };
        let loads = programs.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
        let segments = loads.map(|load| Segment {
            address: load.p_vaddr(endian).into(),
            offset: load.p_offset(endian).into(),
            file_size: load.p_filesz(endian).into(),
            memory_size: load.p_memsz(endian).into(),
            is_code: load.p_flags(endian).contains(elf::PF_X),
        });
        Ok(Self {
            path: None,
            bytes: Contents::Memory(Vec::new()),
            endian,
            is_64_bit: header.is_type_64(),
            machine: Machine::from_code(header.e_machine(endian)),
            build_id: section_notes.chain(segment_notes).find_map(|it| build_id::among(it, endian)),
            sections: table.iter().map(entry).collect(),
            segments: segments.collect(),
            is_reduced: table.iter().any(is_left_out),
        })
    }

    /// Checks that this is the build that a recording names.
    pub fn having_id(self, id: &[u8]) -> Result<Self, Unavailable> {
        if build_id::matches(id, self.build_id.as_deref()) {
            return Ok(self);
        }
        let path = self.path.unwrap_or_default();
        Err(Unavailable::Stale { path, recorded: id.to_vec(), found: self.build_id })
    }

    /// The section called `name`, if the file holds its contents.
    pub fn entry(&self, name: &str) -> Option<&SectionEntry> {
        self.sections.iter().find(|it| it.name == name && it.kind != elf::SHT_NOBITS)
    }

    pub fn has(&self, name: &str) -> bool {
        self.entry(name).is_some()
    }

    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        let entry = self.entry(name)?;
        Some(Section { address: ElfAddress(entry.address), bytes: self.contents(entry)? })
    }

    pub fn contents<'a>(&'a self, entry: &'a SectionEntry) -> Option<&'a [u8]> {
        let (contents, offset, size) = self.locate(entry)?;
        contents.get(offset, size)
    }

    /// What holds a section's bytes once they are decompressed, with their offset and size.
    pub fn locate<'a>(&'a self, entry: &'a SectionEntry) -> Option<(&'a Contents, u64, u64)> {
        let Some(packed) = &entry.packed else {
            let is_whole = entry.offset.checked_add(entry.size)? <= self.bytes.size();
            return is_whole.then_some((&self.bytes, entry.offset, entry.size));
        };
        let unpack = || {
            packed
                .codec?
                .section(&self.bytes.read(packed.offset, packed.size)?, packed.unpacked_size)
        };
        let unpacked = packed.unpacked.get_or_init(|| unpack().map(Contents::Memory));
        Some((unpacked.as_ref()?, 0, packed.unpacked_size))
    }

    /// Decompresses the large ones among these sections side by side.
    pub fn unpack(&self, names: &[&str], jobs: usize) {
        const WORTH_A_THREAD: u64 = 64 << 10;
        let is_due = |it: &Packed| it.size > WORTH_A_THREAD && it.unpacked.get().is_none();
        let mut due = Vec::from_iter(names.iter().filter_map(|name| self.entry(name)));
        due.retain(|entry| entry.packed.as_deref().is_some_and(is_due));
        due.sort_by_key(|entry| std::cmp::Reverse(entry.size));
        parallel::map(due.len(), jobs, |number| self.locate(due[number]).is_some());
    }

    /// Zero-filled memory gets the offsets that it would have if the file held it.
    pub fn offset_of(&self, address: u64) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            segment.offset.checked_add(within).filter(|_| within < segment.memory_size)
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let find = |size: fn(&Segment) -> u64| {
            self.segments.iter().find_map(|segment| {
                let within = offset.checked_sub(segment.offset)?;
                segment.address.checked_add(within).filter(|_| within < size(segment))
            })
        };
        find(|segment| segment.file_size).or_else(|| find(|segment| segment.memory_size))
    }

    /// The `len` bytes that the loader puts at `address`.
    pub fn loaded_bytes(&self, address: u64, len: u64) -> Option<&[u8]> {
        if self.is_reduced {
            let kept = |it: &&SectionEntry| {
                it.flags.contains(elf::SHF_ALLOC) && it.kind != elf::SHT_NOBITS
            };
            let mut sections = self.sections.iter().filter(kept);
            return sections.find_map(|section| {
                let within = address.checked_sub(section.address)?;
                within.checked_add(len).filter(|&end| end <= section.size)?;
                self.bytes.get(section.offset.checked_add(within)?, len)
            });
        }
        self.segments.iter().find_map(|segment| {
            let within = address.checked_sub(segment.address)?;
            within.checked_add(len).filter(|&end| end <= segment.file_size)?;
            self.bytes.get(segment.offset.checked_add(within)?, len)
        })
    }
}

fn section_entry<Header: FileHeader<Endian = Endianness>>(
    section: &Header::SectionHeader,
    name: &str,
    endian: Endianness,
    data: &Contents,
) -> SectionEntry {
    let (offset, size) = (section.sh_offset(endian).into(), section.sh_size(endian).into());
    let packed = |codec, offset, size, unpacked_size| Packed {
        codec,
        offset,
        size,
        unpacked_size,
        unpacked: OnceLock::new(),
    };
    let standard =
        section.compression(endian, data).ok().flatten().map(|(header, offset, size)| {
            packed(
                Codec::of_section(header.ch_type(endian)),
                offset,
                size,
                header.ch_size(endian).into(),
            )
        });
    // The older GNU form: `.zdebug_info` holds "ZLIB", the size in big-endian, and the stream.
    let gnu_name = name.strip_prefix(".zdebug").map(|rest| format!(".debug{rest}"));
    let gnu = gnu_name.as_ref().and_then(|_| {
        let unpacked_size = data.get(offset, size.min(12))?.strip_prefix(b"ZLIB")?.first_chunk()?;
        Some(packed(Some(Codec::Zlib), offset + 12, size - 12, u64::from_be_bytes(*unpacked_size)))
    });
    SectionEntry {
        name: gnu_name.unwrap_or_else(|| name.to_owned()),
        kind: section.sh_type(endian),
        flags: section.sh_flags(endian),
        address: section.sh_addr(endian).into(),
        offset,
        size,
        link: section.sh_link(endian),
        align: section.sh_addralign(endian).into(),
        entry_size: section.sh_entsize(endian).into(),
        packed: standard.or(gnu).map(Box::new),
    }
}
