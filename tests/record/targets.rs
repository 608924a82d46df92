//! Running processes, whole CPUs, and users without privileges.

use skidless_testkit::{need, skip};

use crate::rig::{Live, Rig, SKIDLESS, lines_with, root, written_and_lost};

/// Returns once the recording runs, which it does until it is finished.
fn attach(rig: &Rig, flags: &str) -> Live {
    let mut recording = rig.start(SKIDLESS, &format!("record {flags} cat"));
    recording.ask(0);
    recording
}

fn server(rig: &Rig) -> Live {
    let mut server = rig.start("./work", "serve");
    server.ask(1);
    server
}

#[test]
fn a_running_process_is_named_even_after_its_file_was_replaced() {
    let rig = need!(Rig::new());
    let mut server = server(&rig);
    need!(rig.build("-DCOUNTED=never_ran"));
    for flag in ["-p", "-t", "--per-thread -p"] {
        let mut recording = attach(&rig, &format!("-e CALLS {flag} {}", server.child.id()));
        server.ask(50);
        recording.finish().ok();
        assert_eq!(rig.calls_in("perf.data"), 50);
        assert_eq!(lines_with(&rig.perf("script -F comm"), "work"), 50);
    }
}

#[test]
fn the_recording_ends_with_its_target() {
    let rig = need!(Rig::new());
    let mut server = server(&rig);
    let mut recording = attach(&rig, &format!("-e CALLS -p {}", server.child.id()));
    server.ask(7);
    server.finish().ok();
    recording.wait().says(0, &["Wrote 7 samples"]);
}

#[test]
fn children_that_already_run_are_named_as_the_cause_and_then_recorded() {
    let rig = need!(Rig::new());
    let mut server = rig.start("sh", "-c '(./work serve; :); :'");
    server.ask(1);
    let pid = server.child.id();
    for (tool, found) in [("record", "Wrote 40 samples"), ("stat -x ;", "40;;mem")] {
        for (flag, phrase) in [("", "add --descendants"), ("--descendants", found)] {
            let mut running = rig.start(SKIDLESS, &format!("{tool} -e CALLS -p {pid} {flag} cat"));
            running.ask(0);
            server.ask(40);
            let said = running.finish().says(0, &[phrase]).stderr;
            assert_eq!(said.contains("--descendants"), flag.is_empty(), "{said}");
        }
    }
}

#[test]
fn each_of_2000_threads_that_keep_spawning_is_sampled_once() {
    let rig = need!(Rig::new());
    let cpus = rig.run("getconf", "_NPROCESSORS_ONLN").stdout.trim().parse::<u64>().unwrap();
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).maximum;
    if limit.is_some_and(|limit| limit < 8000 * cpus) || cpus > 16 {
        need!(skip("it needs too many descriptors on this machine"))
    }
    let mut crowd = rig.start("./work", "crowd 2000");
    crowd.hear();
    let mut recording = attach(&rig, &format!("-e CALLS -p {}", crowd.child.id()));
    let threads: usize = crowd.ask(0).parse().unwrap();
    assert_eq!(written_and_lost(&recording.finish().ok().stderr), (threads, 0));
    assert!(threads > 2000 && rig.calls_in("perf.data") == threads);
}

#[test]
fn whole_cpus_show_our_program_and_the_kernel_by_name() {
    need!(root());
    let rig = need!(Rig::new());
    let mut server = server(&rig);
    let own = format!("script -F ip,sym,dso --pid {}", server.child.id());
    let cpu = rustix::thread::sched_getcpu();
    rig.run("taskset", &format!("-pc {cpu} {}", server.child.id())).ok();
    for flags in ["-a".to_owned(), format!("-C {cpu}")] {
        let mut recording = attach(&rig, &format!("-N {flags} -e cpu-clock -F 10000"));
        server.ask(20_000_000);
        (0..3000).for_each(|_| drop(server.ask(0)));
        recording.finish().ok();
        let samples = rig.perf(&own);
        assert!(samples.contains("/work)"), "{flags}");
        let kernel = samples.lines().filter(|line| line.contains("[kernel.kallsyms]"));
        assert!(kernel.filter(|line| !line.contains("[unknown]")).count() > 0, "{flags}");
    }
}

