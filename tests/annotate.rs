//! `annotate`, on a program whose hot instruction is known, and beside perf.

use std::collections::BTreeMap;
use std::fs::File;
use std::time::{Duration, SystemTime};

use serde_json::Value;
use skidless_perfdata::*;
use skidless_testkit::{Scratch, need, perf_6_12, perf_events, run, skidless, skip, tool};

const SOURCE: &str = include_str!("programs/divide.c");

fn listing(scratch: &Scratch, arguments: &str) -> Vec<Value> {
    let output = skidless(scratch, &format!("annotate {arguments} --format json")).ok();
    serde_json::from_str(&output.stdout).unwrap()
}

fn greatest<'v>(rows: &'v [Value], column: &str) -> &'v Value {
    rows.iter().max_by_key(|row| row[column].as_f64().unwrap_or(0.0) as u64).unwrap()
}

fn recorded(flags: &str, events: &str) -> Option<Scratch> {
    if !cfg!(target_arch = "x86_64") {
        return skip("it looks for x86 instructions");
    }
    perf_events()?;
    let scratch = Scratch::default();
    scratch.build("gcc", "divide.c", SOURCE, &format!("-O1 {flags}"))?;
    skidless(&scratch, &format!("record {events} ./divide")).ok();
    Some(scratch)
}

#[test]
fn the_division_is_marked_although_its_samples_skid() {
    let scratch = need!(recorded("-g", "-e cpu-clock:u"));
    let rows = listing(&scratch, "divide");
    let cause = greatest(&rows, "likely_cause_percent");
    assert!(cause["instruction"].as_str().unwrap().starts_with("div "), "{cause}");
    assert!(cause["source"].as_str().unwrap().ends_with("// the division"));

    let text = skidless(&scratch, "annotate --stdio").says(0, &["not precise"]).stdout;
    assert!(text.starts_with("# divide in divide\n"), "{text}");
    let line = |part: &str| text.lines().find(|it| it.contains(part)).expect(part);
    assert!(line(" div ").contains("<- likely cause") && line(" div ").contains('│'), "{text}");
    assert!(line(" jne ").contains("└─") && line("┌>").contains("  "), "{text}");
    assert!(line("(%rip)").ends_with("# divisor"), "{text}");

    let intel = skidless(&scratch, "annotate -s divide -M intel --no-source").ok().stdout;
    assert!(intel.contains("qword ptr") && !intel.contains("the division"), "{intel}");
    let summary = skidless(&scratch, "annotate divide -l").ok().stdout;
    assert!(summary.lines().nth(3).unwrap().contains("divide.c:"), "{summary}");
}

#[test]
fn instructions_have_the_samples_that_perf_gives_them() {
    let (scratch, perf) = (need!(recorded("-g", "-e cpu-clock:u")), need!(perf_6_12()));
    need!(tool("objdump"));
    let arguments = "annotate --stdio -n --no-source divide".split(' ');
    let text = run(scratch.command(perf).args(arguments)).ok().stdout;
    let parse = |line: &str| {
        let mut cells = line.split(':').map(str::trim);
        let samples = cells.next()?.parse::<u64>().ok()?;
        Some((format!("{:#x}", u64::from_str_radix(cells.next()?, 16).ok()?), samples))
    };
    let theirs: BTreeMap<String, u64> = text.lines().filter_map(parse).collect();
    let own =
        |row: &Value| (row["address"].as_str().unwrap().into(), row["samples"].as_u64().unwrap());
    let ours: BTreeMap<String, u64> = listing(&scratch, "divide").iter().map(own).collect();
    assert!(ours.values().sum::<u64>() > 50);
    assert_eq!(ours, theirs, "{text}");
}

#[test]
fn events_stand_side_by_side_and_exact_ones_are_not_marked() {
    let scratch = need!(recorded("-g", "-e cpu-clock/period=50000/u -e page-faults/period=1/u"));
    let mut rows = listing(&scratch, "touch");
    rows.retain(|row| row["event"].as_str().unwrap().starts_with("page-faults"));
    let store = greatest(&rows, "samples");
    assert!(store["source"].as_str().unwrap().ends_with("// the store"));
    assert_eq!(store["percent"], 100.0);
    assert!(rows.iter().all(|row| row["likely_cause_percent"].is_null()));
    let output = skidless(&scratch, "annotate").ok();
    assert!(!output.stderr.contains("page-faults"), "{}", output.stderr);
    assert!(output.stdout.contains("# touch in") && output.stdout.contains("# divide in"));
}

#[test]
fn what_is_missing_or_newer_is_named() {
    let scratch = need!(recorded("-g", "-e cpu-clock:u --no-buildid-cache"));
    assert!(!skidless(&scratch, "annotate divide").ok().stderr.contains("newer"));
    skidless(&scratch, "annotate divid").says(1, &["did you mean \"divide\""]);
    let source = File::options().append(true).open(scratch.path("divide.c")).unwrap();
    source.set_modified(SystemTime::now() + Duration::from_secs(5)).unwrap();
    skidless(&scratch, "annotate divide").says(0, &["divide.c is newer than the binary"]);

    std::fs::remove_file(scratch.path("divide.c")).unwrap();
    let text = skidless(&scratch, "annotate divide").says(0, &["divide.c was not found"]).stdout;
    assert!(text.contains("divide.c:10") && text.contains(" div "), "{text}");

    run(scratch.command(need!(tool("strip"))).args(["-g", "divide"])).ok();
    skidless(&scratch, "annotate divide").says(0, &["build it with -g"]);
    run(scratch.command("strip").arg("divide")).ok();
    skidless(&scratch, "annotate").says(0, &["divide is stripped"]);
    assert!(listing(&scratch, "")[0]["instruction"].is_string());

    std::fs::remove_file(scratch.path("divide")).unwrap();
    skidless(&scratch, "annotate").says(0, &["only addresses", "--symfs"]);
    skidless(&scratch, "annotate divide").says(1, &["was not found", "no function named"]);
}

