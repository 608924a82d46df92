//! perf's everyday command lines and published recipes, run through a link named `perf`.

mod against_perf;
mod cache;
mod lines;
mod recipes;
mod rig;
