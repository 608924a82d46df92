//! A sample's registers, when they were taken, and the arguments that they hold.

mod arguments;
mod entry;
mod origin;
mod register;
mod state;

pub use arguments::Argument;
pub use entry::{Entry, function_named_by};
pub use origin::Origin;
pub use register::Register;
pub use state::State;
