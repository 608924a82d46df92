//! Code with names: an ELF file, the kernel's list of symbols, or what a JIT compiler wrote down.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;

use crate::cache::{BuildIdCache, KERNEL, is_vdso};
use crate::contents::Contents;
use crate::data::AnalysedFunctions;
use crate::disassembly::{Causes, Instructions};
use crate::elf::unwind_tables::Function;
use crate::file;
use crate::image::Image;
use crate::jit::{self, JitCode};
use crate::symbols::SymbolTable;
use crate::{ElfAddress, Machine, Position, Section, Symbol, SymbolIndex, demangle, kallsyms};

pub struct Binary {
    path: Option<PathBuf>,
    build_id: Option<Vec<u8>>,
    form: Form,
    /// By the starts of functions.
    causes: Mutex<HashMap<Position, Arc<Causes>>>,
    pub(crate) analysed: AnalysedFunctions,
}

enum Form {
    Elf(Box<Image>),
    Symbols(Box<SymbolTable>),
    Jit(Box<JitCode>),
}

impl Binary {
    /// The kernel proper, from text in the form of `/proc/kallsyms` whose addresses are `shift` low.
    pub fn from_kallsyms(text: &[u8], shift: u64) -> Self {
        Self::from_symbols(kallsyms::kernel_symbols(text, shift))
    }

    /// Generated code, from the text of a `perf-PID.map`.
    pub fn from_perf_map(text: &[u8]) -> Self {
        Self::holding(Form::Jit(Box::new(jit::parse_perf_map(text))))
    }

    /// Generated code, from the bytes of a jitdump file. `None` if they are something else.
    pub fn from_jitdump(bytes: &[u8]) -> Option<Self> {
        Some(Self::holding(Form::Jit(Box::new(jit::parse_jitdump(bytes)?))))
    }

    pub(crate) fn from_symbols(symbols: SymbolTable) -> Self {
        Self::holding(Form::Symbols(Box::new(symbols)))
    }

    pub(crate) fn from_image(image: Image) -> Self {
        let (path, build_id) = (image.file.path.clone(), image.file.build_id.clone());
        Self { path, build_id, ..Self::holding(Form::Elf(Box::new(image))) }
    }

    fn holding(form: Form) -> Self {
        Self {
            path: None,
            build_id: None,
            form,
            causes: Mutex::default(),
            analysed: Default::default(),
        }
    }

    pub(crate) fn found_at(self, path: PathBuf) -> Self {
        Self { path: Some(path), ..self }
    }

    pub(crate) fn with_build_id(self, id: Option<&[u8]>) -> Self {
        Self { build_id: id.map(<[u8]>::to_vec), ..self }
    }

