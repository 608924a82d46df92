//! The terminal browser, driven in tmux.

mod annotating;
mod rig;
mod tables;
mod terminal;
mod top;
mod views;
