//! Samples as `perf script` prints them.
