//! The terminal browser, driven in tmux.

mod annotating;
#[allow(dead_code, reason = "the report's tests use the rest")]
#[path = "../report/made.rs"]
mod made;
mod rig;
mod tables;
mod terminal;
mod views;
