//! Event syntax, machine descriptions and attr planning (internal to skidless).
