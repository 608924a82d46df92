//! Finding binaries, and reading their symbols, code and debug information.

mod arm64;
mod debuginfod;
mod disassembly;
mod finding;
mod identity;
mod jit;
mod names;
mod rig;
mod source;
mod values;
