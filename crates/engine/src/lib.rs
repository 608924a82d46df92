//! Index, timeline, fields and scans over recordings. Internal to skidless: nothing here is a
//! stable interface.
//!
//! [`Profile::open`] reads each input once, to cut it into blocks and to freeze its side-band
//! records into a timeline. After that, any thread can take any block: [`Profile::scan`] folds
//! samples in no order, and [`Profile::scan_in_order`] delivers them by time.

mod binaries;
pub mod branches;
mod error;
mod events;
mod fading;
mod fields;
pub mod filter;
pub mod ibs;
mod index;
mod input;
pub mod live;
pub mod memory;
mod names;
mod open;
mod options;
mod profile;
pub mod registers;
mod resolver;
mod sample;
mod scan;
mod selection;
mod source;
mod temporary;
mod texts;
mod timeline;
pub mod waits;

pub use binaries::{Binaries, BinaryId, BinaryInfo, BinaryKind};
pub use error::Error;
pub use events::{
    CannotChoose, Capabilities, Chosen, Defaults, Definition, EventId, EventInfo, Precision, Rule,
    Shares, Trigger, WaitFormat,
};
pub use fading::Fading;
pub use fields::*;
pub use index::{EventCounts, Health, Moment};
pub use input::Input;
pub use names::{Apart, GAP, INLINED, Namesake, UNKNOWN, base_name, labels};
pub use options::{Options, Progress, Stage};
pub use profile::Profile;
pub use resolver::*;
pub use sample::Sample;
pub use scan::*;
pub use selection::*;
pub use source::{STANDARD_INPUT, Source, archive, is_recording};
pub use temporary::temporary_folder;
pub use texts::{TextId, Texts};
pub use timeline::{Mapping, Thread};
