//! The flags that choose samples.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use anyhow::Context;
use skidless_analysis::findings;
use skidless_engine::filter::Filter;
use skidless_engine::{CannotChoose, Chosen, Defaults, Definition};
use skidless_engine::{Field, Formats, Input, Profile, Selection, TimeSpan};
use skidless_perfdata::SampleType;

use super::expression::{Expression, Named};
use crate::failure::usage;

/// perf's commands disagree on the short flags for these, so each command adds its own with
/// `mut_arg`.
#[derive(clap::Args)]
#[command(next_help_heading = "Selection")]
pub struct SelectionArgs {
    /// Only these thread names; file://PATH reads a list with one on each line
    #[arg(long, value_name = "NAMES")]
    comms: Vec<String>,
    /// Only these binaries, by name or path
    #[arg(long, value_name = "NAMES")]
    dsos: Vec<String>,
    /// Only these functions
    #[arg(long, value_name = "NAMES")]
    symbols: Vec<String>,
    /// Only these processes
    #[arg(long, value_name = "PIDS", value_delimiter = ',')]
    pid: Vec<i32>,
    /// Only these threads
    #[arg(long, value_name = "TIDS", value_delimiter = ',')]
    tid: Vec<i32>,
    /// Only these CPUs, as in 0,2-3
    #[arg(long, value_name = "CPUS", value_delimiter = ',', value_parser = cpu_range)]
    cpu: Vec<RangeInclusive<u32>>,
    /// Only this time: START,END in seconds, or shares such as 0%-10% and 10%/2 (the second tenth)
    #[arg(long, value_name = "SPANS")]
    time: Option<String>,
    /// Only samples for which this holds, as in 'weight > 200 && dso == "libc.so.6"'
    #[arg(long = "where", value_name = "EXPR", value_parser = Expression, allow_hyphen_values = true)]
    filter: Vec<Filter>,
    /// Only these events: recorded ones, wall-time, or pseudo events such as ibs_op:LOAD, F201 and 'ibs_op:*'
    #[arg(long, value_name = "EVENTS")]
    event: Vec<String>,
    /// An event of your own, made of the samples for which EXPR holds
    #[arg(long, value_name = "NAME=EXPR", value_parser = Named)]
    define: Vec<Definition>,
    /// Add the periods of the samples that are left out to the next that is kept
    #[arg(long)]
    accumulate_period: bool,
    /// Give shares of wall time, by dividing each sample among the threads that were running
    #[arg(long, conflicts_with = "accumulate_period")]
    latency: bool,
}

impl SelectionArgs {
    /// Gives a flag the short form that it has in `perf report`.
    pub fn as_in_report(flag: clap::Arg) -> clap::Arg {
        let shorts = [("comms", 'c'), ("dsos", 'd'), ("symbols", 'S'), ("cpu", 'C')];
        match shorts.iter().find(|(name, _)| flag.get_id() == name) {
            Some(&(_, short)) => flag.short(short),
            None => flag,
        }
    }

    pub fn chooses_events(&self) -> bool {
        !self.event.is_empty() || !self.define.is_empty() || self.latency || self.accumulate_period
    }

    /// For a command that records these processes, and then has no need to select them.
    pub fn take_pids(&mut self) -> Vec<i32> {
        std::mem::take(&mut self.pid)
    }

    /// Adds the pseudo events that are asked for to the profile's events, so call it first.
    pub fn selection(&self, profile: &Profile) -> anyhow::Result<Selection> {
        let selection = self.select(profile, Defaults::Waits)?;
        Ok(Selection { by_measured_time: profile.measure_accesses()?, ..selection })
    }

    /// For a command that lists samples, and so shows none twice unless it is asked to.
    pub fn selection_to_list(&self, profile: &Profile) -> anyhow::Result<Selection> {
        self.select(profile, Defaults::PseudoEvents)
    }

    /// For a command that is about the recorded events, even if pseudo events were their purpose.
    pub fn selection_as_recorded(&self, profile: &Profile) -> anyhow::Result<Selection> {
        let why = "this command needs each sample's own period; leave out --latency";
        anyhow::ensure!(!self.latency, usage(why));
        self.select(profile, Defaults::Recorded)
    }

    /// Chooses the events, and warns of what the recording cannot answer.
    fn events(
        &self,
        profile: &Profile,
        formats: &Formats,
        defaults: Defaults,
    ) -> anyhow::Result<Chosen> {
        let mut names = BTreeSet::new();
        if let Some(Definition { name, .. }) = self.define.iter().find(|it| !names.insert(&it.name))
        {
            return Err(usage(format!("--define gives {name:?} twice; rename one")));
        }
        let compile = |Definition { name, filter }: &Definition| {
            let filter = Filter::parse_with(filter.text(), formats);
            let filter = filter.map_err(|mistake| usage(format!("--define {name}: {mistake}")))?;
            Ok(Definition { name: name.clone(), filter })
        };
        let defined = self.define.iter().map(compile).collect::<anyhow::Result<Vec<_>>>()?;
        let chosen = match profile.choose_events(&self.event, &defined, defaults) {
            Err(mistake @ CannotChoose::Name(_)) => return Err(usage(mistake)),
            other => other?,
        };
        let filters = self.filter.iter().chain(self.define.iter().map(|it| &it.filter));
        let mut findings = Vec::from_iter(filters.flat_map(|it| findings::of_filter(profile, it)));
        findings.extend(findings::unavailable(&chosen.unavailable));
        if !findings.is_empty() {
            super::warn(&findings);
        }
        Ok(chosen)
    }

