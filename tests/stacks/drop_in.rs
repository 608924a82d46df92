//! Other tools, with skidless in the place of perf.

use std::collections::BTreeSet;
use std::process::Command;

use skidless_testkit::{Scratch, need, perf_6_12, perf_events, run, tool};

use crate::rig::*;

#[test]
fn cargo_flamegraph_draws_through_a_link_named_perf() {
    let (flamegraph, ()) = (need!(tool("cargo-flamegraph")), need!(perf_events()));
    let scratch = Scratch::default();
    let manifest = "[package]\nname = 'collatz'\nedition = '2021'\n[workspace]\n\
        [[bin]]\nname = 'collatz'\npath = 'main.rs'\n[profile.release]\ndebug = true\n";
    scratch.write("Cargo.toml", manifest);
    scratch.write("main.rs", include_str!("programs/collatz.rs"));
    std::os::unix::fs::symlink(SKIDLESS, scratch.path("perf")).unwrap();
    let path = format!("{}:{}", scratch.folder().display(), std::env::var("PATH").unwrap());
    // With the real `HOME`, where rustup keeps its toolchains.
    let mut command = Command::new(flamegraph);
    command.arg("flamegraph").current_dir(scratch.folder()).env("PATH", path);
    command.env("PERF_BUILDID_DIR", scratch.path("cache")).env("CARGO_TARGET_DIR", "target");
    run(command.env_remove("PERF").env_remove("DEBUGINFOD_URLS")).ok();
    let picture = std::fs::read_to_string(scratch.path("flamegraph.svg")).unwrap();
    for function in ["collatz::main", "collatz::steps", "collatz::next"] {
        assert!(picture.contains(&format!("<title>{function} (")), "no {function}");
    }
}

#[test]
fn inferno_folds_our_script_to_the_same_stacks_as_perfs() {
    let (inferno, perf) = (need!(tool("inferno-collapse-perf")), need!(perf_6_12()));
    let scratch = need!(nested(FRAME_POINTERS));
    for (stacks, way) in [("-g", ""), ("--call-graph dwarf", ""), ("--call-graph dwarf", "large")] {
        scratch
            .run(
                &perf,
                &format!("record -o perf.data -e cpu-clock:u -F 499 {stacks} ./nested {way}"),
            )
            .ok();
        let [ours, theirs] = [SKIDLESS.as_ref(), &*perf].map(|profiler| {
            scratch.write("script", scratch.run(profiler, "script -i perf.data").ok().stdout);
            let folded = scratch.run(&inferno, "script").ok().stdout;
            // perf loses its way at the start and the end of a process, and on leaving the vDSO.
            let leaves = [";spin ", ";steps ", ";step "];
            let is_in_spin = |line: &&str| leaves.iter().any(|leaf| line.contains(leaf));
            BTreeSet::from_iter(folded.lines().filter(is_in_spin).map(str::to_owned))
        });
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs);
    }
}
