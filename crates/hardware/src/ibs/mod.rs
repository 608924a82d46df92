//! AMD Instruction-Based Sampling, from family 10h on.
//!
//! IBS tags one op, or one instruction fetch, in every period and reports all that happened to it.
//! [`Sample`] decodes that report for the CPU that made it, leaving out the bits that are reserved,
//! not valid or spoilt by an erratum. [`Field`] lists what a sample can tell, and [`Event`] is the
//! catalogue of pseudo events: named filters, any number of which can be read from one recording.
//!
//! ```
//! use skidless_hardware::ibs::{Caps, Cpu, Event, Field, Sample, Unit};
//!
//! // A load that went to DRAM on Zen 4.
//! let registers = [
//!     0x0000_0541_0007_f424, 0xffff_ffff_8114_3526, 0x0000_0000_04f7_0200, 0x23,
//!     0x0000_01dc_14d7_00a1, 0xffff_899f_7c3b_5784, 0x0000_011f_7c3b_5784, 0,
//! ];
//! let sample = Sample::from_registers(Unit::Op, Cpu::new(0x19, 0x11), Caps(0xbff), &registers)?;
//! assert_eq!(sample.dc_miss_lat(), Some(476));
//! assert_eq!(sample.brn_taken(), None);
//! assert_eq!(Field::find("dc_page_size").unwrap().read(&sample), Some(1 << 30));
//!
//! let from_dram = Event::find("ibs_op:NB_LOCAL_DRAM").unwrap();
//! assert!(sample.events().contains(from_dram));
//! # Ok::<(), skidless_hardware::ibs::Error>(())
//! ```

mod catalogue;
mod common;
mod cpu;
mod event;
mod facts;
mod fetch;
mod field;
mod op;
mod sample;

pub use common::{Branch, Memory, Source};
pub use cpu::{Caps, Cpu};
pub use event::{Event, EventSet, Measure};
pub use field::{Field, Kind};
pub use sample::{Error, Sample, Unit};
