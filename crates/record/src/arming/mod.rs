//! Breakpoints and uprobes on symbols, whose addresses exist only in a running program.
//!
//! A recording lists its events before the command starts, so each such event begins as an idle
//! placeholder. A tracer stops every program once its loader has relocated it, and opens the real
//! events, the deputies, for that process alone. Their records take the placeholder's id.

mod deputies;
mod images;
mod probes;
mod programs;
mod tracer;
mod wanted;

pub(crate) use deputies::Deputies;
pub use probes::check_uprobes;
pub(crate) use tracer::Tracer;

use std::io;

use skidless_perfdata::{Attr, EventType};
use skidless_pmu::PlannedEvent;
use skidless_pmu::software::Product;

use crate::target::threads_of;

/// What is opened for an event before any program runs.
pub(crate) fn initial_attr(event: &PlannedEvent) -> Attr {
    let (kind, attr) = (EventType::SOFTWARE, event.attr);
    match event.symbol {
        None if Product::of(&attr).is_some() => crate::software::timer_attr(&attr),
        None => attr,
        Some(_) => {
            Attr { kind, config: 9, config1: 0, config2: 0, bp_type: 0, precise_ip: 0, ..attr }
        }
    }
}

/// Opens something on each thread of a process.
///
/// A thread that is born meanwhile may or may not inherit it, so then all is done again. That ends
/// soon, since a traced thread that makes another waits for the tracer, which is here.
fn on_every_thread<T>(pid: i32, open: impl Fn(i32) -> io::Result<T>) -> io::Result<Vec<T>> {
    const ATTEMPTS: usize = 16;
    let mut opened = Vec::new();
    for _ in 0..ATTEMPTS {
        opened.clear();
        let threads = threads_of(pid);
        for &tid in &threads {
            match open(tid) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
                result => opened.push(result?),
            }
        }
        if threads_of(pid).iter().all(|tid| threads.contains(tid)) {
            break;
        }
    }
    Ok(opened)
}
