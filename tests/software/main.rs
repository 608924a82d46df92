//! The software PMU on live programs whose behaviour is known. perf is the second reader.

mod flags;
mod harm;
mod languages;
mod profiles;
mod refusals;
mod rig;
mod time;
mod truth;
