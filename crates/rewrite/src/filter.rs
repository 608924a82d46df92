//! A recording with only some of its samples.
