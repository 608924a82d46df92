//! Each mistake gets one message, and costs no earlier recording.

use skidless_testkit::need;

use crate::rig::Rig;

#[test]
fn a_failed_start_says_why_and_leaves_the_earlier_recording_in_place() {
    let rig = need!(Rig::new());
    rig.scratch.write("perf.data", "earlier");
    std::fs::create_dir(rig.scratch.path("folder")).unwrap();
    rig.scratch.write("folder/precious", "");
    let watchpoints = String::from_iter((1..=17).map(|page| format!("-e mem:{}:w:u ", page << 12)));
    for (line, status, phrase) in [
        ("no-such-program", 1, "cannot run \"no-such-program\""),
        ("./work.c", 1, "executable file"),
        ("-e cpu-clok true", 2, "did you mean cpu-clock?"),
        ("-e intel_pt//u true", 2, "intel_pt is not supported"),
        ("-e arm_spe_0// true", 2, "arm_spe_0 is not supported"),
        ("-e {cs true", 2, "no `}`"),
        ("-e mem:0x1000/3:w true", 1, "length 3"),
        (&format!("{watchpoints} true"), 1, "all in use"),
        ("-p 2147483647", 1, "no process"),
        ("-C 65000 true", 1, "not online"),
        ("-C x true", 2, "list of CPUs"),
        ("-Izz true", 2, "not a register"),
        ("-j sideways true", 2, "not a branch filter"),
        ("--call-graph dwarf,70000 true", 2, "up to 65528"),
        ("-F 0 true", 2, "above 0"),
        ("-F 99 -c 5 true", 2, "cannot be used with"),
        ("-m 0 true", 2, "number of pages"),
        ("-D 20-10 true", 2, "rising ranges"),
        ("-G no/such/group true", 1, "cgroup"),
        ("--control fifo:absent true", 1, "mkfifo"),
        ("-o absent/perf.data true", 1, "another place"),
        ("-o folder true", 1, "folder with other files"),
        ("-o - --threads true", 2, "several files"),
        ("--off-cpu --overwrite true", 2, "--off-cpu does not work with --overwrite"),
        ("-s true", 2, "--stat is not supported"),
        ("--filter 'a > 1' true", 2, "--filter follows no -e"),
    ] {
        let refused = rig.skidless(&format!("record {line}")).says(status, &[phrase]);
        assert_eq!(refused.stderr.matches("error:").count(), 1, "{line}");
        assert_eq!(std::fs::read(rig.scratch.path("perf.data")).unwrap(), b"earlier", "{line}");
        assert_eq!((rig.files("perf.data").len(), rig.files(".skidless").len()), (1, 0), "{line}");
    }
}

#[test]
fn the_help_has_the_flags_that_hotspot_looks_for_and_takes_them() {
    let rig = need!(Rig::new());
    let help = rig.record("--help").stdout;
    for flag in ["--sample-cpu", "--switch-events", "--compression-level", "--control"] {
        assert!(help.contains(flag), "{flag}");
    }
    rig.record("-e CALLS -o perf.data --call-graph dwarf --aio -z --sample-cpu --switch-events --mmap-pages 64 --no-bpf-event -- ./work call 3");
    assert_eq!(rig.calls_in("perf.data"), 3);
    assert!(rig.perf("script --show-switch-events -G -F cpu").contains('['));
}
