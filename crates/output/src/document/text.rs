//! A document's blocks as lines of text, for a terminal, a pipe or the browser.

use std::cmp::Reverse;
use std::io::{self, Write};

use skidless_engine::Value;

use super::block::{Block, Chart};
use super::layout::{self, Layout, Line, Mark};
use super::names::Names;
use super::table::{Cell, Table};
use super::tree::{Tree, TreeShape, TreeStyle, links};
use crate::escape;

const TREE_MARGIN: usize = 4;
/// The columns that a node keeps for its figure and name, however deep it is.
const ROOM_FOR_NODE: usize = 48;
const LONGEST_BAR: f64 = 20.0;
const NARROWEST_PROSE: usize = 20;

#[derive(Clone, Copy, Debug, Default)]
pub struct Style {
    /// The columns that tables must fit.
    pub width: Option<usize>,
    /// Never shorten a name.
    pub whole_names: bool,
    /// Leave out titles and headings.
    pub quiet: bool,
    pub tree: TreeStyle,
    /// What stands between the cells of a table in the place of padding, for programs.
    pub separator: Option<&'static str>,
    /// The browser's width. Prose is wrapped to it, and headings have a style instead of a `#`.
    pub screen_width: Option<usize>,
    /// How many threads may format a streamed document.
    pub jobs: usize,
}

