//! Parallelism, shares of wall time, and the command lines that a build is read by.

use skidless_perfdata::{Misc, SampleFields};
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Scratch, need, perf_events, tool};

use crate::rig::{Times, record};

#[test]
fn a_serial_phase_stands_out() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cpu-clock"]));
    let sample = |pid, stack| SampleFields { pid, period: 1200, ..in_kernel(stack) };
    (1..=4).for_each(|pid| made.switch(Misc::default(), pid));
    (1..=4).for_each(|pid| made.add(0, 10, sample(pid, "root;a")));
    made.switch(Misc::SWITCH_OUT, 2);
    made.switch(Misc::SWITCH_OUT | Misc::SWITCH_PREEMPTED, 3);
    made.add(0, 4, sample(4, "root;leaf"));
    made.switch(Misc::SWITCH_OUT, 4);
    made.add(0, 10, sample(1, "root;b"));
    made.write(&scratch);
    for jobs in [1, 3] {
        let flags = format!("--kallsyms kallsyms --latency --jobs {jobs}");
        let times = Times::reported(&scratch, "sym,parallelism", &flags);
        let expected = [("a 4", 12_000), ("b 1", 12_000), ("leaf 2", 2400)];
        assert_eq!(times.0, expected.map(|(name, time)| (name.into(), time)).into());
    }
    Made::new(&["cpu-clock"]).write(&scratch);
    scratch.skidless("report --latency").says(1, &["record with --latency"]);
}

#[test]
fn a_build_is_read_by_its_command_lines() {
    need!(perf_events().and(tool("make")));
    let scratch = Scratch::default();
    let source = "#include <stdlib.h>\n#include <time.h>\nint main(int count, char **words) { \
                  while (clock() < 1000 * atoi(words[1])) for (volatile int i = 0; i < 99999; i++); }";
    need!(scratch.build("gcc", "burn.c", source, ""));
    let rules = "link: a b\n\t./burn 300 $@\na b: short\n\t./burn 300 $@\n\
                 short:\n\tfor n in `seq 40`; do ./burn 8 step $$n; done\n";
    scratch.write("Makefile", rules);
    for flags in ["", "--latency", "--off-cpu"] {
        record(&scratch, &format!("-e cpu-clock {flags} make -j2"));
        let rows = scratch.rows("report --event cpu-clock --sort cmdline,ppid");
        let parent = |words| rows.iter().find(|it| it["cmdline"] == words).map(|it| &it["ppid"]);
        let make =
            scratch.rows("report --sort pid,cmdline --where comm==\"make\"&&cmdline~\"make*\"");
        assert_eq!(parent("./burn 300 a"), parent("./burn 300 link"), "{rows:#?}");
        // Without --off-cpu, make may have no sample.
        let is_makes_child = make.iter().any(|it| Some(&it["pid"]) == parent("./burn 300 a"));
        assert!(is_makes_child || flags != "--off-cpu", "{rows:#?}");
        // These live for 8 ms. How many are missed depends on how busy the machine is.
        let steps = rows.iter().filter(|it| it["cmdline"].to_string().contains(" step "));
        assert!(steps.count() >= 5, "{rows:#?}");
    }
    // Nothing runs beside the link, so its CPU time is all wall time.
    let [cpu, wall] = ["", "--latency"]
        .map(|it| Times::reported(&scratch, "cmdline", &format!("--event cpu-clock {it}")));
    wall.is_near("./burn 300 link", cpu.get("./burn 300 link"), 3);
    // With the time in which nothing ran, the shares add up to the run.
    let elapsed = Times::reported(&scratch, "event", "--event wall-time --latency").total();
    let root = Times::reported(&scratch, "tid", "--event wall-time");
    let longest = root.0.iter().max_by_key(|it| it.1).unwrap().0;
    root.is_near(longest, elapsed, 10);
}
