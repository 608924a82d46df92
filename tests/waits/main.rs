//! Wall-clock time: `record --off-cpu`, `--latency`, `waits`, and other tools' files of waits.

mod foreign;
mod latency;
mod recorded;
mod rig;
mod stacks;
