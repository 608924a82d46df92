//! A folder with a program and a recording of it.

use skidless_testkit::{Scratch, machine};

pub const TIMER: &str = "record -N -e cpu-clock:u";
/// A timer, and many bursts from a short run.
pub const BURSTS: &str = "mem record -N --pmu software -F 499";

/// `build` is the compiler, the file's name and the flags. `record` is a whole command.
pub fn recorded(build: &str, source: &str, record: &str) -> Option<Scratch> {
    machine::x86_64().and_then(|()| machine::perf_events())?;
    if record.contains("--pmu software") {
        machine::ptrace()?;
    }
    let (scratch, mut words) = (Scratch::default(), build.splitn(3, ' '));
    scratch.build(words.next()?, words.next()?, source, words.next()?)?;
    scratch.skidless(record).ok();
    Some(scratch)
}
