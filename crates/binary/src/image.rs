//! An ELF binary together with the files that hold its debug information.

use std::sync::{Arc, OnceLock};

use crate::dwarf::{DebugInfo, DwarfFiles, Purpose};
use crate::elf::unwind_tables::{Function, UnwindTables};
use crate::elf::{self, ElfFile, Placement, Section};
use crate::go::GoCode;
use crate::origin::Origin;
use crate::symbols::SymbolTable;
use crate::{ElfAddress, Position};

pub(crate) struct Image {
    pub file: Arc<ElfFile>,
    pub origin: Origin,
    placement: Placement,
    local_debug_file: OnceLock<Option<Arc<ElfFile>>>,
    downloaded_debug_file: OnceLock<Option<Arc<ElfFile>>>,
    symbols: OnceLock<SymbolTable>,
    unwind_tables: UnwindTables,
    go_code: OnceLock<Option<Box<GoCode>>>,
    /// See [`crate::Binary::is_library_source`].
    pub own_package: OnceLock<Option<String>>,
    dwarf_files: OnceLock<Option<Arc<DwarfFiles>>>,
    /// One for each [`Purpose`].
    debug_info: [OnceLock<DebugInfo>; 2],
}

impl Image {
    pub fn new(file: ElfFile, placement: Placement, origin: Origin) -> Self {
        Self {
            file: Arc::new(file),
            origin,
            placement,
            local_debug_file: OnceLock::new(),
            downloaded_debug_file: OnceLock::new(),
            symbols: OnceLock::new(),
            unwind_tables: UnwindTables::default(),
            go_code: OnceLock::new(),
            own_package: OnceLock::new(),
            dwarf_files: OnceLock::new(),
            debug_info: Default::default(),
        }
    }

    fn local_debug_file(&self) -> Option<&Arc<ElfFile>> {
        let is_whole = || self.file.has(".debug_info") && self.file.has(".symtab");
        let find = || if is_whole() { None } else { self.origin.debug_file(&self.file) };
        self.local_debug_file.get_or_init(|| find().map(Arc::new)).as_ref()
    }

    /// The fullest file that has the section `name`. A server is asked only if none here has.
    fn holder_of(&self, name: &str) -> Option<&Arc<ElfFile>> {
        let download = || self.origin.downloaded_debug_file(self.file.build_id.as_ref()?);
        let downloaded = || self.downloaded_debug_file.get_or_init(|| download().map(Arc::new));
        let has_it = |file: &&Arc<ElfFile>| file.has(name);
        let local = self.local_debug_file().into_iter().chain([&self.file]).find(has_it);
        local.or_else(|| downloaded().as_ref().filter(has_it))
    }

    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        self.file.section(name).or_else(|| match name.starts_with(".debug_") {
            true => self.holder_of(".debug_info").or(self.local_debug_file())?.section(name),
            false => self.local_debug_file()?.section(name),
        })
    }

    pub fn unwind_entry(&self, address: ElfAddress) -> Option<Function<'_>> {
        self.unwind_tables.function_at(&self.file, || self.section(".debug_frame"), address)
    }

    pub fn go_code(&self) -> Option<&GoCode> {
        self.go_code.get_or_init(|| GoCode::of(&self.file).map(Box::new)).as_deref()
    }

    fn dwarf_files(&self) -> Option<&Arc<DwarfFiles>> {
        let open = |file: &Arc<ElfFile>| Arc::new(DwarfFiles::new(file.clone(), &self.origin));
        self.dwarf_files.get_or_init(|| self.holder_of(".debug_info").map(open)).as_ref()
    }

    /// Asks no server.
    pub fn has_local_debug_info(&self) -> bool {
        self.local_debug_file().unwrap_or(&self.file).has(".debug_info")
    }

    pub fn debug_info(&self, purpose: Purpose) -> Option<&DebugInfo> {
        let files = self.dwarf_files()?;
        Some(self.debug_info[purpose as usize].get_or_init(|| DebugInfo::load(files, purpose)))
    }

    /// The other files that answers come from, each with its name in a build-id cache.
    pub fn companions(&self) -> Vec<(String, &ElfFile)> {
        let debug_file = self.holder_of(".debug_info").or_else(|| self.holder_of(".symtab"));
        let separate = debug_file.filter(|file| !Arc::ptr_eq(file, &self.file));
        let mut files: Vec<_> =
            separate.iter().map(|&file| ("debug".to_owned(), &**file)).collect();
        files.extend(self.debug_info(Purpose::Lines).into_iter().flat_map(DebugInfo::companions));
        files
    }

    /// Whether a file that has been opened so far could not be read again.
    pub fn has_changed(&self) -> bool {
        let debug_files = [&self.local_debug_file, &self.downloaded_debug_file];
        let debug_files = debug_files.into_iter().filter_map(|it| it.get()?.as_deref());
        let others = self.dwarf_files.get().into_iter().flatten().flat_map(|it| it.opened());
        let mut files = debug_files.chain(others.map(|(_, file)| file)).chain([&*self.file]);
        files.any(|file| file.bytes.has_changed())
    }

    pub fn symbols(&self) -> &SymbolTable {
        self.symbols.get_or_init(|| self.load_symbols())
    }

    /// Never starts a search for a debug file, so it is `false` until the symbols are loaded.
    pub fn proved_stripped(&self) -> bool {
        self.symbols.get().is_some()
            && self.holder_of(".symtab").is_none()
            && self.go_code().is_none()
    }

    fn load_symbols(&self) -> SymbolTable {
        let mut table = SymbolTable::default();
        let mut add = |source: &ElfFile, name| {
            elf::add_symbols(&mut table, source, name, &self.file, &self.placement);
        };
        let source = self.holder_of(".symtab").unwrap_or(&self.file);
        if source.has(".symtab") {
            add(source, ".symtab");
        } else if let Some(mini) = elf::open_mini_debug_info(source) {
            add(&mini, ".symtab");
        }
        add(source, ".dynsym");
        if let Some(code) = (!source.has(".symtab")).then(|| self.go_code()).flatten() {
            table.add(code.symbols(&self.file), None);
        }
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
            let within = usize::try_from(at.0.checked_sub((*start)?)?).ok()?;
            self.file.contents(section)?.get(within..)?.get(..usize::try_from(len).ok()?)
        })
    }
}
