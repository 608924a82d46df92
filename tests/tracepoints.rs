//! The fields of tracepoints: in a made recording, in a program whose calls are known, and against perf.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use skidless::{Field, Recording};
use skidless_perfdata::SampleFields;
use skidless_testkit::made::{Made, in_process};
use skidless_testkit::{Scratch, need, perf_6_12, perf_events, run, tool};

const MOUNT: &str =
    "mountpoint -q /sys/kernel/tracing || mount -t tracefs tracefs /sys/kernel/tracing";

/// `level` is a number in one tracepoint, and text in the other.
fn made() -> Scratch {
    let knock = r#"
        field:pid_t pid; offset:0; size:4; signed:1;
        field:short level; offset:4; size:2; signed:1;
        field:u16 door; offset:6; size:2; signed:0;
        field:u32 taps[2]; offset:8; size:8; signed:0;
        field:__data_loc char[] comm; offset:16; size:4; signed:0;
print fmt: "door=%s", __print_symbolic(REC->door, { 1, "OPEN" }, { 2, "SHUT" })"#;
    let mut made = Made::new(&["door:knock", "door:ring"]);
    made.as_tracepoints(&[knock, "field:char level[4]; offset:0; size:4; signed:0;"]);
    let sample = |raw: &[&[u8]]| SampleFields { raw: raw.concat(), ..in_process(1, 0x1000) };
    let taps = [3, 0, 0, 0, 4, 0, 0, 0];
    made.add(
        0,
        2,
        sample(&[
            &[9, 0, 0, 0],
            &(-5i16).to_le_bytes(),
            &[1, 0],
            &taps,
            &[20, 0, 4, 0],
            b"ann\0\0\0\0\0",
        ]),
    );
    made.add(
        0,
        1,
        sample(&[&[8, 0, 0, 0], &[6, 0], &[7, 0], &[0; 8], &[20, 0, 4, 0], b"\x1b[m\0\0\0\0\0"]),
    );
    made.add(1, 1, sample(&[b"loud"]));
    let scratch = Scratch::default();
    made.write(&scratch);
    scratch
}

/// Each row's values of `keys`, and then its samples.
fn rows(scratch: &Scratch, keys: &str, flags: &str) -> Value {
    let report =
        scratch.skidless(&format!("report --format json --sort {keys} {flags}")).ok().json();
    let row = |row: &Value| {
        Value::from_iter(keys.split(',').chain(["samples"]).map(|key| row[key].clone()))
    };
    report.as_array().unwrap().iter().map(row).collect()
}

