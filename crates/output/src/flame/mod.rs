//! Folded stacks and flame graphs.
