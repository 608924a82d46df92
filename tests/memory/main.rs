//! `mem`, `c2c`, `import` and `archive`: beside perf, on made files, and on programs that share memory.

mod against_perf;
mod archive;
mod hostile_archives;
mod import;
mod live;
mod made;
mod rig;
mod without_pmu;
