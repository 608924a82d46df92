//! The Firefox Profiler's processed format.

mod tables;

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde_json::{Value, json};
use skidless_analysis::samples::{Detail, Point, Series, distinct_event_names, series};
use skidless_engine::{BinaryId, Error, EventId, Key, Profile};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::EventType;

use super::numbering::Numbering;
use super::{Request, build_id, counts_nanoseconds, findings_of, start_date};
use tables::{CATEGORIES, Tables};

/// The profiler upgrades every older version as it loads it.
const FORMAT_VERSION: u32 = 55;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct ThreadId {
    process_space: u32,
    task: (i32, i32),
    event: EventId,
}

/// One track.
#[derive(Default)]
struct Thread {
    last_comm: Option<Key>,
    times: Vec<u64>,
    stacks: Vec<u32>,
    periods: Vec<u64>,
}

impl Thread {
    fn add(&mut self, point: Point, time: u64) {
        self.last_comm = Some(point.track.comm).filter(|&comm| comm != Key::Absent);
        // The profiler searches the times, so a sample that came late must not break their order.
        self.times.push(time.max(self.times.last().copied().unwrap_or(0)));
        self.stacks.push(point.stack);
        self.periods.push(point.weight.period);
    }
}

pub fn write(request: Request<'_>, out: &mut (dyn Write + Send)) -> Result<Vec<Finding>, Error> {
    let Request { profile, selection, lines } = request;
    let start = profile.time_span().map_or(0, |span| span.0);
    let (mut threads, mut untimed) = (BTreeMap::<ThreadId, Thread>::new(), 0);
    let detail = Detail { lines, ..Detail::as_in_reports(profile) };
    let series = series(profile, selection, detail, |point| {
        let process_space = profile.inputs[point.track.input].process_space;
        let (task, event) = (point.track.task.unwrap_or((-1, -1)), point.track.event);
        untimed += u64::from(point.time.is_none());
        let time = point.time.map_or(untimed * 1_000_000, |time| time.saturating_sub(start));
        threads.entry(ThreadId { process_space, task, event }).or_default().add(point, time);
    })?;
    let mut findings = findings_of(profile, &series.tally);
    if untimed > 0 {
        let message = "samples have no time, so they are drawn a millisecond apart; record with -T";
        findings.push(Finding::new(Kind::FieldNotRecorded, message).counting(untimed));
    }
    let event_names = distinct_event_names(profile);
    let activity = activity_event(profile, threads.keys().map(|id| id.event));
    let document = Document { profile, series: &series, threads: &threads, event_names, activity };
    document.write(&findings, out).map_err(Error::Output)?;
    Ok(findings)
}

/// The event whose periods show how busy a thread was, if one counts time or cycles.
fn activity_event(profile: &Profile, events: impl Iterator<Item = EventId>) -> Option<EventId> {
    let counts_cycles = |event| {
        let attr = &profile.event(event).attr;
        // The upper half names a hybrid CPU's core type.
        attr.kind == EventType::HARDWARE && attr.config as u32 == 0
    };
    let recorded = events.filter(|&event| profile.derivation(event).is_none());
    recorded
        .filter(|&event| {
            profile.event(event).capabilities.counts_cpu_time() || counts_cycles(event)
        })
        .min()
}

fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}

/// Leaves the object open, for members that are too large to be built as values.
fn begin(object: &Value, out: &mut dyn Write) -> io::Result<()> {
    let text = object.to_string();
    out.write_all(&text.as_bytes()[..text.len() - 1])
}

struct Document<'d> {
    profile: &'d Profile,
    series: &'d Series,
    threads: &'d BTreeMap<ThreadId, Thread>,
    event_names: Vec<String>,
    activity: Option<EventId>,
}

