//! What a view gives, and how it is written as text, CSV or JSON. The browser shows the lines that
//! `text` draws, and `html` puts the same blocks on the page.

mod block;
mod data;
mod layout;
mod names;
mod picture;
mod reference;
mod table;
#[cfg(test)]
mod tests;
mod text;
pub mod tree;

pub use block::{Bar, Block, Chart};
pub use layout::{Layout, Line, Mark};
pub use names::Names;
pub use picture::{Bars, LineAccess, Member, Picture, Share, StackedBar, TypeLayout};
pub use reference::Reference;
pub use table::{Builder, Cell, Column, Format, Table};
pub use text::{Style, TextWriter};

use std::collections::VecDeque;
use std::io::{self, Write};
use std::panic::resume_unwind;

use skidless_findings::Finding;

/// Making the parts cannot keep more threads busy with formatting them.
const MOST_FORMATTING_THREADS: usize = 4;

#[derive(Default)]
pub struct Document<'a> {
    pub blocks: Vec<Block<'a>>,
    /// What follows `blocks`, where that may be too much to keep in memory.
    pub parts: Option<Parts<'a>>,
    pub findings: Vec<Finding>,
}

pub type Parts<'a> = Box<dyn Iterator<Item = io::Result<Part<'a>>> + 'a>;
/// Makes a few blocks, on any thread.
pub type Part<'a> = Box<dyn FnOnce() -> Vec<Block<'a>> + Send + 'a>;

impl<'a> Document<'a> {
    pub fn push(&mut self, block: impl Into<Block<'a>>) {
        self.blocks.push(block.into());
    }

    /// Adds a title, and sentences about what follows it.
    pub fn heading(&mut self, title: impl Into<String>, notes: impl IntoIterator<Item = String>) {
        self.push(Block::Heading { title: title.into(), notes: notes.into_iter().collect() });
    }

    /// Says what the last block is about.
    pub fn about(&mut self, references: impl IntoIterator<Item = Option<Reference>>) {
        self.push(Block::about(references));
    }

    /// Calls `draw` with every block, in order.
    pub fn each(self, mut draw: impl FnMut(Block<'a>) -> io::Result<()>) -> io::Result<()> {
        self.blocks.into_iter().try_for_each(&mut draw)?;
        self.parts
            .into_iter()
            .flatten()
            .try_for_each(|it| it?().into_iter().try_for_each(&mut draw))
    }

    /// CSV has the rows of all tables, under the columns of the first. JSON is an array of those
    /// rows, or an object if the document starts with facts.
    pub fn write(self, format: Format, style: Style, out: &mut dyn Write) -> io::Result<()> {
        let write = |blocks: &[Block<'_>], has_started: bool, out: &mut dyn Write| match format {
            Format::Csv | Format::Json => data::write_rows(blocks, format, has_started, out),
            _ => text::write(blocks, style, has_started, out),
        };
        match (format, &self.blocks[..]) {
            (Format::Json, [Block::Facts(facts), rest @ ..]) => {
                return data::write_object(facts, rest, out);
            }
            (Format::Json, _) => out.write_all(b"[")?,
            (Format::Csv, blocks) => data::write_csv_header(blocks, out)?,
            _ => {}
        }
        let mut has_started = write(&self.blocks, false, out)?;
        std::thread::scope(|scope| {
            let mut running = VecDeque::new();
            let finish = |thread: std::thread::ScopedJoinHandle<'_, io::Result<Vec<u8>>>| {
                thread.join().unwrap_or_else(|panic| resume_unwind(panic))
            };
            for part in self.parts.into_iter().flatten() {
                let part = part?;
                // A thread must know whether its output starts with a separator.
                if style.jobs <= 1 || !has_started {
                    has_started = write(&part(), has_started, out)?;
                    continue;
                }
                running.push_back(std::thread::Builder::new().spawn_scoped(scope, move || {
                    let mut bytes = Vec::with_capacity(1 << 20);
                    write(&part(), true, &mut bytes).map(|_| bytes)
                })?);
                let excess = running.len().saturating_sub(style.jobs.min(MOST_FORMATTING_THREADS));
                running.drain(..excess).try_for_each(|it| out.write_all(&finish(it)?))?;
            }
            running.into_iter().try_for_each(|it| out.write_all(&finish(it)?))
        })?;
        out.write_all(if format == Format::Json { b"\n]\n" } else { b"" })
    }
}

impl<'a> From<Table<'a>> for Document<'a> {
    fn from(table: Table<'a>) -> Self {
        Self { blocks: vec![table.into()], ..Self::default() }
    }
}

impl Table<'_> {
    /// Writes it alone, with no name shortened.
    pub fn write(self, format: Format, out: &mut dyn Write) -> io::Result<()> {
        Document::from(self).write(format, Style { whole_names: true, ..Style::default() }, out)
    }
}
