//! The change between two recordings, and its sampling noise.