/// `has_started` says whether any line came before these. Returns the same for the next lines.
pub(super) fn write(
    blocks: &[Block<'_>],
    style: Style,
    has_started: bool,
    out: &mut dyn Write,
) -> io::Result<bool> {
    let mut writer = TextWriter::new(style, |line: &mut Line| {
        line.text.push('\n');
        out.write_all(line.text.as_bytes())
    });
    writer.has_started = has_started;
    blocks.iter().try_for_each(|block| writer.block(block))?;
    Ok(writer.has_started)
}

/// Hands each line to `sink`.
pub struct TextWriter<Sink> {
    style: Style,
    sink: Sink,
    names: Names,
    line: Line,
    has_started: bool,
}

impl<Sink: FnMut(&mut Line) -> io::Result<()>> TextWriter<Sink> {
    pub fn new(style: Style, sink: Sink) -> Self {
        let mut names = Names::default();
        names.keeps_whole = style.whole_names;
        Self { style, sink, names, line: Line::default(), has_started: false }
    }

    pub fn block(&mut self, block: &Block<'_>) -> io::Result<()> {
        match block {
            Block::Heading { title, notes } => self.heading(title, notes),
            Block::Text(paragraphs) => {
                self.gap()?;
                paragraphs.iter().try_for_each(|text| self.prose(text, 0, None))
            }
            Block::Table(table) => self.table(table),
            Block::Facts(facts) => self.facts(facts),
            Block::Chart(chart) => self.chart(chart),
            Block::Picture(_) | Block::About(_) => Ok(()),
        }
    }

    fn end_line(&mut self) -> io::Result<()> {
        self.has_started = true;
        (self.sink)(&mut self.line).map(|()| self.line.clear())
    }

    /// The empty line between two blocks.
    fn gap(&mut self) -> io::Result<()> {
        if self.has_started { self.end_line() } else { Ok(()) }
    }

    /// Ends the line with `text`, and indents further lines by `margin`. A terminal wraps prose
    /// by itself, so only the browser's is wrapped here.
    fn prose(&mut self, text: &str, margin: usize, mark: Option<Mark>) -> io::Result<()> {
        let room = self.style.screen_width.unwrap_or(usize::MAX).saturating_sub(margin);
        for part in escape::wrapped(text, room.max(NARROWEST_PROSE)) {
            self.indented(part.trim_end(), margin, mark)?;
        }
        Ok(())
    }

    fn indented(&mut self, text: &str, margin: usize, mark: Option<Mark>) -> io::Result<()> {
        self.line.blanks = margin.saturating_sub(escape::width(&self.line.text));
        self.line.push(text, mark);
        self.end_line()
    }

    fn heading(&mut self, title: &str, notes: &[String]) -> io::Result<()> {
        if self.style.quiet {
            return Ok(());
        }
        self.gap()?;
        let title = Some(self.names.fit(title, None)).filter(|title| !title.is_empty());
        for text in title.as_deref().into_iter().chain(notes.iter().map(String::as_str)) {
            self.line.push(if self.style.screen_width.is_some() { "" } else { "# " }, None);
            self.prose(text, 0, Some(Mark::Title))?;
        }
        Ok(())
    }

    fn table(&mut self, table: &Table<'_>) -> io::Result<()> {
        match (&*table.heading, table.rows()) {
            ("", 0) => return Ok(()),
            ("", _) => {}
            (title, 0) => return self.heading(&format!("{title}: none seen"), &[]),
            (title, _) => self.heading(title, &[])?,
        }
        if !(self.style.quiet && table.continues) {
            self.gap()?;
        }
        self.names.tags_all = table.continues;
        let layout = Layout::measure(table).fit(self.style.width);
        if !self.style.quiet {
            match self.style.separator {
                Some(separator) => {
                    self.line.push("# ", None);
                    self.separated(table.columns.iter().map(|it| it.heading.clone()), separator);
                }
                None => layout.titles(table, &mut self.line),
            }
            self.end_line()?;
        }
        (0..table.rows()).try_for_each(|row| {
            match self.style.separator {
                Some(it) => self.separated(table.columns.iter().map(|of| of.cells[row].text()), it),
                None => layout.row(table, row, &mut self.names, &mut self.line),
            }
            self.end_line()?;
            let Some(tree) = table.trees.get(row).filter(|tree| !tree.nodes.is_empty()) else {
                return Ok(());
            };
            match self.style.tree.shape {
                TreeShape::Graph | TreeShape::Fractal => self.graph(tree)?,
                TreeShape::Flat | TreeShape::Folded => self.stacks(tree)?,
            }
            self.end_line()
        })
    }

    /// As in perf, a separator within a cell becomes a full stop.
    fn separated(&mut self, cells: impl Iterator<Item = String>, separator: &str) {
        let cells = cells.map(|text| escape::for_terminal(&text).replace(separator, "."));
        self.line.push(&Vec::from_iter(cells).join(separator), None);
    }

    fn facts(&mut self, facts: &Table<'_>) -> io::Result<()> {
        let labels = facts.columns.iter().map(|fact| escape::for_terminal(&fact.heading));
        let Some(widest) = labels.clone().map(|it| escape::width(&it)).max() else { return Ok(()) };
        if !facts.heading.is_empty() {
            self.heading(&facts.heading, &[])?;
        }
        self.gap()?;
        for (label, fact) in labels.zip(&facts.columns) {
            self.line.push(&label, Some(Mark::Label));
            let text = match &fact.cells[0] {
                Cell::Value(Value::Absent) => "unknown".into(),
                cell => layout::figure(cell, &mut String::new()).to_owned(),
            };
            if matches!(fact.cells[0], Cell::Figure(_)) {
                self.indented(&escape::for_terminal(&text), widest + 2, None)?;
            } else {
                self.prose(&text, widest + 2, None)?;
            }
        }
        Ok(())
    }

    /// The commonest values, and then the histogram.
    fn chart(&mut self, Chart { title, note, depth, values, histogram }: &Chart) -> io::Result<()> {
        if *depth == 0 {
            self.gap()?;
        }
        let (margin, room) = (2 + 2 * depth, self.style.width.map(|width| (width / 3).max(16)));
        let (title, colon) = (self.names.fit(title, None), if note.is_empty() { "" } else { ": " });
        self.prose(&format!("{title}{colon}{note}"), margin, None)?;
        let share = |line: &mut Line, percent: f64| {
            line.push(&format!("{percent:6.2}%"), Some(Mark::Share(percent)));
        };
        for bar in values {
            self.line.blanks = margin + 2;
            share(&mut self.line, bar.percent);
            self.line.push(&format!("  {}", self.names.fit(&bar.label, room)), None);
            self.end_line()?;
        }
        if !values.is_empty() && !histogram.is_empty() {
            self.prose("By range:", margin + 2, None)?;
        }
        let widest = histogram.iter().map(|bar| bar.label.len()).max().unwrap_or(0);
        for bar in histogram {
            self.line.blanks = margin + 2;
            share(&mut self.line, bar.percent);
            self.line.push(&format!("  {}", bar.label), None);
            self.line.blanks = widest - bar.label.len() + 1;
            self.line.push(&"█".repeat((bar.percent / 100.0 * LONGEST_BAR).round() as usize), None);
            self.end_line()?;
        }
        Ok(())
    }

    fn graph(&mut self, Tree { nodes, total, whole }: &Tree<'_>) -> io::Result<()> {
        let nodes = self.style.tree.within_limit(nodes);
        let most_guides = self.style.width.unwrap_or(usize::MAX).saturating_sub(ROOM_FOR_NODE) / 3;
        // The guides at the left of the current line, and how many each node's children inherit.
        let (mut guides, mut inherited) = (Vec::new(), Vec::new());
        for (node, link) in nodes.iter().zip(links(nodes.iter().map(|node| node.depth))) {
            let parent = link.parent.map(|parent| parent as usize);
            guides.truncate(parent.map_or(0, |parent| inherited[parent]));
            self.line.blanks = TREE_MARGIN;
            let visible = &guides[guides.len().saturating_sub(most_guides)..];
            visible.iter().for_each(|guide: &&str| self.line.push(guide, None));
            if !link.continues {
                self.line.push(if link.has_later_sibling { "├─ " } else { "└─ " }, None);
                guides.push(if link.has_later_sibling { "│  " } else { "   " });
            }
            inherited.push(guides.len());
            let above = parent.map_or(*total, |parent| nodes[parent].weight);
            self.line.push(&self.style.tree.figure(node.weight, above, *whole), None);
            self.function(&node.name)?;
        }
        Ok(())
    }

    /// Ends the line with a function's name.
    fn function(&mut self, name: &Value<'_>) -> io::Result<()> {
        self.line.push(" ", None);
        let room = self.style.width.map(|it| it.saturating_sub(escape::width(&self.line.text)));
        self.line.push(&self.names.fit(&name.to_string(), room), None);
        self.end_line()
    }

    fn stacks(&mut self, Tree { nodes, whole, .. }: &Tree<'_>) -> io::Result<()> {
        let (mut path, mut stacks) = (Vec::new(), Vec::new());
        for node in nodes {
            path.truncate(node.depth);
            path.push(&node.name);
            stacks.extend((node.ending.samples > 0).then(|| (node.ending, path.clone())));
        }
        stacks.sort_by_key(|&(weight, _)| Reverse(weight));
        stacks.truncate(self.style.tree.limit.map_or(usize::MAX, Into::into));
        for (weight, path) in stacks {
            self.line.blanks = TREE_MARGIN;
            self.line.push(&self.style.tree.figure(weight, *whole, *whole), None);
            if self.style.tree.shape == TreeShape::Folded {
                // Programs read these lines, so the names stay whole.
                let stack = Vec::from_iter(path.iter().map(|name| name.to_string())).join(";");
                self.line.push(&format!(" {}", escape::for_terminal(&stack)), None);
                self.end_line()?;
                continue;
            }
            for name in path {
                self.function(name)?;
                self.line.blanks = TREE_MARGIN + 6;
            }
            self.line.clear();
        }
        Ok(())
    }
}
