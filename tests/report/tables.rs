use skidless_perfdata::{Misc, SampleFields, SideBand, Task};
use skidless_testkit::made::{Made, in_kernel, in_process};
use skidless_testkit::{Scratch, run};

use crate::rig::{column, counts, samples, skidless};

/// Ten samples, one a millisecond from 1.000 s.
fn stacks() -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.name(Misc::USER, 1, "one");
    made.add(0, 5, in_kernel("root;a;leaf"));
    made.add(0, 2, SampleFields { cpu: 1, ..in_kernel("root;b;leaf") });
    made.add(0, 2, in_kernel("root;a;b;a"));
    made.add(0, 1, SampleFields { pid: 2, ..in_kernel("root") });
    made.write(&scratch);
    scratch
}

const NAMES: &str = "--kallsyms kallsyms";

#[test]
fn children_count_a_recursive_function_once() {
    let scratch = stacks();
    assert_eq!(samples(&scratch, "sym", NAMES), counts([("leaf", 7), ("a", 2), ("root", 1)]));
    let total = counts([("root", 10), ("a", 7), ("leaf", 7), ("b", 4)]);
    assert_eq!(samples(&scratch, "sym", &format!("{NAMES} --children")), total);
    let by_caller = counts([("a leaf", 5), ("b leaf", 2), ("b a", 2), ("null root", 1)]);
    assert_eq!(samples(&scratch, "caller,sym", NAMES), by_caller);
}

#[test]
fn call_trees_go_both_ways() {
    let scratch = stacks();
    let report =
        |flags| skidless(&scratch, &format!("report {NAMES} -q --sort sym {flags}")).ok().stdout;
    let top_down = "\
100.00%   10.00%  root
    ├─ 70.00% a
    │  ├─ 50.00% leaf
    │  └─ 20.00% b
    │     20.00% a
    └─ 20.00% b
       20.00% leaf
";
    assert_eq!(report("--percent-limit 80").trim(), top_down.trim());
    let bottom_up = "\
70.00%  leaf
    ├─ 50.00% a
    │  50.00% root
    └─ 20.00% b
       20.00% root
";
    assert_eq!(report("--no-children --percent-limit 50").trim(), bottom_up.trim());
    let folded = report("--no-children --percent-limit 50 -g folded,caller,count");
    assert_eq!(
        folded.split_whitespace().collect::<Vec<_>>()[2..],
        ["5", "root;a;leaf", "2", "root;b;leaf"]
    );
}

#[test]
fn names_hide_samples_and_time_and_cpu_drop_them() {
    let scratch = stacks();
    let shares = |flags| column(&scratch, "comm", &format!("{NAMES} {flags}"), "percent");
    assert_eq!(shares("--symbols leaf,root"), counts([("one", 70), (":2", 10)]));
    assert_eq!(shares("--comms one --percentage relative"), counts([("one", 100)]));
    assert_eq!(shares("--pid 2"), counts([(":2", 10)]));
    assert_eq!(shares("--tid 1 --dsos [kernel.kallsyms]"), counts([("one", 90)]));
    assert_eq!(shares("--time 1.008,"), counts([("one", 50), (":2", 50)]));
    assert_eq!(samples(&scratch, "cpu", "--cpu 1-3"), counts([("1", 2)]));
    let half = |which| samples(&scratch, "event", &format!("--time 50%/{which}"))["clock"];
    assert_eq!((half(1), half(2)), (5.0, 5.0));
    scratch.write("list", "\u{feff}a\r\n\r\nroot\r\n");
    assert_eq!(shares("--symbols file://list"), counts([("one", 20), (":2", 10)]));
}

#[test]
fn mappings_follow_forks_execs_and_overlaps() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.name(Misc::COMM_EXEC, 1, "parent");
    made.map(Misc::USER, 1, 0x1000, "/x/old");
    made.side_band(
        0,
        Misc::USER,
        SideBand::Fork(Task { pid: 2, tid: 2, parent_pid: 1, parent_tid: 1, time: 0 }),
    );
    made.add(0, 1, in_process(1, 0x1900));
    made.map(Misc::USER, 1, 0x1800, "/x/new");
    made.add(0, 2, in_process(1, 0x1900));
    made.add(0, 3, in_process(1, 0x1100));
    made.add(0, 4, in_process(2, 0x1900));
    made.name(Misc::COMM_EXEC, 2, "child");
    made.add(0, 5, in_process(2, 0x1900));
    made.write(&scratch);
    let expected = counts([
        ("1 parent old", 4),
        ("1 parent new", 2),
        ("2 parent old", 4),
        ("2 child [unknown]", 5),
    ]);
    assert_eq!(samples(&scratch, "pid,comm,dso", ""), expected);
}

#[test]
fn a_hybrid_cpu_has_each_core_type_and_their_sum() {
    let (scratch, mut made) =
        (Scratch::default(), Made::new(&["cpu_core/cycles/", "cpu_atom/cycles/"]));
    made.add(0, 3, SampleFields { period: 100, ..in_kernel("a") });
    made.add(1, 1, SampleFields { period: 100, ..in_kernel("b") });
    made.write(&scratch);
    let expected = "\
event,samples,period,percent,sym
cpu_core/cycles/,3,300,100.00,a
cpu_atom/cycles/,1,100,100.00,b
cpu_core+cpu_atom/cycles/,3,300,75.00,a
cpu_core+cpu_atom/cycles/,1,100,25.00,b
";
    assert_eq!(
        skidless(&scratch, &format!("report {NAMES} --sort sym --format csv")).ok().stdout,
        expected
    );
}

#[test]
fn text_fits_the_terminal() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["clock"]));
    made.name(Misc::USER, 1, "世界世界世");
    made.map(Misc::USER, 1, 0x1000, &format!("/x/lib{}.so", "long".repeat(30)));
    made.add(0, 1, in_process(1, 0x1100));
    made.write(&scratch);
    let mut report = scratch.command(env!("CARGO_BIN_EXE_skidless"));
    let text = run(report.arg("report").env("COLUMNS", "72")).ok().stdout;
    let width = |line: &str| line.chars().count() + line.matches(['世', '界']).count();
    assert!(text.lines().all(|line| width(line) <= 72), "{text}");
    assert!(text.contains("世界世界世  liblon") && text.contains("long.so"), "{text}");
}
