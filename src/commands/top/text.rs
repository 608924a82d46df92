//! `top --stdio`: the report's table at each update.

use std::io::{self, IsTerminal};

use skidless_analysis::findings::of_filter;
use skidless_output::document::{Format, Style};
use skidless_output::views::report::{Question, Report};
use skidless_tui::Feed;

use super::flags::Args;
use super::updates::Updates;
use crate::{reading, stdout};

/// Without -E and without a terminal.
const USUAL_ROWS: usize = 20;
/// The lines of an event's table that are not rows.
const TABLE_MARGIN: usize = 5;
const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

fn rows_that_fit(tables: usize) -> Option<usize> {
    let height = usize::from(rustix::termios::tcgetwinsize(io::stdout()).ok()?.ws_row);
    (height > 0).then(|| (height / tables.max(1)).saturating_sub(TABLE_MARGIN).max(1))
}

pub fn show(args: &Args, mut question: Question, mut updates: Updates) -> anyhow::Result<()> {
    let clears =
        io::stdout().is_terminal() && std::env::var_os("TERM").is_some_and(|it| it != "dumb");
    let (mut earlier, mut warned) = (None, Vec::new());
    while updates.wait() {
        let separator = if earlier.is_some() { "\n" } else { "" };
        let profile = updates.take(earlier.take(), &mut question.selection)?;
        let (mut tables, mut findings) = super::count(&question, &profile)?;
        let filters = question.selection.filter.iter();
        findings.extend(filters.flat_map(|filter| of_filter(&profile, filter)));
        let rows = args.entries.map(usize::from).or(rows_that_fit(tables.len()));
        tables.iter_mut().for_each(|table| table.rows.truncate(rows.unwrap_or(USUAL_ROWS)));
        let report = Report {
            profile: &profile,
            query: &question.query,
            format: Format::Text,
            show_samples: args.show_nr_samples,
            show_period: args.show_total_period,
        };
        stdout::print(|out| {
            let lack = if tables.is_empty() { "No samples" } else { "Samples" };
            let start = if clears { CLEAR_SCREEN } else { separator };
            writeln!(out, "{start}# {lack} in {}", updates.describe())?;
            let style = Style { width: stdout::width(), ..Style::default() };
            report.document(&tables).write(Format::Text, style, out)
        })?;
        // A warning is repeated only if the screen that had it was cleared.
        if !(clears && io::stderr().is_terminal()) {
            findings.retain(|it| it.is_warning() && !warned.contains(&it.kind));
            warned.extend(findings.iter().map(|it| it.kind.clone()));
        }
        reading::warn(&findings);
        drop(tables);
        earlier = Some(profile);
    }
    Ok(())
}
