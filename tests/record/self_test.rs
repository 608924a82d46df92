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

/// Lays a bare-metal CPU's files over this machine's. `files` is a list of `PATH=TEXT` in sysfs.
fn disguise(cpu: &str, files: &str) -> String {
    format!(
        "printf '{cpu}' > cpuinfo; mount --bind cpuinfo /proc/cpuinfo
         mount -t tmpfs none /sys/class/dmi/id || true
         mount -t tmpfs none /sys/bus/event_source/devices
         (cd /sys/bus/event_source/devices; for file in cpu/type=4 cpu/caps/branches=16 \
            cpu/format/event=config:0-7 cpu/format/umask=config:8-15 {files}; do
            path=${{file%%=*}}; mkdir -p $(dirname $path); echo ${{file#*=}} > $path; done)\n"
    )
}

#[test]
fn the_hardwares_recordings_are_planned_on_described_machines_and_pass_on_no_other() {
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    need!(given(!machine::has_pmu(), "it needs a machine without a PMU"));
    let ice_lake = disguise(
        r"vendor_id: GenuineIntel\ncpu family: 6\nmodel: 106\nflags: pebs\n",
        "cpu/caps/max_precise=3 cpu/caps/pmu_name=icelake cpu/format/ldlat=config1:0-15 \
         cpu/events/mem-loads=event=0xcd,umask=1 cpu/events/mem-stores=event=0xd0,umask=0x82",
    );
    let zen_4 = disguise(
        r"vendor_id: AuthenticAMD\ncpu family: 25\nmodel: 17\nflags: ibs\n",
        "ibs_op/type=1011 ibs_op/format/cnt_ctl=config:19 ibs_fetch/type=1010",
    );
    for (machine, sources) in [
        (ice_lake, "counter,pebs,branch-records,lbr-call-stacks"),
        (zen_4, "counter,ibs-op,ibs-fetch,branch-records"),
    ] {
        let run = |line: &str| Some(scratch.in_private_mounts(&format!("{machine}{line}"))?.ok());
        let rows =
            need!(run(&format!("skidless doctor --self-test {sources} --format json"))).json();
        assert!(items(&rows).len() >= 9, "{rows:#}");
        for row in items(&rows) {
            // The kernel refuses them all, and the recorder's fall-backs must not hide that.
            assert_eq!(row["verdict"], "unavailable", "{row}");
            let command = cells(row, "command").replace(" -- ", " --dry-run -- ");
            let plan = need!(run(&command)).stdout;
            let phrase = match &*cells(row, "source,check") {
                "pebs large-buffer" => "Large PEBS: on",
                other if other.starts_with("pebs") => "precise_ip",
                "ibs-op split" => " 1011",
                other if other.starts_with("ibs") => "RAW",
                other if other.starts_with("counter") => "STACK_USER",
                _ => "BRANCH_STACK",
            };
            assert!(plan.contains(phrase) && !plan.contains("cpu-clock"), "{command}: {plan}");
        }
    }
}
