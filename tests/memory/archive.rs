//! A second scratch folder, with an empty home and none of the originals, is the other machine.

use std::fs;

use skidless_testkit::{Scratch, need, perf_events, run, tool};

use crate::rig::*;

const DATA: &str = "mem report --sort dso,sym,symbol_daddr --format csv";

/// Records the faults of the sharing program, archives them and removes everything else.
/// Gives the archive and what the report was.
fn archived(flags: &str, record: impl Fn(&Scratch) -> Option<()>) -> Option<(Vec<u8>, String)> {
    perf_events()?;
    let scratch = Scratch::default();
    sharing(&scratch, flags)?;
    for step in [
        "--only-keep-debug sharing sharing.debug",
        "--strip-all --add-gnu-debuglink=sharing.debug sharing",
    ] {
        run(scratch.command(tool("objcopy")?).args(step.split(' '))).ok();
    }
    record(&scratch)?;
    let report = skidless(&scratch, DATA).ok().stdout;
    assert!(report.contains(",sharing,main,table[20].key,"), "{report}");
    skidless(&scratch, "archive").says(0, &["perf.data.tar.zst"]);
    Some((fs::read(scratch.path("perf.data.tar.zst")).unwrap(), report))
}

fn with_skidless(scratch: &Scratch) -> Option<()> {
    skidless(scratch, "record -e page-faults -c 1 -d -g ./sharing").ok();
    Some(())
}

/// perf's compressed recordings have no build ids.
fn with_perf(scratch: &Scratch) -> Option<()> {
    scratch.perf("record -o perf.data -z -B -e page-faults -c 1 -d ./sharing").map(drop)
}

fn reads_elsewhere((archive, report): (Vec<u8>, String)) {
    let (elsewhere, temporary) = (Scratch::default(), Scratch::default());
    elsewhere.write("bundle", archive);
    let read = run(elsewhere
        .skidless_command(&format!("{DATA} -i bundle"))
        .env("TMPDIR", temporary.folder()))
    .ok();
    assert_eq!(read.stdout, report);
    assert!(!read.stderr.contains("sharing"), "{}", read.stderr);
    assert_eq!(temporary.folder().read_dir().unwrap().count(), 0);
    assert_eq!(elsewhere.folder().read_dir().unwrap().count(), 1);
    assert!(skidless(&elsewhere, "script -i bundle").ok().stdout.contains(" main"));
    skidless(&elsewhere, "archive bundle").says(1, &["archive already"]);
}

#[test]
fn an_archive_reads_the_same_without_the_originals() {
    reads_elsewhere(need!(archived("-Wl,--build-id", with_skidless)));
}

#[test]
fn so_does_one_of_a_binary_without_a_build_id() {
    reads_elsewhere(need!(archived("-Wl,--build-id=none", with_skidless)));
}

#[test]
fn so_does_one_of_a_recording_without_build_ids() {
    reads_elsewhere(need!(archived("-Wl,--build-id", with_perf)));
}

#[test]
fn archives_are_read_beside_each_other_and_beside_plain_recordings() {
    let (archive, _) = need!(archived("-Wl,--build-id=none", with_skidless));
    let elsewhere = Scratch::default();
    elsewhere.write("bundle", archive);
    need!(sharing(&elsewhere, "-O1"));
    with_skidless(&elsewhere);
    let data = samples(&elsewhere, "report -i bundle -i perf.data -i bundle", "symbol_daddr");
    assert_eq!(data["table[20].key"], 3);
}
