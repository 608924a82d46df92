//! The program runs as it would without `--heap`, and what cannot be followed is said.

use rustix::process::Signal;
use skidless_testkit::{Live, Scratch, machine};

use crate::rig::{Program, assert_near, source};

#[test]
fn output_and_status_are_the_same_also_for_an_ordinary_user() {
    let Some(program) = Program::build("cc", "family.c", "-O1 -fno-builtin -w -pthread") else {
        return;
    };
    let plain = program.scratch.run(program.scratch.path("family"), "");
    let line = "record -q --heap ./family";
    for run in program
        .scratch
        .as_user(61_018, "", line)
        .into_iter()
        .chain([program.scratch.skidless(line)])
    {
        assert_eq!((run.status, &run.stdout, &*run.stderr), (Some(7), &plain.stdout, ""));
    }
}

#[test]
fn the_program_and_its_children_run_on_after_the_recorder_is_killed() {
    let Some(program) = Program::build("cc", "outlive.c", "-O1 -fno-builtin") else { return };
    let mut recorder =
        Live::start(&mut program.scratch.skidless_command("record -q --heap ./outlive"));
    assert_eq!(recorder.hear().trim(), "running");
    recorder.signal(Signal::KILL);
    assert_eq!(recorder.ask("go").trim(), "finished");
}

#[test]
fn a_preloaded_allocator_is_followed_unless_it_has_its_own_new() {
    let Some(program) = Program::build("cc", "reuse.c", "-O2 -pthread") else { return };
    let (scratch, allocator) = (&program.scratch, source("allocator.c"));
    scratch.build("cc", "plain.c", &allocator, "-shared -fPIC");
    scratch.build("cc", "with_new.c", &allocator, "-shared -fPIC -DNEW");
    let record = |library| {
        let run = scratch
            .shell(&format!("LD_PRELOAD=$PWD/{library} skidless record --heap ./reuse 1000 9000"));
        assert_eq!(run.stdout, "not reused\n");
        run
    };
    assert!(!record("plain").ok().stderr.contains("not followed"));
    assert_near(&program.bytes("alloc-bytes"), &[("apple", 48_000), ("pear", 48_000)]);
    record("with_new").says(0, &["heap of 1 process was not followed", "operator new"]);
    assert!(scratch.skidless("report").ok().stderr.contains("operator new"));
}

#[test]
fn what_cannot_be_followed_gets_its_cause() {
    let Some(program) = Program::build("cc", "reuse.c", "-O2 -pthread -static") else { return };
    let scratch = &program.scratch;
    scratch
        .skidless("record --heap ./reuse 1 1")
        .says(1, &["statically linked", "without -static"]);
    scratch
        .skidless("record --heap -- sh -c './reuse 1000 9000'")
        .says(0, &["did not enter reuse,"]);
    scratch
        .skidless(&format!("record --heap -p {}", std::process::id()))
        .says(2, &["give a command"]);
    scratch.skidless("record --heap --overwrite true").says(2, &["does not work with --overwrite"]);
    scratch.write("allocator.c", source("allocator.c"));
    scratch.run("cc", "-O2 -pthread -fno-builtin reuse.c allocator.c -o own").ok();
    scratch.skidless("record --heap ./own 1000 9000").says(0, &["a malloc of its own"]);
}

#[test]
fn allocations_on_small_and_switched_stacks_are_followed() {
    let build = || Program::build("cc", "stacks.c", "-O1 -fno-builtin -pthread");
    let Some(program) = machine::x86_64().and_then(|()| build()) else { return };
    assert_eq!(program.scratch.skidless("record --heap ./stacks").ok().stdout, "finished\n");
    assert_near(&program.bytes("alloc-bytes"), &[("work", 400_000)]);
}

#[test]
fn a_program_that_uses_musl_is_followed() {
    let build = || Program::build("musl-gcc", "family.c", "-O1 -fno-builtin -w -pthread");
    let Some(program) = machine::x86_64().and_then(|()| build()) else { return };
    let plain = program.scratch.run(program.scratch.path("family"), "");
    let run = program.scratch.skidless("record -q --heap ./family");
    assert_eq!((run.status, &run.stdout, &*run.stderr), (Some(7), &plain.stdout, ""));
    let expected = [("leaked", 2_400_000), ("calloc", 300_000), ("thread", 20_000_000)];
    assert_near(&program.bytes("alloc-bytes"), &expected);
}

#[test]
fn the_library_is_not_put_where_another_user_could_replace_it() {
    let Some(()) = machine::perf_events() else { return };
    let scratch = Scratch::default();
    scratch.shell("mkdir -m 777 open && mkdir -m 700 open/inner").ok();
    for folder in ["open", "open/inner"] {
        let line = format!("TMPDIR=$PWD/{folder} skidless record -q --heap printenv LD_PRELOAD");
        let library = scratch.shell(&line).ok().stdout;
        assert!(library.contains("libskidless-heap") && !library.contains("/open/"), "{library}");
    }
}
