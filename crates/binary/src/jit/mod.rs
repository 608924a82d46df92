//! Generated code, whose addresses are used again and again.

mod layers;

use self::layers::Layers;
use crate::bytes::{hex_field, whole_lines};
use crate::symbols::{Batch, Definition, SymbolTable};
use crate::{Position, SymbolIndex, SymbolKind};

pub(crate) struct JitCode {
    /// In the order in which they were loaded.
    pub symbols: SymbolTable,
    layers: Layers,
    /// When each symbol was loaded. Empty if that is not known.
    times: Vec<u64>,
}

impl JitCode {
    fn new(batch: Batch, times: Vec<u64>) -> Self {
        let symbols = SymbolTable::unsorted(batch);
        let all = (0..symbols.len() as u32).map(|index| symbols.symbol(SymbolIndex(index)));
        let spans: Vec<_> = all.map(|it| it.start.0..it.start.0.saturating_add(it.size)).collect();
        Self { layers: Layers::new(&spans), symbols, times }
    }

    pub fn symbol_at(&self, at: Position, time: u64) -> Option<SymbolIndex> {
        let is_loaded = |index: u32| self.times.get(index as usize).is_none_or(|&it| it <= time);
        self.layers.topmost(at.0, is_loaded).map(SymbolIndex)
    }
}

/// Reads lines of `START SIZE name`, both numbers in hexadecimal, and skips any other.
pub(crate) fn parse_perf_map(text: &[u8]) -> JitCode {
    let mut batch = Batch::default();
    for line in whole_lines(text) {
        if let Some((start, rest)) = hex_field(line)
            && let Some((size, name)) = hex_field(rest)
        {
            batch.push(Definition::global(start, size, SymbolKind::Function), name);
        }
    }
    JitCode::new(batch, Vec::new())
}
