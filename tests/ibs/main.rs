//! The filter language, pseudo events, `ibs` and `filter`, on recordings whose answers are known.

mod expressions;
mod filtering;
mod made;
mod overview;
mod pseudo_events;
mod published;
mod rig;
