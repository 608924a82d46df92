//! The stacks of blocked threads, which are unwound from only two registers.

use skidless_testkit::{Scratch, cells, machine, need, perf_events, run, tool};

use crate::rig::{Times, record, waits};

/// Asserts that nearly all blocked time has a whole stack, and gives those stacks.
#[track_caller]
fn blocked_stacks(scratch: &Scratch, command: &str) -> Times {
    record(scratch, &format!("--off-cpu -g {command}"));
    let export = "export --to folded --event offcpu-time --where 'state==\"blocked\"'";
    let folded = scratch.skidless(export).ok().stdout;
    let pair = |line: &str| line.rsplit_once(' ').map(|it| (it.0.into(), it.1.parse().unwrap()));
    let stacks = Times(folded.lines().filter_map(pair).collect());
    let broken = stacks.0.iter().filter(|it| it.0.starts_with('[')).map(|it| it.1).sum::<u64>();
    assert!(broken < stacks.total() / 20, "{folded}");
    stacks
}

#[track_caller]
fn has(stacks: &Times, part: &str) {
    let found = stacks.0.iter().filter(|it| it.0.contains(part)).map(|it| it.1).sum::<u64>();
    assert!(found > 100_000_000, "no {part} in {stacks:#?}");
}

fn scratch() -> Option<Scratch> {
    perf_events()?;
    // Elsewhere, a function that makes no call keeps its return address in a register.
    machine::x86_64()?;
    machine::ptrace().map(|()| Scratch::default())
}

#[test]
fn short_waits_on_a_deep_stack_keep_their_place_and_any_cut_has_its_true_reason() {
    let scratch = need!(scratch());
    need!(scratch.build("gcc", "deep.c", include_str!("programs/deep.c"), "-O1"));
    record(&scratch, "--off-cpu -g ./deep");
    let export = "export --to folded --event offcpu-time --where 'state==\"blocked\"'";
    let folded = scratch.skidless(export).ok().stdout;
    assert!(folded.contains("main;descend;nap;"), "{folded}");
    let is_true = |it: &str| it.contains("main;descend;nap;") || it.contains("[cut];descend;nap;");
    assert!(folded.lines().filter(|it| it.contains(";nap;")).all(is_true), "{folded}");
    assert!(!scratch.skidless("check").ok().stdout.contains("larger than"));
}

#[test]
fn c_with_and_without_frame_pointers() {
    need!(scratch());
    for flags in
        ["-O0", "-O2 -fno-omit-frame-pointer", "-O2 -fomit-frame-pointer -static", "-O2 -m32"]
    {
        let scratch = need!(waits(flags));
        if flags.ends_with("-m32") {
            record(&scratch, "--off-cpu ./waits");
            let calls = Times::reported(&scratch, "syscall,wait", "--event offcpu-time");
            has(&calls, " account.lock");
            continue;
        }
        let stacks = blocked_stacks(&scratch, "./waits");
        for function in ["one_long_wait", "many_short_waits", "wait_for_lock", "read_reply"] {
            has(&stacks, &format!(";main;{function};"));
        }
        has(&stacks, ";holder;hold_lock;");
    }
}

#[test]
fn rust() {
    let scratch = need!(scratch());
    need!(scratch.build("rustc", "blocked.rs", include_str!("programs/blocked.rs"), "-O -g"));
    has(&blocked_stacks(&scratch, "./blocked"), "blocked::wait_for_lock;");
    let lock = &scratch.json("waits")["locks"][0];
    assert_eq!(cells(lock, "wait,holders"), "blocked::TOTAL []");
    assert_eq!(cells(&lock["waiters"][0], "userline"), "blocked.rs:9");
}

#[test]
fn go() {
    let (scratch, go) = (need!(scratch()), need!(tool("go")));
    scratch.write("blocked.go", include_str!("programs/blocked.go"));
    run(scratch.command(go).args(["build", "blocked.go"])).ok();
    has(&blocked_stacks(&scratch, "./blocked"), "main.main;main.readReply;");
}

#[test]
fn python() {
    let scratch = need!(scratch());
    need!(skidless_testkit::given(
        std::fs::exists("/usr/bin/python3").unwrap(),
        "no system Python"
    ));
    scratch.write("blocked.py", include_str!("programs/blocked.py"));
    has(&blocked_stacks(&scratch, "/usr/bin/python3 blocked.py"), ";_PyEval_EvalFrameDefault;");
}
