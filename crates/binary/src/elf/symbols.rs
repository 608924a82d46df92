//! Reading `.symtab` and `.dynsym`.

use object::elf::{self, Sym32, Sym64};
use object::read::elf::Sym;
use object::{Endianness, ReadRef};

use super::{ElfFile, Machine, SectionEntry};
use crate::SymbolKind;
use crate::symbols::{Batch, Binding, Definition, SymbolTable};
use crate::text::until_nul;

/// How the addresses of a file become positions.
pub(crate) enum Placement {
    FileOffsets,
    /// The kernel: each address is moved by this much, wrapping.
    Shifted(u64),
    /// A kernel module: where each section of code lies, by its index.
    Sections(Vec<Option<u64>>),
}

impl Placement {
    /// The kernel packs a module's lasting code in the order of the section headers.
    pub fn of_module(module: &ElfFile) -> Self {
        let mut end = 0u64;
        let place = |section: &SectionEntry| {
            if !section.is_code() || section.name.starts_with(".init") {
                return None;
            }
            let start = end.checked_next_multiple_of(section.align.max(1))?;
            end = start.checked_add(section.size)?;
            Some(start)
        };
        Self::Sections(module.sections.iter().map(place).collect())
    }

    fn position(&self, loaded: &ElfFile, symbol: &RawSymbol, section: usize) -> Option<u64> {
        match self {
            // A label can lie just past the end of its segment.
            Self::FileOffsets => loaded
                .offset_of(symbol.value)
                .or_else(|| loaded.offset_of(symbol.value.checked_sub(1)?)?.checked_add(1)),
            Self::Shifted(shift) => Some(symbol.value.wrapping_add(*shift)),
            Self::Sections(starts) => (*starts.get(section)?)?.checked_add(symbol.value),
        }
    }
}

pub(super) struct RawSymbol {
    name: u32,
    value: u64,
    size: u64,
    section: Option<u16>,
    /// `None` for what names neither code nor data.
    kind: Option<SymbolKind>,
    binding: Binding,
    /// It names the source file of the local symbols that follow it.
    is_file: bool,
    is_hidden: bool,
}

impl RawSymbol {
    fn new(symbol: &impl Sym<Endian = Endianness>, endian: Endianness) -> Self {
        let is_hidden = matches!(symbol.st_visibility(), elf::STV_HIDDEN | elf::STV_INTERNAL);
        Self {
            name: symbol.st_name(endian),
            value: symbol.st_value(endian).into(),
            size: symbol.st_size(endian).into(),
            section: symbol.st_shndx(endian).index(),
            kind: match symbol.st_type() {
                elf::STT_FUNC => Some(SymbolKind::Function),
                elf::STT_GNU_IFUNC => Some(SymbolKind::IndirectFunction),
                elf::STT_OBJECT => Some(SymbolKind::Data),
                elf::STT_NOTYPE if !is_hidden => Some(SymbolKind::Label),
                _ => None,
            },
            binding: match symbol.st_bind() {
                elf::STB_GLOBAL => Binding::Global,
                elf::STB_WEAK => Binding::Weak,
                _ => Binding::Local,
            },
            is_file: symbol.st_type() == elf::STT_FILE,
            is_hidden,
        }
    }
}

/// One symbol table of a file, with its strings.
pub(super) struct RawTable<'a> {
    file: &'a ElfFile,
    entries: &'a SectionEntry,
    strings: &'a SectionEntry,
}

impl<'a> RawTable<'a> {
    pub fn new(file: &'a ElfFile, section: &'a SectionEntry) -> Option<Self> {
        file.locate(section)?;
        Some(Self { file, entries: section, strings: file.sections.get(section.link as usize)? })
    }

    fn entry_size(&self) -> usize {
        if self.file.is_64_bit {
            size_of::<Sym64<Endianness>>()
        } else {
            size_of::<Sym32<Endianness>>()
        }
    }

    pub fn get(&self, index: usize) -> Option<RawSymbol> {
        let size = self.entry_size() as u64;
        let offset = (index as u64).checked_mul(size).filter(|&at| at < self.entries.size)?;
        self.parse(self.file.bytes.get(self.entries.offset.checked_add(offset)?, size)?)
    }

