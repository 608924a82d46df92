//! Branch stacks: on a program that was single-stepped, on real recordings, and with optimisers.

mod against_perf;
mod bursts;
mod cleaning;
mod optimisers;
mod rig;
mod views;
