//! Symbols, source lines, unwinding and disassembly of binaries (internal to skidless).

pub mod disassembly;
pub mod unwind;
