use std::collections::BTreeSet;
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;

use skidless_testkit::{Scratch, need, perf_events, run, tool};

use crate::rig::{SOURCE, Stepped, skidless};

/// Runs a tool with a link to skidless as the first `perf` on its path, and gives the file `out`.
fn output_of(scratch: &Scratch, program: &str, arguments: &str) -> Option<String> {
    let _ = symlink(env!("CARGO_BIN_EXE_skidless"), scratch.path("perf"));
    let _ = std::fs::remove_file(scratch.path("out"));
    // BOLT goes by the name that it is called by.
    let mut command = scratch.command(tool(program)?);
    command.arg0(program.trim_end_matches("-19"));
    let path = format!("{}:{}", scratch.folder().display(), std::env::var("PATH").unwrap());
    run(command.env("PATH", path).args(arguments.split_whitespace())).ok();
    Some(std::fs::read_to_string(scratch.path("out")).unwrap())
}

#[test]
fn bolt_makes_the_same_profile_of_the_export_as_of_script() {
    for flags in ["-O2 -Wl,-q", "-O2 -Wl,-q -no-pie"] {
        let stepped = need!(Stepped::new("clang-19", flags)).without_types().recorded();
        let scratch = &stepped.scratch;
        skidless(scratch, "export --to bolt --binary branchy -o aggregated").ok();
        let direct = need!(output_of(scratch, "perf2bolt-19", "branchy --pa -p aggregated -o out"));
        let scripted = need!(output_of(scratch, "perf2bolt-19", "branchy -p perf.data -o out"));
        assert!(
            direct.lines().any(|line| line.starts_with("1 choose") && line.contains(" 1 rare 0 "))
        );
        assert_eq!(BTreeSet::from_iter(direct.lines()), BTreeSet::from_iter(scripted.lines()));

        scratch.write("fdata", direct);
        let arguments = "branchy -data fdata -reorder-blocks=ext-tsp -o better";
        let log = run(scratch.command(need!(tool("llvm-bolt-19"))).args(arguments.split(' '))).ok();
        assert!(log.stdout.contains("have non-empty execution profile"), "{}", log.stdout);
        assert!(!log.stderr.contains("invalid (possibly stale) profile"), "{}", log.stderr);
    }
}

#[test]
fn llvm_makes_the_same_profile_of_the_export_as_of_script() {
    for flags in ["", "-no-pie", "-fuse-ld=lld"] {
        let flags = format!("-O2 -fdebug-info-for-profiling {flags}");
        let stepped = need!(Stepped::new("clang-19", &flags)).without_types().recorded();
        let scratch = &stepped.scratch;
        skidless(scratch, "export --to llvm --binary branchy -o ranges").ok();
        let profile = |input: &str| {
            let arguments = format!("--binary=branchy --format=text --output=out {input}");
            output_of(scratch, "llvm-profgen-19", &arguments)
        };
        let direct = need!(profile("--unsymbolized-profile=ranges"));
        assert!(direct.starts_with("nest:") && direct.contains(" rare:"), "{direct}");
        assert_eq!(direct, need!(profile("--perfdata=perf.data")), "{flags}");
        need!(scratch.build(
            "clang-19",
            "better.c",
            SOURCE,
            "-O2 -g -Werror -fprofile-sample-use=out"
        ));
    }
}

#[test]
fn an_empty_profile_is_an_error_that_says_why() {
    let stepped = need!(Stepped::new("gcc", "-O1")).recorded();
    let scratch = &stepped.scratch;
    let refused = |binary: &str, why: &str| {
        for format in ["bolt", "llvm"] {
            skidless(scratch, &format!("export --to {format} --binary {binary} -o out"))
                .says(1, &[why]);
            assert!(!scratch.path("out").exists());
        }
    };
    std::fs::rename(scratch.path("branchy"), scratch.path("renamed")).unwrap();
    assert!(skidless(scratch, "export --to bolt --binary renamed").ok().stdout.starts_with("B "));
    skidless(scratch, "export --to bolt --binary renamed -o perf.data").says(1, &["overwrite"]);
    skidless(scratch, "export --to bolt").says(2, &["--binary"]);
    refused("branchy.c", "cannot use --binary");
    refused("stepper", "no samples in that binary");
    need!(scratch.build("gcc", "branchy.c", SOURCE, "-O2"));
    refused("branchy", "another build id");
    need!(perf_events());
    skidless(scratch, "record -e cpu-clock true").ok();
    refused("branchy", "no branch stacks");
    skidless(scratch, "report -b").says(1, &["no branch stacks"]);
}
