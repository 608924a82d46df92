//! `report` and `check`, on programs with a known profile, on made files, and beside perf.

mod against_perf;
mod changing;
mod checking;
mod identity;
mod known_profile;
mod mistakes;
mod resources;
mod rig;
mod stripped;
mod tables;
