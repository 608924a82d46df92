//! Recordings in every form and state, read, split, merged and repaired, with perf as the judge.

mod bad_files;
mod damage;
mod editing;
mod filtering;
mod forms;
mod made;
mod merge;
mod outputs;
mod rig;
mod round_trips;
mod stored;
