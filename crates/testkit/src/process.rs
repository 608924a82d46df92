//! Running a command and judging how it ended.

use std::process::Command;

/// A command that has ended.
#[derive(Debug)]
pub struct Finished {
    pub command: String,
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Splits `line` at spaces, except within single quotes.
pub fn words(line: &str) -> Vec<&str> {
    let (mut words, mut parts) = (Vec::new(), line.split('\''));
    while let Some(unquoted) = parts.next() {
        words.extend(unquoted.split_whitespace().chain(parts.next()));
    }
    words
}

/// Runs `command` to its end.
pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    Finished {
        command: format!("{command:?}"),
        status: output.status.code(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
    }
}

impl Finished {
    /// Asserts that the command succeeded.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.status, Some(0), "{}\n{}", self.command, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|why| panic!("{why}: {self:?}"))
    }

    /// Asserts the exit status, and that standard error holds each of `phrases`.
    #[track_caller]
    pub fn says(self, status: i32, phrases: &[&str]) -> Self {
        assert_eq!(self.status, Some(status), "{}\n{}", self.command, self.stderr);
        for phrase in phrases {
            assert!(self.stderr.contains(phrase), "no {phrase:?} in:\n{}", self.stderr);
        }
        self
    }
}
