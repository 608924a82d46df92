//! Registers, arguments, value profiles and events on symbols.

mod breakpoints;
mod pebs_callers;
mod profiles;
mod registers;
mod rig;
mod tracing;
