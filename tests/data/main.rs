//! The causing instruction, and the types, members and variables that it touches.

mod causes;
mod names;
mod planted;
mod precise;
mod rig;