impl Document<'_> {
    fn write(&self, findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
        begin(&json!({"meta": self.meta(findings), "pages": [], "counters": []}), out)?;
        out.write_all(b",\"threads\":[")?;
        let first_event = self.threads.keys().next().map(|id| id.event);
        let names_events = self.threads.keys().any(|id| Some(id.event) != first_event);
        let mut libraries = Numbering::default();
        for (index, (&id, thread)) in self.threads.iter().enumerate() {
            out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
            let mut tables = Tables::new(self.profile, self.series, &mut libraries);
            let stacks = Vec::from_iter(thread.stacks.iter().map(|&stack| tables.stack(stack)));
            begin(&tables.finish(self.heading(id, thread, names_events)), out)?;
            self.write_samples(id.event, thread, &stacks, out)?;
        }
        writeln!(out, "],\"libs\":{}}}", json!(libraries.column(|&id| self.library(id))))
    }

    fn meta(&self, findings: &[Finding]) -> Value {
        let features = self.profile.inputs.first().map(|input| &input.metadata.features);
        let category =
            |(name, color)| json!({"name": name, "color": color, "subcategories": ["Other"]});
        let entry = |it: &Finding| json!({"label": it.kind.to_string(), "format": "string", "value": it.to_string()});
        let entries = Vec::from_iter(findings.iter().map(entry));
        let extra = (!entries.is_empty()).then(|| json!({"label": "Findings", "entries": entries}));
        let in_time = self.activity.is_none_or(|event| counts_nanoseconds(self.profile, event));
        let activity_unit = if in_time { "ns" } else { "variable CPU cycles" };
        json!({
            "version": 24,
            "preprocessedProfileVersion": FORMAT_VERSION,
            "product": features.and_then(|it| it.hostname.as_deref()).unwrap_or("skidless"),
            "importedFrom": "skidless",
            "interval": self.interval(),
            "startTime": milliseconds(start_date(self.profile).unwrap_or(0)),
            "sampleUnits": {"time": "ms", "eventDelay": "ms", "threadCPUDelta": activity_unit},
            "processType": 0,
            "stackwalk": 1,
            "symbolicated": true,
            "usesOnlyOneStackType": true,
            "sourceCodeIsNotOnSearchfox": true,
            "categories": CATEGORIES.map(category),
            "markerSchema": [],
            "extra": Vec::from_iter(extra),
        })
    }

    /// The median time between the busiest track's samples, which is how wide each is drawn.
    fn interval(&self) -> f64 {
        let busiest = self.threads.values().max_by_key(|thread| thread.times.len());
        let pairs = busiest.into_iter().flat_map(|thread| thread.times.windows(2));
        let mut gaps = Vec::from_iter(pairs.map(|it| it[1] - it[0]).filter(|&gap| gap > 0));
        gaps.sort_unstable();
        gaps.get(gaps.len() / 2).map_or(1.0, |&gap| milliseconds(gap))
    }

    fn heading(&self, id: ThreadId, thread: &Thread, names_event: bool) -> Value {
        let ThreadId { process_space, task: (pid, tid), event } = id;
        let name_of = |thread: &Thread| {
            thread.last_comm.map_or("[unknown]".into(), |comm| self.profile.show(comm).to_string())
        };
        let of_main = ThreadId { task: (pid, pid), event: EventId(0), ..id };
        let main = self.threads.range(of_main..=ThreadId { event: EventId(u32::MAX), ..of_main });
        let (main_id, main) = main.into_iter().next().unwrap_or((&id, thread));
        // Tracks are told apart by their ids, which may be any text.
        let space = if process_space > 0 { format!(".{process_space}") } else { String::new() };
        let (mut name, mut track) = (name_of(thread), format!("{tid}{space}"));
        if names_event {
            name = format!("{name} ({})", self.event_names[event.0 as usize]);
            track = format!("{track}#{}", event.0 + 1);
        }
        let is_main = pid == tid && *main_id == id;
        json!({
            "name": name,
            // The main thread's track is labelled with this.
            "processName": if is_main { name.clone() } else { name_of(main) },
            "isMainThread": is_main,
            "pid": format!("{pid}{space}"),
            "tid": track,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
        })
    }

    fn write_samples(
        &self,
        event: EventId,
        thread: &Thread,
        stacks: &[Option<usize>],
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let scaled = |all: &[u64]| Vec::from_iter(all.iter().copied().map(milliseconds));
        write!(out, ",\"samples\":{{\"length\":{},\"stack\":", stacks.len())?;
        serde_json::to_writer(&mut *out, stacks)?;
        out.write_all(b",\"time\":")?;
        serde_json::to_writer(&mut *out, &scaled(&thread.times))?;
        if self.activity == Some(event) {
            out.write_all(b",\"threadCPUDelta\":")?;
            serde_json::to_writer(&mut *out, &thread.periods)?;
        }
        if counts_nanoseconds(self.profile, event) {
            out.write_all(b",\"weightType\":\"tracing-ms\",\"weight\":")?;
            serde_json::to_writer(&mut *out, &scaled(&thread.periods))?;
        } else if self.profile.event(event).capabilities.counts_bytes {
            out.write_all(b",\"weightType\":\"bytes\",\"weight\":")?;
            serde_json::to_writer(&mut *out, &thread.periods)?;
        } else {
            out.write_all(b",\"weightType\":\"samples\",\"weight\":")?;
            serde_json::to_writer(&mut *out, &thread.periods)?;
        }
        out.write_all(b"}}")
    }

    fn library(&self, id: BinaryId) -> Value {
        let info = self.profile.binaries.info(id);
        let path = String::from_utf8_lossy(info.path());
        json!({
            "name": info.name, "debugName": info.name, "path": path, "debugPath": path,
            "codeId": build_id(self.profile, id), "breakpadId": "", "arch": null,
        })
    }
}
