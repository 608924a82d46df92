//! An annotated function for a terminal.

use std::io::{self, Write};

use skidless_analysis::annotate::{Annotation, Detail, Line, greatest_percent};
use skidless_binary::SourceLine;
use skidless_findings::counted;

use super::{Listing, arrows};
use crate::escape;

/// Instructions kept on each side of a sampled one, where cold code is left out.
const CONTEXT: usize = 8;
const SUMMARY_LINES: usize = 10;

#[derive(Clone, Copy, Debug, Default)]
pub struct TextStyle {
    pub show_samples: bool,
    pub show_period: bool,
    /// List the hottest source lines first.
    pub summary: bool,
    /// Leave out long stretches without samples.
    pub hot_only: bool,
    pub width: Option<usize>,
}

type Figure<'a> = Box<dyn Fn(&Line) -> Option<String> + 'a>;

/// A column of figures, left of the code.
struct Column<'a> {
    title: String,
    width: usize,
    cell: Figure<'a>,
}

struct Page<'a> {
    listing: &'a Listing<'a>,
    annotation: &'a Annotation<'a>,
    style: &'a TextStyle,
    columns: Vec<Column<'a>>,
}

pub(super) fn write(
    listing: &Listing<'_>,
    annotation: &Annotation<'_>,
    style: &TextStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let mut page = Page { listing, annotation, style, columns: Vec::new() };
    page.add_columns();
    page.write_title(out)?;
    if style.summary {
        page.write_summary(out)?;
    }
    page.write_row(|column| Some(column.title.clone()), "", out)?;
    match annotation.detail {
        Detail::SourceLines => page.write_source_lines(&annotation.lines, out),
        Detail::Instructions | Detail::Addresses => page.write_instructions(out),
    }
}

impl<'a> Page<'a> {
    /// A column in which no line has a figure is left out.
    fn add(&mut self, title: &str, cell: impl Fn(&Line) -> Option<String> + 'a) {
        let title = escape::for_terminal(title).into_owned();
        if let Some(widest) =
            self.annotation.lines.iter().filter_map(&cell).map(|it| it.len()).max()
        {
            let width = widest.max(escape::width(&title));
            self.columns.push(Column { title, width, cell: Box::new(cell) });
        }
    }

    fn add_columns(&mut self) {
        let (listing, totals) = (self.listing, &self.annotation.function.total);
        for (event, (name, &total)) in listing.event_names().zip(totals).enumerate() {
            let hits = move |line: &Line| Some(line.hits[event]).filter(|it| it.samples > 0);
            self.add(name, move |line| {
                hits(line).map(|it| format!("{:6.2}%", it.percent_of(total)))
            });
            if self.style.show_samples {
                self.add("samples", move |line| hits(line).map(|it| it.samples.to_string()));
            }
            if self.style.show_period {
                self.add("period", move |line| hits(line).map(|it| it.period.to_string()));
            }
        }
        self.add("executions", |line| line.executions.map(|it| it.to_string()));
        self.add("taken", |line| line.condition.map(|it| format!("{:.1}%", it.taken_percent())));
        self.add("interval", |line| Some(line.condition?.rate?.to_string()));
        self.add("cycles", |line| line.cycles.map(|it| format!("{it:.1}")));
    }

    fn write_title(&self, out: &mut dyn Write) -> io::Result<()> {
        let (Listing { profile, sampled, .. }, function) = (self.listing, self.annotation.function);
        let name = self.annotation.name.as_deref().unwrap_or("code without a symbol");
        let title = format!("# {name} in {}", profile.binaries.info(function.binary).name);
        writeln!(out, "{}", escape::for_terminal(&title))?;
        for (column, event) in self.listing.event_names().enumerate() {
            let own = function.total[column];
            writeln!(
                out,
                "# {}: {}, {:.2}% of all{}",
                escape::for_terminal(event),
                counted(own.samples, "sample"),
                own.percent_of(sampled.whole[column]),
                if sampled.skids[column] { "; not precise" } else { "" }
            )?;
        }
        if self
            .annotation
            .lines
            .iter()
            .any(|line| line.condition.is_some_and(|it| it.rate.is_some()))
        {
            writeln!(
                out,
                "# Executions are those seen in bursts. A rate that varies is not the whole run's."
            )?;
        }
        writeln!(out)
    }

