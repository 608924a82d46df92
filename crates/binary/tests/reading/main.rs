//! Finding binaries, and reading their symbols, code and debug information.

mod debuginfod;
mod disassembly;
mod finding;
mod jit;
mod names;
mod rig;
mod source;
mod values;
