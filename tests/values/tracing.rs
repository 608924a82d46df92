//! What a program can notice of the recorder that sets events on its symbols.

use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;
use skidless_testkit::{Live, machine, need, wait_until};

use crate::rig::{Rig, SKIDLESS};

fn rig() -> Option<Rig> {
    let rig = Rig::live("")?;
    let source = include_str!("programs/sensitive.c");
    rig.build("gcc", "sensitive.c", source, "-O1 -g -w -pthread -fno-builtin -U_FORTIFY_SOURCE")?;
    rig.build("gcc", "library.c", include_str!("programs/library.c"), "-O1 -g -shared -fPIC")?;
    Some(rig)
}

#[test]
fn an_ignored_signal_disturbs_no_call_unless_tracing_is_asked_for() {
    let rig = need!(rig());
    for what in ["epoll", "write"] {
        // The second event keeps a symbol missing.
        for events in ["mem:work:x", "mem:work:x,mem:absent:x"] {
            rig.record("record", &format!("-e {events} env sh -c './sensitive {what}'"));
            assert_eq!(rig.rows("sym"), ["1 work"]);
        }
        rig.skidless(&format!("record -N --trace -e mem:work:x ./sensitive {what}")).says(1, &[]);
    }
}

#[test]
fn letting_go_does_not_interrupt_the_call_that_caused_it() {
    let rig = need!(rig());
    let line = format!("launch {SKIDLESS} record -N -e mem:work:x ./sensitive inherited");
    rig.run("./sensitive", &line).ok();
}

#[test]
fn a_seccomp_filter_sees_only_the_programs_own_calls() {
    let rig = need!(rig());
    let line = format!("confine {SKIDLESS} record -N -e mem:work:x ./sensitive epoll");
    rig.run("./sensitive", &line).ok();
    assert_eq!(rig.rows("sym"), ["1 work"]);
}

#[test]
fn a_program_that_only_computes_is_let_go() {
    let rig = need!(rig());
    let mut recorder =
        Live::start(&mut rig.skidless_command("record -N -e mem:work:x ./sensitive spin"));
    let status = format!("/proc/{}/status", recorder.hear());
    wait_until(|| std::fs::read_to_string(&status).unwrap().contains("TracerPid:\t0\n"));
    recorder.signal(Signal::TERM);
    recorder.wait().ok();
}

#[test]
fn a_child_can_debug_its_parent() {
    let rig = need!(rig());
    need!(machine::given(
        rig.call("./sensitive", "debugged").status().unwrap().success(),
        "Yama forbids it"
    ));
    for events in ["mem:work:x", "mem:fork:x"] {
        rig.record("record", &format!("-e {events} ./sensitive debugged"));
    }
}

#[test]
fn a_set_user_id_program_gains_its_privileges() {
    let rig = need!(rig());
    need!(machine::root());
    let user = need!(rig.admit_user(65534));
    std::os::unix::fs::chown(rig.path("sensitive"), Some(65533), None).unwrap();
    std::fs::set_permissions(rig.path("sensitive"), PermissionsExt::from_mode(0o4755)).unwrap();
    let alone = rig.call("setpriv", &format!("{user} ./sensitive privileged")).status().unwrap();
    need!(machine::given(alone.success(), "the folder is mounted nosuid"));
    let line = "record -N -e mem:work:x sh -c './calls mix 1; ./sensitive privileged'";
    rig.run("setpriv", &format!("{user} ./skidless {line}")).says(0, &["gained privileges"]);
}

#[test]
fn a_library_that_is_loaded_after_a_thread_is_armed_late_and_said_to_be() {
    let rig = need!(rig());
    let mut recorder =
        Live::start(&mut rig.skidless_command("record -N -e mem:lookup:x ./sensitive serve"));
    assert_eq!(recorder.ask("nothing"), "done");
    let descriptors = format!("/proc/{}/fd", recorder.status("Pid"));
    let events = || {
        let links =
            std::fs::read_dir(&descriptors).unwrap().flatten().flat_map(|it| it.path().read_link());
        links.filter(|link| link.ends_with("anon_inode:[perf_event]")).count()
    };
    let before = events();
    assert_eq!(recorder.ask("lookup"), "done");
    wait_until(|| events() > before);
    (0..500).for_each(|_| assert_eq!(recorder.ask("lookup"), "done"));
    recorder.finish().says(0, &["may be missing in 1 process", "--trace"]);
    assert!(rig.rows("arg.key").iter().any(|row| row.ends_with(" 7")));
    rig.skidless("values report").says(0, &["may be missing in 1 process"]);
}

#[test]
fn a_running_process_is_not_traced_even_for_an_ifunc() {
    let rig = need!(rig());
    let mut server = Live::start(&mut rig.call("./sensitive", "serve"));
    assert_eq!(server.ask("work"), "done");
    let line = format!("record -N -e mem:work:x,mem:memcpy:x -p {} cat", server.status("Pid"));
    let mut recorder = Live::start(&mut rig.skidless_command(&line));
    // The command starts once the events have.
    assert_eq!(recorder.ask("ready"), "ready");
    assert_eq!(server.status("TracerPid"), "0");
    (0..3).for_each(|_| assert_eq!(server.ask("work"), "done"));
    recorder.finish().ok();
    let rows = rig.rows("event,caller");
    let from_server = rows.iter().filter(|row| row.ends_with(" main") || row.ends_with(" serve"));
    assert_eq!(Vec::from_iter(from_server.map(|row| &row[..2])), ["3 ", "3 "], "{rows:?}");
}

#[test]
fn an_ifunc_whose_choice_is_not_stored_takes_tracing() {
    let rig = need!(rig());
    let source = "static int chosen(void) { return 0; }
        static void *choose(void) { return chosen; }
        int exported(void) __attribute__((ifunc(\"choose\")));";
    need!(rig.build("gcc", "indirect.c", source, "-shared -fPIC"));
    let source = "#include <dlfcn.h>
        int main(void) { return ((int (*)(void))dlsym(dlopen(\"./indirect\", RTLD_NOW), \"exported\"))(); }";
    need!(rig.build("gcc", "user.c", source, ""));
    rig.record("record", "-e mem:exported:x,mem:main:x ./user").says(0, &["IFUNC", "--trace"]);
    rig.record("record", "--trace -e mem:exported:x ./user");
    assert_eq!(rig.rows("sym"), ["1 chosen"]);
}

#[test]
fn a_program_outlives_a_recorder_that_is_killed_while_it_traces() {
    let rig = need!(rig());
    let script =
        "'echo begun; for i in 1 2 3 4 5 6 7 8; do ./calls plugin || exit; done; echo whole'";
    let mut recorder = Live::start(
        &mut rig.skidless_command(&format!("record -N -e mem:lookup:x sh -c {script}")),
    );
    assert_eq!(recorder.hear(), "begun");
    recorder.signal(Signal::KILL);
    assert_eq!(recorder.hear(), "whole");
}
