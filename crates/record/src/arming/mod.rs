//! Breakpoints and uprobes on symbols, whose addresses exist only in a running program.
//!
//! A recording lists its events before the command starts, so each such event begins as an idle
//! placeholder. The real events are opened for each program once it has mapped the symbol. Threads
//! and forks inherit them, an exec removes them, and their records take the placeholder's id.
//!
//! The kernel's records of forks, execs and mappings say when to do that (`changes`, `programs`),
//! but the program has run on by the time that they are read. So a program is also traced and held
//! at its system calls (`stops`), for as long as that cannot change what they do (`system_calls`).

mod changes;
mod events;
mod images;
mod probes;
mod programs;
mod request;
mod stops;
mod system_calls;
mod tracer;

pub(crate) use changes::Changes;
pub use probes::check_uprobes;
pub(crate) use tracer::Tracer;
