//! An ELF binary together with the files that hold its debug information.

use std::sync::OnceLock;

use crate::bytes::slice;
use crate::elf::{self, ElfFile, Placement, Section};
use crate::finder::Origin;
use crate::symbols::SymbolTable;
use crate::{ElfAddress, Position};

pub(crate) struct Image {
    pub file: ElfFile,
    placement: Placement,
    origin: Origin,
    debug_file: OnceLock<Option<ElfFile>>,
    symbols: OnceLock<SymbolTable>,
}

impl Image {
    pub fn new(file: ElfFile, placement: Placement, origin: Origin) -> Self {
        Self { file, placement, origin, debug_file: OnceLock::new(), symbols: OnceLock::new() }
    }

    fn debug_file(&self) -> Option<&ElfFile> {
        self.debug_file.get_or_init(|| self.origin.debug_file(&self.file)).as_ref()
    }

    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        self.file.section(name).or_else(|| self.debug_file()?.section(name))
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| self.load_symbols())
    }

    fn load_symbols(&self) -> SymbolTable {
        let mut table = SymbolTable::default();
        let mut add = |source: &ElfFile, name| {
            elf::add_symbols(&mut table, source, name, &self.file, &self.placement);
        };
        let source = self.debug_file().filter(|file| file.has(".symtab")).unwrap_or(&self.file);
        if source.has(".symtab") {
            add(source, ".symtab");
        } else if let Some(mini) = elf::open_mini_debug_info(source) {
            add(&mini, ".symtab");
        }
        add(source, ".dynsym");
        if matches!(self.placement, Placement::FileOffsets) && table.len() > 0 {
            elf::add_plt_entries(&mut table, &self.file);
        }
        table
    }

    pub fn address_of(&self, at: Position) -> Option<ElfAddress> {
        match self.placement {
            Placement::FileOffsets => self.file.address_of(at.0).map(ElfAddress),
            Placement::Shifted(shift) => Some(ElfAddress(at.0.wrapping_sub(shift))),
            Placement::Sections(_) => None,
        }
    }

    pub fn position_of(&self, address: ElfAddress) -> Option<Position> {
        match self.placement {
            Placement::FileOffsets => self.file.offset_of(address.0).map(Position),
            Placement::Shifted(shift) => Some(Position(address.0.wrapping_add(shift))),
            Placement::Sections(_) => None,
        }
    }

    pub fn bytes_at(&self, at: Position, len: u64) -> Option<&[u8]> {
        let Placement::Sections(starts) = &self.placement else {
            return self.file.loaded_bytes(self.address_of(at)?.0, len);
        };
        starts.iter().zip(&self.file.sections).find_map(|(start, section)| {
            slice(self.file.contents(section)?, at.0.checked_sub((*start)?)?, len)
        })
    }
}
