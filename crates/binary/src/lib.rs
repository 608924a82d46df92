//! Symbols, source lines, unwinding and disassembly of binaries (internal to skidless).
//!
//! A [`Finder`] turns what a recording says about a file into a [`Binary`]. Both are immutable and
//! can be shared between threads; each table of a binary is loaded when it is first asked for.

mod address;
mod binary;
mod build_id;
mod cache;
mod contents;
mod data;
mod debuginfod;
mod demangle;
pub mod disassembly;
mod dwarf;
mod elf;
mod file;
mod finder;
mod go;
mod image;
mod jit;
mod kallsyms;
mod layers;
mod linking;
mod origin;
pub mod parallel;
pub mod running;
mod search;
mod source;
mod source_text;
mod symbols;
mod text;
mod unavailable;
pub mod unwind;

pub use address::{ElfAddress, Position};
pub use binary::Binary;
pub use build_id::build_id_text;
pub use cache::{BuildIdCache, CachedBuild};
pub use data::{Data, LaidOut, Layout, Object, Typed, gcd};
pub use demangle::rust_hash;
pub use dwarf::{Parameter, TypeId, ValueType, Variable};
pub use elf::{Machine, Section, build_id_of};
pub use file::{StableFile, relative};
pub use finder::Finder;
pub use layers::Layers;
pub use linking::Linking;
pub use search::SearchPaths;
pub use source::HEAP_LIBRARY;
pub use source_text::{Declaration, SourceFile, SourceFrame, SourceLine};
pub use symbols::{Symbol, SymbolIndex, SymbolKind};
pub use unavailable::Unavailable;
