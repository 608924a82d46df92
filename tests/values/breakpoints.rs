//! Events on symbols, in live programs.

use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use rustix::process::{Pid, Signal, kill_process};
use skidless_testkit::{machine, need, run, tool};

use crate::rig::{Rig, SKIDLESS};

#[test]
fn a_symbol_is_found_in_each_program_of_a_script() {
    let rig = need!(Rig::live(""));
    let script = "'x=$(echo 10); ./calls mix $x; ./calls mix 20 & wait'";
    let said = rig.record("record", &format!("-e mem:work:x env A=1 sh -c {script}")).stderr;
    assert!(!said.contains("--trace"), "{said}");
    assert_eq!(rig.rows("comm,sym"), ["30 calls work"]);
}

#[test]
fn threads_and_children_inherit_it_even_when_their_parent_moves_on() {
    let rig = need!(Rig::live(""));
    rig.record("record", "--trace -e mem:work:x ./calls family");
    let rows = rig.rows("sym,pid");
    assert!(rows.len() == 3 && rows.iter().all(|row| row.starts_with("100 work ")), "{rows:?}");
    // Without tracing, only the program that was executed can be short of calls.
    rig.record("record", "-e mem:work:x ./calls family").says(0, &["in 1 process", "--trace"]);
    let rows = rig.rows("sym,pid");
    assert!(rows.iter().filter(|row| row.starts_with("100 work ")).count() >= 2, "{rows:?}");
}

#[test]
fn it_follows_an_exec_by_a_thread_that_is_not_the_first() {
    let rig = need!(Rig::live(""));
    rig.record("record", "--trace -e mem:work:x ./calls usurp");
    assert_eq!(rig.rows("sym"), ["10 work"]);
}

#[test]
fn it_does_not_fire_in_another_program_with_the_same_address() {
    let rig = need!(Rig::live("-no-pie"));
    need!(tool("objcopy"));
    run(&mut rig.call("objcopy", "-g --redefine-sym work=other calls renamed")).ok();
    // `family` executes whatever it was called by.
    rig.record("record", "-e mem:work:x bash -c 'exec -a ./renamed ./calls family'");
    assert_eq!(rig.rows("dso,sym"), ["200 calls work"]);
}

#[test]
fn a_watchpoint_takes_a_variable_or_a_part_of_one() {
    let rig = need!(Rig::live(""));
    rig.record("record", "-e mem:counter:w:u,mem:table+4/4:w:u ./calls count 50");
    assert_eq!(rig.rows("event,sym"), ["25 mem:table+4/4:w:u main", "50 mem:counter:w:u main"]);
    rig.record("record", "-e mem:table:w:u ./calls none").says(0, &["first 8 of 64 bytes"]);
}

#[test]
fn a_library_is_armed_before_its_constructors_run() {
    let rig = need!(Rig::live(""));
    rig.0.build("gcc", "library.c", include_str!("programs/library.c"), "-O1 -g -shared -fPIC");
    rig.record("record", "-e mem:lookup:x env LD_PRELOAD=./library ./calls none");
    assert_eq!(rig.rows("caller,arg.key"), ["1 prepare 1"]);
    rig.record("record", "-e mem:lookup:x,mem:one:x,mem:two:x,mem:three:x ./calls plugin");
    assert_eq!(rig.rows("sym").len(), 1, "all four breakpoints are free for events");
    rig.record("record", "-e mem:lookup:x ./calls plugin");
    assert_eq!(rig.rows("caller,arg.key"), ["2 prepare 1", "40 main 9"]);
}

#[test]
fn signals_job_control_and_the_exit_status_pass_through() {
    let rig = need!(Rig::live(""));
    rig.skidless("record -N -e mem:work:x ./calls signals").says(3, &[]);
    assert_eq!(rig.rows("arg.len"), ["1 10", "1 5"]);
}

#[test]
fn a_symbol_that_is_never_found_is_reported_then_and_later() {
    let rig = need!(Rig::live(""));
    rig.skidless("record -N -e mem:wrok:x ./calls mix 10").says(1, &["had `wrok`"]);
    rig.record("record", "-e mem:wrok:x,mem:work:x ./calls mix 10").says(0, &["had `wrok`"]);
    rig.skidless("values report").says(0, &["had `wrok`"]);
    rig.skidless("stat -e mem:work:x true").says(2, &["only `record`"]);
}

#[test]
fn it_needs_no_root() {
    let rig = need!(Rig::live(""));
    let line = "values record -N --source breakpoint --at work,memcpy sh -c './calls mix 100'";
    if machine::is_root() {
        need!(rig.as_user(65534, "", line)).ok();
    } else {
        rig.skidless(line).ok();
    }
    assert!(rig.rows("sym").contains(&"100 work".to_owned()));
}

#[test]
fn a_running_process_is_armed_followed_and_left_running() {
    let rig = need!(Rig::live(""));
    let piped = |program: &str, line: &str| {
        let mut command = rig.call(program, line);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let mut server = piped("./calls", "serve");
    let mut answers = BufReader::new(server.stdout.take().unwrap()).lines();
    let mut ask = |line: &str| {
        writeln!(server.stdin.as_ref().unwrap(), "{line}").unwrap();
        assert_eq!(answers.next().unwrap().unwrap(), "done");
    };
    ask("mix");
    let record = format!("values record -N --source breakpoint -p {}", server.id());
    rig.skidless(&format!("{record} --at wrok")).says(1, &["have no `wrok`"]);
    // The command starts once the events have.
    let mut recorder =
        piped(SKIDLESS, &format!("{record} --trace --at work,memcpy sh -c 'echo; exec cat'"));
    BufReader::new(recorder.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    ["mix", "exec", "mix"].into_iter().for_each(&mut ask);
    kill_process(Pid::from_child(&recorder), Signal::INT).unwrap();
    assert!(recorder.wait().unwrap().success());
    ask("mix");
    assert!(server.wait().unwrap().success());
    let rows = rig.rows("caller");
    for row in ["240 small", "160 large", "400 copy_header"] {
        assert!(rows.contains(&row.to_owned()), "{rows:?}");
    }
}
