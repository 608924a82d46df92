//! AMD's instruction-based sampling.

mod bundle;
mod decoder;

pub use bundle::{Bundle, BundleWeight, Bundler};
pub use decoder::{Decoder, amd_cpu};
