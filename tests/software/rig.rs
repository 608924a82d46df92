//! A folder with a program, and ways to record and read it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use serde_json::Value;
use skidless_testkit::{Finished, Scratch, perf_6_12, perf_events, run, skip, words};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
pub const KNOWN: &str = include_str!("programs/known.c");
/// Many bursts from a short run.
pub const OFTEN: &str = "--pmu software -N -F 997";

pub struct Rig(pub Scratch);

impl Rig {
    pub fn empty() -> Option<Self> {
        if !cfg!(target_arch = "x86_64") {
            return skip("the software PMU runs only on x86-64");
        }
        let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope");
        if scope.is_ok_and(|scope| scope.trim() > "1") {
            return skip("Yama forbids ptrace");
        }
        perf_events().map(|()| Self(Scratch::default()))
    }

    pub fn with(compiler: &str, name: &str, source: &str, flags: &str) -> Option<Self> {
        let rig = Self::empty()?;
        rig.0.build(compiler, name, source, flags).map(|_| rig)
    }

    pub fn known(flags: &str) -> Option<Self> {
        Self::with("gcc", "known.c", KNOWN, &format!("-O1 -g -pthread {flags}"))
    }

    pub fn wary() -> Option<Self> {
        Self::with("gcc", "wary.c", include_str!("programs/wary.c"), "-pthread")
    }

    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = self.0.command(program);
        command.args(words(line));
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, line: &str) -> Finished {
        run(&mut self.command(program, line))
    }

    pub fn skidless(&self, line: &str) -> Finished {
        self.run(SKIDLESS, line)
    }

    /// `command` is `record`, `mem record` or the like.
    #[track_caller]
    pub fn record(&self, command: &str, line: &str) -> Finished {
        self.skidless(&format!("{command} {OFTEN} {line}")).ok()
    }

    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.skidless(&format!("{line} --format json")).ok().stdout).unwrap()
    }

    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        self.json(line).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn perf(&self, line: &str) -> Option<String> {
        Some(self.run(perf_6_12()?, line).ok().stdout)
    }

    #[track_caller]
    pub fn check(&self) -> Check {
        Check(self.json("check"))
    }

    /// The start of a line for `setpriv` that runs the rest as a user with no privileges.
    pub fn as_user(&self) -> Option<&'static str> {
        if !geteuid().is_root() {
            return skip("it needs root");
        }
        if std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?.trim() > "2" {
            return skip("ordinary users may not open perf events");
        }
        self.run("sh", &format!("-c 'cp {SKIDLESS} skidless; chmod 777 .'")).ok();
        Some("--reuid 54321 --regid 54321 --clear-groups")
    }
}

/// What `check` says.
#[derive(Debug)]
pub struct Check(pub Value);

impl Check {
    pub fn finding(&self, kind: &str) -> Option<&Value> {
        self.0["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind)
    }

    #[track_caller]
    pub fn figure(&self, name: &str) -> u64 {
        self.finding(&format!("software-{name}")).expect(name)["count"].as_u64().unwrap()
    }

    /// No stack contradicts the instructions in the binaries.
    #[track_caller]
    pub fn assert_paths_are_possible(&self) {
        for kind in ["branch-range-backward", "branch-range-impossible", "branch-duplicated"] {
            assert_eq!(self.finding(kind), None);
        }
        assert!(self.figure("branch-entries") > 0, "{self:?}");
    }
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// A process that does not outlive its test.
pub struct Running(pub Child);

impl Running {
    pub fn start(command: &mut Command) -> Self {
        Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap())
    }

    /// Returns once `wary serve` has made progress, and has missed no signal.
    #[track_caller]
    pub fn assert_is_well(&mut self) {
        writeln!(self.0.stdin.as_ref().unwrap()).unwrap();
        let mut answer = String::new();
        BufReader::new(self.0.stdout.as_mut().unwrap()).read_line(&mut answer).unwrap();
        assert_eq!(answer, "well\n");
    }

    pub fn status(&self, key: &str) -> String {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.0.id())).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().to_owned()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
