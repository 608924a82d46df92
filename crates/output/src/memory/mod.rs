//! The views of `mem` and `c2c`.
