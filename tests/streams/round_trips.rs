//! `repair`, and `split` then `merge`, keep every sample of real recordings.

use std::path::{Path, PathBuf};

use skidless_engine::{Options, Profile};
use skidless_perfdata::SampleType;
use skidless_testkit::{corpus, need, perf_6_12, run, tool};

use crate::rig::{Rig, lines, sorted};

/// perf reads the same samples from the repaired file, from the parts, and from the merged parts.
fn assert_round_trips(rig: &Rig, perf: &Path, input: &str) -> Vec<String> {
    rig.skidless(&format!("repair -i {input} -o repaired")).ok();
    let samples = sorted(rig.samples_by(perf, "repaired"));
    let original = rig.check(input);
    assert_eq!(original["samples"], samples.len(), "{input}");
    if !samples.is_empty() {
        let parts = rig.split(input);
        let of_parts = parts.iter().flat_map(|part| rig.samples_by(perf, part));
        assert!(sorted(of_parts.collect()) == samples, "the parts of {input} differ");
        rig.skidless(&format!("merge {} -o merged", parts.join(" "))).ok();
        assert!(sorted(rig.samples_by(perf, "merged")) == samples, "{input} differs once merged");
        assert_eq!(rig.check("merged")["lost"], original["lost"], "{input}");
    }
    samples
}

fn recordings(corpus: &Path) -> Vec<PathBuf> {
    let entries =
        |folder: &Path| folder.read_dir().into_iter().flatten().map(|it| it.unwrap().path());
    let is_recording = |path: &PathBuf| {
        std::fs::read(path).is_ok_and(|it| it.starts_with(b"PERF") || it.starts_with(b"2ELIFREP"))
    };
    let mut all: Vec<_> =
        entries(corpus).flat_map(|it| entries(&it)).filter(is_recording).collect();
    all.sort();
    assert!(!all.is_empty());
    all
}

/// Links each recording into the rig, and gives the links' names.
fn link_corpus(rig: &Rig, corpus: &Path) -> Vec<String> {
    let link = |(number, path): (usize, PathBuf)| {
        let name = format!("{number}-{}", path.file_name().unwrap().display());
        std::os::unix::fs::symlink(&path, rig.path(&name)).unwrap();
        name
    };
    recordings(corpus).into_iter().enumerate().map(link).collect()
}

/// perf cannot read the names that other recorders give their events.
fn without_event(samples: &[String]) -> Vec<String> {
    let words = |line: &String| {
        line.split(' ').filter(|it| !it.ends_with(':') || it.contains('.')).collect()
    };
    sorted(samples.iter().map(words).collect())
}

#[test]
fn every_corpus_file_survives() {
    let (rig, perf, corpus) = (Rig::default(), need!(perf_6_12()), need!(corpus()));
    for input in link_corpus(&rig, &corpus) {
        let samples = assert_round_trips(&rig, &perf, &input);
        if let Ok(original) = rig.try_samples_by(&perf, &input) {
            assert!(without_event(&original) == without_event(&samples), "{input} has changed");
        }
    }
}

#[test]
fn the_whole_corpus_merges_into_one_file_that_old_and_new_perf_read() {
    let (rig, corpus) = (Rig::default(), need!(corpus()));
    let mut inputs = link_corpus(&rig, &corpus);
    // One header cannot describe the registers of every machine.
    inputs.retain(|name| {
        let profile = Profile::open(&[rig.path(name)], Options::default()).unwrap();
        let registers = SampleType::REGS_USER | SampleType::REGS_INTR;
        !name.contains("ibs-") && !profile.attrs().any(|it| it.sample_type.intersects(registers))
    });
    rig.skidless(&format!("merge {} -o all", inputs.join(" "))).ok();
    let (together, merged) = (rig.check(&inputs.join(" -i ")), rig.check("all"));
    assert_eq!((&merged["samples"], &merged["lost"]), (&together["samples"], &together["lost"]));
    let table = |input: &str| {
        let words = format!("report -i {input} --symfs none --no-children --sort ip --format csv");
        let periods = |line: &str| line.rsplit(',').nth(2)?.parse::<u64>().ok();
        rig.skidless(&words).ok().stdout.lines().filter_map(periods).sum::<u64>()
    };
    assert_eq!(table("all"), table(&inputs.join(" -i ")));
    for perf in [need!(perf_6_12()), need!(tool("perf"))] {
        let script = run(&mut rig.call(perf, "script -i all --symfs none -G -F tid,time,ip")).ok();
        assert_eq!(merged["samples"], script.stdout.lines().count());
    }
}

#[test]
fn live_recordings_keep_their_stacks_and_names() {
    for flags in [
        "-e cpu-clock/call-graph=fp/u,page-faults/period=1/u -z",
        "-e {cpu-clock,task-clock,page-faults}:Su",
        "-e cpu-clock:u,task-clock:u -F 200 --call-graph dwarf,65528",
    ] {
        let rig = Rig::default();
        let perf = need!(rig.record(&format!("{flags} -o live")));
        assert!(!assert_round_trips(&rig, &perf, "live").is_empty());
        let stacks = |input: &str| {
            let words =
                format!("script -i {input} --no-inline -F tid,time,event,period,ip,sym,dso");
            sorted(lines(&run(&mut rig.call(&perf, &words)).ok().stdout))
        };
        let original = stacks("live");
        assert!(stacks("repaired") == original && stacks("merged") == original, "{flags}");
    }
}
