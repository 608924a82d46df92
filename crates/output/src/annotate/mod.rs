//! Annotated functions.

mod arrows;
mod text;

pub use text::TextStyle;

use std::io::{self, Write};

use skidless_analysis::annotate::{Annotation, Line, Sampled, Sources};
use skidless_engine::{Profile, Value};

use crate::branches::source_line;
use crate::grid::{Cell, Format, Grid};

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
            return self.grid().write(format, None, out);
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
    fn grid(&self) -> Grid<'_> {
        let mut grid = Grid::new(
            "event,samples,period,percent,dso,sym,address,instruction,srcline,source,\
             likely_cause_percent,executions,taken_percent,cycles"
                .split(','),
        );
        for annotation in self.annotations {
            let function = annotation.function;
            for (column, event) in self.event_names().enumerate() {
                grid.rows.extend(annotation.lines.iter().map(|line| {
                    let hits = line.hits[column];
                    let cells = [
                        Some(Cell::text(event)),
                        Some(Cell::count(hits.samples)),
                        Some(Cell::count(hits.period)),
                        Some(Cell::Percent(hits.percent_of(function.total[column]))),
                        Some(Cell::text(&self.profile.binaries.info(function.binary).name)),
                        annotation.name.as_ref().map(Cell::text),
                        line.address.map(|it| Cell::Value(Value::Address(it))),
                        line.instruction.as_ref().map(Cell::text),
                        line.source.as_ref().map(|it| Cell::text(source_line(it))),
                        self.source_text(line).map(|text| Cell::text(text.trim())),
                        line.caused[column].map(Cell::Percent),
                        line.executions.map(Cell::count),
                        line.condition.map(|it| Cell::Percent(it.taken_percent())),
                        line.cycles.map(Cell::Decimal),
                    ];
                    cells.into_iter().map(|cell| cell.unwrap_or(Cell::ABSENT)).collect()
                }));
            }
        }
        grid
    }
}
