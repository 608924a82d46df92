//! The views of `branches`.
