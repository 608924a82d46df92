//! Running one trial: skidless records itself, as it would any command, and the checks read that.

use std::fs::File;
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use rustix::fs::{MemfdFlags, memfd_create};
use skidless_binary::SearchPaths;
use skidless_engine::{Options, Profile};
use skidless_self_test::{Answers, Outcome, judge};

use super::trials::Trial;

/// A recorder that takes this long hangs. An emulated machine needs a good part of it.
const PATIENCE: Duration = Duration::from_secs(120);

impl Trial {
    /// The arguments with which skidless runs the workload.
    fn workload_arguments(&self) -> String {
        let rounds = self.rounds.map_or(String::new(), |rounds| format!(" --rounds {rounds}"));
        format!("doctor --workload {}{rounds}", self.workload)
    }

    /// A command that makes the same recording in `perf.data`.
    pub fn command(&self) -> String {
        format!("skidless {} -- skidless {}", self.arguments, self.workload_arguments())
    }

    /// An outcome for each of its checks.
    pub fn run(&self, program: &Path) -> anyhow::Result<Vec<Outcome>> {
        // Files in memory leave nothing behind, however this process ends.
        let (recording, mut messages) = (in_memory()?, in_memory()?);
        let mut command = Command::new(program);
        command.args(self.arguments.split(' ')).args(["-q", "-N", "-o", "-", "--"]);
        command.arg(program).args(self.workload_arguments().split(' '));
        command.env_remove("DEBUGINFOD_URLS").stdin(Stdio::null());
        command.stdout(recording.try_clone()?).stderr(messages.try_clone()?);
        let recorder = command.spawn().with_context(|| format!("cannot run {program:?}"))?;
        let status = wait(recorder)?;
        // The recording takes standard output, so the workload's line is among the messages.
        let mut said = Vec::new();
        messages.rewind().and_then(|()| messages.read_to_end(&mut said))?;
        let said = String::from_utf8_lossy(&said);
        let Some(answers) = Answers::find(&said).filter(|_| status.success()) else {
            bail!("the recorder ended with {status}: {}", said.trim());
        };
        // Neither the user's cache nor a server has anything to add to this program.
        let options = Options { search_paths: SearchPaths::default(), ..Options::default() };
        let profile =
            Profile::open(&[format!("/proc/self/fd/{}", recording.as_raw_fd())], options)?;
        Ok(judge(&profile, self.source, &answers, self.checks)?)
    }
}

fn in_memory() -> anyhow::Result<File> {
    let descriptor = memfd_create("self-test", MemfdFlags::CLOEXEC);
    Ok(descriptor.context("cannot make a file in memory")?.into())
}

fn wait(mut recorder: Child) -> anyhow::Result<ExitStatus> {
    let began = Instant::now();
    while began.elapsed() < PATIENCE {
        if let Some(status) = recorder.try_wait()? {
            return Ok(status);
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    recorder.kill()?;
    bail!("the recorder did not end within {} seconds", PATIENCE.as_secs())
}