    #[inline]
    fn parse(&self, bytes: &[u8]) -> Option<RawSymbol> {
        let endian = self.file.endian;
        Some(match self.file.is_64_bit {
            true => RawSymbol::new(object::from_bytes::<Sym64<_>>(bytes).ok()?.0, endian),
            false => RawSymbol::new(object::from_bytes::<Sym32<_>>(bytes).ok()?.0, endian),
        })
    }

    /// Reads a part at a time, since the entries are not kept. `None` if the file has changed.
    fn for_each(&self, mut visit: impl FnMut(RawSymbol)) -> Option<()> {
        let (step, SectionEntry { offset, size, .. }) = (2048 * self.entry_size(), self.entries);
        for start in (0..*size).step_by(step) {
            let part = self
                .file
                .bytes
                .read(offset.checked_add(start)?, (size - start).min(step as u64))?;
            part.chunks(self.entry_size()).filter_map(|it| self.parse(it)).for_each(&mut visit);
        }
        Some(())
    }

    fn all_strings(&self) -> Option<Vec<u8>> {
        self.file.bytes.read(self.strings.offset, self.strings.size)
    }

    pub fn name(&self, symbol: &RawSymbol) -> &[u8] {
        let at = |within| self.strings.offset.saturating_add(within);
        let range = at(symbol.name.into())..at(self.strings.size);
        (&self.file.bytes).read_bytes_at_until(range, 0).unwrap_or_default()
    }

    /// Whether a symbol without a type names something. Arm marks where code and data begin with
    /// `$x`, `$d` and the like, and RISC-V does the same.
    fn is_real_label(&self, symbol: &RawSymbol, section: &SectionEntry) -> bool {
        (section.name.contains("text") || section.name.contains("data"))
            && !matches!(self.name(symbol), [b'$', b'a' | b'd' | b't' | b'x', ..])
    }

    fn define(
        &self,
        mut symbol: RawSymbol,
        loaded: &ElfFile,
        placement: &Placement,
    ) -> Option<Definition> {
        let (kind, index) = (symbol.kind?, usize::from(symbol.section?));
        let section = self.file.sections.get(index)?;
        let is_wanted = symbol.name != 0
            && section.flags.contains(elf::SHF_ALLOC)
            && (kind != SymbolKind::Label || self.is_real_label(&symbol, section));
        if !is_wanted {
            return None;
        }
        if self.file.machine == Machine::Arm && kind == SymbolKind::Function {
            // The low bit says that the function is in Thumb code.
            symbol.value &= !1;
        }
        let size = match symbol.size {
            0 if section.is_code() => {
                section.address.saturating_add(section.size).saturating_sub(symbol.value)
            }
            0 => u64::MAX,
            size => size,
        };
        let start = placement.position(loaded, &symbol, index)?;
        Some(Definition { start, size, sized: symbol.size != 0, kind, binding: symbol.binding })
    }
}

/// Adds the table `name` of `source`, which is `loaded` or a debug file for it.
pub(crate) fn add_symbols(
    table: &mut SymbolTable,
    source: &ElfFile,
    name: &str,
    loaded: &ElfFile,
    placement: &Placement,
) {
    let Some(raw) = source.entry(name).and_then(|it| RawTable::new(source, it)) else { return };
    let mut batch =
        Batch::with_capacity((raw.entries.size as usize / raw.entry_size()).min(1 << 22));
    let mut file = 0;
    let read = raw.for_each(|symbol| {
        let name = symbol.name;
        file = if symbol.is_file { name } else { file };
        // A hidden symbol was global until the linker made it local.
        let is_static = symbol.binding == Binding::Local && !symbol.is_hidden;
        if let Some(definition) = raw.define(symbol, loaded, placement) {
            batch.refer(definition, name, if is_static { file } else { 0 });
        }
    });
    if let Some(strings) = read.and_then(|()| raw.all_strings()) {
        table.add(batch, Some(strings));
    }
}

/// The value that `.symtab` gives `name`.
pub(crate) fn value_of(file: &ElfFile, name: &str) -> Option<u64> {
    let raw = RawTable::new(file, file.entry(".symtab")?)?;
    let (strings, mut value) = (raw.all_strings()?, None);
    raw.for_each(|symbol| {
        let is_it = strings.get(symbol.name as usize..).map(until_nul) == Some(name.as_bytes());
        value = value.or(is_it.then_some(symbol.value));
    })?;
    value
}
