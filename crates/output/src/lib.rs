//! Text, CSV and JSON renderers. Internal to skidless: nothing here is a stable interface.

pub mod annotate;
pub mod branches;
pub mod check;
pub mod diff;
pub mod escape;
pub mod export;
pub mod flame;
pub mod grid;
pub mod header;
pub mod html;
pub mod ibs;
pub mod memory;
pub mod report;
pub mod script;
pub mod values;
