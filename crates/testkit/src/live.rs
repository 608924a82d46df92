//! Programs that run beside a test.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::process::Finished;

#[track_caller]
pub fn wait_until(mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        std::thread::sleep(Duration::from_millis(2));
    }
}

/// A running program, with pipes for its standard streams. It does not outlive its test.
pub struct Live {
    pub child: Child,
    answers: BufReader<ChildStdout>,
}

impl Live {
    pub fn start(command: &mut Command) -> Self {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        Self { answers: BufReader::new(child.stdout.take().unwrap()), child }
    }

    /// The next line of its output.
    #[track_caller]
    pub fn hear(&mut self) -> String {
        let mut answer = String::new();
        if self.answers.read_line(&mut answer).unwrap() == 0 {
            panic!("it ended: {:?}", self.finish());
        }
        answer.trim().to_owned()
    }

    /// Sends it a line, and gives the line that it answers with.
    #[track_caller]
    pub fn ask(&mut self, question: impl std::fmt::Display) -> String {
        let _ = writeln!(self.child.stdin.as_ref().unwrap(), "{question}");
        self.hear()
    }

    /// The first word of a line of `/proc/PID/status`.
    pub fn status(&self, key: &str) -> String {
        let text = std::fs::read_to_string(format!("/proc/{}/status", self.child.id())).unwrap();
        let value = text.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.unwrap().split_whitespace().next().unwrap().to_owned()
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
