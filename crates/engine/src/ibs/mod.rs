//! AMD's instruction-based sampling: which samples hold its registers, and what those say.

mod decoder;

pub use decoder::Decoder;
