//! Profiles in other tools' formats, a module for each.

pub mod bolt;
pub mod llvm;