/// A recording of an arm64 program, whatever the host, with ten samples on each instruction of `function`,
/// and a hundred more on the one with the number `hot`.
fn sample_arm64_code(scratch: &Scratch, function: &str, hot: Option<u64>) -> Option<u64> {
    let path = scratch.build("aarch64-linux-gnu-gcc", "divide.c", SOURCE, "-O1 -g")?;
    let path = path.as_os_str().as_encoded_bytes();
    let binary = skidless_binary::Finder::new(Default::default()).user(path, None, None).unwrap();
    let symbol = binary.symbol(binary.symbols_named(function)[0]);

    let attr = Attr { sample_type: SampleType::IP | SampleType::TID, ..Attr::default() };
    let (identity, mut records) = (FileIdentity::PathOnly, Vec::new());
    let (pid, tid, start, len) = (1, 1, 0x10000, 0x10000);
    let mmap =
        Mmap { pid, tid, start, len, file_offset: 0, identity, protection: 0, flags: 0, path };
    SideBand::Mmap(mmap).encode(Misc::USER, &Trailer::default(), &attr, &mut records);
    let more = hot.into_iter().flat_map(|number| [number; 100]);
    for number in (0..symbol.size / 4 * 10).map(|index| index / 10).chain(more) {
        let ip = start + symbol.start.0 + 4 * number;
        SampleFields { misc: Misc::USER, ip, pid, tid, ..Default::default() }
            .encode(&attr, &mut records);
    }
    let events = [Event { attr, ids: vec![1], name: None }];
    let mut writer =
        Writer::file(File::create(scratch.path("perf.data")).unwrap(), &events).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&events, &Features::default()).unwrap();
    Some(symbol.size / 4)
}

#[test]
fn arm64_code_is_listed_with_its_causes_and_without_types() {
    let scratch = Scratch::default();
    let instructions = need!(sample_arm64_code(&scratch, "touch", None));
    let rows = listing(&scratch, "touch");
    assert!(rows.len() as u64 == instructions && rows.iter().all(|row| row["samples"] == 10));
    let is_store = |it: &Value| it["instruction"].as_str().unwrap().starts_with("strb ");
    let store = rows.iter().position(is_store).unwrap();
    need!(sample_arm64_code(&scratch, "touch", Some(store as u64 + 1)));
    let rows = listing(&scratch, "touch");
    assert_eq!(rows[store]["srcline"], "divide.c:16");
    assert!(rows[store]["likely_cause_percent"].as_f64() >= Some(40.0), "{rows:?}");
    let text = skidless(&scratch, "annotate").ok().stdout;
    assert!(text.lines().any(|it| it.contains("└─") && it.contains(" b.")), "{text}");

    let types = skidless(&scratch, "report --sort type --format json").ok().stdout;
    let types: Vec<Value> = serde_json::from_str(&types).unwrap();
    assert!(types.len() == 1 && types[0]["type"].is_null(), "{types:?}");
}

#[test]
fn other_architectures_get_source_lines() {
    const MACHINE_OFFSET: usize = 18;
    const RISC_V: u8 = 243;
    let scratch = Scratch::default();
    let instructions = need!(sample_arm64_code(&scratch, "touch", None));
    let mut program = std::fs::read(scratch.path("divide")).unwrap();
    program[MACHINE_OFFSET] = RISC_V;
    scratch.write("divide", program);
    // Without a build id, a program that is newer than the recording counts as replaced.
    scratch.write("perf.data", std::fs::read(scratch.path("perf.data")).unwrap());

    let rows = listing(&scratch, "touch");
    let samples = rows.iter().map(|row| row["samples"].as_u64().unwrap());
    assert_eq!(samples.sum::<u64>(), instructions * 10);
    let store = rows.iter().find(|row| row["srcline"] == "divide.c:16").unwrap();
    assert!(store["samples"].as_u64() > Some(0) && store["instruction"].is_null());
    assert!(skidless(&scratch, "annotate").ok().stdout.contains("pages[at] = 1;"));
}

#[test]
fn only_code_that_can_have_lines_is_said_to_lack_them() {
    let scratch = Scratch::default();
    scratch.write("bare.c", "int bare(void) { return 0; }");
    let source = "#include <unistd.h>\nint bare(void); int main() { return getpid() + bare(); }";
    for (flag, is_said) in [("-g0", true), ("-g", false)] {
        run(scratch.command(need!(tool("gcc"))).args([flag, "-c", "bare.c"])).ok();
        let path = need!(scratch.build("gcc", "app.c", source, "-g bare.o"));
        let finder = skidless_binary::Finder::new(Default::default());
        let binary = finder.user(path.as_os_str().as_encoded_bytes(), None, None).unwrap();
        let mut made = skidless_testkit::made::Made::new(&["cpu-clock"]);
        for name in ["main", "getpid@plt", "bare"] {
            let start = binary.symbol(binary.symbols_named(name)[0]).start.0;
            made.map(Misc::USER, 1, start & !0xfff, path.to_str().unwrap());
            made.add(0, 10, skidless_testkit::made::in_process(1, start));
        }
        made.write(&scratch);
        let said = skidless(&scratch, "annotate").ok().stderr;
        assert_eq!(said.matches("no source lines").count(), usize::from(is_said), "{said}");
        assert_eq!(said.contains("no source lines for bare in app"), is_said);
    }
}
