//! An ELF file, rebuilt from the memory of a process. Without root, nothing else reaches a library
//! that has been deleted. Only what the loader maps is there: code, unwind tables and exported names.

use std::fs::File;
use std::os::unix::fs::FileExt;

use object::elf::{self, Dyn64, FileHeader64, SectionHeader64, Sym64};
use object::read::elf::{Dyn, FileHeader, ProgramHeader};
use object::{Endianness, pod};

const LARGEST: u64 = 1 << 30;
const NAMES: &[u8] = b"\0.text\0.dynsym\0.dynstr\0.shstrtab\0";

/// The 64-bit file that the process `pid` has mapped as `path`, if that has been deleted since.
pub(crate) fn read_from_process(pid: u32, path: &[u8]) -> Option<Vec<u8>> {
    let maps = std::fs::read(format!("/proc/{pid}/maps")).ok()?;
    let ending = [b" ", path.strip_suffix(b" (deleted)").unwrap_or(path), b" (deleted)"].concat();
    let first = maps.split(|&byte| byte == b'\n').find(|line| line.ends_with(&ending))?;
    let start = first.split(|&byte| byte == b'-').next()?;
    let start = u64::from_str_radix(str::from_utf8(start).ok()?, 16).ok()?;
    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    rebuild(start, |buffer, address| memory.read_exact_at(buffer, address).ok())
}

/// `start` is the address of the file's first byte.
fn rebuild(start: u64, read: impl Fn(&mut [u8], u64) -> Option<()>) -> Option<Vec<u8>> {
    let mut first_page = vec![0; 4096];
    read(&mut first_page, start)?;
    let mut header = *FileHeader64::<Endianness>::parse(&*first_page).ok()?;
    let endian = header.endian().ok()?;
    let programs = header.program_headers(endian, &*first_page).ok()?;
    let loads = || programs.iter().filter(|it| it.p_type(endian) == elf::PT_LOAD);
    let bias = start.wrapping_sub(loads().next()?.p_vaddr(endian));
    let mut image = Vec::new();
    for load in loads() {
        let (offset, size) = load.file_range(endian);
        let end = offset.checked_add(size).filter(|&end| end <= LARGEST)? as usize;
        image.resize(image.len().max(end), 0);
        // Variables hold the program's data by now, which does not belong in a cache.
        if !load.p_flags(endian).contains(elf::PF_W) {
            read(&mut image[offset as usize..end], bias.wrapping_add(load.p_vaddr(endian)))?;
        }
    }
    let dynamic = programs.iter().find(|it| it.p_type(endian) == elf::PT_DYNAMIC)?;
    let mut entries = vec![0; dynamic.p_filesz(endian).min(1 << 16) as usize];
    read(&mut entries, bias.wrapping_add(dynamic.p_vaddr(endian)))?;
    let entries = pod::slice_from_all_bytes::<Dyn64<Endianness>>(&entries).ok()?;
    let value = |tag| Some(entries.iter().find(|it| it.d_tag(endian) == tag)?.d_val(endian));
    // glibc's loader adds the bias to some of these addresses, and musl's to none.
    let offset = |tag| {
        let address = value(tag).map(|it| it.checked_sub(bias).unwrap_or(it))?;
        loads().find_map(|load| {
            let within = address.checked_sub(load.p_vaddr(endian))?;
            (within < load.p_filesz(endian)).then(|| load.p_offset(endian) + within)
        })
    };
    // Nothing states the size of the symbol table, but another table follows it.
    let symbols = offset(elf::DT_SYMTAB)?;
    let others = [elf::DT_STRTAB, elf::DT_VERSYM, elf::DT_HASH, elf::DT_GNU_HASH];
    let end = others.into_iter().filter_map(offset).filter(|&it| it > symbols).min()?;
    let count = (end - symbols) as usize / size_of::<Sym64<Endianness>>();
    let (table, _) =
        pod::slice_from_bytes_mut::<Sym64<_>>(&mut image[symbols as usize..], count).ok()?;
    // The section headers are not mapped, so all that is defined goes into the one made-up `.text`.
    for symbol in table.iter_mut().filter(|it| it.st_shndx.get(endian).index().is_some()) {
        symbol.st_shndx.set(endian, elf::SymbolSection(1));
    }

    let code = loads().find(|it| it.p_flags(endian).contains(elf::PF_X))?;
    let layout = [
        (0, elf::SHT_NULL, (0, 0)),
        (1, elf::SHT_PROGBITS, code.file_range(endian)),
        (7, elf::SHT_DYNSYM, (symbols, size_of_val(table) as u64)),
        (15, elf::SHT_STRTAB, (offset(elf::DT_STRTAB)?, value(elf::DT_STRSZ)?)),
        (23, elf::SHT_STRTAB, (image.len() as u64, NAMES.len() as u64)),
    ];
    let mut bytes = [0; 5 * size_of::<SectionHeader64<Endianness>>()];
    let sections = pod::slice_from_all_bytes_mut::<SectionHeader64<_>>(&mut bytes).ok()?;
    for (section, (name, kind, (offset, size))) in sections.iter_mut().zip(layout) {
        section.sh_name.set(endian, name);
        section.sh_type.set(endian, kind);
        section.sh_offset.set(endian, offset);
        section.sh_size.set(endian, size);
    }
    sections[1].sh_addr.set(endian, code.p_vaddr(endian));
    sections[1].sh_flags.set(endian, elf::SHF_ALLOC | elf::SHF_EXECINSTR);
    sections[2].sh_link.set(endian, 3);
    sections[2].sh_entsize.set(endian, size_of::<Sym64<Endianness>>() as u64);
    image.extend(NAMES);
    image.resize(image.len().next_multiple_of(8), 0);
    header.e_shoff.set(endian, image.len() as u64);
    header.e_shnum.set(endian, 5);
    header.e_shstrndx.set(endian, elf::SymbolSection(4));
    image.extend(bytes);
    image.get_mut(..size_of_val(&header))?.copy_from_slice(pod::bytes_of(&header));
    Some(image)
}
