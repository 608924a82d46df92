//! Event syntax, machine descriptions and attr planning (internal to skidless).

pub mod sample;
