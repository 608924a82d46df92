//! Text, CSV and JSON renderers. Internal to skidless: nothing here is a stable interface.

pub mod escape;
pub mod grid;
pub mod script;
