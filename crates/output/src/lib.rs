//! Text, CSV and JSON renderers. Internal to skidless: nothing here is a stable interface.

pub mod check;
pub mod escape;
pub mod grid;
pub mod header;
pub mod report;
pub mod script;
