//! Counts in the layout of `perf stat`.

use std::time::Duration;

use skidless_output::escape::for_terminal;
use skidless_pmu::counts::{EventTotals, Part, Runs, Series};

pub struct Style {
    separator: Option<String>,
    groups_digits: bool,
    lists_runs: bool,
}

impl Style {
    pub fn new(separator: Option<&str>, may_group_digits: bool, lists_runs: bool) -> Self {
        let variables = ["LC_ALL", "LC_NUMERIC", "LANG"].into_iter();
        let locale =
            variables.filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty());
        let is_plain = |locale: String| matches!(locale.split('.').next(), Some("C" | "POSIX"));
        Self {
            lists_runs,
            groups_digits: may_group_digits && separator.is_none() && !locale.is_none_or(is_plain),
            separator: separator.map(|separator| separator.replace("\\t", "\t")),
        }
    }

    pub fn interval(&self, runs: &Runs, time: Duration, is_first: bool) -> String {
        let time = seconds(time);
        let part = match runs.rows().first().map(|row| row.part) {
            Some(Part::Cpu(_)) => " CPU    ",
            Some(Part::Thread(_)) => "                 comm-pid",
            _ => "",
        };
        let titles = format!("#           time{part}             counts unit events\n");
        let (heading, prefix) = match &self.separator {
            Some(separator) => ("", format!("{time}{separator}")),
            None if is_first => (&*titles, format!("{time:>16} ")),
            None => ("", format!("{time:>16} ")),
        };
        heading.to_owned() + &self.rows(runs, &prefix)
    }

    pub fn summary(&self, runs: &Runs, subject: &str) -> String {
        let rows = self.rows(runs, "");
        if self.separator.is_some() {
            return rows;
        }
        let (elapsed, seconds) = (&runs.elapsed, runs.elapsed.mean().unwrap_or(0.0));
        let (repeats, footer) = match elapsed.error() {
            Some(error) => (
                format!(" ({} runs)", elapsed.count()),
                format!(
                    "{seconds:18.6} +- {error:.6} seconds time elapsed  ( +-{:6.2}% )\n",
                    elapsed.noise()
                ),
            ),
            None => {
                let times = runs.times.map(|times| times.map(|time| time.as_secs_f64()));
                let times = times.map(|[user, system]| {
                    format!("\n{user:18.9} seconds user\n{system:18.9} seconds sys\n")
                });
                (
                    String::new(),
                    format!("{seconds:18.9} seconds time elapsed\n{}", times.unwrap_or_default()),
                )
            }
        };
        let rows = if rows.is_empty() { rows } else { rows + "\n" };
        let table = if self.lists_runs { table_of_runs(elapsed) } else { String::new() };
        format!("\n Performance counter stats for {subject}{repeats}:\n\n{rows}{table}{footer}\n")
    }

    fn rows(&self, runs: &Runs, prefix: &str) -> String {
        let line = |row| match &self.separator {
            Some(separator) => self.columns(runs, row).join(separator),
            None => self.aligned(runs, row),
        };
        runs.rows()
            .into_iter()
            .map(|row| format!("{prefix}{}{}\n", self.part(row), line(row)))
            .collect()
    }

    /// The column that names a row's CPU or thread, if it has one.
    fn part(&self, row: &EventTotals) -> String {
        let name = |tid| for_terminal(&thread(row, tid)).to_string();
        match (row.part, &self.separator) {
            (Part::WholeTarget, _) => String::new(),
            (Part::Cpu(cpu), Some(separator)) => format!("CPU{cpu}{separator}"),
            (Part::Cpu(cpu), None) => format!("CPU{cpu:<4} "),
            // A thread chooses its own name, which must not add a column.
            (Part::Thread(tid), Some(separator)) => name(tid).replace(separator, "_") + separator,
            (Part::Thread(tid), None) => format!("{:>24} ", name(tid)),
        }
    }

    fn columns(&self, runs: &Runs, row: &EventTotals) -> Vec<String> {
        let mut columns = vec![self.count(row), unit(row).to_owned(), row.name.clone()];
        columns.extend(runs.elapsed.error().map(|_| format!("{:.2}%", row.counts.noise())));
        columns.push((row.running / runs.elapsed.count() as u64).to_string());
        columns.push(format!("{:.2}", row.share()));
        let metric = metric_for_programs(runs, row)
            .map(|(value, unit)| [format!("{value:.3}"), unit.to_owned()]);
        columns.extend(metric.unwrap_or_default());
        columns
    }

    fn aligned(&self, runs: &Runs, row: &EventTotals) -> String {
        let metric = runs.metric(row).map(|(value, unit)| format!("# {value:8.3} {unit}"));
        let (count, metric) = (self.count(row), metric.unwrap_or_default());
        let mut line = format!("{count:>18} {:<4} {:<32} {metric:<37}", unit(row), row.name);
        if row.counts.error().is_some() {
            line += &format!("  ( +-{:6.2}% )", row.counts.noise());
        }
        if row.running < row.enabled {
            line += &format!("  ({:.2}%)", row.share());
        }
        line.trim_end().to_owned()
    }

    fn count(&self, row: &EventTotals) -> String {
        let has_fraction = row.unit.as_ref().is_some_and(|(scale, _)| scale.fract() != 0.0);
        let mut text = count_with(row, if has_fraction { 2 } else { 0 });
        if self.groups_digits && !text.starts_with('<') {
            let whole = text.find('.').unwrap_or(text.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
        }
        text
    }
}

/// Each run's time and its distance from the mean, with a bar that grows with that distance.
fn table_of_runs(elapsed: &Series) -> String {
    let mean = elapsed.mean().unwrap_or(0.0);
    let line = |&time: &f64| {
        let bar = "#".repeat(1 + (20.0 * (time - mean).abs() / mean).min(40.0) as usize);
        format!("{time:18.6} ({:+.6}) {bar}\n", time - mean)
    };
    let (lines, margin) = (String::from_iter(elapsed.values().iter().map(line)), " ".repeat(10));
    format!("{margin}# Table of individual measurements:\n{lines}\n{margin}# Final result:\n")
}

pub fn seconds(time: Duration) -> String {
    format!("{}.{:09}", time.as_secs(), time.subsec_nanos())
}

pub fn thread(row: &EventTotals, tid: i32) -> String {
    format!("{}-{tid}", row.thread_name.as_deref().unwrap_or_default())
}

/// The count in its unit, or why there is none.
pub fn count_with(row: &EventTotals, decimals: usize) -> String {
    let scale = row.unit.as_ref().map_or(1.0, |(scale, _)| *scale);
    match row.counts.mean() {
        _ if !row.is_supported => "<not supported>".to_owned(),
        None => "<not counted>".to_owned(),
        Some(count) => format!("{:.decimals$}", count * scale),
    }
}

/// In perf, a percent sign belongs to the number, and is left out for programs.
pub fn metric_for_programs(runs: &Runs, row: &EventTotals) -> Option<(f64, &'static str)> {
    runs.metric(row).map(|(value, unit)| (value, unit.trim_start_matches("% ")))
}

pub fn unit(row: &EventTotals) -> &str {
    row.unit.as_ref().map_or("", |(_, unit)| unit)
}
