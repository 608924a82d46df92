//! The command that is measured. It is forked first, and executed once its events are open.

use std::ffi::{CString, OsStr, OsString, c_char};
use std::io::{self, PipeReader, PipeWriter, Read, Write};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};
use rustix::process::{
    Pid, WaitId, WaitIdOptions, WaitOptions, getegid, geteuid, kill_process, waitid, waitpid,
};
use skidless_pmu::Refusal;

use super::procfs::in_signal_set;
use super::signals::{Signal, Signals};
use super::{checked, wait};

/// After Ctrl-C, which reaches the workload too, it has this long to end in its own way.
const GRACE: Duration = Duration::from_millis(250);
/// It has this much longer if it has a handler for SIGINT.
const GRACE_FOR_HANDLER: Duration = Duration::from_secs(3);

/// As `execvp` does.
pub fn find_program(name: &OsStr) -> Option<PathBuf> {
    if name.as_encoded_bytes().contains(&b'/') {
        return Some(name.into());
    }
    let is_program =
        |path: &PathBuf| path.metadata().is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
    std::env::split_paths(&std::env::var_os("PATH")?).map(|it| it.join(name)).find(is_program)
}

pub fn changes_identity(program: &Path) -> bool {
    program.metadata().is_ok_and(|file| {
        (file.mode() & libc::S_ISUID != 0 && file.uid() != geteuid().as_raw())
            || (file.mode() & libc::S_ISGID != 0 && file.gid() != getegid().as_raw())
    })
}

pub struct Workload {
    pid: Pid,
    program: OsString,
    /// The child leaves without a trace if this closes before it is written to.
    go: Option<PipeWriter>,
    /// Closed by a successful exec; otherwise it gives the error number.
    failure: PipeReader,
    status: Option<u8>,
}

impl Workload {
    /// `None` for an empty command. `streams` replace its standard input, output and error.
    #[allow(unsafe_code)]
    pub fn fork(
        command: &[OsString],
        environment: Vec<Vec<u8>>,
        signals: &Signals,
        streams: [Option<BorrowedFd<'_>>; 3],
    ) -> io::Result<Option<Self>> {
        let Some(program) = command.first().cloned() else { return Ok(None) };
        let words: Result<Vec<_>, _> =
            command.iter().map(|word| CString::new(word.as_bytes())).collect();
        let words = words?;
        let variables = environment.into_iter().map(CString::new).collect::<Result<Vec<_>, _>>()?;
        let [argv, envp]: [Vec<*const c_char>; 2] = [&words, &variables]
            .map(|list| list.iter().map(|word| word.as_ptr()).chain([std::ptr::null()]).collect());
        let ((wait_for_go, go), (failure, report_failure)) = (io::pipe()?, io::pipe()?);
        // SAFETY: the child neither allocates nor returns. It passes pointers to what was prepared
        // above, and both lists end in null.
        let pid = unsafe {
            let pid = checked(libc::fork())?;
            if pid == 0 {
                libc::close(go.as_raw_fd());
                libc::signal(libc::SIGPIPE, libc::SIG_DFL);
                for (number, stream) in (0..).zip(streams) {
                    stream.inspect(|stream| _ = libc::dup2(stream.as_raw_fd(), number));
                }
                if (&wait_for_go).read_exact(&mut [0]).is_ok() {
                    libc::sigprocmask(
                        libc::SIG_SETMASK,
                        &signals.earlier_mask,
                        std::ptr::null_mut(),
                    );
                    libc::execvpe(argv[0], argv.as_ptr(), envp.as_ptr());
                    let number = io::Error::last_os_error().raw_os_error().unwrap_or(0);
                    let _ = (&report_failure).write_all(&number.to_ne_bytes());
                }
                libc::_exit(127);
            }
            Pid::from_raw_unchecked(pid)
        };
        Ok(Some(Self { pid, program, go: Some(go), failure, status: None }))
    }

    pub fn pid(&self) -> i32 {
        self.pid.as_raw_pid()
    }

    /// Returns once the command is running.
    pub fn start(&mut self) -> Result<(), Refusal> {
        let mut number = [0; 4];
        let error = match self.go.take().map(|mut go| go.write_all(&[0])) {
            Some(Err(error)) => error,
            _ if self.failure.read_exact(&mut number).is_err() => return Ok(()),
            _ => io::Error::from_raw_os_error(i32::from_ne_bytes(number)),
        };
        let remedy = match error.kind() {
            io::ErrorKind::NotFound => {
                "check its name and PATH, and write ./NAME for one in this folder"
            }
            _ => "check that it is an executable file",
        };
        Err(Refusal::new(format!("cannot run {:?}: {error}", self.program), remedy))
    }

    /// Its exit status as a shell gives it, once it has ended.
    pub fn status(&mut self) -> Option<u8> {
        // The stops of a traced workload show here too, and are the tracer's to take.
        let peek = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        if self.status.is_none()
            && waitid(WaitId::Pid(self.pid), peek).ok()?.is_some_and(|report| !report.trapped())
            && let Ok(Some((_, status))) = waitpid(Some(self.pid), WaitOptions::NOHANG)
        {
            let signal = status.terminating_signal().map(|signal| 128 + signal);
            self.status = status.exit_status().or(signal).map(|status| status as u8);
        }
        self.status
    }

    /// Sends it SIGTERM at once. [`Self::terminate`] then waits for it.
    pub fn ask_to_end(&mut self) {
        if self.status().is_none() {
            let _ = kill_process(self.pid, rustix::process::Signal::TERM);
        }
    }

    /// Waits for it to end, and sends it SIGTERM if it does not do so by itself. Another Ctrl-C
    /// cuts each wait short. Returns its status, or 0 if it ended only because we asked.
    pub fn terminate(&mut self, signals: &Signals) -> u8 {
        // One that never started leaves when this closes.
        self.go = None;
        // Programs such as `timeout` send their signal twice, so this wait is not cut short.
        let began = Instant::now();
        while self.status().is_none() && began.elapsed() < GRACE {
            self.wait(signals, GRACE.saturating_sub(began.elapsed()));
        }
        if signals.was_interrupted() && in_signal_set(self.pid(), "SigCgt", libc::SIGINT) {
            self.wait(signals, GRACE_FOR_HANDLER);
        }
        if let Some(status) = self.status() {
            return status;
        }
        let _ = kill_process(self.pid, rustix::process::Signal::TERM);
        self.wait(signals, Duration::MAX);
        let is_our_doing = |&status: &u8| i32::from(status) == 128 + libc::SIGTERM;
        self.status().filter(|it| signals.was_interrupted() && !is_our_doing(it)).unwrap_or(0)
    }

    /// Returns when it has ended, when we are told to stop, or after `timeout`.
    fn wait(&mut self, signals: &Signals, timeout: Duration) {
        let began = Instant::now();
        while !signals.pending().contains(&Signal::Stop)
            && self.status().is_none()
            && let Some(left) = timeout.checked_sub(began.elapsed())
        {
            let _ = wait(&mut [PollFd::new(signals, PollFlags::IN)], left.min(GRACE));
        }
    }
}
