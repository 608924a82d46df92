//! Stacks from dumps.

use skidless_testkit::{large_rings, machine, need, perf_6_12};

use crate::rig::*;

#[test]
fn optimised_code_without_frame_pointers_is_unwound_to_its_root() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    for (way, above) in [("plain", "main"), ("thread", "thread"), ("signal", "interrupted")] {
        record(&scratch, &format!("--call-graph dwarf,32768 ./nested {way}"));
        inclusive(&scratch, "").has(above, 95.0).has("outer", 95.0).lacks("[cut]", 1.0);
        shares(&scratch, "caller,sym", "").has("inner spin", 90.0);
    }
}

#[test]
fn a_short_dump_is_marked_and_the_flag_that_it_names_mends_it() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    record(&scratch, "--call-graph dwarf ./nested large");
    inclusive(&scratch, "").has("[cut]", 95.0).has("large", 95.0).lacks("main", 2.0);
    let advice = "--call-graph dwarf,65528";
    let report = skidless(&scratch, "report").says(0, &["%) are cut", "8192 bytes", advice]);
    assert!(report.stdout.contains("[cut]"));
    let script = skidless(&scratch, "script").says(0, &["%) are cut"]);
    assert!(!script.stdout.contains("[cut]"));
    record(&scratch, &format!("{advice} ./nested large"));
    inclusive(&scratch, "").has("main", 95.0).lacks("[cut]", 1.0);
}

#[test]
fn script_prints_what_perf_prints() {
    let (perf, scratch) = (need!(perf_6_12()), need!(nested(NO_FRAME_POINTERS)));
    let record = "record -o perf.data -e cpu-clock:u -F 499 --call-graph dwarf";
    scratch.run(&perf, &format!("{record} {} ./nested", large_rings())).ok();
    for flags in ["", "--no-inline", "-F +srcline", "-F ip,sym", "-G -F +srcline", "-F +dsoff"] {
        let arguments = format!("script -i perf.data --dsos nested {flags}");
        let theirs = scratch.run(&perf, &arguments).ok().stdout;
        let ours = skidless(&scratch, &arguments).ok().stdout;
        // perf loses its way in the first and the last instructions of a process.
        let in_spin = |text: &str| -> Vec<String> {
            let samples = text.split(if flags.contains("-G") { "nested " } else { "\n\n" });
            samples.filter(|it| it.contains("spin")).map(str::to_owned).collect()
        };
        assert!(in_spin(&ours).len() > 50, "{flags}: {ours}");
        for (ours, theirs) in in_spin(&ours).iter().zip(&in_spin(&theirs)) {
            assert_eq!(ours, theirs, "{flags}");
        }
        assert_eq!(in_spin(&ours).len(), in_spin(&theirs).len(), "{flags}");
    }
}

#[test]
fn the_kernels_part_is_joined_to_the_unwound_one() {
    need!(machine::kernel_samples());
    let scratch = need!(nested(NO_FRAME_POINTERS));
    // `clock` is a system call.
    skidless(&scratch, "record -e cpu-clock:k -F 2000 --call-graph dwarf ./nested kernel").ok();
    let script = skidless(&scratch, "script -F ip,sym,dso").ok().stdout;
    let is_joined = |stack: &&str| {
        let places = ["[kernel", " ask_kernel ", " main "].map(|part| stack.find(part));
        places[0].is_some() && places.is_sorted()
    };
    assert!(script.split("\n\n").filter(is_joined).count() > 0, "{script}");
}

#[test]
fn the_output_does_not_depend_on_the_number_of_jobs() {
    let scratch = need!(nested(NO_FRAME_POINTERS));
    record(&scratch, "--call-graph dwarf ./nested deep");
    for command in ["report", "script", "report --sort srcline,userline"] {
        let [one, three] =
            [1, 3].map(|jobs| skidless(&scratch, &format!("{command} --jobs {jobs}")).ok());
        assert_eq!((one.stdout, one.stderr), (three.stdout, three.stderr));
    }
    skidless(&scratch, "script").says(0, &["--max-stack"]);
}
