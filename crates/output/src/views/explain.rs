//! `explain`: where the time went, and its few largest causes.

mod page;

use skidless_analysis::explain::{self, Basis, Cause, Explanation, Kind, Lack};
use skidless_analysis::findings;
use skidless_engine::{Profile, STANDARD_INPUT, Selection, Value};
use skidless_findings::{Finding, Kind as FindingKind};

use super::cause_words::{self, Pointer};
use super::view::{Error, Request, View};
use crate::document::{Block, Cell, Document, Format, Table};

pub const VIEW: View = View {
    name: "Causes",
    about: "the causes of the time, the costliest first",
    command: "explain",
    has_own_flags: true,
    keys: "",
    is_of_recorded_events: true,
    suits: explain::suits,
    document: |request| document(request, USUAL_PERCENT),
};

/// Smaller causes are left out, unless the user chooses.
pub const USUAL_PERCENT: f64 = 3.0;
/// What one screen has room for, and what the other forms hold.
const MOST_ON_SCREEN: usize = 4;
const MOST_CAUSES: usize = 20;
const OF_BURSTS: [FindingKind; 3] =
    [FindingKind::FewBursts, FindingKind::UnsampledTime, FindingKind::ShortBursts];

/// `least_percent` does not apply to the first cause, and is of the time without waits for a CPU.
pub fn document(request: Request<'_>, least_percent: f64) -> Result<Document<'_>, Error> {
    let Request { profile, selection, format, .. } = request;
    let Some((mut explanation, tally)) = explain::explain(profile, selection)? else {
        let why = "the recording has no samples to divide; record a longer run with \
                   `skidless explain -- COMMAND`";
        return Err(Error::Unsuited(why.into()));
    };
    let least = (explanation.whole - explanation.runnable) as f64 * least_percent / 100.0;
    let large = explanation.causes.partition_point(|it| it.time as f64 >= least);
    explanation.causes.truncate(large.clamp(1, MOST_CAUSES));
    let mut document = Document { findings: findings::of(profile, &tally), ..Document::default() };
    // The timer measures every share, and a cause says so itself if the bursts missed its code.
    document.findings.retain(|it| !OF_BURSTS.contains(&it.kind));
    if explanation.causes.is_empty() {
        let finding =
            Finding::new(FindingKind::NoSamples, "there are too few samples to name a cause");
        document.findings.push(finding.remedy("record for longer, or select more"));
    }
    let words = Words { profile, selection, explanation: &explanation };
    if format.is_data() {
        document.push(words.table(format));
        return Ok(document);
    }
    if format == Format::Page {
        words.for_page(&mut document);
        return Ok(document);
    }
    let (title, kinds) = words.summary();
    document.heading(title, kinds);
    let most = if format == Format::Text { MOST_ON_SCREEN } else { MOST_CAUSES };
    explanation.causes.iter().take(most).for_each(|it| document.push(words.facts(it)));
    let smaller = explanation.causes.len().checked_sub(most).filter(|&it| it > 0);
    let smaller =
        smaller.map(|count| format!("--format json, the browser and the page list {count} more."));
    let notes = Vec::from_iter(smaller.into_iter().chain(words.lacks()));
    document.blocks.extend((!notes.is_empty()).then_some(Block::Text(notes)));
    Ok(document)
}

/// The flags that choose the same samples.
fn selection_flags(Selection { times, cpus, filter, lists, .. }: &Selection) -> Vec<String> {
    let seconds = |time: &u64| format!("{}.{:09}", time / 1_000_000_000, time % 1_000_000_000);
    let times = times.iter().map(|it| format!("{},{}", seconds(it.start()), seconds(it.end())));
    let times = Some(Vec::from_iter(times).join(" ")).filter(|it| !it.is_empty());
    let lists = lists.iter().flat_map(|(field, values)| {
        let flag = match &*field.name {
            "comm" => "comms",
            "dso" => "dsos",
            "sym" => "symbols",
            same => same,
        };
        std::collections::BTreeSet::from_iter(values)
            .into_iter()
            .map(move |it| format!("--{flag}={it}"))
    });
    let flags = times.map(|it| format!("--time={it}")).into_iter();
    let flags = flags.chain(cpus.iter().map(|it| format!("--cpu={}-{}", it.start(), it.end())));
    flags.chain(filter.iter().map(|it| format!("--where={}", it.text()))).chain(lists).collect()
}

struct Words<'e, 'a> {
    profile: &'a Profile,
    selection: &'e Selection,
    explanation: &'e Explanation<'a>,
}

impl<'a> Words<'_, 'a> {
    fn percent(&self, time: u64) -> f64 {
        100.0 * time as f64 / self.explanation.whole.max(1) as f64
    }

    /// As CSV and JSON spell it, and as people read it.
    fn basis(&self) -> (&'static str, String) {
        let (name, words) = match self.explanation.basis {
            Basis::Wall => ("wall-time", "wall time"),
            Basis::Running => ("running-time", "wall time in which a thread ran"),
            Basis::Threads => ("thread-time", "threads' time"),
            Basis::Cpu => ("cpu-time", "CPU time"),
            Basis::Latency => ("latency", "cycles of the sampled accesses"),
            Basis::Events(id) => ("events", &*format!("events {}", self.profile.event(id).name)),
        };
        let is_whole = selection_flags(self.selection).is_empty();
        (name, if is_whole { words.into() } else { format!("selected {words}") })
    }

    fn summary(&self) -> (String, Option<String>) {
        let Explanation { whole, runnable, blocked, basis, .. } = *self.explanation;
        let list = |parts: &mut dyn Iterator<Item = (u64, &str)>| {
            let parts =
                parts.map(|(time, what)| (self.percent(time), what)).filter(|it| it.0 >= 0.5);
            Vec::from_iter(parts.map(|(percent, what)| format!("{percent:.0}% {what}"))).join(", ")
        };
        let states = [
            (whole.saturating_sub(runnable).saturating_sub(blocked), "running"),
            (blocked, "blocked"),
            (runnable, "waiting for a CPU or for the profiler"),
        ];
        let seconds = format!("{:.2} s of {}", whole as f64 / 1e9, self.basis().1);
        let first = match basis {
            Basis::Wall | Basis::Threads => format!("{seconds}: {}", list(&mut states.into_iter())),
            Basis::Events(_) => format!("Shares are of the {}, which are not time", self.basis().1),
            _ if basis.is_time() && self.profile.timer_event().is_some() => seconds,
            _ => format!("Shares are of the {}", self.basis().1),
        };
        let kinds = list(&mut self.kinds());
        (first, (!kinds.is_empty()).then(|| format!("By kind: {kinds}")))
    }

    /// The time of each kind, with its name for people.
    fn kinds(&self) -> impl Iterator<Item = (u64, &'static str)> {
        let kinds = self.explanation.kinds.iter().map(|&(kind, time)| match kind {
            Kind::MispredictedBranch if self.is_estimated() => {
                (time, "mispredicted-branch (an estimate)")
            }
            _ => (time, kind.name()),
        });
        kinds.chain([(self.explanation.in_recorder, "in --heap itself")]).filter(|it| it.0 > 0)
    }

    fn is_estimated(&self) -> bool {
        self.profile.capabilities().any(|it| it.comes_in_bursts())
    }

    fn lacks(&self) -> Option<String> {
        let hidden = |lack: &Lack| match lack {
            Lack::Stacks => "callers",
            Lack::Waits => "waits and locks",
            Lack::Accesses => "most cache misses and all sharing",
            Lack::Branches => "mispredicted branches",
            Lack::Calls => "costly arguments",
        };
        let all = Vec::from_iter(self.explanation.lacks.iter().map(hidden));
        (!all.is_empty()).then(|| {
            format!(
                "This recording cannot show: {}. `skidless explain -- COMMAND` records stacks and \
                 waits, and on x86-64 also accesses, branches and arguments.",
                all.join("; ")
            )
        })
    }

    /// It reads the same recordings, and a shell takes each name in it as one word.
    fn command(&self, cause: &Cause<'_>) -> String {
        let Pointer { command, arguments, .. } = cause_words::pointer(cause, self.profile);
        let paths = self.profile.inputs.iter().map(|it| it.path.to_string_lossy().into_owned());
        let paths = Vec::from_iter(paths);
        let is_implied =
            matches!(&paths[..], [only] if only == "perf.data" || only == STANDARD_INPUT);
        let inputs = paths.into_iter().filter(|_| !is_implied).flat_map(|path| ["-i".into(), path]);
        let words = Vec::from_iter(
            arguments.into_iter().chain(selection_flags(self.selection)).chain(inputs),
        );
        let quoted = words.iter().filter_map(|word| match word.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => {
                Some(format!("{flag}={}", shlex::try_quote(value).ok()?))
            }
            _ if word.bytes().all(|it| it.is_ascii_lowercase() || b"-,_".contains(&it)) => {
                Some(word.clone())
            }
            _ => Some(shlex::try_quote(word).ok()?.into_owned()),
        });
        Vec::from_iter(["skidless".into(), command.into()].into_iter().chain(quoted)).join(" ")
    }

    fn facts(&self, cause: &Cause<'a>) -> Block<'a> {
        let known = |word, value: &Value<'_>| match value {
            Value::Absent => String::new(),
            name => format!(
                " {word} {}",
                crate::escape::fold(&name.to_string(), cause_words::LONGEST_NAME)
            ),
        };
        let [low, high] = cause.bounds.map(|it| self.percent(it));
        let title = format!(
            "{}{}{} ({:.0} to {:.0}% of the {})",
            cause.evidence.kind().name(),
            known("in", &cause.function),
            known("at", &cause.line),
            low.floor(),
            high.ceil().min(100.0),
            self.basis().1,
        );
        let facts = Table::of(Format::Text, [cause])
            .shown(&format!("{:3.0}%", self.percent(cause.time)), |_| title.clone())
            .shown("Why", cause_words::evidence)
            .shown("Try", cause_words::advice)
            .shown("More", |it| Cell::Figure(self.command(it)))
            .finish();
        Block::Facts(facts)
    }

    fn table(&self, format: Format) -> Table<'a> {
        let bound = |cause: &Cause<'_>, end: usize| {
            Cell::Percent(self.percent(cause.bounds[end]).min(100.0))
        };
        Table::of(format, &self.explanation.causes)
            .data("kind", |it| it.evidence.kind().name())
            .data("percent", |it| Cell::Percent(self.percent(it.time)))
            .data("percent_low", |it| bound(it, 0))
            .data("percent_high", |it| bound(it, 1))
            .data("shares_of", |_| self.basis().0)
            .data("sym", |it| it.function.clone())
            .data("userline", |it| it.line.clone())
            .data("data", |it| cause_words::data(&it.evidence))
            .data("alloc_site", |it| cause_words::allocation_site(&it.evidence).clone())
            .data("evidence", cause_words::evidence)
            .data("advice", |it| cause_words::advice(it))
            .data("command", |it| self.command(it))
            .finish()
    }
}
