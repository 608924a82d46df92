//! The kernel's own list of symbols: lines such as `ffffffffc0a01000 t probe\t[module]`.

use crate::SymbolKind;
use crate::symbols::{Batch, Binding, Definition, SymbolTable};
use crate::text::{self, hex_field};

pub(crate) struct Line<'a> {
    pub address: u64,
    letter: u8,
    pub name: &'a [u8],
    module: Option<&'a [u8]>,
}

impl<'a> Line<'a> {
    pub fn parse(line: &'a [u8]) -> Option<Self> {
        let (address, &[letter, b' ' | b'\t', ref rest @ ..]) = hex_field(line)? else {
            return None;
        };
        let rest = rest.trim_ascii_start();
        let in_brackets = rest.strip_suffix(b"]").and_then(|rest| {
            let bracket = memchr::memrchr(b'[', rest)?;
            Some((rest[..bracket].trim_ascii_end(), Some(&rest[bracket + 1..])))
        });
        let (name, module) = in_brackets.unwrap_or((rest, None));
        Some(Self { address, letter, name, module })
    }

    fn define(&self, shift: u64) -> Option<Definition> {
        let (kind, binding) = match self.letter {
            _ if self.name.starts_with(b"$") => return None,
            b'T' => (SymbolKind::Function, Binding::Global),
            b't' | b'w' => (SymbolKind::Function, Binding::Local),
            b'W' => (SymbolKind::Function, Binding::Weak),
            b'D' | b'B' => (SymbolKind::Data, Binding::Global),
            b'd' | b'b' => (SymbolKind::Data, Binding::Local),
            _ => return None,
        };
        let start = self.address.wrapping_add(shift);
        Some(Definition { start, size: u64::MAX, sized: false, kind, binding })
    }
}

pub(crate) fn lines(text: &[u8]) -> impl Iterator<Item = Line<'_>> {
    text::lines(text).filter_map(Line::parse)
}

/// The address of a symbol of the kernel proper.
pub(crate) fn address_of(text: &[u8], name: &str) -> Option<u64> {
    let mut lines = tails_from(text, name).filter_map(|tail| lines(tail).next());
    Some(lines.find(|line| line.name == name.as_bytes() && line.module.is_none())?.address)
}

/// The rest of `text` from each line that holds `word`, which is found faster than by parsing.
fn tails_from<'a>(text: &'a [u8], word: &'a str) -> impl Iterator<Item = &'a [u8]> {
    let start_of_line = |at| memchr::memrchr(b'\n', &text[..at]).map_or(0, |newline| newline + 1);
    memchr::memmem::find_iter(text, word).map(move |at| &text[start_of_line(at)..])
}

/// To a reader who may not see them, the kernel shows every address as zero.
pub(crate) fn is_hidden(text: &[u8]) -> bool {
    lines(text).all(|line| line.address == 0)
}

/// The symbols of the kernel proper, moved by `shift`.
pub(crate) fn kernel_symbols(text: &[u8], shift: u64) -> SymbolTable {
    // The lines of real kernels are a little longer than this on average.
    let batch = Batch::with_capacity(text.len() / 40);
    table(batch, lines(text).filter(|line| line.module.is_none()), shift)
}

/// A module's symbols as offsets from `base`, or else from its first function.
pub(crate) fn module_symbols(text: &[u8], module: &str, base: Option<u64>) -> Option<SymbolTable> {
    let in_brackets = format!("[{module}]");
    let text = tails_from(text, &in_brackets).next()?;
    let own = || lines(text).filter(|line| line.module == Some(module.as_bytes()));
    let functions = own().filter(|line| line.letter.eq_ignore_ascii_case(&b't'));
    let base = base.or_else(|| functions.map(|line| line.address).min()).filter(|&it| it != 0)?;
    Some(table(Batch::default(), own().filter(|line| line.address >= base), base.wrapping_neg()))
}

fn table<'a>(mut batch: Batch, lines: impl Iterator<Item = Line<'a>>, shift: u64) -> SymbolTable {
    for line in lines {
        if let Some(definition) = line.define(shift) {
            batch.push(definition, line.name);
        }
    }
    let mut table = SymbolTable::default();
    table.add(batch, None);
    table
}
