//! Counts in the layout of `perf stat`.

use std::time::Duration;

use skidless_pmu::counts::{EventTotals, Runs};

pub struct Style {
    separator: Option<String>,
    groups_digits: bool,
}

impl Style {
    pub fn new(separator: Option<&str>) -> Self {
        let variables = ["LC_ALL", "LC_NUMERIC", "LANG"].into_iter();
        let locale =
            variables.filter_map(|name| std::env::var(name).ok()).find(|it| !it.is_empty());
        let is_plain = |locale: String| matches!(locale.split('.').next(), Some("C" | "POSIX"));
        Self {
            groups_digits: separator.is_none() && !locale.is_none_or(is_plain),
            separator: separator.map(|separator| separator.replace("\\t", "\t")),
        }
    }

    pub fn interval(&self, runs: &Runs, time: Duration, is_first: bool) -> String {
        let time = format!("{}.{:09}", time.as_secs(), time.subsec_nanos());
        let (heading, prefix) = match &self.separator {
            Some(separator) => ("", format!("{time}{separator}")),
            None if is_first => {
                ("#           time             counts unit events\n", format!("{time:>16} "))
            }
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
        format!("\n Performance counter stats for {subject}{repeats}:\n\n{rows}\n{footer}\n")
    }

    fn rows(&self, runs: &Runs, prefix: &str) -> String {
        let line = |row| match &self.separator {
            Some(separator) => self.columns(runs, row).join(separator),
            None => self.aligned(runs, row),
        };
        runs.rows.iter().map(|row| format!("{prefix}{}\n", line(row))).collect()
    }

    fn columns(&self, runs: &Runs, row: &EventTotals) -> Vec<String> {
        let mut columns = vec![self.count(row), unit(row).to_owned(), row.name.clone()];
        columns.extend(runs.elapsed.error().map(|_| format!("{:.2}%", row.counts.noise())));
        columns.push((row.running / runs.elapsed.count() as u64).to_string());
        columns.push(format!("{:.2}", row.share()));
        let metric = runs.metric(row).map(|(value, unit)| [format!("{value:.3}"), unit.to_owned()]);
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
        let mut text = match (row.counts.mean(), &row.unit) {
            _ if !row.is_supported => return "<not supported>".to_owned(),
            (None, _) => return "<not counted>".to_owned(),
            (Some(count), Some((scale, _))) => format!("{:.2}", count * scale),
            (Some(count), None) => format!("{count:.0}"),
        };
        if self.groups_digits {
            let whole = text.find('.').unwrap_or(text.len());
            (1..whole).rev().skip(2).step_by(3).for_each(|place| text.insert(place, ','));
        }
        text
    }
}

fn unit(row: &EventTotals) -> &str {
    row.unit.as_ref().map_or("", |(_, unit)| unit)
}
