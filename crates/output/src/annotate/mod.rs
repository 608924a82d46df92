//! Annotated functions.

mod arrows;
mod text;

pub use text::TextStyle;

use std::io::{self, Write};

use skidless_analysis::annotate::{Annotation, Line, Sampled, Sources};
use skidless_engine::{Profile, Value};

use crate::document::{Cell, Format, Table};

pub struct Listing<'a> {
    pub profile: &'a Profile,
    pub sampled: &'a Sampled,
    pub annotations: &'a [Annotation<'a>],
    /// `None` leaves the source out.
    pub sources: Option<&'a Sources>,
}

impl Listing<'_> {
    pub fn write(&self, format: Format, style: &TextStyle, out: &mut dyn Write) -> io::Result<()> {
        if format != Format::Text {
            return self.table(format).write(format, out);
        }
        self.annotations.iter().enumerate().try_for_each(|(index, annotation)| {
            out.write_all(if index > 0 { b"\n" } else { b"" })?;
            text::write(self, annotation, style, out)
        })
    }

    fn event_names(&self) -> impl Iterator<Item = &str> {
        self.sampled.events.iter().map(|&event| &*self.profile.event(event).name)
    }

    fn source_text(&self, line: &Line) -> Option<&str> {
        self.sources?.text(line.source.as_ref()?)
    }

    /// A row for each event and line. Percentages are of the function.
    fn table(&self, format: Format) -> Table<'_> {
        let mut rows = Vec::new();
        for of in self.annotations {
            for event in self.event_names().enumerate() {
                rows.extend(of.lines.iter().map(|line| (of, event, line)));
            }
        }
        Table::of(format, rows.iter().copied())
            .data("event", |(_, (_, name), _)| name)
            .weights(|(of, (event, _), line)| (line.hits[event], of.function.total[event]))
            .data("dso", |(of, ..)| &*self.profile.binaries.info(of.function.binary).name)
            .data("sym", |(of, ..)| of.name.as_deref())
            .data("address", |(.., line)| line.address.map(Value::Address))
            .data("instruction", |(.., line)| line.instruction.as_deref())
            .data("srcline", |(of, _, line)| line.source.as_ref().map(|it| of.spell(it)))
            .data("source", |(.., line)| self.source_text(line).map(str::trim))
            .data("likely_cause_percent", |(_, (event, _), it)| it.caused[event].map(Cell::Percent))
            .data("executions", |(.., line)| line.executions)
            .data("taken_percent", |(.., it)| Some(Cell::Percent(it.condition?.taken_percent())))
            .data("taken_low", |(.., it)| Some(Cell::Percent(100.0 * it.condition?.rate?.low)))
            .data("taken_high", |(.., it)| Some(Cell::Percent(100.0 * it.condition?.rate?.high)))
            .data("varies", |(.., it)| Some(it.condition?.rate?.varies))
            .data("cycles", |(.., line)| line.cycles)
            .data("operand", |(.., line)| line.operands.first().map(|it| it.0))
            .data("operand_percent", |(.., it)| it.operands.first().map(|it| Cell::Percent(it.1)))
            .finish()
    }
}
