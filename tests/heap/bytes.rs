//! The events `alloc-bytes` and `live-bytes`.

use std::collections::BTreeMap;

use skidless_testkit::{items, number, perf_6_12, text, tool};

use crate::rig::{Program, assert_near};

const MEGABYTE: u64 = 1 << 20;

fn family() -> Option<Program> {
    let program = Program::build("cc", "family.c", "-O1 -fno-builtin -w -pthread")?;
    program.scratch.skidless("record --heap ./family").says(7, &["alloc-bytes, live-bytes"]);
    Some(program)
}

#[test]
fn every_way_to_allocate_is_counted_at_its_line_and_what_is_not_freed_is_live() {
    let Some(program) = family() else { return };
    let kept = [("leaked", 2_400_000), ("posix_memalign", 700_000), ("child", 50 * MEGABYTE)];
    let freed = [
        ("freed", 4_000_000),
        ("calloc", 300_000),
        ("realloc", 5_000_000),
        ("aligned_alloc", 512_000),
        ("memalign", 900_000),
        ("strdup", 2_000_000),
        ("thread", 20_000_000),
    ];
    let (allocated, live) = (program.bytes("alloc-bytes"), program.bytes("live-bytes"));
    assert_near(
        &allocated,
        &[&kept[..], &freed, &[("mmap", 8 * MEGABYTE), ("reserved", 0)]].concat(),
    );
    assert_near(
        &live,
        &[&kept[..], &freed.map(|it| (it.0, 0)), &[("mmap", 6 * MEGABYTE)]].concat(),
    );
    assert_eq!(
        program.table("userline", "period", "--event alloc-bytes")["strdup"],
        allocated["strdup"]
    );
}

#[test]
fn perf_reads_the_file_and_rewritten_ones_keep_their_sites() {
    let Some(program) = family() else { return };
    let (scratch, bytes) = (&program.scratch, program.bytes("alloc-bytes"));
    scratch.skidless("filter -o filtered.data --where 'period > 0'").ok();
    scratch.skidless("merge -o merged.data perf.data filtered.data").ok();
    scratch.skidless("archive -o archive.tar").ok();
    scratch.shell("skidless split -o parts && rm -r family .debug").ok();
    let in_file = |inputs: &str| program.bytes(&format!("alloc-bytes -i {inputs}"));
    assert_eq!(in_file("archive.tar"), bytes);
    scratch.run("cc", "family.c -o family -g -O1 -fno-builtin -w -pthread").ok();
    assert_eq!(in_file("filtered.data"), bytes);
    assert_eq!(in_file("merged.data")["leaked"], 2 * bytes["leaked"]);
    scratch.shell("skidless merge -o joined.data parts/*").ok();
    assert_eq!(in_file("joined.data"), bytes);

    let Some(perf) = perf_6_12() else { return };
    let script = scratch.run(perf, "script -G -F event,period").ok();
    let periods = script.stdout.lines().filter_map(|it| it.trim().strip_suffix("alloc-bytes:"));
    let total: u64 = periods.map(|it| it.trim().parse::<u64>().unwrap()).sum();
    assert_eq!((total, &*script.stderr), (bytes.values().sum(), ""));
}

#[test]
fn the_bytes_of_cpp_containers_agree_with_dhat_without_frame_pointers() {
    let flags = "-O2 -gdwarf-4 -fomit-frame-pointer";
    let Some(program) = Program::build("c++", "containers.cpp", flags) else { return };
    let Some(valgrind) = tool("valgrind") else { return };
    let scratch = &program.scratch;
    scratch.run(valgrind, "--tool=dhat --read-inline-info=yes --num-callers=40 --dhat-out-file=dhat.json ./containers").ok();
    let dhat: serde_json::Value = serde_json::from_slice(&scratch.read("dhat.json")).unwrap();
    let mut exact = BTreeMap::<String, u64>::new();
    for point in items(&dhat["pps"]) {
        let mut frames =
            items(&point["fs"]).iter().map(|it| text(&dhat["ftbl"][number(it) as usize]));
        let line = frames
            .find_map(|it| Some(it[it.find("(containers.cpp:")? + 1..it.len() - 1].to_owned()));
        *exact.entry(program.name_of(&line.unwrap_or_default())).or_default() +=
            number(&point["tb"]);
    }
    scratch.skidless("record --heap ./containers").ok();
    let sites = ["first", "second", "map", "string"];
    assert_near(&program.bytes("alloc-bytes"), &sites.map(|site| (site, exact[site])));

    let folded = scratch.skidless("export --to folded --event alloc-bytes").ok().stdout;
    assert!(
        folded.lines().any(|it| it.contains("_start;") && it.contains(";main;grow_second")),
        "{folded}"
    );
    assert!(scratch.skidless("report").ok().stdout.contains(" bytes"));
}

#[test]
fn rust_has_the_users_lines_with_and_without_optimisation() {
    for flags in ["-O", ""] {
        let Some(program) = Program::build("rustc", "growth.rs", flags) else { return };
        program.scratch.skidless("record --heap ./growth").ok();
        let doubled = (2..=10).map(|power| 8 << power).sum::<u64>();
        let expected = [("push", 200 * doubled), ("box", 200 * 1024 * 32), ("zeros", 2_000_000)];
        assert_near(&program.bytes("alloc-bytes"), &expected);
    }
}
