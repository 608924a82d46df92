//! The language of `--where`.
