//! A folder with a program whose profile is known, and ways to record and read it.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use skidless_testkit::{Finished, Scratch, perf_6_12, perf_events, run, skip, tool, words};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");

pub struct Rig {
    pub scratch: Scratch,
    pub perf: PathBuf,
    /// A breakpoint on the function `counted`. It replaces `CALLS` in a command line.
    pub calls: String,
}

impl Rig {
    pub fn new() -> Option<Self> {
        perf_events()?;
        let mut rig =
            Self { scratch: Scratch::default(), perf: perf_6_12()?, calls: String::new() };
        rig.build("")?;
        rig.calls = format!("mem:{}:x:u", rig.run("./work", "address").ok().stdout);
        Some(rig)
    }

    pub fn build(&self, flags: &str) -> Option<PathBuf> {
        let flags =
            format!("-O1 -g -no-pie -pthread -fno-omit-frame-pointer -Wl,--build-id {flags}");
        self.scratch.build("gcc", "work.c", include_str!("../programs/recorded.c"), &flags)
    }

    pub fn command(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = self.scratch.command(program);
        let line = line.replace("CALLS", &self.calls).replace("SKIDLESS", SKIDLESS);
        command.args(words(&line)).env("LC_ALL", "C");
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, line: &str) -> Finished {
        run(&mut self.command(program, line))
    }

    pub fn skidless(&self, line: &str) -> Finished {
        self.run(SKIDLESS, line)
    }

    #[track_caller]
    pub fn record(&self, line: &str) -> Finished {
        self.skidless(&format!("record {line}")).ok()
    }

    #[track_caller]
    pub fn perf(&self, line: &str) -> String {
        self.run(&self.perf, line).ok().stdout
    }

    /// How many samples perf finds in the function `counted`.
    #[track_caller]
    pub fn calls_in(&self, file: &str) -> usize {
        lines_with(&self.perf(&format!("script -G -F ip,sym -i {file}")), " counted")
    }

    pub fn start(&self, program: &str, line: &str) -> Live {
        let mut command = self.command(program, line);
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        Live { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// Starts recording `work serve`, and returns once that runs.
    pub fn serve(&self, flags: &str) -> Live {
        let mut live = self.start(SKIDLESS, &format!("record {flags} ./work serve"));
        live.ask(0);
        live
    }

    /// The files whose names begin so, in order.
    pub fn files(&self, prefix: &str) -> Vec<String> {
        let names =
            self.scratch.folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.filter_map(|name| name.into_string().ok()));
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        names
    }

    /// Returns once a recorder's other thread has put `work` in the build-id cache.
    #[track_caller]
    pub fn wait_until_cached(&self) {
        wait_until(|| !self.run("find", ".debug -path */work*/elf").stdout.is_empty());
    }

    /// Runs a shell script with mounts of its own.
    pub fn in_private_mounts(&self, script: &str) -> Option<Finished> {
        let unshare = tool("unshare")?;
        match root().map(|()| self.run(&unshare, "-m true").status)? {
            Some(0) => Some(self.run(unshare, &format!("-m sh -ec '{script}'"))),
            _ => skip("mount namespaces are not allowed here"),
        }
    }

    /// Runs a copy of skidless as an ordinary user, after `limits` for `prlimit`.
    pub fn as_user(&self, uid: u32, limits: &str, line: &str) -> Option<Finished> {
        root()?;
        self.run("sh", "-c 'test -e skidless || cp SKIDLESS skidless; chmod 777 .'").ok();
        let user = format!("setpriv --reuid {uid} --regid {uid} --clear-groups");
        Some(self.run(tool("prlimit")?, &format!("{limits} {user} ./skidless {line}")))
    }
}

pub fn root() -> Option<()> {
    if rustix::process::geteuid().is_root() { Some(()) } else { skip("it needs root") }
}

pub fn lines_with(text: &str, ending: &str) -> usize {
    text.lines().filter(|line| line.trim_end().ends_with(ending)).count()
}

/// The samples written and lost, from the last line of `record`.
#[track_caller]
pub fn written_and_lost(stderr: &str) -> (usize, usize) {
    let words = Vec::from_iter(stderr.lines().last().unwrap().split(' '));
    let before =
        |word| words[words.iter().position(|it| *it == word).expect(stderr) - 1].parse().unwrap();
    (before("samples"), before("lost"))
}

#[track_caller]
pub fn wait_until(mut is_so: impl FnMut() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < Duration::from_secs(30), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A running program that answers each line with a line.
pub struct Live {
    pub child: Child,
    answers: BufReader<ChildStdout>,
}

impl Live {
    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut answer = String::new();
        if self.answers.read_line(&mut answer).unwrap() == 0 {
            panic!("it ended: {:?}", self.finish());
        }
        answer.trim().to_owned()
    }

    #[track_caller]
    pub fn ask(&mut self, number: usize) -> String {
        let _ = writeln!(self.child.stdin.as_ref().unwrap(), "{number}");
        self.hear()
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Closes its input, and waits for it.
    pub fn finish(&mut self) -> Finished {
        drop(self.child.stdin.take());
        self.wait()
    }

    /// Waits for it to end by itself.
    pub fn wait(&mut self) -> Finished {
        wait_until(|| self.child.try_wait().unwrap().is_some());
        let status = self.child.wait().unwrap().code();
        let stderr = std::io::read_to_string(self.child.stderr.take().unwrap()).unwrap();
        Finished { command: String::new(), status, stdout: String::new(), stderr }
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
