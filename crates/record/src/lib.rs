//! The system calls behind recording and counting (internal to skidless).
//!
//! ```text
//! kernel rings -> drain (copies, never waits) -> queue -> scribe (sifts, compresses, writes)
//!                                                            `-> archivist (build-id cache)
//! ```

mod arming;
mod attach;
mod choice;
mod control;
mod count;
mod drain;
mod error;
mod options;
mod output;
mod ring;
mod session;
mod software;
mod survey;
mod synthesize;
mod system;
mod target;

pub use arming::check_uprobes;
pub use choice::{Choice, Chooser};
pub use control::Control;
pub use count::{Count, Counting, Reading, Usage};
pub use error::Error;
pub use options::{Notice, Options, Summary, Switching};
pub use session::record;
pub use software::Figures;
pub use survey::{Ability, Survey};
pub use system::catalogue::SystemCatalogue;
pub use target::Target;
