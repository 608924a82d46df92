//! Registers, arguments, value profiles and events on symbols.

mod breakpoints;
mod profiles;
mod registers;
mod rig;
