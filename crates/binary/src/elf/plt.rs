//! Names for the stubs through which a binary calls into others, as in `memcpy@plt`.

use foldhash::HashMap;
use object::elf::{self, Rel32, Rel64, Rela32, Rela64};
use object::read::elf::Crel;
use object::{Endianness, Pod};

use super::symbols::RawTable;
use super::{ElfFile, Machine, SectionEntry};
use crate::symbols::{Batch, Definition, SymbolTable};
use crate::{SymbolIndex, SymbolKind};

struct Stub {
    offset: u64,
    size: u64,
    /// The address of the table slot that it jumps through.
    slot: u64,
}

pub(crate) fn add_plt_entries(table: &mut SymbolTable, file: &ElfFile) {
    let Some(plt) = file.entry(".plt") else { return };
    let stubs = match file.machine {
        Machine::X86_64 => decode_stubs(file),
        _ => count_stubs(file, plt),
    };
    let targets = targets(file, table, &stubs);
    let mut batch = Batch::default();
    let header =
        stubs.iter().filter_map(|it| it.offset.checked_sub(plt.offset)).fold(plt.size, u64::min);
    if header > 0 {
        batch.push(Definition::global(plt.offset, header, SymbolKind::Plt), b".plt");
    }
    for stub in &stubs {
        let unnamed = || format!("offset_{:#x}", stub.offset).into_bytes();
        let mut name = targets.get(&stub.slot).cloned().flatten().unwrap_or_else(unnamed);
        name.extend_from_slice(b"@plt");
        batch.push(Definition::global(stub.offset, stub.size, SymbolKind::Plt), &name);
    }
    table.add(batch, None);
}

/// Reads each stub's jump, which is right whatever layout the linker chose.
fn decode_stubs(file: &ElfFile) -> Vec<Stub> {
    let mut stubs = Vec::new();
    for section in [".plt", ".plt.sec", ".plt.got"].iter().filter_map(|name| file.entry(name)) {
        let size = if section.entry_size == 8 || section.entry_size == 0 && section.align == 8 {
            8
        } else {
            16
        };
        let code = file.contents(section).unwrap_or_default();
        for (within, code) in (0u64..).step_by(size).zip(code.chunks_exact(size)) {
            let Some(distance) = jump_slot_distance(code) else { continue };
            let slot = section.address.wrapping_add(within).wrapping_add_signed(distance);
            stubs.push(Stub {
                offset: section.offset.saturating_add(within),
                size: size as u64,
                slot,
            });
        }
    }
    stubs
}

/// How far from its start the slot lies that an x86-64 stub jumps through.
fn jump_slot_distance(stub: &[u8]) -> Option<i64> {
    let mut rest = stub;
    loop {
        rest = match rest {
            // `endbr64`, the `bnd` prefix, and mold's `mov $index, %r11d`.
            [0xf3, 0x0f, 0x1e, 0xfa, rest @ ..] | [0xf2, rest @ ..] => rest,
            [0x41, 0xbb, _, _, _, _, rest @ ..] => rest,
            [0xff, 0x25, rest @ ..] => {
                let (displacement, after) = rest.split_first_chunk()?;
                let end = (stub.len() - after.len()) as i64;
                return Some(end + i64::from(i32::from_le_bytes(*displacement)));
            }
            _ => return None,
        };
    }
}

/// Elsewhere the stubs follow a header, in the order of their slots.
fn count_stubs(file: &ElfFile, plt: &SectionEntry) -> Vec<Stub> {
    let mut slots = Vec::new();
    for section in [".rela.plt", ".rel.plt"].iter().filter_map(|name| file.entry(name)) {
        for_each_relocation(file, section, |relocation| {
            if file.machine != Machine::Arm64 || relocation.r_type != elf::R_AARCH64_TLSDESC {
                slots.push(relocation.r_offset);
            }
        });
    }
    slots.sort_unstable();
    let count = slots.len() as u64;
    let second = file.entry(".plt.sec");
    let (header, size) = match file.machine {
        Machine::X86 if second.is_some() => (0, 16),
        Machine::X86 if plt.size == count * 8 => (0, 8),
        Machine::X86 => (16, 16),
        Machine::Arm => (20, 12),
        // With branch protection, a stub has two more instructions.
        Machine::Arm64 if plt.size == 32 + count * 24 => (32, 24),
        Machine::Arm64 => (32, 16),
        // RISC-V, LoongArch and s390 among them.
        _ if plt.is_code() && plt.entry_size > 0 => (32, plt.entry_size.min(64)),
        _ => return Vec::new(),
    };
    let section = second.unwrap_or(plt);
    // A static program binds nothing lazily, and so has no header.
    let first = if section.size == count * size { 0 } else { header };
    let starts = (0..).map(|index| first + index * size).take_while(|at| at + size <= section.size);
    let stub = |(at, slot)| Stub { offset: section.offset.saturating_add(at), size, slot };
    starts.zip(slots).map(stub).collect()
}

