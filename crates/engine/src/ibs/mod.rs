//! AMD's instruction-based sampling, and the events that are derived from recorded ones.

mod bundle;
mod choice;
mod decoder;
mod derived;

pub use bundle::{Bundle, BundleWeight, Bundler};
pub use choice::{CannotChoose, Chosen, Definition};
pub use decoder::Decoder;
pub use derived::Rule;

pub(crate) use choice::no_such_event;
pub(crate) use derived::Derived;
