//! The public interface. Every type wraps the engine's, so that the engine stays free to change.

mod error;
mod field;
mod recording;
mod sample;

pub use error::{Error, ErrorKind};
pub use field::{Field, Filter, Value};
pub use recording::{Finding, Recording, Samples};
pub use sample::{Frame, Sample, Stack};
