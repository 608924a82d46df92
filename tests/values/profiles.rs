//! Value profiles of live programs.

use skidless_testkit::{machine, need, perf_6_12, run};

use crate::rig::{Rig, pairs};

/// A machine with PEBS would sample, and these tests count every call.
const EXACT: &str = "values record --source breakpoint";

#[test]
fn calls_in_the_ratio_60_30_10_come_out_so() {
    let rig = need!(Rig::live(""));
    rig.record(EXACT, "--at work -- ./calls mix 1000").says(0, &["every call of work"]);
    assert_eq!(rig.rows("caller,arg.len"), ["100 large 4096", "300 large 256", "600 small 16"]);
    assert_eq!(rig.rows("arg1,reg.origin")[2], "600 0x10 breakpoint");

    let work = &rig.values("")[0];
    let len = &work["arguments"][0];
    assert_eq!(
        [&work["function"], &work["shares_of"], &len["type"]],
        ["work", "calls", "unsigned"]
    );
    assert_eq!(pairs(&len["values"], "value"), "16=600 256=300 4096=100");
    assert_eq!(pairs(&len["histogram"], "high"), "31=600 511=300 8191=100");
    assert_eq!(pairs(&len["callers"], "caller"), "small=600 large=400");
    assert_eq!([&len["constant_percent"], &len["callers"][1]["constant_percent"]], [60.0, 75.0]);

    let text = rig.skidless("values report").ok();
    assert_eq!(text.stderr, "");
    for line in ["work: 1000 calls", "Shares are of calls", "from small (60.00%): always 16"] {
        assert!(text.stdout.contains(line), "{}", text.stdout);
    }
    let csv = rig.skidless("values report --format csv").ok().stdout;
    let row = ",300,300,75.00,calls,breakpoint,work,len,unsigned,caller,large,value,256,,,\n";
    assert!(csv.contains(row), "{csv}");
}

#[test]
fn perf_reads_the_same_registers() {
    let (rig, perf) = (need!(Rig::live("")), need!(perf_6_12()));
    rig.record(EXACT, "--at work sh -c './calls mix 100; ./calls mix 100'");
    let script = run(&mut rig.call(perf, "script -F ip,sym,iregs")).ok().stdout;
    let first = if cfg!(target_arch = "aarch64") { " x0:0x100 " } else { " DI:0x100 " };
    assert_eq!((script.matches(" work ").count(), script.matches(first).count()), (200, 60));
}

#[test]
fn a_prime_period_keeps_the_ratio_and_another_is_warned_of() {
    let rig = need!(Rig::live(""));
    rig.record(EXACT, "--at work -c 10 ./calls mix 10").says(0, &["give -c a prime"]);
    // On one CPU, since each counts by itself.
    let allowed = rustix::thread::sched_getaffinity(None).unwrap();
    let cpu = (0..).find(|&cpu| allowed.is_set(cpu)).unwrap();
    rig.record(EXACT, &format!("--at work -c 7 taskset -c {cpu} ./calls mix 7000"));
    assert_eq!(rig.rows("arg.len,period"), ["100 4096 7", "300 256 7", "600 16 7"]);
}

#[test]
fn memcpy_sizes_are_told_apart_by_caller() {
    for flags in ["", "-static -DSTATIC"] {
        let rig = need!(Rig::live(flags));
        rig.record(EXACT, "--at memcpy ./calls copy");
        let mut rows = rig.rows("caller,arg3");
        rows.retain(|row| row.contains("copy_"));
        assert_eq!(rows, ["100 copy_body 0x1388", "200 copy_header 0x18"], "{flags}");
        let text = rig.skidless("values report -F arg3").ok().stdout;
        assert!(text.starts_with("# memcpy: ") && text.contains("always 5000"), "{text}");
    }
}

