//! Blocks, branches, loops and calls from branch stacks.
