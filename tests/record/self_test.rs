//! `doctor --self-test` on this machine. `crates/self-test` shows that each of its checks can fail.

use serde_json::Value;
use skidless_testkit::{Scratch, cells, given, items, machine, need, perf_events, tool};

/// Asserts that no check of the source fails, and that these pass.
#[track_caller]
pub fn assert_passes(source: &str, checks: &str) {
    let ended = Scratch::default().skidless(&format!("doctor --self-test {source} --format json"));
    assert_eq!(ended.status, Some(0), "{ended:?}");
    let rows = ended.json();
    assert!(items(&rows).iter().all(|row| row["source"] == source), "{rows:#}");
    for check in checks.split(' ') {
        assert!(has(&rows, &format!("{source} {check} pass")), "{check}: {rows:#}");
    }
}

fn has(rows: &Value, wanted: &str) -> bool {
    items(rows).iter().any(|row| cells(row, "source,check,verdict") == wanted)
}

#[test]
fn an_ordinary_user_passes_with_what_the_kernel_offers_and_no_file_is_left() {
    let (scratch, ()) = (Scratch::default(), need!(machine::ptrace()));
    let user = need!(scratch.admit_user(65_533));
    let ended = scratch
        .shell(&format!("TMPDIR=. setpriv {user} ./skidless doctor --self-test --format json"));
    assert_eq!(ended.status, Some(0), "{ended:?}");
    assert_eq!(scratch.files(""), ["skidless"]);
    let rows = ended.json();
    let has_breakpoints = machine::breakpoints().is_some();
    for (check, is_there) in [
        ("timer split", true),
        ("timer caller", true),
        ("page-faults address", true),
        ("switch-records wait", true),
        ("counter split", machine::has_pmu()),
        ("pebs split", machine::has_pebs()),
        ("branch-records path", machine::has_branch_records()),
        ("software-pmu direction", cfg!(target_arch = "x86_64")),
        ("software-pmu arguments", cfg!(target_arch = "x86_64")),
        ("breakpoint arguments", has_breakpoints),
        ("watchpoint count", has_breakpoints),
        ("uprobe count", false),
    ] {
        let verdict = if is_there { "pass" } else { "unavailable" };
        assert!(has(&rows, &format!("{check} {verdict}")), "{check}: {rows:#}");
    }
    for row in items(&rows) {
        let (present, absent) =
            if row["verdict"] == "pass" { ("measured", "notes") } else { ("notes", "measured") };
        assert!(row[present].is_string() && row[absent].is_null(), "{row}");
    }
}

#[test]
fn uprobes_and_tracepoints_pass() {
    let (scratch, ()) = (Scratch::default(), need!(machine::root()));
    let kernel_has = |path, word| std::fs::read_to_string(path).is_ok_and(|it| it.contains(word));
    need!(given(kernel_has("/proc/filesystems", "tracefs"), "it needs tracefs"));
    let script = "mount -t tracefs none /sys/kernel/tracing || true
        test -e /sys/kernel/tracing/uprobe_events -a -e /sys/kernel/tracing/events/syscalls || exit 77
        skidless doctor --self-test uprobe,tracepoint --format json";
    let ended = need!(scratch.in_private_mounts(script));
    need!(given(ended.status != Some(77), "it needs uprobes and the tracepoints of system calls"));
    let rows = ended.ok().json();
    assert!(has(&rows, "uprobe caller pass") && has(&rows, "tracepoint count pass"), "{rows:#}");
}

#[test]
fn a_stripped_program_passes() {
    let (scratch, (), _) =
        (Scratch::default(), need!(machine::breakpoints()), need!(tool("strip")));
    let script =
        "strip -o stripped \"$0\" && ./stripped doctor --self-test timer,breakpoint,watchpoint";
    let ended = scratch.shell(script);
    assert!(ended.stdout.ends_with("\n7 passed, 0 failed, 0 unavailable\n"), "{ended:?}");
}

#[test]
fn a_recording_that_cannot_be_made_is_a_failure_with_its_cause() {
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    // The recording is a file, even though it is in memory. A pipe takes the result.
    let ended = scratch.shell("ulimit -f 8; skidless doctor --self-test timer");
    assert_eq!(ended.status, Some(1), "{ended:?}");
    for phrase in ["timer failed the check `split`, in: skidless record", "ulimit -f", "2 failed"] {
        assert!(ended.stdout.contains(phrase), "no {phrase:?} in {ended:?}");
    }
    scratch.skidless("doctor --self-test lbr").says(2, &["lbr-call-stacks"]);
}
