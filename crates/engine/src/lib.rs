//! Index, timeline, fields and scans over recordings. Internal to skidless: nothing here is a
//! stable interface.
//!
//! [`Profile::open`] reads each input once, to cut it into blocks and to freeze its side-band
//! records into a timeline. After that, any thread can take any block: [`Profile::scan`] folds
//! samples in no order, and [`Profile::scan_in_order`] delivers them by time.

mod binaries;
mod error;
mod events;
mod fields;
mod index;
mod input;
mod options;
mod profile;
mod resolver;
mod sample;
mod scan;
mod selection;
mod source;
mod texts;
mod timeline;

pub use binaries::{Binaries, BinaryId, BinaryInfo, BinaryKind, Unusable};
pub use error::Error;
pub use events::{EventId, EventInfo};
pub use fields::{FIELDS, Field, Key, Kind, Scope, UnknownField, Value};
pub use index::{EventCounts, Health, Moment};
pub use input::Input;
pub use options::{Options, Progress, Stage};
pub use profile::Profile;
pub use resolver::{Frame, Resolver, Site, SiteId};
pub use sample::Sample;
pub use scan::{Fold, Item, Place, Sequence, Tally, Weight};
pub use selection::{Selection, TimeSpan};
pub use source::{STANDARD_INPUT, Source};
pub use texts::{TextId, Texts};
pub use timeline::{Mapping, Thread};
