//! Distinct stacks and their weights, for flame graphs.
