//! `compact`.

use skidless_testkit::{need, perf_6_12};

use crate::rig::*;

#[test]
fn reports_of_both_files_agree_and_perf_reads_the_smaller() {
    let (perf, scratch) = (need!(perf_6_12()), need!(nested(NO_FRAME_POINTERS)));
    // Dumps end where the stack does, which is a matter of chance. A long argument fills them.
    let ballast = "x".repeat(8192);
    for (way, shown) in [("large", "[cut]"), ("signal", "interrupted")] {
        // With few samples, as on a fast CPU, the header would outweigh them.
        record(&scratch, &format!("-F 10000 --call-graph dwarf ./nested {way} {ballast}"));
        skidless(&scratch, "compact -i perf.data -o small.data").ok();
        let [before, after] =
            ["perf.data", "small.data"].map(|it| scratch.path(it).metadata().unwrap().len());
        assert!(before >= 20 * after, "{before} and {after} bytes");
        for command in ["report", "report --sort caller,userline", "script", "script -F +srcline"] {
            let original = skidless(&scratch, &format!("{command} -i perf.data")).ok();
            let compacted = skidless(&scratch, &format!("{command} -i small.data")).ok();
            assert_eq!(original.stdout, compacted.stdout);
            assert_eq!(original.stderr, compacted.stderr);
        }
        let ours = inclusive(&scratch, "-i small.data");
        ours.has(shown, 90.0);
        let arguments = "report -i small.data --stdio -q --children -g none --sort sym --no-inline";
        let theirs = scratch.run(&perf, arguments).ok();
        assert!(!theirs.stderr.contains("invalid"), "{}", theirs.stderr);
        let row = theirs.stdout.lines().find(|line| line.contains("] outer")).unwrap();
        let percent: f64 = row.split('%').next().unwrap().trim().parse().unwrap();
        assert!((percent - ours.of("outer")).abs() < 0.02, "{row}");
    }
}

#[test]
fn what_would_lose_frames_or_gain_nothing_is_said() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    record(&scratch, "-g ./nested");
    skidless(&scratch, "compact -o small.data").says(1, &["no stack dumps"]);
    assert!(!scratch.path("small.data").exists());
    record(&scratch, "--call-graph dwarf ./nested");
    skidless(&scratch, "compact -o perf.data").says(1, &["overwrite"]);
    skidless(&scratch, "compact -o small.data --max-stack 3").says(2, &["--max-stack"]);
    skidless(&scratch, "compact -o small.data --symfs /nonexistent").says(0, &["are cut", "keep"]);
}
