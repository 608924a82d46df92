//! Decoders for Intel PEBS buffers and AMD IBS registers.
