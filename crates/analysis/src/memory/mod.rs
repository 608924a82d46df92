//! Memory accesses and contended cache lines.
