//! The view of `values`.
