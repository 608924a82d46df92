//! What a Go program knows of its own code. Its runtime needs that, so `-s -w` does not strip it.

mod table;

use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use self::table::{Function, Table, u32_at, u64_at};
use crate::elf::ElfFile;
use crate::symbols::{Batch, Definition};
use crate::{Declaration, ElfAddress, SourceFrame, SourceLine, SymbolKind};

/// Places among the words of the runtime's `moduledata`, which begins with the table's address.
const TEXT: usize = 22;
const FUNCTION_DATA_IN_1_18: usize = 38;
const FUNCTION_DATA_IN_1_20: usize = 40;
const MOST_INLINED: usize = 100;

pub(crate) struct GoCode {
    table: Table,
    /// The address that trees of inlined calls are relative to.
    function_data: Option<u64>,
    /// By the offset of the name. Readers tell inlined functions apart by these.
    declarations: Mutex<HashMap<usize, Arc<Declaration>>>,
}

impl GoCode {
    pub fn of(file: &ElfFile) -> Option<Self> {
        let (address, bytes) = find_table(file)?;
        let mut table = Table::parse(bytes)?;
        let module = find_module(file, address);
        let word = |index: usize| u64_at(module.as_deref()?, 8 * index);
        if table.text == 0 {
            table.text = word(TEXT).or(Some(file.entry(".text")?.address))?;
        }
        let function_data =
            word(if table.is_from_1_20 { FUNCTION_DATA_IN_1_20 } else { FUNCTION_DATA_IN_1_18 });
        Some(Self { table, function_data, declarations: Mutex::default() })
    }

    pub fn symbols(&self, file: &ElfFile) -> Batch {
        let mut batch = Batch::with_capacity(self.table.function_count);
        for function in (0..self.table.function_count).filter_map(|it| self.table.function(it)) {
            let (start, size) =
                (file.offset_of(function.start), function.end.checked_sub(function.start));
            if let Some(((start, size), name)) = start.zip(size).zip(function.name()) {
                batch.push(Definition::global(start, size, SymbolKind::Function), name);
            }
        }
        batch
    }

    /// The function's name, and how far the stack pointer has moved since its entry.
    pub fn frame_at(&self, ElfAddress(address): ElfAddress) -> Option<(&[u8], usize)> {
        let function = self.table.function_at(address)?;
        function.name().zip(function.frame_size(address))
    }

    pub fn line_at(&self, ElfAddress(address): ElfAddress) -> Option<SourceLine> {
        line(self.table.function_at(address)?, address)
    }

    /// Innermost first.
    pub fn frames_at(
        &self,
        file: &ElfFile,
        ElfAddress(mut address): ElfAddress,
    ) -> Vec<SourceFrame> {
        let Some(function) = self.table.function_at(address) else { return Vec::new() };
        let mut frames = Vec::new();
        while frames.len() < MOST_INLINED
            && let Some((name, call)) = self.inlined_at(file, function, address)
            && let Some(text) = self.table.name(name)
        {
            let mut declarations = self.declarations.lock().unwrap_or_else(PoisonError::into_inner);
            let new = || Arc::new(Declaration { signature: None, line: None });
            frames.push(SourceFrame {
                function: Some(String::from_utf8_lossy(text).into()),
                line: line(function, address),
                inlined: true,
                declaration: Some(Arc::clone(declarations.entry(name).or_insert_with(new))),
            });
            address = call;
        }
        let line = line(function, address);
        frames.push(SourceFrame { function: None, line, inlined: false, declaration: None });
        frames
    }

    /// The offset of the innermost inlined function's name, and an address on the line that calls it.
    fn inlined_at(
        &self,
        file: &ElfFile,
        function: Function<'_>,
        address: u64,
    ) -> Option<(usize, u64)> {
        let (size, name) = if self.table.is_from_1_20 { (16, 4) } else { (20, 12) };
        let within = function.inline_tree()? + size * function.inlined_at(address)? as u64;
        let entry = file.loaded_bytes(self.function_data?.checked_add(within)?, size)?;
        let call = function.start.checked_add(u32_at(entry, name + 4)?.into())?;
        Some((u32_at(entry, name)? as usize, call)).filter(|_| call < function.end)
    }
}

fn line(function: Function<'_>, address: u64) -> Option<SourceLine> {
    let (path, line) = function.line(address)?;
    Some(SourceLine { file: String::from_utf8_lossy(path).into(), line, discriminator: 0 })
}

fn read(file: &ElfFile, section: &str) -> Option<(u64, Vec<u8>)> {
    let entry = file.entry(section)?;
    Some((entry.address, file.bytes.read(entry.offset, entry.size)?))
}

/// Its address and its bytes. A C linker merges it into another section.
fn find_table(file: &ElfFile) -> Option<(u64, Vec<u8>)> {
    let merged = || {
        let (address, mut bytes) =
            read(file, file.has(".go.buildinfo").then_some(".data.rel.ro")?)?;
        let start = (0..bytes.len()).step_by(8).find(|&at| Table::begins(&bytes[at..]))?;
        Some((address.checked_add(start as u64)?, bytes.split_off(start)))
    };
    read(file, ".gopclntab").or_else(|| read(file, ".data.rel.ro.gopclntab")).or_else(merged)
}

fn find_module(file: &ElfFile, table: u64) -> Option<Vec<u8>> {
    [".go.module", ".noptrdata"].into_iter().find_map(|section| {
        let (_, bytes) = read(file, section)?;
        let start =
            memchr::memmem::find_iter(&bytes, &table.to_le_bytes()).find(|at| at % 8 == 0)?;
        Some(bytes.get(start..)?.get(..8 * (FUNCTION_DATA_IN_1_20 + 1))?.to_vec())
    })
}
