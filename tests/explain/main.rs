//! `explain`, on programs whose faults are known.

mod causes;
mod command;
mod rig;
