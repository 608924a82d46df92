//! Whole stacks, source lines and generated code, from live programs whose profile is known.

mod callers;
mod compact;
mod containers;
mod drop_in;
mod frame_pointers;
mod jit;
mod rig;
mod source;
mod unwinding;