#[test]
fn a_cgroup_narrows_a_recording_to_its_members() {
    let rig = need!(Rig::new());
    let name = rig.scratch.folder().file_name().unwrap().display().to_string();
    let script = format!(
        "root=$(grep -w perf_event /proc/mounts || grep -m1 cgroup2 /proc/mounts) || exit 77; set -- $root
         mkdir $2/{name} || exit 77; trap \"rmdir $2/{name}\" EXIT
         echo \"./work call 5; echo \\$\\$ > $2/{name}/cgroup.procs; exec ./work call 30\" > script
         SKIDLESS record -N -e CALLS -G {name} sh script || exit 1"
    );
    match need!(rig.in_private_mounts(&script)) {
        unable if unable.status == Some(77) => need!(skip("no cgroup can be made here")),
        recorded => assert_eq!(written_and_lost(&recorded.ok().stderr), (30, 0)),
    }
}

#[test]
fn a_users_processes_are_found() {
    need!(root());
    let (rig, uid) = (need!(Rig::new()), 3_000_000 + std::process::id());
    rig.run("chmod", "755 .").ok();
    let mut server = rig.start("setpriv", &format!("--reuid {uid} ./work serve"));
    server.ask(1);
    let mut recording = attach(&rig, &format!("-e CALLS -u {uid}"));
    server.ask(9);
    recording.finish().says(0, &["Wrote 9 samples"]);
}

#[test]
fn an_ordinary_user_records_at_paranoid_level_2_and_is_told_the_limits() {
    let (rig, nobody) = (need!(Rig::new()), 65534);
    if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim() != "2" {
        need!(skip("kernel.perf_event_paranoid is not 2"))
    }
    let run = |limits, line: &str| rig.as_user(nobody, limits, line);
    // The default rings shrink to fit an old system's limit.
    need!(run("--memlock=65536", "record --call-graph dwarf ./work split 100"))
        .says(0, &["kernel's share is left out"]);
    assert!(rig.perf("script -f -G -F ip,sym").contains(" seventy"));
    let server = server(&rig);
    for (limits, line, phrase) in [
        ("--memlock=0", "record -m 1G true".to_owned(), "locked-memory limit"),
        ("--nofile=12", "record -e cs,cs,cs,cs,cs,cs,cs,cs true".to_owned(), "ulimit -n"),
        ("--core=0", "record -a true".to_owned(), "perf_event_paranoid=0"),
        ("--core=0", "record -e cpu-clock:k true".to_owned(), "perf_event_paranoid=1"),
        ("--core=0", format!("record -p {} true", server.child.id()), "another user's process"),
        (
            "--core=0",
            "record -o /proc/perf.data true".to_owned(),
            "cannot write to /proc/perf.data",
        ),
    ] {
        need!(run(limits, &line)).says(1, &[phrase]);
    }
    need!(run("--core=0", "record -e cs true")).says(1, &["only in the kernel", "CAP_PERFMON"]);
    need!(run("--core=0", "stat -e cs sleep 0.01"))
        .says(0, &["only in the kernel", "<not counted>"]);
    let perfmon = "--reuid 65534 --inh-caps +perfmon --ambient-caps +perfmon";
    let followed =
        rig.run("setpriv", &format!("{perfmon} ./skidless record -e cs -c 1 sleep 0.01"));
    assert!(written_and_lost(&followed.ok().stderr).0 > 0);
    need!(run("--core=0", "stat -e faults true")).says(0, &["faults:u"]);
    assert!(need!(run("--core=0", "doctor")).ok().stdout.contains("perf_event_paranoid=0"));
}
