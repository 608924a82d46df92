//! Tests against the real processor, which runs the same instructions under `ptrace`.

mod cases;
mod forms;
mod lockstep;
mod programs;
mod tracee;
mod values;
mod xsave;
