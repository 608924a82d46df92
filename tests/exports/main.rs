//! Each export, read by the real program that it is for and compared with `report`.

mod destinations;
mod firefox;
mod parquet;
mod pprof;
mod rig;
mod schema;
