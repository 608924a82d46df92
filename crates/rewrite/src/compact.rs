//! Stack dumps rewritten as call chains.
