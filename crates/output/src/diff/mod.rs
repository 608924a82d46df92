//! The change between two recordings.
