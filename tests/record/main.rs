//! `record`, `stat`, `list` and `doctor` on live programs. perf is the independent reader.

mod attrs;
mod cache;
mod earlier;
mod faults;
mod files;
mod filtering;
mod hardware;
mod mistakes;
mod rig;
mod self_test;
mod stat;
mod steering;
mod survey;
mod targets;
