//! Running skidless, perf and other programs in a test's folder.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use crate::process::{Finished, run, words};
use crate::scratch::Scratch;
use crate::{machine, needs};

/// The program under test. Only the root package's integration tests have it.
fn skidless_path() -> PathBuf {
    // Cargo sets the variable. A test binary that is run by hand lies in `deps`, beside the program.
    let beside = || std::env::current_exe().unwrap().parent().unwrap().with_file_name("skidless");
    std::env::var_os("CARGO_BIN_EXE_skidless").map_or_else(beside, PathBuf::from)
}

pub fn skidless(scratch: &Scratch, line: &str) -> Finished {
    run(&mut scratch.skidless_command(line))
}

impl Scratch {
    /// A command whose arguments are the [`words`] of `line`.
    pub fn call(&self, program: impl AsRef<OsStr>, line: &str) -> Command {
        let mut command = self.command(program);
        command.args(words(&self.expand(line))).env("LC_ALL", "C");
        command
    }

    pub fn run(&self, program: impl AsRef<OsStr>, line: &str) -> Finished {
        run(&mut self.call(program, line))
    }

    pub fn skidless_command(&self, line: &str) -> Command {
        self.call(skidless_path(), line)
    }

    pub fn skidless(&self, line: &str) -> Finished {
        skidless(self, line)
    }

    /// What skidless prints with `--format json`. It must succeed.
    #[track_caller]
    pub fn json(&self, line: &str) -> Value {
        self.skidless(&format!("{line} --format json")).ok().json()
    }

    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        items(&self.json(line)).to_vec()
    }

    /// What the reference perf prints. It must succeed.
    #[track_caller]
    pub fn perf(&self, line: &str) -> Option<String> {
        Some(self.run(needs::perf_6_12()?, line).ok().stdout)
    }

    /// Runs a script for `sh`, in which `skidless` and `$0` are the program under test.
    pub fn shell(&self, script: &str) -> Finished {
        self.script(self.command("sh"), script)
    }

    /// The same with bash, which ends the script at any failure, also within a pipeline.
    pub fn strict_shell(&self, script: &str) -> Finished {
        self.script(self.call("bash", "-e -o pipefail"), script)
    }

    /// Runs a script in a mount namespace of its own, up to its first failure.
    pub fn in_private_mounts(&self, script: &str) -> Option<Finished> {
        machine::private_mounts()?;
        Some(self.script(self.call("unshare", "-m sh -e"), script))
    }

    fn script(&self, mut shell: Command, script: &str) -> Finished {
        let script = format!("skidless() {{ \"$0\" \"$@\"; }}; {}", self.expand(script));
        run(shell.args(["-c", &script]).arg(skidless_path()))
    }

    /// Opens the folder to other users, and puts a copy of skidless in it. Gives the arguments with
    /// which `setpriv` runs a command as `uid`.
    pub fn admit_user(&self, uid: u32) -> Option<String> {
        machine::unprivileged_user()?;
        needs::tool("setpriv")?;
        self.shell("test -e skidless || cp \"$0\" skidless; chmod 777 .").ok();
        Some(format!("--reuid {uid} --regid {uid} --clear-groups"))
    }

    /// Runs skidless as an ordinary user, under `limits` for `prlimit`.
    pub fn as_user(&self, uid: u32, limits: &str, line: &str) -> Option<Finished> {
        let user = self.admit_user(uid)?;
        Some(
            self.run(
                needs::tool("prlimit")?,
                &format!("{limits} setpriv {user} ./skidless {line}"),
            ),
        )
    }
}

/// A string as it is, and any other value as JSON.
pub fn text(value: &Value) -> String {
    value.as_str().map_or(value.to_string(), str::to_owned)
}

#[track_caller]
pub fn number(value: &Value) -> u64 {
    value.as_u64().unwrap()
}

#[track_caller]
pub fn items(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

/// The values of some of a row's columns, with spaces between. An absent one reads `null`.
pub fn cells(row: &Value, columns: &str) -> String {
    Vec::from_iter(columns.split(',').map(|column| text(&row[column]))).join(" ")
}
