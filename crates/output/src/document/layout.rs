//! The columns of a table as text, for a terminal, a pipe or the browser.

use std::fmt::Write;
use std::ops::Range;

use skidless_analysis::ibs::Estimate;
use skidless_engine::{Role, Value};

use super::names::{LONGEST_WHOLE_NAME, Names};
use super::table::{Cell, Column, Table};
use crate::escape;

const GAP: usize = 2;
/// A name that is shortened to less than this says nothing.
const NARROWEST_NAME: usize = 8;
/// What names get in a table that cannot fit anyway.
const OVERFLOWING_NAME: usize = 20;
const WIDEST_TERMINAL: usize = 4096;

/// What a piece of a line is, so that the browser can style it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mark {
    Title,
    Label,
    ColumnTitles,
    Share(f64),
    /// A text cell that is not a function's name.
    Name,
}

/// A line of escaped text.
#[derive(Default)]
pub struct Line {
    pub text: String,
    /// In order, and without overlaps.
    pub marks: Vec<(Range<usize>, Mark)>,
    /// Written only if more text follows.
    pub(super) blanks: usize,
    /// Room for formatting a number, kept from one row to the next.
    buffer: String,
}

impl Line {
    pub fn clear(&mut self) {
        self.text.clear();
        self.marks.clear();
        self.blanks = 0;
    }

    pub(super) fn push(&mut self, text: &str, mark: Option<Mark>) {
        const BLANKS: &str = "                                ";
        while self.blanks > 0 && !text.is_empty() {
            let some = self.blanks.min(BLANKS.len());
            self.text.push_str(&BLANKS[..some]);
            self.blanks -= some;
        }
        self.marks.extend(mark.map(|mark| (self.text.len()..self.text.len() + text.len(), mark)));
        self.text.push_str(text);
    }
}

/// The text of any cell but a name, which needs escaping. `buffer` saves an allocation per cell.
pub(super) fn figure<'s>(cell: &'s Cell<'_>, buffer: &'s mut String) -> &'s str {
    buffer.clear();
    let _ = match cell {
        Cell::Value(Value::Absent) | Cell::Rows(_) => return "-",
        Cell::Figure(text) => return text,
        Cell::Flag(flag) => return if *flag { "yes" } else { "no" },
        // A long report is nearly all such rows, and formatting a float is slow.
        Cell::Percent(0.0..0.005) => return "0.00%",
        Cell::Percent(percent) => write!(buffer, "{percent:.2}%"),
        Cell::Decimal(number) => write!(buffer, "{number:.1}"),
        Cell::Value(Value::Unsigned(count)) => buffer.write_str(itoa::Buffer::new().format(*count)),
        Cell::Value(value) => write!(buffer, "{value}"),
        Cell::Estimate(estimate) => match **estimate {
            Estimate { mean, error: None, .. } => write!(buffer, "{mean:5.1} ±?"),
            Estimate { mean, error: Some(error), .. } => {
                write!(buffer, "{mean:5.1} ±{error:.*}", usize::from(error < 9.95))
            }
        },
    };
    buffer
}

#[derive(Clone, Copy, PartialEq)]
enum Content {
    /// Aligned right.
    Numbers,
    /// Aligned left, so that the means line up.
    Estimates,
    /// Aligned left, and shortened to fit.
    Names,
    /// The same, with twice the room.
    Functions,
}

#[derive(Clone, Copy)]
struct Slot {
    column: usize,
    width: usize,
    content: Content,
}

impl Slot {
    fn measure(index: usize, column: &Column<'_>) -> Self {
        let (mut width, mut buffer) = (escape::width(&column.heading), String::new());
        let names = if matches!(column.role, Some(Role::Function | Role::Instruction)) {
            Content::Functions
        } else {
            Content::Names
        };
        let mut content = Content::Numbers;
        for cell in &column.cells {
            width = width.max(match cell {
                Cell::Value(Value::Text(text)) => {
                    content = names;
                    escape::width(&escape::for_terminal(text))
                }
                Cell::Percent(..=100.0) => "100.00%".len(),
                Cell::Estimate(_) => {
                    content = Content::Estimates;
                    escape::width(figure(cell, &mut buffer))
                }
                _ => escape::width(figure(cell, &mut buffer)),
            });
        }
        Self { column: index, width, content }
    }

