//! What the recorder and the readers share about time off the CPU. Internal to skidless: nothing
//! here is a stable interface.

mod event;
mod schedule;

pub use event::{
    Call, Cause, EVENT_NAME, TOP_OF_STACK, UNSAMPLED, UNSAMPLED_ADDRESS, Wait, attr, is_own,
};
pub use schedule::{Change, Interval, Schedule, State, Step};
