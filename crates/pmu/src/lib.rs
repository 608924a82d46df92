//! Event syntax, machine descriptions and attr planning (internal to skidless).

mod generic;
mod naming;
pub mod sample;

pub use naming::{describe, name_of};
