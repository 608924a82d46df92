//! The line table of one unit.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use gimli::UnitRef;

use super::Reader;
use super::units::live;
use crate::SourceLine;
use crate::layers::Layers;

struct Row {
    address: u64,
    file: u32,
    line: u32,
    discriminator: u32,
}

pub(super) struct LineTable {
    rows: Box<[Row]>,
    /// The rows of each stretch of code, which rise in address.
    sequences: Layers<Range<usize>>,
    paths: Box<[OnceLock<Option<Arc<str>>>]>,
}

impl LineTable {
    pub fn new(unit: UnitRef<'_, Reader<'_>>) -> Self {
        let mut rows: Vec<Row> = Vec::new();
        let mut sequences = Vec::new();
        let mut first = 0;
        let mut program = unit.line_program.clone().map(|program| program.rows());
        while let Some((_, row)) = program.as_mut().and_then(|it| it.next_row().ok()?) {
            let address = row.address();
            // Of several rows at one address, the last describes the instruction.
            if rows[first..].last().is_some_and(|last| last.address == address) {
                rows.pop();
            }
            if row.end_sequence() {
                let begin = rows.get(first).map_or(0, |row| row.address);
                match live(gimli::Range { begin, end: address }) {
                    Some(range) => sequences.push((range, first..rows.len())),
                    None => rows.truncate(first),
                }
                first = rows.len();
            } else {
                let line = row.line().map_or(0, |line| line.get() as u32);
                let (file, discriminator) = (row.file_index() as u32, row.discriminator() as u32);
                rows.push(Row { address, file, line, discriminator });
            }
        }
        let files = unit.line_program.as_ref().map_or(0, |it| it.header().file_names().len());
        let paths = (0..=files).map(|_| OnceLock::new()).collect();
        Self { rows: rows.into(), sequences: sequences.into_iter().rev().collect(), paths }
    }

    pub fn line_at(&self, unit: UnitRef<'_, Reader<'_>>, address: u64) -> Option<SourceLine> {
        let rows = &self.rows[self.sequences.topmost(address)?.clone()];
        let row = rows[..rows.partition_point(|row| row.address <= address)].last()?;
        let file = self.path(unit, row.file.into())?;
        Some(SourceLine { file, line: row.line, discriminator: row.discriminator })
    }

    pub fn path(&self, unit: UnitRef<'_, Reader<'_>>, file: u64) -> Option<Arc<str>> {
        self.paths.get(usize::try_from(file).ok()?)?.get_or_init(|| join_path(unit, file)).clone()
    }
}

fn join_path(unit: UnitRef<'_, Reader<'_>>, file: u64) -> Option<Arc<str>> {
    let header = unit.line_program.as_ref()?.header();
    let file = header.file(file)?;
    // Folder zero is the compiler's working directory itself.
    let base = unit.comp_dir.filter(|_| file.directory_index() != 0);
    let folder = file.directory(header).and_then(|folder| unit.attr_string(folder).ok());
    let name = unit.attr_string(file.path_name()).ok()?;
    let parts = [base, folder, Some(name)].into_iter().flatten();
    let path: PathBuf = parts.map(|part| part.text().into_owned()).collect();
    Some(path.to_string_lossy().into())
}