    fn select(&self, profile: &Profile, defaults: Defaults) -> anyhow::Result<Selection> {
        let numbers = |ids: &[i32]| ids.iter().map(i32::to_string).collect();
        let formats = Formats::of([profile]);
        let filter = Filter::all(&self.filter, &formats)
            .map_err(|mistake| usage(format!("--where: {mistake}")))?;
        let Chosen { events, only_wall_time, .. } = self.events(profile, &formats, defaults)?;
        let mut selection = Selection {
            cpus: self.cpu.clone(),
            filter,
            events,
            only_wall_time,
            latency: self.latency,
            accumulate: self.accumulate_period,
            ..Selection::default()
        };
        for (field, values) in [
            ("pid", numbers(&self.pid)),
            ("tid", numbers(&self.tid)),
            ("comm", names(&self.comms)?),
            ("dso", names(&self.dsos)?),
            ("sym", names(&self.symbols)?),
        ] {
            if !values.is_empty() {
                selection.lists.push((Field::named(field)?, values));
            }
        }
        let lacks_switches = self.latency && !profile.inputs.iter().all(Input::has_switches);
        anyhow::ensure!(
            !lacks_switches,
            "--latency needs the records of context switches; record with --latency"
        );
        if !self.cpu.is_empty() {
            require(profile, SampleType::CPU, "--cpu needs each sample's CPU", "--sample-cpu")?;
        }
        if let Some(spans) = &self.time {
            require(profile, SampleType::TIME, "--time needs each sample's time", "-T")?;
            selection.times = time_spans(spans, profile.time_span().unwrap_or_default())
                .ok_or_else(|| {
                    usage(format!(
                        "--time {spans:?} is not a span; give START,END in seconds, 0%-10% or 10%/2"
                    ))
                })?;
        }
        Ok(selection)
    }
}

/// Samples without the field would all be left out, or in, for no reason of their own.
fn require(profile: &Profile, field: SampleType, need: &str, flag: &str) -> anyhow::Result<()> {
    let mut sampled = profile.events().iter().filter(|event| event.samples > 0);
    match sampled.find(|event| !event.attr.sample_type.contains(field)) {
        Some(event) => anyhow::bail!("{need}, which {:?} lacks; record with {flag}", event.name),
        None => Ok(()),
    }
}

/// C++ names hold commas, so only those outside brackets separate.
pub fn split_names(list: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    list.split(move |character| {
        depth = match character {
            '<' | '(' => depth + 1,
            '>' | ')' => depth.saturating_sub(1),
            _ => depth,
        };
        character == ',' && depth == 0
    })
}

/// The names in these lists, and in the files that they name.
pub fn names(lists: &[String]) -> anyhow::Result<Vec<String>> {
    let mut names = Vec::new();
    for list in lists {
        // The plain split too, for a name such as `operator<`.
        for name in split_names(list).chain(list.split(',')) {
            let Some(path) = name.strip_prefix("file://") else {
                names.push(name.to_owned());
                continue;
            };
            let text = std::fs::read_to_string(path).with_context(|| {
                format!("cannot read the names in {path:?}, which must be UTF-8 text")
            })?;
            let lines = text.trim_start_matches('\u{feff}').split(['\n', '\r']).map(str::trim);
            let before = names.len();
            names.extend(lines.filter(|line| !line.is_empty()).map(str::to_owned));
            anyhow::ensure!(names.len() > before, "{path:?} lists no names; put one on each line");
        }
    }
    Ok(names)
}

fn cpu_range(text: &str) -> Result<RangeInclusive<u32>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok().zip(last.parse().ok()).map(|(first, last)| first..=last);
    range.filter(|it| !it.is_empty()).ok_or("give CPU numbers or rising ranges, as in 0,2-3")
}

fn time_spans(text: &str, whole: (u64, u64)) -> Option<Vec<TimeSpan>> {
    let spans: Option<Vec<_>> = if text.contains('%') {
        text.split(',').map(|span| share_of(span.trim(), whole)).collect()
    } else {
        text.split_whitespace().map(absolute_span).collect()
    };
    spans.filter(|spans| !spans.is_empty())
}

fn absolute_span(text: &str) -> Option<TimeSpan> {
    let (start, end) = text.split_once(',').unwrap_or((text, ""));
    let bound = |text: &str, open| if text.is_empty() { Some(open) } else { nanoseconds(text) };
    Some(bound(start, 0)?..=bound(end, u64::MAX)?).filter(|span| !span.is_empty())
}

fn nanoseconds(seconds: &str) -> Option<u64> {
    let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, ""));
    (fraction.len() <= 9).then(|| format!("{whole}{fraction:0<9}").parse().ok())?
}

fn share_of(text: &str, (first, last): (u64, u64)) -> Option<TimeSpan> {
    let percent = |text: &str| text.strip_suffix('%')?.parse::<f64>().ok();
    let (from, to) = match (text.split_once('/'), text.split_once('-')) {
        (Some((size, number)), _) => {
            let (size, number) = (percent(size)?, f64::from(number.parse::<u32>().ok()?));
            (size * (number - 1.0), size * number)
        }
        (None, Some((from, to))) => (percent(from)?, percent(to)?),
        (None, None) => (0.0, percent(text)?),
    };
    let at = |percent: f64| {
        first.saturating_add(((last - first) as f64 * percent / 100.0).round() as u64)
    };
    // Neighbouring slices share no sample, and the last one has the last sample.
    let end = if to >= 100.0 { last } else { at(to).saturating_sub(1) };
    (0.0 <= from && from < to && to <= 100.0).then(|| at(from)..=end)
}
