//! An x86-64 emulator that runs ahead of a thread that is off its CPU. Internal to skidless.
//!
//! A *burst* is the path that the thread will take if nothing else changes its memory. It can be
//! short, but is never invented: what the emulator cannot compute is *unknown*, and the burst ends
//! where the path or a store's address depends on it. The thread itself is only read.

mod bounds;
mod burst;
mod code;
mod copies;
mod emulator;
mod extension;
mod flags;
mod machine;
mod memory;
mod observer;
mod op;
mod opaque;
mod ops;
#[cfg(all(test, target_arch = "x86_64"))]
mod oracle;
mod partial;
mod parts;
mod slot;
mod source;
mod state;
mod subset;
mod trace;

pub use burst::{Burst, Culprit, End, Limits};
pub use emulator::Emulator;
pub use observer::{Access, Branch, BranchKind, Observer};
pub use source::{PAGE_SIZE, Page, Registers, Source, UNKNOWN_BASE};
pub use state::State;
pub use trace::{Call, Event, Operand, Taken, Trace, Wanted};