    /// The file that was read, which may be a copy in a cache.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.build_id.as_deref()
    }

    /// Whether this is the build with the id that a recording holds, which may be cut or padded.
    pub fn is_build(&self, recorded: &[u8]) -> bool {
        crate::build_id::matches(recorded, self.build_id())
    }

    /// Where the first executable segment begins.
    pub fn code_start(&self) -> Option<ElfAddress> {
        let segment = self.image()?.file.segments.iter().find(|segment| segment.is_code)?;
        Some(ElfAddress(segment.address))
    }

    /// `None` if there are only symbols.
    pub fn machine(&self) -> Option<Machine> {
        self.jit_code().map_or_else(|| Some(self.image()?.file.machine), |code| code.machine)
    }

    /// Every [`SymbolIndex`] is below this. The call loads the symbols.
    pub fn symbol_count(&self) -> usize {
        self.symbols().len()
    }

    /// Whether its symbols were needed, and neither it nor a debug file had a full table of them.
    pub fn proved_stripped(&self) -> bool {
        self.image().is_some_and(Image::proved_stripped)
    }

    /// The innermost symbol that covers `at`. In generated code, a reused address has none.
    pub fn symbol_at(&self, at: Position) -> Option<SymbolIndex> {
        self.symbol_at_time(at, u64::MAX)
    }

    /// Like [`Self::symbol_at`], but generated code counts only if it was there at `time`, in
    /// nanoseconds of `CLOCK_MONOTONIC`.
    pub fn symbol_at_time(&self, at: Position, time: u64) -> Option<SymbolIndex> {
        match &self.form {
            Form::Jit(code) => code.symbol_at(at, time),
            _ => self.symbols().at(at.0),
        }
    }

    /// Whether several generated functions have been at `at`, so that its name depends on the time.
    pub fn is_reused(&self, at: Position) -> bool {
        self.jit_code().is_some_and(|code| code.is_reused(at))
    }

    /// Whether [`Self::symbol_at_time`] has times to go by.
    pub fn has_times(&self) -> bool {
        self.jit_code().is_some_and(|code| code.has_times)
    }

    /// Whether any of its generated functions comes with unwind tables.
    pub fn has_generated_tables(&self) -> bool {
        let mut all = (0..self.symbol_count() as u32).map(SymbolIndex);
        self.jit_code().is_some_and(|code| all.any(|it| code.unwind_tables(it).is_some()))
    }

    /// # Panics
    /// If `index` is not of this binary.
    pub fn symbol(&self, index: SymbolIndex) -> Symbol<'_> {
        self.symbols().symbol(index)
    }

    /// The demangled name: C++ without parameters, Rust without its hash.
    pub fn name(&self, index: SymbolIndex) -> &str {
        self.symbols().name(index)
    }

    /// A C++ name with its parameters, which tell overloads apart, or a Rust name with its hash.
    /// Clones such as `.cold` have that of their function.
    pub fn name_with_parameters(&self, index: SymbolIndex) -> String {
        demangle::with_parameters(self.symbol(index).raw_name).into_owned()
    }

    /// The source file of a static function or variable, as the symbol table gives it. That is
    /// usually without its folder.
    pub fn symbol_file(&self, index: SymbolIndex) -> Option<&str> {
        self.symbols().file(index)
    }

    /// The symbols at other positions that are shown with the same [`Self::name`]. Generated code
    /// has none, because a name that comes again there is the same function compiled again.
    pub fn namesakes(&self, index: SymbolIndex) -> Vec<SymbolIndex> {
        if self.jit_code().is_some() { Vec::new() } else { self.symbols().namesakes(index) }
    }

    /// The function around `at` according to the unwind tables, which stripped binaries keep.
    pub fn function_bounds(&self, at: Position) -> Option<Range<Position>> {
        let address = self.address_of(at)?;
        let addresses = self.unwind_entry(address)?.addresses();
        let start = at.0.checked_sub(address.0 - addresses.start)?;
        Some(Position(start)..Position(at.0.checked_add(addresses.end.checked_sub(address.0)?)?))
    }

    /// The start and the code of the function around `at`, with or without a symbol.
    pub fn function_code(&self, at: Position) -> Option<(Position, &[u8])> {
        let named =
            self.symbol_at(at).and_then(|it| Some((self.symbol(it).start, self.bytes_of(it)?)));
        named.or_else(|| {
            let Range { start, end } = self.function_bounds(at)?;
            Some((start, self.bytes_at(start, (end.0 - start.0).try_into().ok()?)?))
        })
    }

    /// The instruction that a sample of a timer or a plain counter at `at` is due to. The outer
    /// `None` is for code that cannot be read, and the inner for a cause that is not clear.
    pub fn cause_of(&self, at: Position) -> Option<Option<Position>> {
        let (start, code) = self.function_code(at).filter(|_| !self.is_reused(at))?;
        let cache = || self.causes.lock().unwrap_or_else(PoisonError::into_inner);
        let known = cache().get(&start).cloned();
        let causes = known.or_else(|| {
            let instructions = Vec::from_iter(Instructions::new(self.machine()?, code, start.0)?);
            let causes = Arc::new(Causes::of(&instructions));
            Some(Arc::clone(cache().entry(start).or_insert(causes)))
        })?;
        Some(causes.get(at.0).map(Position))
    }

    pub(crate) fn unwind_entry(&self, address: ElfAddress) -> Option<Function<'_>> {
        self.image()?.unwind_entry(address)
    }

    /// The alias by which LLVM's symbolizer knows a function.
    pub fn last_alias(&self, index: SymbolIndex) -> SymbolIndex {
        self.image().map_or(index, |image| image.symbols().last_alias(index))
    }

    /// One symbol for each place whose raw or demangled name, or that of an alias, is `name`.
    /// `memcpy` also finds `memcpy@@GLIBC_2.14`, but not `memcpy@plt`.
    pub fn symbols_named(&self, name: &str) -> Vec<SymbolIndex> {
        self.symbols().named(name)
    }

    /// `None` for a module, which is not linked, and where there is no ELF file.
    pub fn address_of(&self, at: Position) -> Option<ElfAddress> {
        self.image()?.address_of(at)
    }

    pub fn position_of(&self, address: ElfAddress) -> Option<Position> {
        self.image()?.position_of(address)
    }

    /// A slot that the loader fills with the function that the IFUNC `resolver` chooses, and what
    /// the slot holds before. There is one only if the binary itself calls the IFUNC.
    pub fn slot_of_indirect(&self, resolver: ElfAddress) -> Option<(ElfAddress, u64)> {
        let file = &self.image()?.file;
        crate::elf::indirect_slots(file).into_iter().find_map(|(slot, addend)| {
            let size = if file.is_64_bit { 8 } else { 4 };
            let bytes = self.bytes_at(self.position_of(ElfAddress(slot))?, size)?;
            let initial = bytes.iter().rfold(0, |sum, &byte| sum << 8 | u64::from(byte));
            (addend.unwrap_or(initial) == resolver.0).then_some((ElfAddress(slot), initial))
        })
    }

    /// Exactly `len` bytes of code or data, before relocation.
    pub fn bytes_at(&self, at: Position, len: usize) -> Option<&[u8]> {
        let Some(code) = self.jit_code() else { return self.image()?.bytes_at(at, len as u64) };
        let index = self.symbol_at(at)?;
        code.bytes(index)?.get((at.0 - self.symbol(index).start.0) as usize..)?.get(..len)
    }

    /// All the bytes of a symbol, also of generated code that has since been overwritten.
    pub fn bytes_of(&self, index: SymbolIndex) -> Option<&[u8]> {
        let Symbol { start, size, .. } = self.symbol(index);
        self.jit_code()
            .map_or_else(|| self.image()?.bytes_at(start, size), |code| code.bytes(index))
    }

    /// Every file that answers come from: the binary, its debug file, a dwz file and split DWARF.
    pub fn files(&self) -> Vec<&Path> {
        let companions = self.image().into_iter().flat_map(Image::companions);
        self.path().into_iter().chain(companions.filter_map(|(_, it)| it.path.as_deref())).collect()
    }

    /// Stores all of [`Self::files`], so that `cache` alone gives the same answers.
    ///
    /// Stores nothing, and gives `false`, for a binary without a build id.
    pub fn store_in(&self, cache: &BuildIdCache) -> io::Result<bool> {
        let Some(id) = self.build_id() else { return Ok(false) };
        let store = |name: &Path, kind: &str, bytes: &_| {
            cache.store((name, id), kind, bytes, self.modified())
        };
        let Some(image) = self.image() else {
            let Some(list) = self.path() else { return Ok(false) };
            let list = Contents::Memory(file::read(list)?);
            return store(Path::new(KERNEL), "kallsyms", &list).map(|()| true);
        };
        let name = &image.origin.path;
        store(name, if is_vdso(name) { "vdso" } else { "elf" }, &image.file.bytes)?;
        for (kind, file) in image.companions() {
            store(name, &kind, &file.bytes)?;
        }
        Ok(true)
    }

    /// Whether one of its files changed while it was in use, so that some answers were missing.
    pub fn has_changed(&self) -> bool {
        self.image().is_some_and(Image::has_changed)
    }

    /// Whether it is a copy that lacks large sections of code or data.
    pub fn is_reduced(&self) -> bool {
        self.image().is_some_and(|image| image.file.is_reduced)
    }

    /// When the binary was last written.
    pub fn modified(&self) -> Option<SystemTime> {
        self.path()?.metadata().ok()?.modified().ok()
    }

    /// A section of the binary, or else of its debug file.
    pub fn section(&self, name: &str) -> Option<Section<'_>> {
        self.image()?.section(name)
    }

    pub(crate) fn image(&self) -> Option<&Image> {
        match &self.form {
            Form::Elf(image) => Some(image),
            _ => None,
        }
    }

    pub(crate) fn jit_code(&self) -> Option<&JitCode> {
        match &self.form {
            Form::Jit(code) => Some(code),
            _ => None,
        }
    }

    fn symbols(&self) -> &SymbolTable {
        match &self.form {
            Form::Elf(image) => image.symbols(),
            Form::Symbols(symbols) => symbols,
            Form::Jit(code) => &code.symbols,
        }
    }
}

impl std::fmt::Debug for Binary {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Binary").field("path", &self.path).finish_non_exhaustive()
    }
}