#[test]
fn arguments_have_their_types() {
    let rig = need!(Rig::live(""));
    rig.record(EXACT, "--at typed ./calls typed");
    assert_eq!(
        rig.rows("arg.delta,arg.byte,arg.flag,arg.mode,arg.slot,arg.callback"),
        ["2 -7 200 true FAST table+0xc work", "8 -7 200 true SLOW table+0xc work"]
    );
    let arguments = &rig.values("")[0]["arguments"];
    let shown = Vec::from_iter((0..5).map(|index| pairs(&arguments[index]["values"], "value")));
    assert_eq!(shown, ["-7=10", "200=10", "true=10", "SLOW=8 FAST=2", "table+0xc=10"]);
    // A value that reads as a name still compares as its number.
    assert_eq!(rig.rows("arg.flag --where arg.slot%4==0&&arg.flag==1"), ["10 true"]);
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_32_bit_program_has_its_arguments_on_the_stack() {
    let rig = need!(Rig::live(""));
    rig.0.build(
        "gcc",
        "narrow.c",
        include_str!("programs/narrow.c"),
        "-m32 -static -nostdlib -fno-pic",
    );
    if !rig.call("./narrow", "").status().is_ok_and(|status| status.success()) {
        return skidless_testkit::skip("this kernel runs no 32-bit programs").unwrap_or(());
    }
    rig.record(EXACT, "--at work ./narrow");
    assert_eq!(rig.rows("caller,arg1,arg2,reg.r8"), ["3 _start 0x10 0x2 ", "7 _start 0x10 0x1 "]);
}

#[test]
fn more_than_four_functions_take_uprobes_and_leave_none_behind() {
    let rig = need!(Rig::live(""));
    need!(machine::uprobes());
    let source = if machine::has_pebs() { "--source uprobe" } else { "" };
    let line =
        format!("values record -N --trace {source} --at typed,work --at one,two,three,memcpy");
    let done = rig.skidless(&format!("{line} sh -c 'echo $PPID; ./calls typed; ./calls family'"));
    let recorder = done.says(0, &["with uprobes"]).stdout;
    let functions = rig.values("--at work,one,typed");
    assert_eq!(pairs(&functions, "function"), "work=310 one=10 typed=10");
    assert_eq!(functions[0]["origin"], "probe");
    assert_eq!(
        pairs(&functions[0]["arguments"][0]["callers"], "caller"),
        "small=180 large=120 main=10"
    );
    let left = std::fs::read_to_string("/sys/kernel/tracing/uprobe_events").unwrap_or_default();
    assert!(!left.contains(&format!("skidless_{}_", recorder.trim())), "{left}");
}

/// The recorder inherits the four breakpoints of the `stat` that runs it.
#[test]
#[cfg(target_arch = "x86_64")]
fn breakpoints_that_the_kernel_refuses_are_replaced_unless_they_were_named() {
    let rig = need!(Rig::live(""));
    let recorder = env!("CARGO_BIN_EXE_skidless");
    let crowded = |flags: &str| {
        let taken = "-e mem:0x1000:w,mem:0x1008:w,mem:0x1010:w,mem:0x1018:w";
        rig.skidless(&format!(
            "stat {taken} -- {recorder} values record -N {flags} --at work ./calls mix 1000"
        ))
    };
    crowded("--source breakpoint").says(1, &["cannot open mem:work:x", "all in use"]);
    if !machine::has_pebs() {
        crowded("").says(0, &["fell back from breakpoints", "all in use", "Wrote"]);
    }
}

#[test]
fn without_functions_the_hardware_needs_pebs() {
    let rig = need!(Rig::live(""));
    let done = rig.skidless("values record --pmu hardware -N ./calls mix 200000000");
    if !machine::has_pebs() {
        done.says(1, &["needs PEBS", "--at"]);
        rig.skidless("values record -N --at work ./calls none").says(0, &["execute breakpoints"]);
        return;
    }
    done.ok();
    let sixteen = &rig.values("--at work")[0]["arguments"][0]["values"][0];
    assert_eq!(sixteen["value"], 16);
    assert!((55.0..65.0).contains(&sixteen["percent"].as_f64().unwrap()), "{sixteen}");
}
