//! A recording bundled with the files that it needs.