#[test]
fn each_shape_is_a_sort_key_and_our_own_names_come_first() {
    let scratch = made();
    assert_eq!(
        rows(
            &scratch,
            "pid,trace.pid,level,door,door/raw,taps,taps[1],door:knock.comm,ring.level",
            ""
        ),
        json!([
            [1, 9, -5, "OPEN", 1, "{0x3,0x4}", 4, "ann", null, 2],
            [1, 8, 6, 7, 7, "{0x0,0x0}", 0, "\x1b[m", null, 1],
            [1, null, "loud", null, null, null, null, null, "loud", 1],
        ])
    );
    let whole = "pid=9 level=-5 door=OPEN taps={0x3,0x4} comm=ann";
    assert_eq!(rows(&scratch, "trace", "")[0], json!([whole, 2]));
    for line in ["report --sort trace", "script -F trace", "script -F trace.comm,level"] {
        let text = scratch.skidless(line).ok().stdout;
        assert!(text.contains("ann") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn filters_take_numbers_names_and_text() {
    let scratch = made();
    for (expression, samples) in [
        ("level < 0", 2),
        ("level == \"loud\"", 1),
        ("door == \"OPEN\" && door == 1", 2),
        ("door != 1", 1),
        ("taps[0] + taps[1] == 7", 2),
        ("trace.comm ~ \"a*\" && trace.comm != comm", 2),
        ("!has(door)", 1),
    ] {
        let checked = scratch.skidless(&format!("check --format json --where '{expression}'"));
        assert_eq!(checked.ok().json()["samples"], samples, "{expression}");
    }
    scratch.skidless("report --where 'pid == 9'").says(0, &["for that, write trace.pid"]);
    assert!(!scratch.skidless("report --where 'trace.pid == 9'").ok().stderr.contains("trace.pid"));
    scratch.skidless("report --sort levl").says(2, &["did you mean `level`"]);
    scratch.skidless("report --where 'trace.comm > 1'").says(2, &["is text"]);
    scratch.skidless("report --where 'trace.absent > 1'").says(0, &["was not recorded"]);
}

#[test]
fn the_library_reads_them() {
    let scratch = made();
    let recording = Recording::open(scratch.path("perf.data")).unwrap();
    let fields = [recording.field("door").unwrap(), Field::new("trace.comm").unwrap()];
    let mut seen = Vec::new();
    let samples = recording.samples().filter(&recording.filter("level < 0").unwrap());
    samples
        .for_each(|sample| {
            seen.push(fields.each_ref().map(|it| sample.get(it).unwrap().to_string()))
        })
        .unwrap();
    assert_eq!(seen, [["OPEN", "ann"]; 2]);
}

#[test]
fn duckdb_reads_them() {
    let (scratch, python) = (made(), need!(tool("pyspark")).with_file_name("python3"));
    scratch.skidless("export --to parquet -o samples.parquet").ok();
    let query = "SELECT trace['level']::INT, trace_text['level'], trace['door']::INT, \
                 trace_text['door'], trace['taps[1]']::INT FROM 'samples.parquet' ORDER BY time";
    let program = "import duckdb, json, sys; print(json.dumps(duckdb.sql(sys.argv[1]).fetchall()))";
    let open = json!([-5, null, 1, "OPEN", 4]);
    assert_eq!(
        run(scratch.command(python).args(["-c", program, query])).ok().json(),
        json!([open, open, [6, null, 7, null, 0], [null, "loud", null, null, null]])
    );
}

/// `./writes` writes 1 to 10 bytes in a child, and sleeps.
fn with_writer() -> Option<Scratch> {
    perf_events()?;
    let scratch = Scratch::default();
    scratch.build("gcc", "writes.c", include_str!("programs/writes.c"), "-O1")?;
    Some(scratch)
}

#[test]
fn the_kernel_and_the_recorder_filter_alike() {
    let scratch = need!(with_writer());
    let script = format!(
        "{MOUNT}; write=syscalls:sys_enter_write
        skidless record -o kernel -e $write --filter 'count > 5' --filter 'count != 7' -e syscalls:sys_enter_fchmodat ./writes
        skidless record -o own -e $write --where 'count > 5 && count != 7' ./writes
        skidless stat -x , -o counts -e $write --filter 'count > 5' -e $write -e $write --filter 'count < 2' ./writes"
    );
    need!(scratch.in_private_mounts(&script)).ok();
    for file in ["kernel", "own"] {
        let flags = format!("-i {file} --event syscalls:sys_enter_write");
        assert_eq!(rows(&scratch, "count", &flags), json!([[6, 1], [8, 1], [9, 1], [10, 1]]));
    }
    assert_eq!(rows(&scratch, "dfd", "-i kernel --where 'dfd < 0'"), json!([[-100, 1]]));
    let counts = String::from_utf8(scratch.read("counts")).unwrap();
    assert_eq!(
        Vec::from_iter(counts.lines().filter_map(|it| it.split(',').next())),
        ["5", "10", "1"]
    );
    for (flags, phrase) in [
        ("stat -e syscalls:sys_enter_write --filter 'cont > 5'", "the kernel refuses the filter"),
        ("record -e syscalls:sys_enter_write --filter 'count >'", "the kernel refuses the filter"),
        ("record -e syscalls:sys_enter_write --where 'cont > 5'", "did you mean `count`"),
        ("record -e cpu-clock --filter 'count > 5'", "no tracepoint"),
        ("stat --filter 'count > 5' -e syscalls:sys_enter_write", "follows no -e"),
    ] {
        need!(scratch.in_private_mounts(&format!("{MOUNT}; skidless {flags} true")))
            .says(2, &[phrase]);
    }
}

#[test]
fn rows_are_perfs() {
    let (scratch, perf) = (need!(with_writer()), need!(perf_6_12()));
    need!(
        scratch
            .in_private_mounts(&format!("{MOUNT}; skidless record -e sched:sched_switch ./writes"))
    )
    .ok();
    for key in ["prev_state", "prev_comm", "sched:sched_switch.prev_pid", "next_prio"] {
        let theirs = scratch.run(&perf, &format!("report --stdio -q -n --sort {key}")).ok().stdout;
        let theirs = BTreeMap::from_iter(theirs.lines().filter_map(|line| {
            let [_, samples, value] =
                line.split_whitespace().collect::<Vec<_>>().try_into().ok()?;
            Some((value.to_owned(), samples.to_owned()))
        }));
        let ours = rows(&scratch, key, "");
        let entry = |row: &Value| (row[0].to_string().replace('"', ""), row[1].to_string());
        assert!(!theirs.is_empty());
        assert_eq!(
            BTreeMap::from_iter(ours.as_array().unwrap().iter().map(entry)),
            theirs,
            "{key}"
        );
    }
}
