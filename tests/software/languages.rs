//! Programs that were not written for the emulator.

use skidless_testkit::{need, tool};

use crate::rig::*;

/// Records `program`, which must print what it does alone and have branches where `key` is `name`.
#[track_caller]
fn is_followed(rig: &Rig, rate: u32, program: &str, key: &str, name: &str) {
    let alone = rig.run("env", program).ok().stdout;
    let recorded = rig.skidless(&format!("record -b --pmu software -N -F {rate} {program}")).ok();
    assert_eq!(recorded.stdout, alone);
    rig.check().assert_paths_are_possible();
    let rows =
        rig.rows(&format!("report --no-branch-stack --event software-branches --sort {key}"));
    assert!(rows.iter().any(|row| row[key].to_string().contains(name)), "{rows:#?}");
}

#[test]
fn cpp() {
    let source = include_str!("../stacks/programs/lookups.cpp");
    is_followed(
        &need!(Rig::with("g++", "lookups.cpp", source, "-O1")),
        199,
        "./lookups",
        "sym",
        "std::",
    );
}

#[test]
fn rust() {
    let source = include_str!("../stacks/programs/collatz.rs");
    is_followed(
        &need!(Rig::with("rustc", "collatz.rs", source, "-O")),
        199,
        "./collatz",
        "sym",
        "steps",
    );
}

#[test]
fn go() {
    let rig = need!(Rig::empty());
    rig.0.write("busy.go", include_str!("programs/busy.go"));
    rig.run(need!(tool("go")), "build busy.go").ok();
    is_followed(&rig, 499, "./busy", "sym", "main.");
}

#[test]
fn node_and_the_code_that_it_generates() {
    let rig = need!(Rig::empty());
    need!(tool("node"));
    rig.0.write("busy.js", include_str!("../stacks/programs/busy.js"));
    is_followed(&rig, 97, "node busy.js", "dso", "JIT");
}

#[test]
fn a_parallel_build_makes_the_same_objects() {
    let rig = need!(Rig::empty());
    need!(tool("gcc").and(tool("make")));
    rig.0.write("known.c", KNOWN);
    let rules = "all: 0.o 1.o 2.o s.o\n\t@cksum $^\n0.o 1.o 2.o s.o: %.o: known.c\n\t@gcc -O$* -c $< -o $@\n";
    rig.0.write("Makefile", rules);
    is_followed(&rig, 199, "make -B -j4", "comm", "cc1");
}
