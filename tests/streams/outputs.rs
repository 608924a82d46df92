//! Outputs appear whole, and never in the place of an input.

use std::os::unix::fs::{FileTypeExt, PermissionsExt};

use skidless_testkit::{need, perf_6_12};

use crate::made::Made;
use crate::rig::Rig;

#[test]
fn no_input_is_overwritten_under_any_name() {
    let rig = Rig::default();
    let original = Made::of_two_events(4).save(&rig, "in");
    rig.shell(
        "ln in hard; ln -s in soft; mkdir dir; cp in dir/data; : > dir/data.0; cp in clock.data",
    )
    .ok();
    for line in [
        "repair -i in -o ./in",
        "repair -i in -o hard",
        "repair -i in -o soft",
        "repair -i soft -o in",
        "repair -i - -o in < in",
        "repair -i in -o - >> in",
        "repair -i dir -o dir/data",
        "repair -i dir/data -o dir/data.0",
        "merge dir in -o in",
        "split -i clock.data -o .",
    ] {
        rig.shell(&format!("skidless {line}")).says(1, &["would overwrite the input"]);
    }
    assert!(["in", "dir/data", "clock.data"].iter().all(|name| rig.read(name) == original));
    assert!(!rig.path("faults.data").exists());
}

#[test]
fn no_view_takes_the_place_of_a_recording() {
    let rig = Rig::default();
    Made::of_two_events(4).save(&rig, "in");
    rig.shell("cp in other; gzip -k other; skidless archive -i in -o archive").ok();
    let views = [
        "report -i in --html",
        "diff in in --flamegraph",
        "export -i in --to folded -o",
        "export -i in --to pprof -o",
    ];
    for name in ["in", "other", "other.gz", "archive"] {
        let (before, what) =
            (rig.read(name), if name == "in" { "the input" } else { "a recording" });
        for view in views {
            rig.skidless(&format!("{view} {name}")).says(1, &[&format!("would overwrite {what}")]);
        }
        assert!(rig.read(name) == before);
    }
    // A pprof file is gzipped too, and is no recording.
    for view in views.iter().rev() {
        rig.skidless(&format!("{view} view")).ok();
    }
    rig.skidless("repair -i in -o other").ok();
}

#[test]
fn flame_graphs_have_the_usual_permissions() {
    let rig = Rig::default();
    Made::of_two_events(4).save(&rig, "in");
    for (view, name) in [("diff in in --flamegraph", "a"), ("export -i in --to flamegraph -o", "b")]
    {
        rig.shell(&format!("umask 027; skidless {view} {name}")).ok();
        assert_eq!(rig.path(name).metadata().unwrap().permissions().mode() & 0o777, 0o640);
    }
}

#[test]
fn a_failure_leaves_the_old_output_and_nothing_else() {
    let rig = Rig::default();
    Made::of_two_events(5000).save(&rig, "in");
    rig.write("out", "old");
    rig.skidless("merge in missing -o out").says(1, &["cannot open"]);
    rig.shell("trap '' XFSZ; ulimit -f 16; skidless repair -i in -o out")
        .says(1, &["cannot write"]);
    assert_eq!(rig.read("out"), b"old");
    assert_eq!(rig.folder().read_dir().unwrap().count(), 2);
    rig.skidless("repair -i in -o out").ok();
    assert_eq!(rig.path("out").metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn a_killed_command_leaves_nothing_beside_its_output() {
    let rig = Rig::default();
    rig.shell("mkfifo in; mkdir to").ok();
    for line in ["repair -i in -o", "merge in -o", "export -i in --to pprof -o"] {
        // The output is opened before the input, whose other end the shell waits for.
        rig.shell(&format!("\"$0\" {line} to/out & exec 3> in; kill -9 $!; wait")).ok();
        assert_eq!(rig.path("to").read_dir().unwrap().count(), 0, "{line}");
    }
}

#[test]
fn mistaken_outputs_are_named() {
    let rig = Rig::default();
    Made::of_two_events(2).save(&rig, "in");
    rig.skidless("repair -i in -o .").says(1, &["is a folder"]);
    let refused = rig.skidless("repair -i in -o no/such").says(1, &["no/such", "folder exists"]);
    assert!(!refused.stderr.contains(".skidless-"), "{}", refused.stderr);
    rig.skidless("split -i in -o in").says(2, &["name a folder"]);
}

#[test]
fn pipes_get_the_pipe_form() {
    let rig = Rig::default();
    Made::of_two_events(9).save(&rig, "in");
    rig.shell("skidless repair -i in -o - | cat > piped").ok();
    rig.shell("mkfifo fifo; cat fifo > through & skidless repair -i in -o fifo; wait").ok();
    assert!(rig.path("fifo").metadata().unwrap().file_type().is_fifo());
    assert_eq!(rig.read("through"), rig.read("piped"));
    assert_eq!(rig.samples_by(need!(perf_6_12()), "piped"), rig.samples("in"));
}

#[test]
fn the_output_does_not_depend_on_the_number_of_threads() {
    let rig = Rig::default();
    Made::of_two_events(30_000).save(&rig, "a");
    Made::of_program("one", 1..9000).save(&rig, "b");
    rig.shell("skidless merge a b -o one --jobs 1 && skidless merge a b -o four --jobs 4").ok();
    assert!(rig.read("one") == rig.read("four"));
    let dump = rig.shell(&format!("{} report -i one --stats", need!(perf_6_12()).display())).ok();
    let rounds =
        dump.stdout.split_once("FINISHED_ROUND events:").unwrap().1.split_whitespace().next();
    assert!(rounds.unwrap().parse::<u32>().unwrap() > 2, "perf would hold the whole file");
}
