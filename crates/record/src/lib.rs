//! The system calls behind recording and counting (internal to skidless).
//!
//! ```text
//! kernel rings -> event loop (drains, never waits) -> queue -> writer (filters, unwinds, writes)
//!     `-> watcher, software PMU -----^                           `-> build-id cache thread
//! ```

mod arming;
mod attach;

mod control;
mod count;
mod drain;
mod error;
mod heap;
mod multiplexing;
mod off_cpu;
mod options;
mod output;
mod processing;
mod ring;
mod runtimes;
mod session;
mod software;
mod survey;
mod symbol_events;
mod synthesize;
mod system;
mod target;
mod watch;

pub use control::Control;
pub use count::{Breakdown, Counting, RunResult, Timing};
pub use error::Error;
pub use options::{Notice, Options, Switching};
pub use output::{Recent, Snapshot};
pub use processing::{Processing, Processor, Stacks};
pub use session::{Summary, record};
pub use software::Figures;
pub use survey::{Ability, Survey};
pub use system::catalogue::SystemCatalogue;
pub use system::process::timestamp;
pub use target::Target;
