//! The overview of `ibs`.
