//! The two kinds of place in a binary.

/// A place in a binary, as a recording lets one compute it without opening the file.
///
/// | Binary | Position |
/// |---|---|
/// | program, library, vDSO | file offset |
/// | kernel | the address as recorded |
/// | kernel module | offset from its load address |
/// | JIT code | run-time address |
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

/// An address as the linker assigned it, which is what symbol tables and DWARF hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ElfAddress(pub u64);
