//! Branch stacks, cleaned.
