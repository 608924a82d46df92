//! Stacks of programs whose call chains are known.

mod process;
mod recorded;
mod snapshots;
