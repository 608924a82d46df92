//! Samples, other records and events, as `perf script` and `perf evlist` print them.

mod branches;
mod code;
mod columns;
mod dump;
mod evlist;
mod instructions;
mod numbers;
mod page;
mod plan;
mod prefix;
mod printer;
mod side_band;
mod source;
mod trace;

pub use columns::{Request, RequestError};
pub use dump::dump;
pub use evlist::{EventDetail, list_events};
pub use page::TimeOrigin;
pub use plan::{NotRecorded, has_aux_trace};

use std::io::Write;

use skidless_engine::{Error, Profile, Selection, Tally};
use skidless_perfdata::RecordType;

use page::Binder;
use plan::Plans;
use printer::Printer;

#[derive(Clone, Default)]
pub struct Options {
    pub fields: Request,
    pub hide_stacks: bool,
    pub nanoseconds: bool,
    pub time_origin: TimeOrigin,
    /// Whether a kernel module is named by its file wherever that is known.
    pub kernel_paths: bool,
    /// The records to print beside samples.
    pub records: Vec<RecordType>,
}

/// Options that have been checked against a profile.
pub struct Script<'p> {
    profile: &'p Profile,
    options: Options,
    plans: Plans,
}

impl<'p> Script<'p> {
    pub fn new(profile: &'p Profile, options: Options) -> Result<Self, NotRecorded> {
        Ok(Self { profile, plans: Plans::new(profile, &options)?, options })
    }

    /// Writes in large pieces, so `out` needs no buffer.
    pub fn write(&self, selection: &Selection, mut out: impl Write + Send) -> Result<Tally, Error> {
        // Times select samples only, and a scan would skip the other records around them too.
        let mut scanned = selection.clone();
        if !self.options.records.is_empty() {
            scanned.times.clear();
        }
        let mut binder = Binder::new(&self.options);
        self.profile.scan_in_order(
            &scanned,
            || Printer::new(self, selection),
            |printer| binder.emit(&mut printer.page, &mut out),
        )
    }
}
