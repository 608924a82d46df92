//! The values of arguments.
