//! What the software PMU cannot do is refused by name, with a remedy.

use skidless_testkit::{Scratch, need, run, skip};

use crate::rig::*;

#[test]
fn flags_that_take_hardware_are_refused() {
    let rig = need!(Rig::empty());
    for (command, flags, phrase) in [
        ("record", "-j any,k", "no branch filter `k`"),
        ("record", "-j abort_tx", "no branch filter `abort_tx`"),
        ("record", "-b --call-graph lbr", "cannot add --call-graph lbr"),
        ("record", "-b -e cache-misses", "cannot sample cache-misses"),
        ("record", "-b -Ixmm9", "(-I)"),
        ("record", "-b --all-kernel", "only user mode"),
        ("record", "-b --overwrite", "--switch-output"),
        ("record", "-b --threads", "leave --threads out"),
        ("record", "-b --per-thread", "give -i"),
        ("record", "-b -F 50000 --strict-freq", "bursts a second"),
        ("mem record", "-W", "cannot add -W"),
        ("mem record", "--phys-data", "cannot add --phys-data"),
        ("c2c record", "-l 30", "no latencies"),
    ] {
        rig.skidless(&format!("{command} --pmu software {flags} -- true")).says(1, &[phrase]);
    }
    rig.skidless("record -b --pmu software -a true").says(1, &["whole CPUs"]);
    rig.skidless("values record --pmu software --source uprobe true").says(2, &["one of them"]);
    assert!(!rig.0.path("perf.data").exists());
}

#[test]
fn another_architecture_is_refused() {
    if cfg!(target_arch = "x86_64") {
        need!(skip("this is x86-64"))
    }
    need!(skidless_testkit::perf_events());
    let arguments = ["record", "-b", "--pmu", "software", "true"];
    run(Scratch::default().command(SKIDLESS).args(arguments)).says(1, &["only on x86-64"]);
}

#[test]
fn a_32_bit_program_is_refused_or_left_alone() {
    let source = "void _start(void) {
        for (volatile int i = 0; i < 100000000; i++) {}
        __asm__(\"int $0x80\" ::\"a\"(1), \"b\"(0));
    }";
    let rig = need!(Rig::with("gcc", "narrow.c", source, "-m32 -static -nostdlib -fno-pie"));
    rig.skidless("record --pmu software ./narrow").says(1, &["32-bit", "build it for 64 bits"]);
    if !rig.call("./narrow", "").status().is_ok_and(|status| status.success()) {
        need!(skip("this kernel runs no 32-bit programs"))
    }
    rig.record("record", "env ./narrow").says(0, &["32-bit programs"]);
}

#[test]
fn a_seccomp_filter_is_named() {
    let rig = need!(Rig::wary());
    let filtered = |line: &str| rig.run("./wary", &format!("without-reading {SKIDLESS} {line}"));
    filtered("record --pmu software true")
        .says(1, &["may not read the memory of the command", "seccomp"]);
    let chosen = filtered("mem record -N true").ok().stderr;
    let outcomes = ["fell back from the software PMU", "with PEBS", "with IBS"];
    assert!(outcomes.iter().any(|outcome| chosen.contains(outcome)), "{chosen}");
    assert!(filtered("doctor").ok().stdout.contains("seccomp filter allow process_vm_readv"));
}
