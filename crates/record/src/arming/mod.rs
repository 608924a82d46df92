//! Breakpoints and uprobes on symbols, whose addresses exist only in a running program.
//!
//! A recording lists its events before the command starts, so each such event begins as an idle
//! placeholder. A tracer stops every program once its loader has relocated it, and opens the real
//! events for that process alone. Their records take the placeholder's id.

mod images;
mod probes;
mod programs;
mod request;
mod tracer;

pub use probes::check_uprobes;
pub(crate) use tracer::Tracer;
