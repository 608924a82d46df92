//! Generated code, whose addresses are used again and again.

mod jitdump;

use std::sync::Arc;

pub(crate) use self::jitdump::parse_jitdump;
use crate::layers::Layers;
use crate::symbols::{Batch, Definition, SymbolTable};
use crate::text::{hex_field, lines};
use crate::{Machine, Position, SourceLine, SymbolIndex, SymbolKind};

/// One function, from when it was put at `start`.
#[derive(Clone)]
struct Load<'a> {
    time: u64,
    start: u64,
    size: u64,
    name: &'a [u8],
    body: Option<Arc<Body>>,
}

struct Body {
    code: Vec<u8>,
    /// Each from an offset into the code on, sorted.
    lines: Vec<(u64, SourceLine)>,
    /// An `.eh_frame` with this one function, or nothing.
    unwind_tables: Vec<u8>,
}

pub(crate) struct JitCode {
    /// In the order in which they were loaded.
    pub symbols: SymbolTable,
    pub machine: Option<Machine>,
    pub has_times: bool,
    bodies: Vec<Option<Arc<Body>>>,
    /// Each symbol with the time of its loading.
    layers: Layers<(SymbolIndex, u64)>,
}

impl JitCode {
    fn new(mut loads: Vec<Load<'_>>, machine: Option<Machine>) -> Self {
        loads.sort_by_key(|load| load.time);
        let mut batch = Batch::with_capacity(loads.len());
        for load in &loads {
            batch.push(Definition::global(load.start, load.size, SymbolKind::Function), load.name);
        }
        let symbols = SymbolTable::unsorted(batch);
        let layer = |(index, load): (u32, &Load<'_>)| {
            (load.start..load.start.saturating_add(load.size), (SymbolIndex(index), load.time))
        };
        let layers = (0..symbols.len() as u32).zip(&loads).map(layer).collect();
        let has_times = loads.last().is_some_and(|load| load.time != 0);
        let bodies = loads.into_iter().map(|load| load.body).collect();
        Self { symbols, machine, has_times, layers, bodies }
    }

    /// The `time` `u64::MAX` means that it is unknown, and then a reused address has no symbol.
    pub fn symbol_at(&self, at: Position, time: u64) -> Option<SymbolIndex> {
        if time == u64::MAX && self.is_reused(at) {
            return None;
        }
        self.layers.topmost_of(at.0, |&(_, loaded)| loaded <= time).map(|&(index, _)| index)
    }

    /// Whether functions with different names have been at `at`.
    pub fn is_reused(&self, at: Position) -> bool {
        let before = |&&(later, _): &&_| self.layers.topmost_of(at.0, |&(index, _)| index < later);
        let loads = std::iter::successors(self.layers.topmost(at.0), before);
        let mut names = loads.map(|&(index, _)| self.symbols.symbol(index).raw_name);
        names.next().is_some_and(|latest| names.any(|name| name != latest))
    }

    pub fn bytes(&self, index: SymbolIndex) -> Option<&[u8]> {
        Some(&self.bodies[index.0 as usize].as_ref()?.code)
    }

    pub fn unwind_tables(&self, index: SymbolIndex) -> Option<&[u8]> {
        Some(&*self.bodies[index.0 as usize].as_ref()?.unwind_tables).filter(|it| !it.is_empty())
    }

    pub fn line_at(&self, at: Position, time: u64) -> Option<SourceLine> {
        let index = self.symbol_at(at, time)?;
        let offset = at.0 - self.symbols.symbol(index).start.0;
        let lines = &self.bodies[index.0 as usize].as_ref()?.lines;
        lines[..lines.partition_point(|(start, _)| *start <= offset)].last().map(|it| it.1.clone())
    }
}

/// Reads lines of `START SIZE name`, both numbers in hexadecimal, and skips any other.
pub(crate) fn parse_perf_map(text: &[u8]) -> JitCode {
    let loads = lines(text).filter_map(|line| {
        let (start, rest) = hex_field(line)?;
        let (size, name) = hex_field(rest)?;
        Some(Load { time: 0, start, size, name, body: None })
    });
    JitCode::new(loads.collect(), None)
}