    /// Its width if names may have `cap` columns.
    fn capped(self, cap: usize) -> usize {
        match self.content {
            Content::Names => self.width.min(cap),
            Content::Functions => self.width.min(2 * cap),
            _ => self.width,
        }
    }
}

/// Which columns are shown, and how wide.
#[derive(Clone, Default)]
pub struct Layout {
    slots: Vec<Slot>,
    /// False if a name that is wider than its column runs over.
    shortens: bool,
}

impl Layout {
    /// Leaves out the columns without values, unless that would leave none of the fields.
    pub fn measure(table: &Table<'_>) -> Self {
        let has_field = table.columns.iter().any(|it| it.role.is_some() && it.has_values);
        let columns = table.columns.iter().enumerate();
        let shown = columns.filter(|(_, it)| it.has_values || (it.role.is_some() && !has_field));
        Self { slots: shown.map(|(index, it)| Slot::measure(index, it)).collect(), shortens: false }
    }

    fn width_if_capped(&self, cap: usize) -> usize {
        self.slots.iter().map(|slot| slot.capped(cap) + GAP).sum::<usize>().saturating_sub(GAP)
    }

    pub fn width(&self) -> usize {
        self.width_if_capped(WIDEST_TERMINAL)
    }

    /// Where the table's column with this index, or the next that is shown, starts in a line.
    pub fn start_of(&self, column: usize) -> usize {
        self.slots.iter().filter(|slot| slot.column < column).map(|slot| slot.width + GAP).sum()
    }

    /// Narrows the columns of names until the table fits `width`. Without one, it only keeps a
    /// long name from pushing all other rows apart.
    pub fn fit(&self, width: Option<usize>) -> Self {
        let cap = width.map(|width| {
            let mut caps = (NARROWEST_NAME..=width.min(WIDEST_TERMINAL)).rev();
            caps.find(|&cap| self.width_if_capped(cap) <= width).unwrap_or(OVERFLOWING_NAME)
        });
        let fitted = |slot: &Slot| match cap {
            Some(cap) => Slot { width: slot.capped(cap), ..*slot },
            None => Slot { width: slot.width.min(LONGEST_WHOLE_NAME), ..*slot },
        };
        Self { slots: self.slots.iter().map(fitted).collect(), shortens: width.is_some() }
    }

    pub fn titles(&self, table: &Table<'_>, line: &mut Line) {
        for slot in &self.slots {
            let title = escape::for_terminal(&table.columns[slot.column].heading);
            let title = escape::shorten(&title, slot.width);
            place(slot, title.trim(), escape::width(title.trim()), None, line);
        }
        line.marks.push((0..line.text.len(), Mark::ColumnTitles));
    }

    pub fn row(&self, table: &Table<'_>, row: usize, names: &mut Names, line: &mut Line) {
        let mut buffer = std::mem::take(&mut line.buffer);
        for slot in &self.slots {
            let name_mark = (slot.content == Content::Names).then_some(Mark::Name);
            match &table.columns[slot.column].cells[row] {
                Cell::Value(Value::Text(name)) => {
                    if name.len() <= slot.width && escape::is_plain(name) {
                        place(slot, name, name.len(), name_mark, line);
                    } else {
                        let room = self.shortens.then_some(slot.width);
                        let name = match table.columns[slot.column].role {
                            Some(Role::CommandLine) => names.fit_command(name, room),
                            _ => names.fit(name, room),
                        };
                        place(slot, &name, escape::width(&name), name_mark, line);
                    }
                }
                cell if cell.is_absent() && slot.content == Content::Estimates => {
                    place(slot, "    -", 5, None, line);
                }
                cell => {
                    let mark =
                        if let Cell::Percent(it) = cell { Some(Mark::Share(*it)) } else { None };
                    let text = figure(cell, &mut buffer);
                    place(slot, text, escape::width(text), mark, line);
                }
            }
        }
        line.buffer = buffer;
    }
}

#[inline]
fn place(slot: &Slot, text: &str, width: usize, mark: Option<Mark>, line: &mut Line) {
    let padding = slot.width.saturating_sub(width);
    let before = if slot.content == Content::Numbers { padding } else { 0 };
    line.blanks += before;
    line.push(text, mark);
    line.blanks += padding - before + GAP;
}
