//! Whole stacks, source lines and generated code, from live programs whose profile is known.

mod callers;
mod compact;
mod containers;
mod drop_in;
mod frame_pointers;
mod jit;
mod misplaced_code;
mod names;
mod recorded;
mod rig;
mod runtimes;
mod source;
mod unwinding;
