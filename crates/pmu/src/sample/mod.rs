//! What the words of a sample mean: data sources, registers and branch types.

mod branch;
mod data_source;
mod data_source_text;
mod registers;
#[cfg(test)]
mod tests;

pub use branch::{branch_privilege_name, branch_speculation_name, branch_type_name};
pub use data_source::{Blocked, DataSource, Hops, Level, Operation, Region, Snoop, Tlb};
pub use registers::Arch;