/// The name of the function that the loader puts in each stub's slot.
fn targets(file: &ElfFile, table: &SymbolTable, stubs: &[Stub]) -> HashMap<u64, Option<Vec<u8>>> {
    let mut targets: HashMap<_, _> = stubs.iter().map(|stub| (stub.slot, None)).collect();
    // The last can be megabytes long, and most binaries have no stub that needs it.
    for name in [".rela.plt", ".rel.plt", ".rela.dyn"] {
        let Some(section) = file.entry(name) else { continue };
        // perf leaves `.plt.got` unnamed in a program at a fixed address, and `script` must match.
        if name == ".rela.dyn" && file.entry(".plt.got").is_some_and(|it| it.address != it.offset) {
            break;
        }
        let open = || targets.iter().filter(|(_, name)| name.is_none()).map(|(slot, _)| *slot);
        let (Some(lowest), Some(highest)) = (open().min(), open().max()) else { break };
        let symbols =
            file.sections.get(section.link as usize).and_then(|it| RawTable::new(file, it));
        for_each_relocation(file, section, |relocation| {
            if (lowest..=highest).contains(&relocation.r_offset)
                && let Some(target) = targets.get_mut(&relocation.r_offset)
            {
                *target = match relocation.r_sym {
                    0 => indirect_function(file, table, relocation.r_addend as u64),
                    index => symbols
                        .as_ref()
                        .and_then(|it| Some(it.name(&it.get(index as usize)?).to_vec())),
                };
            }
        });
    }
    targets
}

/// A slot for an indirect function of the same binary has no symbol, only the resolver's address.
/// perf follows that on x86-64 alone.
fn indirect_function(file: &ElfFile, table: &SymbolTable, resolver: u64) -> Option<Vec<u8>> {
    let start = file.offset_of(resolver).filter(|_| file.machine == Machine::X86_64)?;
    let mut aliases = table.starting_at(start).map(|index| table.symbol(SymbolIndex(index)));
    aliases.find(|alias| alias.kind == SymbolKind::IndirectFunction)?;
    Some(table.name(table.at(start)?).into())
}

/// Each slot that the loader fills with the choice of an IFUNC's resolver, and that resolver.
/// The resolver is `None` where the slot itself holds it until then.
pub(crate) fn indirect_slots(file: &ElfFile) -> Vec<(u64, Option<u64>)> {
    let kind = match file.machine {
        Machine::X86_64 => elf::R_X86_64_IRELATIVE,
        Machine::X86 => elf::R_386_IRELATIVE,
        Machine::Arm64 => elf::R_AARCH64_IRELATIVE,
        Machine::Arm => elf::R_ARM_IRELATIVE,
        _ => return Vec::new(),
    };
    let mut slots = Vec::new();
    for section in
        file.sections.iter().filter(|it| [elf::SHT_RELA, elf::SHT_REL].contains(&it.kind))
    {
        for_each_relocation(file, section, |relocation| {
            let resolver = (section.kind == elf::SHT_RELA).then_some(relocation.r_addend as u64);
            slots.extend((relocation.r_type == kind).then_some((relocation.r_offset, resolver)));
        });
    }
    slots
}

fn for_each_relocation(file: &ElfFile, section: &SectionEntry, visit: impl FnMut(Crel)) {
    fn all<T: Pod>(bytes: &[u8]) -> std::slice::Iter<'_, T> {
        object::slice_from_all_bytes(bytes).unwrap_or_default().iter()
    }
    type E = Endianness;
    let (bytes, endian) = (file.contents(section).unwrap_or_default(), file.endian);
    match (section.kind == elf::SHT_RELA, file.is_64_bit) {
        (true, true) => {
            all::<Rela64<E>>(bytes).map(|it| Crel::from_rela(it, endian, false)).for_each(visit)
        }
        (true, false) => {
            all::<Rela32<E>>(bytes).map(|it| Crel::from_rela(it, endian, false)).for_each(visit)
        }
        (false, true) => {
            all::<Rel64<E>>(bytes).map(|it| Crel::from_rel(it, endian)).for_each(visit)
        }
        (false, false) => {
            all::<Rel32<E>>(bytes).map(|it| Crel::from_rel(it, endian)).for_each(visit)
        }
    }
}
