//! A program without its symbols.

use skidless_testkit::{Scratch, need, perf_events};

use crate::rig::{json, skidless};

/// `first` takes `unnamed` page faults, and only `second`, which takes `named`, is exported.
fn recorded(unnamed: u32, named: u32) -> Option<Scratch> {
    perf_events()?;
    let (scratch, source) = (Scratch::default(), include_str!("../programs/faults.c"));
    scratch.write("exported", "{ second; };");
    scratch.build("gcc", "faults.c", source, "-O0 -s -Wl,--dynamic-list=exported")?;
    // The ring holds them all, so none is lost on a busy machine.
    let record = format!("record -e page-faults:u -c 1 -m 128 -- ./faults {unnamed} {named}");
    skidless(&scratch, &record).ok();
    Some(scratch)
}

fn unnamed_samples(scratch: &Scratch, flags: &str) -> u64 {
    let verdict = json(scratch, &format!("check {flags}"));
    let mut findings = verdict["findings"].as_array().unwrap().iter();
    let own = findings.find(|it| it["message"].as_str().unwrap().contains("faults is stripped"));
    assert_eq!(own.unwrap()["kind"], "stripped-binary");
    own.unwrap()["count"].as_u64().unwrap()
}

#[test]
fn a_large_share_without_names_is_a_warning_wherever_names_are_shown() {
    let scratch = need!(recorded(6000, 0));
    for command in ["report", "report --html page.html", "diff perf.data perf.data"] {
        skidless(&scratch, command).says(0, &["faults is stripped, so about", "debug file"]);
    }
    assert!(!skidless(&scratch, "report --sort dso").ok().stderr.contains("stripped"));
    let count = unnamed_samples(&scratch, "--jobs 1");
    assert!(count.abs_diff(6000) < 50, "{count}");
    assert_eq!(unnamed_samples(&scratch, "--jobs 3"), count);
}

#[test]
fn samples_in_exported_functions_do_not_count() {
    let scratch = need!(recorded(100, 2000));
    assert!(!skidless(&scratch, "report").ok().stderr.contains("stripped"));
    // The program's start takes a few faults too.
    assert!((100..120).contains(&unnamed_samples(&scratch, "")));
}
