//! Generated code.

use skidless_testkit::{Scratch, cells, machine, need, perf_events, tool};

use crate::rig::*;

#[test]
fn node_is_named_from_its_map_and_from_its_jitdump() {
    let (node, ()) = (need!(tool("node")), need!(perf_events()));
    let (scratch, source) = (Scratch::default(), include_str!("programs/busy.js"));
    scratch.write("busy.js", source);
    for flag in ["--perf-basic-prof", "--perf-prof"] {
        record(&scratch, &format!("-g {} {flag} busy.js", node.display()));
        let functions = shares(&scratch, "sym", "");
        let pid = skidless(&scratch, "script -G -F pid").ok().stdout;
        let perfs = scratch.perf("script -F ip,sym").filter(|_| flag == "--perf-basic-prof");
        assert!(perfs.is_none_or(|it| it.contains("busy.js")), "perf must read the map too");
        let _ = std::fs::remove_file(format!(
            "/tmp/perf-{}.map",
            pid.split_whitespace().next().unwrap()
        ));
        let generated = functions.0.iter().filter(|(name, _)| name.contains("busy.js"));
        assert!(generated.map(|row| row.1).sum::<f64>() > 40.0, "{:#?}", functions.0);
    }
    shares(&scratch, "srcfile", "").has("busy.js", 30.0);
}

#[test]
fn a_reused_address_is_named_by_the_time_or_else_not_at_all() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/generator.c"));
    need!(scratch.build("gcc", "generator.c", source, "-O1"));
    record(&scratch, "--call-graph dwarf ./generator");
    shares(&scratch, "sym", "").has("earlier", 25.0).has("later_1", 25.0);
    let script = skidless(&scratch, "script -F ip,sym").ok();
    assert!(script.stdout.rfind("earlier") < script.stdout.find("later_1"));
    assert!(!script.stderr.contains("several generated"));
    record(&scratch, "-k realtime ./generator");
    let report = skidless(&scratch, "report").says(0, &["several generated functions", "-k mono"]);
    assert!(!report.stdout.contains("earlier") && !report.stdout.contains("later_1"));
}

#[test]
fn the_unwind_tables_of_a_jitdump_lead_through_its_code() {
    let (scratch, (), ()) = (Scratch::default(), need!(perf_events()), need!(machine::x86_64()));
    let source = include_str!("programs/described.c");
    need!(scratch.build("gcc", "described.c", source, NO_FRAME_POINTERS));
    for method in ["-g", "--call-graph dwarf"] {
        record(&scratch, &format!("{method} ./described"));
        scratch.shell("rm jit-*.dump").ok();
        let callers = shares(&scratch, "caller,sym", "--children");
        callers.has("generated inner", 90.0).has("outer generated", 90.0).has("main outer", 90.0);
    }
}

#[test]
fn a_child_names_the_memory_that_it_inherited_before_its_parent_does() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/forking.c"));
    need!(scratch.build("gcc", "forking.c", source, "-O1"));
    let names = |flags: &str| {
        let rows =
            scratch.rows(&format!("report --sort comm,sym --where 'dso ~ \"*JIT*\"' {flags}"));
        let mut names = Vec::from_iter(rows.iter().map(|row| cells(row, "comm,sym")));
        names.sort();
        names.join(", ")
    };
    let expected = "child jit_added, child jit_kept, child jit_new, grandchild jit_added, \
                    grandchild jit_kept, grandchild jit_new, parent jit_kept, parent jit_old";
    let remove = |maps: String| maps.lines().for_each(|it| drop(std::fs::remove_file(it)));

    let maps = scratch.skidless("record -N ./forking").ok().stdout;
    let from_tmp = names("");
    remove(maps);
    assert_eq!(from_tmp, expected);

    remove(scratch.skidless("record -g ./forking").ok().stdout);
    assert_eq!(names(""), expected, "from the cache");
    scratch.shell("skidless archive -o all.tar && rm -r .debug").ok();
    assert_eq!(names("-i all.tar"), expected, "from an archive");
}
