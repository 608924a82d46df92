//! Recordings that perf makes here, printed by both tools.

use skidless_testkit::{need, perf_events, run, skip, tool};

use crate::rig::{Pair, SIDE_BAND, SKIDLESS, skidless};

const ON_X86: bool = cfg!(target_arch = "x86_64");
/// On arm64, perf adds a caller from the link register.
const STACKS: &str = if ON_X86 { "" } else { "-G" };

fn workload() -> Option<Pair> {
    let (pair, source) = (Pair::new()?, include_str!("../programs/script_workload.c"));
    perf_events()?;
    pair.scratch.build("gcc", "work.c", source, "-O1 -fno-omit-frame-pointer -pthread")?;
    Some(pair)
}

fn recorded(flags: &str) -> Option<Pair> {
    let pair = workload()?;
    pair.scratch.run(&pair.perf, &format!("record -o perf.data {flags} ./work")).ok();
    Some(pair)
}

fn agree_on_everything(pair: &Pair) {
    assert!(pair.agree(&format!("script {STACKS}")).contains(" spin+0x"));
    let changes = "-G -F +pid,+misc,+dsoff,+flags --ns --deltatime";
    assert!(pair.agree(&format!("script {changes} {SIDE_BAND}")).contains("PERF_RECORD_COMM exec"));
    assert!(pair.agree("buildid-list").contains("/work\n"));
    pair.agree("buildid-list -H");
}

#[test]
fn every_kind_of_file_prints_as_in_perf() {
    for flags in [
        "-e cpu-clock",
        "-e cpu-clock -g",
        "-e cpu-clock -g -z",
        "-e cpu-clock -g --threads",
        // perf follows no new threads here, and an argument keeps the work in the first.
        "-e {cpu-clock,page-faults}:S ./work",
        "-e cpu-clock/call-graph=fp/,page-faults/period=7/ --buildid-mmap --switch-events",
    ] {
        let pair = need!(recorded(flags));
        agree_on_everything(&pair);
        for detail in ["", "-v", "-g", "-F --trace-fields"] {
            assert!(pair.agree(&format!("evlist {detail}")).contains("cpu-clock"));
        }
    }
}

#[test]
fn a_pipe_prints_as_in_perf() {
    let pair = need!(workload());
    let shell = |line: String| run(pair.scratch.command("sh").args(["-c", &line])).ok().stdout;
    shell(format!("{} record -e cpu-clock -g -o - ./work > perf.data", pair.perf.display()));
    agree_on_everything(&pair);
    let from_file = pair.agree(&format!("script -F comm,tid {STACKS}"));
    assert_eq!(shell(format!("cat perf.data | {SKIDLESS} script -F comm,tid {STACKS}")), from_file);
}

#[test]
fn memory_fields_print_as_in_perf() {
    let flags = "-e page-faults -c 1 -d -W --data-page-size --code-page-size --sample-cpu";
    let pair = need!(recorded(flags));
    let all = "+addr,+data_src,+weight,+ins_lat,+retire_lat,+data_page_size,+code_page_size";
    assert!(pair.agree(&format!("script -F {all}")).contains("|OP N/A|"));
    pair.agree("script -F addr,sym,dsoff");
    pair.agree("script -F pid,event,addr,ip");
    pair.agree(&format!("script -C 0 {SIDE_BAND}"));
}

#[test]
fn registers_instructions_and_the_time_of_day_print_as_in_perf() {
    let pair = need!(recorded("-e cpu-clock -I --user-regs -k CLOCK_MONOTONIC"));
    assert!(pair.agree("script -F +tod,+iregs,+uregs").contains(" ABI:2 "));
    if ON_X86 {
        assert!(pair.agree("script --dsos work -F ip,insn,insnlen").contains(" insn: "));
    }
    let zoned = |program: &std::path::Path| {
        let mut command = pair.scratch.command(program);
        run(command.env("TZ", "XYZ-5:30").args(["script", "-F", "tod", "--ns"])).ok().stdout
    };
    assert_eq!(zoned(SKIDLESS.as_ref()), zoned(&pair.perf));
}

#[test]
fn selections_and_field_lists_follow_perf() {
    let pair = need!(recorded("-e cpu-clock -g"));
    for flags in [
        "-S spin",
        "-c work,naïve --max-stack 2",
        "--dsos work --reltime",
        "-F sw:ip,sym",
        "-F sw:+pid -F -dso",
        "-F -ip",
        "-F +pid",
        "-F comm,pid,tid,time,event,ip,sym,dso,trace",
        "--show-mmap-events -F comm,pid",
        "--time 0,0.001 --show-task-events",
        "--force --no-inline --no-itrace --symfs /nonexistent -F -sym,-symoff",
    ] {
        assert_ne!(pair.agree(&format!("script {flags} {STACKS}")), "");
    }
    assert_eq!(pair.agree("script -F sw:"), "");
    assert_eq!(pair.agree("buildid-list -i work").len(), 41);
    if pair.scratch.run(&pair.perf, "buildid-list -k").status == Some(0) {
        pair.agree("buildid-list -k");
    }
}

#[test]
fn a_compiler_and_an_interpreter_print_as_in_perf() {
    let pair = need!(workload());
    need!(tool("python3"));
    pair.scratch.write("run.sh", "gcc -O2 -c work.c; python3 -c 'sorted(map(str, range(99999)))'");
    pair.scratch.run(&pair.perf, "record -o perf.data -e cpu-clock -g sh run.sh").ok();
    // Names have tests of their own, and a few differ on purpose.
    let text = pair.agree(&format!("script -F -sym,-symoff {STACKS} {SIDE_BAND}"));
    assert!(text.contains("/cc1)") && text.contains("python"));
}

#[test]
fn tracepoints_print_their_fields() {
    let pair = need!(workload());
    let record = format!(
        "mount -t tracefs none /sys/kernel/tracing; \
         {} record -o perf.data -g -e sched:sched_process_exec,raw_syscalls:sys_enter ./work",
        pair.perf.display()
    );
    let mut unshare = pair.scratch.command(need!(tool("unshare")));
    if run(unshare.args(["-m", "sh", "-c", &record])).status != Some(0) {
        need!(skip::<()>("tracepoints cannot be recorded here"));
    }
    pair.agree(&format!("script -F -trace,+ip,+sym,+dso {STACKS}"));
    assert!(pair.agree("evlist --trace-fields").contains("trace_fields: filename,pid,old_pid"));
    let text = skidless(&pair.scratch, "script").ok().stdout;
    assert!(text.contains("sched:sched_process_exec: filename=./work pid="), "{text}");
    assert!(text.contains(" args={0x") && text.contains("\n\t"), "{text}");
}