    fn write_row(
        &self,
        figure: impl Fn(&Column<'_>) -> Option<String>,
        code: &str,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let mut row = String::new();
        for column in &self.columns {
            row += &format!("{:>1$}  ", figure(column).unwrap_or_default(), column.width);
        }
        let room = self.style.width.map_or(usize::MAX, |it| it.saturating_sub(row.len()).max(20));
        row += &escape::shorten(&escape::for_terminal(code), room);
        writeln!(out, "{}", row.trim_end())
    }

    fn write_summary(&self, out: &mut dyn Write) -> io::Result<()> {
        let mut lines = self.annotation.by_source_line();
        let share = |line: &Line| greatest_percent(&line.hits, &self.annotation.function.total);
        lines.sort_by(|a, b| share(b).total_cmp(&share(a)));
        for line in lines.iter().take(SUMMARY_LINES) {
            self.write_row(|column| (column.cell)(line), &self.source(line), out)?;
        }
        writeln!(out)
    }

    fn source(&self, line: &Line) -> String {
        let Some(source) = &line.source else { return "no source line".into() };
        let text = self.listing.source_text(line).unwrap_or_default().replace('\t', "    ");
        let text = if self.annotation.detail == Detail::SourceLines { &text } else { text.trim() };
        let source = self.annotation.spell(source);
        match &line.inlined_at {
            Some(call) => {
                format!("{source}  {text}  (inlined at {})", self.annotation.spell(call))
            }
            None => format!("{source}  {text}"),
        }
    }

    fn write_source_lines(&self, lines: &[Line], out: &mut dyn Write) -> io::Result<()> {
        let mut next = None;
        for line in lines {
            let at = line.source.as_ref().map(|it| (&it.file, u64::from(it.line)));
            if next.is_some() && next != at {
                writeln!(out)?;
            }
            next = at.map(|(file, number)| (file, number + 1));
            self.write_row(|column| (column.cell)(line), &self.source(line), out)?;
        }
        Ok(())
    }

    fn is_shown(&self, index: usize) -> bool {
        let lines = &self.annotation.lines;
        let near = &lines[index.saturating_sub(CONTEXT)..lines.len().min(index + CONTEXT + 1)];
        !self.style.hot_only || near.iter().any(|line| line.hits.iter().any(|it| it.samples > 0))
    }

    fn write_instructions(&self, out: &mut dyn Write) -> io::Result<()> {
        let lines = &self.annotation.lines;
        let margins = arrows::margins(lines);
        let digits =
            format!("{:x}", lines.iter().filter_map(|it| it.address).max().unwrap_or(0)).len();
        let shown: Vec<(usize, bool)> =
            (0..lines.len()).map(|it| (it, self.is_shown(it))).collect();
        for stretch in shown.chunk_by(|a, b| a.1 == b.1) {
            let aside = |index: usize, text: &str, out: &mut dyn Write| {
                let text = format!("{:digits$}  {} {text}", "", arrows::above(&margins[index]));
                self.write_row(|_| None, &text, out)
            };
            if let [(first, false), _, _, ..] = stretch {
                aside(
                    *first,
                    &format!("    … {} instructions without samples", stretch.len()),
                    out,
                )?;
                continue;
            }
            let mut current = None;
            for &(index, _) in stretch {
                let line = &lines[index];
                let source = line.source.as_ref().filter(|_| self.listing.sources.is_some());
                let source = source.map(|SourceLine { file, line, .. }| (file, line));
                if source.is_some() && std::mem::replace(&mut current, source) != source {
                    aside(index, &self.source(line), out)?;
                }
                let (address, margin) = (line.address.unwrap_or(0), &margins[index]);
                let instruction = line.instruction.as_deref().unwrap_or_default();
                let code =
                    format!("{address:digits$x}  {margin}     {instruction}{}", self.blame(line));
                self.write_row(|column| (column.cell)(line), &code, out)?;
            }
        }
        Ok(())
    }

    fn blame(&self, line: &Line) -> String {
        let caused = line.caused.iter().zip(self.listing.event_names());
        let shares: Vec<String> = caused
            .filter_map(|(&percent, event)| Some(format!("{:.0}% of {event}", percent?)))
            .collect();
        let values =
            Vec::from_iter(line.operands.iter().map(|(value, percent)| match value >> 32 {
                0 => format!("{value} ({percent:.0}%)"),
                _ => format!("{value:#x} ({percent:.0}%)"),
            }));
        match (shares.join(", "), values.join(", ")) {
            (shares, _) if shares.is_empty() => String::new(),
            (shares, values) if values.is_empty() => format!("  <- likely cause of {shares}"),
            (shares, values) => format!("  <- likely cause of {shares}; operand {values}"),
        }
    }
}
