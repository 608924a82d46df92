//! The command line of each program that a process runs.

use std::ffi::OsString;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use skidless_perfdata::{Misc, SideBand, Trailer};

/// A process id and the time of its exec, or 0 if that was before the recording; and the words.
pub(crate) type CommandLine = ((i32, u64), String);

/// How often the rings are read just after a process has started, and when none has for long.
const PAUSES: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(25)];
/// The kernel reports an exec before it has set the arguments up. A zombie has none either.
const MOST_TRIES: u8 = 50;

struct Exec {
    time: u64,
    tries: u8,
    /// They may be those of a later exec, until the records of that time have been seen.
    words: Option<String>,
}

pub(super) struct CommandLines {
    pending: HashMap<i32, Exec>,
    /// The recorded command's process and words, for the case that it ends at once.
    command: Option<(i32, String)>,
    /// What to use for that exec if nothing could be read.
    fallback: Option<CommandLine>,
    last_start: Instant,
}

impl CommandLines {
    pub fn new(pid: Option<i32>, words: &[OsString]) -> Self {
        let words = words.join(" ".as_ref()).to_string_lossy().into_owned();
        let command = pid.map(|pid| (pid, words));
        Self { pending: HashMap::default(), command, fallback: None, last_start: Instant::now() }
    }

    /// Processes tend to start in bursts, as in a build.
    pub fn pause(&self) -> Duration {
        (self.last_start.elapsed() / 20).clamp(PAUSES[0], PAUSES[1])
    }

    pub fn observe(&mut self, record: &SideBand<'_>, misc: Misc, trailer: &Trailer) {
        let (pid, time) = match *record {
            SideBand::Comm { pid, .. } if misc.has(Misc::COMM_EXEC) => {
                (pid, trailer.time.unwrap_or(0))
            }
            SideBand::Fork(task) if task.pid == task.tid => {
                self.last_start = Instant::now();
                let is_command = self.command.as_ref().is_some_and(|it| it.0 == task.pid);
                if !misc.has(Misc::FORK_SYNTHESIZED) || is_command {
                    return;
                }
                (task.pid, 0)
            }
            _ => return,
        };
        self.last_start = Instant::now();
        if let Some((_, words)) = self.command.take_if(|it| it.0 == pid) {
            self.fallback = Some(((pid, time), words));
        }
        // The rings of several CPUs are read in no order.
        if self.pending.get(&pid).is_none_or(|known| known.time < time) {
            self.pending.insert(pid, Exec { time, tries: 0, words: None });
        }
    }

    /// Gives those that the last call read, and reads the new ones.
    pub fn read(&mut self) -> Vec<CommandLine> {
        let mut confirmed = Vec::new();
        self.pending.retain(|&pid, exec| {
            if let Some(words) = exec.words.take() {
                confirmed.push(((pid, exec.time), words));
                return false;
            }
            let Ok(bytes) = std::fs::read(format!("/proc/{pid}/cmdline")) else { return false };
            let words = String::from_utf8_lossy(&bytes).replace('\0', " ").trim_end().to_owned();
            (exec.words, exec.tries) = (Some(words).filter(|it| !it.is_empty()), exec.tries + 1);
            exec.words.is_some() || exec.time != 0 && exec.tries < MOST_TRIES
        });
        let is_settled = |((pid, time), _): &mut CommandLine| {
            self.pending
                .get(pid)
                .is_none_or(|it| it.time != *time || it.words.is_none() && it.tries > 1)
        };
        let fallback = self.fallback.take_if(is_settled);
        confirmed.extend(fallback.filter(|own| confirmed.iter().all(|it| it.0 != own.0)));
        confirmed
    }
}
