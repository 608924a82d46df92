//! Waits that perf and simpleperf recorded.

use skidless_perfdata::{Callchain, Misc, SampleFields, SampleType};
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Scratch, cells, need};

use crate::rig::Times;

const MILLISECOND: u64 = 1_000_000;

fn expect(times: Times, expected: &[(&str, u64)]) {
    let expected = expected.iter().map(|&(name, time)| (name.to_owned(), time * MILLISECOND));
    assert_eq!(times.0, expected.collect());
}

/// Until 6.15 perf writes sums with a made-up time. Later ones keep each sample in a raw payload.
#[test]
fn both_layouts_of_perfs_offcpu_time() {
    for is_raw in [false, true] {
        let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock", "offcpu-time"]));
        made.events[1].attr.config = 10;
        made.map(Misc::USER, 1, 0x1000, "/app");
        made.add(0, 4, SampleFields { period: MILLISECOND, ..in_kernel("root;a") });
        let (period, callchain) = (30 * MILLISECOND, vec![Callchain::USER, 0x1010, 0x1020]);
        let sample = if is_raw {
            made.events[1].attr.sample_type ^= SampleType::CALLCHAIN | SampleType::RAW;
            let words = [&[1 << 32 | 1, period, 3], &callchain[..], &[0]].concat();
            let raw = words.into_iter().flat_map(u64::to_le_bytes).collect();
            SampleFields { pid: 99, raw, ..in_kernel("root") }
        } else {
            made.time = u64::MAX << 32;
            SampleFields {
                misc: Misc::USER,
                pid: 1,
                ip: 0x1010,
                period,
                callchain,
                ..Default::default()
            }
        };
        made.add(1, 2, sample);
        made.write(&scratch);
        let times = Times::reported(&scratch, "tid,state,dso", "--event wall-time");
        expect(times, &[("1 blocked app", 60), ("1 running [kernel.kallsyms]", 4)]);
        assert_eq!(cells(&scratch.json("waits")["waits"][0], "period,count"), "60000000 null");
        expect(Times::reported(&scratch, "tid", "--event cpu-clock --time 0%-40%"), &[("1", 2)]);
        scratch.skidless("report --html page.html").ok();
    }
}

fn with_sched_switch() -> Made {
    let mut made = Made::new(&["sched:sched_switch"]);
    made.as_tracepoints(&["\tfield:long prev_state;\toffset:0;\tsize:8;\tsigned:1;\n\
                           \tfield:pid_t next_pid;\toffset:8;\tsize:4;\tsigned:1;\n"]);
    made
}

#[test]
fn sched_switch_of_a_whole_cpu() {
    let (scratch, mut made) = (Scratch::default(), with_sched_switch());
    let mut switch = |pid, stack, state: u64, next: u64, milliseconds: u64| {
        let raw = [state, next].map(u64::to_le_bytes).concat();
        made.add(0, 1, SampleFields { pid, raw, ..in_kernel(stack) });
        made.time += (milliseconds - 1) * MILLISECOND;
    };
    switch(1, "root;a", 1, 2, 10);
    switch(2, "root;b", 256, 1, 5);
    switch(1, "root;leaf", 2, 2, 20);
    switch(2, "root;b", 0, 1, 1);
    made.write(&scratch);
    let flags = "--kallsyms kallsyms --event offcpu-time";
    let expected = [("a blocked", 10), ("b runnable", 5), ("leaf blocked", 20)];
    let mut times = Times::reported(&scratch, "sym,state", flags);
    times.0.retain(|_, time| *time > 0);
    expect(times, &expected);
    assert_eq!(
        cells(&scratch.json("waits --kallsyms kallsyms")["waits"][0], "function,count,longest_ns"),
        "leaf 1 20000000"
    );
    scratch.skidless("filter --event offcpu-time -o waits.data").ok();
    expect(Times::reported(&scratch, "tid", "-i waits.data"), &[("1", 30), ("2", 5)]);
}

#[test]
fn a_wait_without_a_recorded_end_is_left_out_and_said_to_be() {
    let (scratch, mut made) = (Scratch::default(), with_sched_switch());
    made.add(
        0,
        3,
        SampleFields { raw: [1u64, 0].map(u64::to_le_bytes).concat(), ..in_kernel("root") },
    );
    made.write(&scratch);
    scratch.skidless("report --event offcpu-time").says(0, &["lacks 3 waits", "--switch-events"]);
}

#[test]
fn simpleperfs_trace_offcpu_has_the_time_between_its_switches() {
    let file = "GrapheneOS+platform_system_extras/perf_with_trace_offcpu_v2.data";
    let scratch = need!(Scratch::with_recording(file));
    let text =
        scratch.skidless("script -G --show-switch-events --ns -F tid,time,event").ok().stdout;
    let mut expected = std::collections::BTreeMap::<String, u64>::new();
    let (mut sampled, mut left) =
        (std::collections::BTreeSet::new(), std::collections::BTreeMap::new());
    let mut last = 0;
    for line in text.lines() {
        let words = Vec::from_iter(line.split_whitespace());
        let (tid, time) = (words[0], words[1].replace(['.', ':'], "").parse::<u64>().unwrap());
        last = time;
        if line.contains("tracepoint") {
            sampled.insert(tid);
        } else if line.contains(" OUT") && sampled.remove(tid) {
            left.insert(tid, time);
        } else if let Some(since) = left.remove(tid).filter(|_| line.contains(" IN")) {
            *expected.entry(tid.into()).or_default() += time - since;
        }
    }
    left.into_iter()
        .for_each(|(tid, since)| *expected.entry(tid.into()).or_default() += last - since);
    let rows = scratch.rows("report --sort tid");
    let waits = Vec::from_iter(rows.into_iter().filter(|it| it["event"] == "offcpu-time"));
    assert!(expected.len() > 3);
    assert_eq!(Times::of(&waits, "tid").0, expected);
    scratch.skidless("waits").ok();
}
