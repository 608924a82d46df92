//! Views, the documents that they give, and every output format. Internal to skidless: nothing here
//! is a stable interface.

pub mod annotate;
mod bundle;
pub mod document;
pub mod escape;
pub mod export;
pub mod flame;
pub mod header;
pub mod html;
pub mod script;
pub mod stats;
pub mod views;
