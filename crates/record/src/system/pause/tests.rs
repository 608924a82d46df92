//! The stops that a recording avoids, and so meets too seldom for its tests to see.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};
use skidless_testkit::{Scratch, machine, need};

use super::*;
use crate::system::procfs::status;

/// Prints how its wait for input ended. With an argument, it overfills a pipe instead.
const WAITER: &str = r#"
    #include <signal.h>
    #include <stdio.h>
    #include <sys/epoll.h>
    #include <sys/uio.h>
    #include <unistd.h>
    static char block[1 << 22];
    static volatile int sender;
    static void note(int signal, siginfo_t *info, void *context) { sender = info->si_pid; }
    int main(int count, char **words) {
        struct epoll_event event = {EPOLLIN};
        int poller = epoll_create1(0);
        epoll_ctl(poller, EPOLL_CTL_ADD, 0, &event);
        sigaction(SIGUSR1, &(struct sigaction){.sa_sigaction = note, .sa_flags = SA_SIGINFO}, 0);
        puts("ready"), fflush(stdout);
        int ends[2];
        if (count > 1 && !pipe(ends)) {
            struct iovec parts[] = {{block, 1}, {block, sizeof block}};
            return *words[1] == 'v' ? !writev(ends[1], parts, 2) : !write(ends[1], block, sizeof block);
        }
        int result = epoll_wait(poller, &event, 1, 60000);
        return printf("%d %d", result, sender) < 0;
    }"#;

struct Waiter(Child);

impl Waiter {
    fn start() -> Option<Self> {
        Self::with(&[])
    }

    /// Returns once it sleeps.
    fn with(arguments: &[&str]) -> Option<Self> {
        machine::ptrace()?;
        let scratch = Scratch::default();
        let mut command = scratch.command(scratch.build("gcc", "waiter.c", WAITER, "")?);
        command.args(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        BufReader::new(child.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
        let (waiter, began) = (Self(child), Instant::now());
        while !status(waiter.tid(), "State").unwrap().starts_with('S') {
            assert!(began.elapsed() < Duration::from_secs(60));
            std::thread::sleep(Duration::from_millis(1));
        }
        may_pause(waiter.tid()).unwrap();
        Some(waiter)
    }

    fn tid(&self) -> i32 {
        self.0.id() as i32
    }

    /// Runs `tracer` in a thread of its own, whose end is like the recorder's.
    fn trace(&self, tracer: impl FnOnce(i32) + Send) {
        std::thread::scope(|scope| scope.spawn(|| tracer(self.tid())).join().unwrap());
    }

    /// Traces it without interrupting it, and returns once `signal` has stopped it.
    fn stop_by(&self, signal: Signal) -> Pause {
        Tracee(self.tid()).seize(false).unwrap();
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        let pause = Pausing(()).wait(None).unwrap();
        assert_eq!(pause.stop, Stop::Signal(signal.as_raw()));
        assert!(pause.point().unwrap().registers.is_none());
        pause
    }

    fn outcome(mut self, input: &str) -> String {
        // Closing the pipe would end its wait too.
        let mut pipe = self.0.stdin.take().unwrap();
        _ = pipe.write_all(input.as_bytes());
        String::from_utf8(self.0.wait_with_output().unwrap().stdout).unwrap()
    }
}

#[test]
fn a_wait_that_the_stop_broke_is_restarted() {
    let waiter = need!(Waiter::start());
    waiter.trace(|tid| {
        let point = Pausing::begin(tid).unwrap().wait(None).unwrap().point().unwrap();
        assert!(point.is_in_system_call && point.registers.is_none() && !point.is_cut_short);
    });
    assert_eq!(waiter.outcome("\n"), "1 0");
}

#[test]
fn so_is_one_that_an_ignored_signal_broke() {
    let waiter = need!(Waiter::start());
    waiter.trace(|_| drop(waiter.stop_by(Signal::WINCH)));
    assert_eq!(waiter.outcome("\n"), "1 0");
}

#[test]
fn a_signal_is_passed_on_even_if_the_tracer_dies() {
    for ending in [drop, std::mem::forget] {
        let waiter = need!(Waiter::start());
        waiter.trace(|_| ending(waiter.stop_by(Signal::USR1)));
        assert_eq!(waiter.outcome(""), format!("-1 {}", std::process::id()));
    }
}

#[test]
fn a_thread_that_is_killed_in_its_stop_is_let_go() {
    let mut waiter = need!(Waiter::start());
    waiter.trace(|tid| {
        let pause = Pausing::begin(tid).unwrap().wait(Some(tid)).unwrap();
        kill_process(Pid::from_child(&waiter.0), Signal::KILL).unwrap();
        drop(pause);
    });
    let status = waiter.0.wait().unwrap();
    assert_eq!(std::os::unix::process::ExitStatusExt::signal(&status), Some(libc::SIGKILL));
}

#[test]
fn a_write_that_the_stop_cut_short_is_noticed() {
    for form in ["plain", "vectored"] {
        let waiter = need!(Waiter::with(&[form]));
        waiter.trace(|tid| {
            assert!(Pausing::begin(tid).unwrap().wait(None).unwrap().point().unwrap().is_cut_short);
        });
        assert_eq!(waiter.outcome(""), "");
    }
}
