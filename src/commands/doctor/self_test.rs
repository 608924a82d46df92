//! `skidless doctor --self-test`.

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Context;
use skidless_output::document::{Format, Table};
use skidless_output::escape::for_terminal;
use skidless_pmu::Machine;
use skidless_record::Survey;
use skidless_self_test::{Check, Outcome, Source, Verdict};

use super::trials::{self, Abilities};
use crate::stdout;

struct Row {
    source: Source,
    check: Check,
    outcome: Outcome,
    command: String,
}

/// Tests the `chosen` sources, or all if there are none.
pub fn run(machine: &Machine, chosen: &[Source], format: Format) -> anyhow::Result<ExitCode> {
    let program = std::env::current_exe().context("cannot find this program; mount /proc")?;
    let abilities = Abilities { machine, survey: Survey::new(machine), program: &program };
    let mut rows = Vec::new();
    for trial in trials::all().iter().filter(|it| chosen.is_empty() || chosen.contains(&it.source))
    {
        let for_all = |outcome| vec![outcome; trial.checks.len()];
        let outcomes = match abilities.allow(trial).map(|()| trial.run(&program)) {
            Ok(Ok(outcomes)) => outcomes,
            Ok(Err(error)) => for_all(Outcome::failed(format!("{error:#}"))),
            Err(refusal) => for_all(Outcome::unavailable(refusal.cause)),
        };
        rows.extend(trial.checks.iter().zip(outcomes).map(|(&check, outcome)| Row {
            source: trial.source,
            check,
            outcome,
            command: trial.command(),
        }));
    }
    let has_failed = rows.iter().any(|row| row.outcome.verdict == Verdict::Fail);
    let printed = stdout::print(|out| match format {
        Format::Text => write_text(machine, &rows, out),
        format => table(rows.iter(), format).write(format, out),
    });
    // A closed pipe must not turn a failure into success.
    if has_failed { Ok(ExitCode::FAILURE) } else { printed.map(|()| ExitCode::SUCCESS) }
}

fn table<'r>(rows: impl Iterator<Item = &'r Row> + Clone, format: Format) -> Table<'r> {
    Table::of(format, rows)
        .column("source", "Source", |it| it.source.to_string())
        .column("check", "Check", |it| it.check.to_string())
        .column("verdict", "Verdict", |it| it.outcome.verdict.to_string())
        .column("expected", "Expected", |it| it.check.expected())
        .column("measured", "Measured", |it| it.outcome.measured.as_deref())
        .data("notes", |it| Some(it.outcome.notes.join("\n")).filter(|it| !it.is_empty()))
        .data("command", |it| it.command.as_str())
        .finish()
}

fn write_text(machine: &Machine, rows: &[Row], out: &mut dyn Write) -> io::Result<()> {
    let with = |verdict| rows.iter().filter(move |row| row.outcome.verdict == verdict);
    writeln!(out, "{}\n", super::describe(machine))?;
    let tried = rows.iter().filter(|row| row.outcome.verdict != Verdict::Unavailable);
    if tried.clone().next().is_some() {
        table(tried, Format::Text).write(Format::Text, out)?;
        writeln!(out)?;
    }
    let unavailable = Vec::from_iter(with(Verdict::Unavailable));
    let are_alike = |a: &&Row, b: &&Row| a.source == b.source && a.outcome.notes == b.outcome.notes;
    for alike in unavailable.chunk_by(are_alike) {
        let Row { source, outcome, .. } = alike[0];
        let name = match rows.iter().filter(|row| row.source == *source).count() == alike.len() {
            true => source.to_string(),
            false => {
                let checks = Vec::from_iter(alike.iter().map(|row| row.check.to_string()));
                format!("{source} ({})", checks.join(", "))
            }
        };
        writeln!(out, "{name} is unavailable: {}", for_terminal(&outcome.notes.join("; ")))?;
    }
    if !unavailable.is_empty() {
        writeln!(out)?;
    }
    for Row { source, check, outcome, command } in with(Verdict::Fail) {
        writeln!(out, "{source} failed the check `{check}`, in: {command}")?;
        let mut lines = outcome.notes.iter().flat_map(|note| note.lines());
        lines.try_for_each(|line| writeln!(out, "  {}", for_terminal(line)))?;
        writeln!(out)?;
    }
    let [passed, failed] = [Verdict::Pass, Verdict::Fail].map(|it| with(it).count());
    writeln!(out, "{passed} passed, {failed} failed, {} unavailable", unavailable.len())
}
