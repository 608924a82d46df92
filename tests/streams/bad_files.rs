//! Files that no recorder wrote cause no crash, hang or runaway, and their text stays text.

use skidless_perfdata::{Misc, RecordType, SampleType, encode_record};
use skidless_testkit::{need, run, tool};

use crate::made::{CODE, Made, fields};
use crate::rig::Rig;

#[test]
fn what_is_no_recording_is_refused_at_once() {
    let rig = Rig::default();
    rig.shell(": > empty; echo some other text > text; gzip < text > packed; mkdir folder").ok();
    rig.skidless("report -i empty").says(1, &["empty"]);
    rig.skidless("report -i folder").says(1, &["cannot open"]);
    for input in ["text", "packed", "/dev/zero"] {
        rig.skidless(&format!("report -i {input}")).says(1, &["not a perf.data file"]);
    }
}

/// Runs `report` with room for 400 MB on disk, far below what a bomb holds.
fn assert_refused(rig: &Rig, input: &str, phrase: &str) {
    rig.shell(&format!("ulimit -f 800000; skidless report -i {input}")).says(1, &[phrase]);
}

#[test]
fn bombs_in_wrappers_are_refused() {
    let rig = Rig::default();
    Made::of_program("app", [1]).save_as_pipe(&rig, "start");
    for packer in ["gzip", "xz", "zstd"] {
        need!(tool(packer));
        let pack = format!("{packer} < start > head; head -c 8M /dev/zero | {packer} > zeros");
        rig.shell(&pack).ok();
        rig.write("bomb", [rig.read("head"), rig.read("zeros").repeat(1000)].concat());
        assert_refused(&rig, "bomb", "expands to over");
    }
}

#[test]
fn a_bomb_in_compressed_records_is_refused() {
    let (rig, mut made) = (Rig::default(), Made::new(&[("clock", SampleType::empty())]));
    for _ in 0..4 {
        encode_record(RecordType(40), Misc::default(), &mut made.records, |out| {
            out.extend([0; 65_000])
        });
    }
    let mut made = made.compressed();
    made.records = made.records.repeat(30_000);
    made.save(&rig, "bomb");
    assert_refused(&rig, "bomb", "expands to over");
}

#[test]
fn windows_beyond_any_preset_are_refused() {
    let rig = Rig::default();
    need!(tool("xz").and(tool("zstd")));
    Made::of_program("app", [1]).save(&rig, "in");
    for packer in ["xz --lzma2=preset=0,dict=192M", "zstd --long=28"] {
        rig.shell(&format!("cat in | {packer} > packed")).ok();
        assert_refused(&rig, "packed", "window of over 128 MiB");
    }
    rig.shell("cat in | zstd --long=27 | skidless report -i -").ok();
}

#[test]
fn a_mapped_fifo_or_device_is_not_read() {
    let rig = Rig::default();
    rig.shell("mkfifo fifo").ok();
    for path in [rig.path("fifo").to_str().unwrap(), "/dev/urandom"] {
        let mut made = Made::of_program("app", []);
        made.map(7, CODE, path);
        made.sample(0, fields(1));
        made.save(&rig, "in");
        let words = format!("60 {} report -i in", env!("CARGO_BIN_EXE_skidless"));
        run(&mut rig.call("timeout", &words)).says(0, &["no names for", path]);
    }
}

#[test]
fn names_cannot_steer_a_terminal_or_a_spreadsheet() {
    let (rig, name) = (Rig::default(), "=1+1\x1b[2J\r\x07\u{9b}");
    let mut made = Made::new(&[(name, SampleType::empty())]);
    made.start(name);
    made.identify(&format!("/bin/{name}"), &[1; 20]);
    made.sample(0, fields(1));
    made.save(&rig, "in");
    let mut other = made.clone();
    other.features.build_ids[0].id[0] = 2;
    other.save(&rig, "other");
    let tables = ["report", "check", "split -o parts"];
    let others = ["script --show-mmap-events --show-task-events", "merge other -o out"];
    for command in tables.into_iter().chain(others) {
        let shown = rig.skidless(&format!("{command} -i in")).ok();
        let text = shown.stdout + &shown.stderr;
        assert!(text.contains("=1+1"), "{command}: {text}");
        assert!(!text.contains(|it: char| it.is_control() && it != '\n'), "{command}: {text:?}");
    }
    for command in tables {
        let csv = rig.skidless(&format!("{command} -i in --format csv")).ok().stdout;
        let is_formula = |cell: &str| cell.trim_start_matches('"').starts_with('=');
        assert!(csv.contains("=1+1") && !csv.split([',', '\n']).any(is_formula), "{csv}");
    }
}

/// Overwrites a few places with values that tend to break sizes and offsets.
fn mutate(file: &mut [u8], seed: u64) {
    let mut state = seed;
    let mut below = |limit: usize| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    for _ in 0..=below(4) {
        let value = [0, 1, 8, 0xffff, 1 << 31, 1 << 63, u64::MAX, below(256) as u64][below(8)];
        let (place, width) = (8 + below(file.len() - 16) / 2 * 2, [1, 2, 4, 8][below(4)]);
        file[place..][..width].copy_from_slice(&value.to_le_bytes()[..width]);
    }
}

#[test]
fn mutated_files_give_results_or_errors() {
    let (rig, made) = (Rig::default(), Made::of_two_events(6));
    let originals = [
        made.save(&rig, "whole"),
        made.save_as_pipe(&rig, "in"),
        made.compressed().save(&rig, "in"),
    ];
    let commands = ["script", "report", "check", "split -o parts", "merge whole -o out"];
    for seed in 0..300 {
        let mut file = originals[seed % 3].clone();
        mutate(&mut file, seed as u64);
        rig.write("in", file);
        let command = commands[seed % 5];
        let ended = rig.skidless(&format!("{command} -i in"));
        assert!(matches!(ended.status, Some(0 | 1)), "seed {seed}, {command}: {}", ended.stderr);
        if command.starts_with("merge") && ended.status == Some(0) {
            rig.skidless("check -i out").ok();
        }
    }
}

#[test]
fn samples_that_a_late_attr_leaves_without_an_event_are_counted() {
    let rig = Rig::default();
    let described = |id| {
        let mut made = Made::new(&[("clock", SampleType::IDENTIFIER)]);
        made.events[0].ids = vec![id];
        made
    };
    let (mut first, second) = (described(7), described(8));
    (1..=3).for_each(|time| first.sample(0, fields(time)));
    first.events[0].ids = vec![9];
    first.save_as_pipe(&rig, "first");
    second.save_as_pipe(&rig, "second");
    rig.write("both", [&rig.read("first")[..], &rig.read("second")[16..]].concat());
    rig.skidless("check -i both").says(1, &[]);
    rig.skidless("report -i both").says(0, &["skipped 3 samples"]);
}
