//! Intel Processor Event-Based Sampling, for code that drives the hardware itself.
//!
//! The CPU appends a [`Record`] to a buffer each time a counter overflows. [`DebugStore`] says
//! where that buffer is and how far it is filled, and [`Drain`] walks it. Reaching the threshold
//! raises the interrupt but does not stop recording, so any number of records may be there, even
//! more than there are counters.
//!
//! ```
//! use skidless_hardware::pebs::{Abi, DebugStore, Format, Origin, Owner, Register, Registers};
//!
//! // What the CPU would have left: one Skylake record, for counter 1.
//! let mut buffer = [0; 4096];
//! for (offset, value) in [(56, 4096_u64), (144, 0b10), (176, 0x40_1000)] {
//!     buffer[offset..][..8].copy_from_slice(&value.to_le_bytes());
//! }
//! let store = DebugStore { base: 0x8000, index: 0x8000 + 200, absolute_maximum: 0x9000 };
//!
//! let mut interrupt = Registers::new(Abi::Bits64);
//! interrupt.set(Register::Di, 7);
//! interrupt.set(Register::Cs, 0x33);
//!
//! let mut drain = store.drain(Format::new(3).unwrap(), &buffer, 0b11);
//! for (record, owner) in &mut drain {
//!     assert_eq!((record.eventing_ip(), owner), (Some(0x40_1000), Owner::Counters(0b10)));
//!     let registers = record.overlay(&interrupt);
//!     assert_eq!(registers.get(Register::Di), Some(4096));
//!     assert_eq!(registers.origin(Register::Cs), Some(Origin::Interrupt));
//! }
//! assert_eq!(drain.report().records, 1);
//! assert!(drain.report().is_clean());
//! // Now set the index back to the base.
//! ```

mod drain;
mod memory;
mod record;
mod registers;

pub use drain::{DebugStore, Drain, Owner, Report};
pub use memory::Memory;
pub use record::{Branch, Error, Format, Record, Transaction};
pub use registers::{Abi, Origin, Register, Registers};
