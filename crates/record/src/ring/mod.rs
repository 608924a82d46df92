//! The queue between the kernel's interrupt handlers and us.

mod mapping;
mod reader;
mod set;
#[cfg(test)]
mod tests;

pub(crate) use mapping::Ring;
pub(crate) use set::Rings;
