//! The public library, against perf and against the command.

#[allow(dead_code, reason = "its `main` prints what is compared here")]
#[path = "../examples/hot_calls.rs"]
mod hot_calls;

use std::path::Path;

use serde_json::Value as Json;
use skidless::{Error, ErrorKind, Field, Filter, Recording, Sample, Value};
use skidless_testkit::{Scratch, corpus, need, perf_6_12, perf_events, run};

const WITH_STACKS: &str = "google+perf_data_converter/perf.data.callgraph-3.8";

fn skidless(scratch: &Scratch, line: &str) -> String {
    run(scratch.command(env!("CARGO_BIN_EXE_skidless")).args(line.split(' '))).ok().stdout
}

fn get(sample: &mut Sample<'_>, name: &str) -> Option<Value> {
    sample.get(&Field::new(name).unwrap())
}

#[test]
fn samples_come_as_in_perf_script() {
    let (perf, corpus, scratch) = (need!(perf_6_12()), need!(corpus()), Scratch::default());
    for name in [WITH_STACKS, "google+perf_data_converter/perf.data.hw_and_sw-3.4"] {
        let flags = "script -f --ns -G -F tid,time,period,ip -i".split(' ');
        let script = run(scratch.command(&perf).args(flags).arg(corpus.join(name))).ok().stdout;
        let mut lines = Vec::new();
        let visit = |sample: &mut Sample<'_>| {
            let tid = get(sample, "tid").unwrap();
            let [time, period, ip] =
                ["time", "period", "ip"].map(|it| get(sample, it).unwrap().as_u64().unwrap());
            let (seconds, rest) = (time / 1_000_000_000, time % 1_000_000_000);
            lines.push(format!("{tid} {seconds}.{rest:09}: {period} {ip:x}"));
        };
        Recording::open(corpus.join(name)).unwrap().samples().for_each(visit).unwrap();
        let squeezed = script.lines().map(|it| Vec::from_iter(it.split_whitespace()).join(" "));
        assert!(lines.len() > 1000);
        assert_eq!(lines, Vec::from_iter(squeezed));
    }
}

#[test]
fn the_example_counts_what_report_does() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/seventy_thirty.c"));
    need!(scratch.build("gcc", "split.c", source, "-O0 -fno-omit-frame-pointer"));
    skidless(&scratch, "record -g -e cpu-clock:u -- ./split 100");
    let filter = r#"dso=="split"&&caller=="work""#;
    let report =
        format!("report --no-children -g none --format json -s caller,sym --where {filter}");
    let rows: Vec<Json> = serde_json::from_str(&skidless(&scratch, &report)).unwrap();
    let call = |row: &Json| {
        let name = |key: &str| row[key].as_str().unwrap().to_owned();
        ((name("caller"), name("sym")), row["period"].as_u64().unwrap())
    };
    let read = hot_calls::calls(scratch.path("perf.data").to_str().unwrap(), Some(filter)).unwrap();
    assert_eq!(Vec::from_iter(read.into_values()), [rows.iter().map(call).collect()]);
    assert!(rows.iter().any(|row| row["sym"] == "seventy"));
}

fn kinds(path: &Path, field: &str) -> Vec<String> {
    let recording = Recording::open(path).unwrap();
    let findings = recording.samples().for_each(|sample| drop(get(sample, field))).unwrap();
    findings.iter().map(|finding| finding.kind().to_owned()).collect()
}

#[test]
fn findings_are_about_the_file_and_what_was_asked() {
    let (path, scratch) = (need!(corpus()).join(WITH_STACKS), Scratch::default());
    assert_eq!(kinds(&path, "period"), [""; 0]);
    assert_eq!(kinds(&path, "weight"), ["field-not-recorded"]);
    assert!(kinds(&path, "sym").contains(&"missing-binary".into()));
    let half = scratch.write("half.data", &std::fs::read(path).unwrap()[..300_000]);
    assert!(kinds(&half, "period").contains(&"truncated".into()));
}

#[test]
fn filters_combine_and_a_visitors_error_ends_the_reading() {
    let recording = Recording::open(need!(corpus()).join(WITH_STACKS)).unwrap();
    let [above, below] = ["cpu > 0", "cpu < 2"].map(|text| Filter::new(text).unwrap());
    let mut cpus = Vec::new();
    let stopped = recording.samples().filter(&above).filter(&below).try_for_each(|sample| {
        cpus.push(get(sample, "cpu"));
        if cpus.len() == 20 { Field::new("enough").map(drop) } else { Ok(()) }
    });
    assert_eq!(stopped.unwrap_err().kind(), ErrorKind::UnknownField);
    assert_eq!(cpus, vec![Some(Value::Unsigned(1)); 20]);
}

#[test]
fn mistakes_say_what_is_wrong() {
    let scratch = Scratch::default();
    let says = |error: Error, kind, phrase| {
        assert!(error.kind() == kind && error.to_string().contains(phrase), "{error:?}");
    };
    says(Recording::open(scratch.path("none")).unwrap_err(), ErrorKind::Read, "cannot open");
    says(Recording::open(scratch.write("text", "hi")).unwrap_err(), ErrorKind::Read, "cannot read");
    says(Field::new("wieght").unwrap_err(), ErrorKind::UnknownField, "did you mean `weight`");
    says(Filter::new("cpu >").unwrap_err(), ErrorKind::InvalidFilter, "^");
}

/// Users may rely on these, so losing one would break them.
const _: () = {
    const fn is_shareable<T: Send + Sync + 'static>() {}
    is_shareable::<(Recording, Field, Filter, Value, skidless::Stack, skidless::Finding, Error)>();
};
