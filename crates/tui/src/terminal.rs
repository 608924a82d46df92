//! The terminal's modes, which are given back however the process ends or stops.

use std::fs::File;
use std::io::{self, IsTerminal};
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::crossterm::style::{Attribute, SetAttribute};
use ratatui::crossterm::{cursor, execute, terminal};
use rustix::process::{Signal, getpgrp, getsid, kill_current_process_group};
use signal_hook::consts::signal::*;
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

/// Changed only under the lock of standard output, which a panicking thread can take twice.
static IS_TAKEN: AtomicBool = AtomicBool::new(false);
static IS_WANTED: AtomicBool = AtomicBool::new(false);
static IS_CLOSED: AtomicBool = AtomicBool::new(false);

/// Why the browser cannot run here.
pub fn obstacle() -> Option<&'static str> {
    let has_keyboard = || io::stdin().is_terminal() || File::open("/dev/tty").is_ok();
    if !io::stdout().is_terminal() {
        Some("standard output is not a terminal")
    } else if std::env::var_os("TERM").is_none_or(|name| name.is_empty() || name == "dumb") {
        Some("TERM names no terminal that can move its cursor")
    } else if !has_keyboard() {
        Some("there is no keyboard to read")
    } else if rustix::termios::tcgetpgrp(io::stdout()).is_ok_and(|group| group != getpgrp()) {
        Some("the command runs in the background")
    } else if rustix::termios::tcgetwinsize(io::stdout()).is_ok_and(|size| size.ws_row == 0) {
        Some("the terminal has no size")
    } else {
        None
    }
}

/// While it lives, keys come one by one and the screen is the browser's.
pub struct Modes(());

impl Modes {
    /// `on_resume` is called when the screen must be drawn anew, after a stop.
    pub fn take(on_resume: impl Fn() + Send + 'static) -> io::Result<Self> {
        let fatal = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGALRM, SIGUSR1, SIGUSR2, SIGXCPU];
        let mut signals = Signals::new(fatal.into_iter().chain([SIGCONT, SIGTSTP]))?;
        std::thread::Builder::new().spawn(move || {
            for signal in &mut signals {
                let _no_drawing = io::stdout().lock();
                if signal != SIGCONT {
                    leave();
                    let _ = emulate_default_handler(signal);
                } else if IS_WANTED.load(Ordering::Relaxed) && enter().is_ok() {
                    on_resume();
                }
            }
        })?;
        let describe_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            describe_panic(panic);
        }));
        IS_WANTED.store(true, Ordering::Relaxed);
        let modes = Self(());
        enter().map(|()| modes)
    }
}

impl Drop for Modes {
    fn drop(&mut self) {
        give_back();
    }
}

fn enter() -> io::Result<()> {
    let mut out = io::stdout().lock();
    if IS_CLOSED.load(Ordering::Relaxed) {
        return Ok(());
    }
    // After a SIGSTOP, which nothing can catch, the shell has put its own modes back.
    leave();
    terminal::enable_raw_mode()?;
    IS_TAKEN.store(true, Ordering::Relaxed);
    execute!(out, terminal::EnterAlternateScreen)
}

/// Errors are ignored, because they mean that the terminal has gone.
fn leave() {
    let mut out = io::stdout().lock();
    if IS_TAKEN.swap(false, Ordering::Relaxed) {
        let plain = SetAttribute(Attribute::Reset);
        let _ = execute!(out, plain, terminal::LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// Restores the terminal, and does not take it again after a stop.
pub fn give_back() {
    IS_WANTED.store(false, Ordering::Relaxed);
    leave();
}

/// Restores the terminal for good, from a thread that is about to end the process.
pub fn close() {
    let _no_entering = io::stdout().lock();
    IS_CLOSED.store(true, Ordering::Relaxed);
    give_back();
}

/// Runs `draw` only if the screen is the browser's, and keeps it so meanwhile.
pub fn if_taken(draw: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let _no_leaving = io::stdout().lock();
    if IS_TAKEN.load(Ordering::Relaxed) { draw() } else { Ok(()) }
}

/// Stops the whole job, as Ctrl-Z does. `false` if no shell above could resume it.
pub fn suspend() -> bool {
    getsid(None) != Ok(getpgrp()) && kill_current_process_group(Signal::TSTP).is_ok()
}

/// Not every process is sent SIGHUP when its terminal closes.
pub fn is_gone() -> bool {
    rustix::termios::tcgetattr(io::stdout()).is_err()
}
