//! The running machine's tracepoints and vendor events.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeMap;

use skidless_perfdata::{Attr, EventType};
use skidless_pmu::{Catalogue, NamedEvent, Plan, Refusal};

use super::libpfm::Libpfm;
use super::tracefs::Tracefs;
use crate::Error;
use crate::error::Context;

/// Looks at tracefs and loads libpfm4 only when a name calls for them.
#[derive(Default)]
pub struct SystemCatalogue {
    libpfm: OnceCell<Option<Libpfm>>,
    /// The true names of the tracepoints that were looked up, since a plan may rename them.
    tracepoints: RefCell<BTreeMap<u64, String>>,
}

impl SystemCatalogue {
    fn libpfm(&self) -> Result<&Libpfm, Refusal> {
        self.libpfm.get_or_init(Libpfm::load).as_ref().ok_or_else(|| {
            Refusal::new(
                "the vendors' event names come from libpfm4, which is missing",
                "install libpfm4",
            )
        })
    }

    /// The names that the CPU's vendor gives to its events.
    pub(crate) fn vendor_events(&self) -> Result<Vec<NamedEvent>, Refusal> {
        Ok(self.libpfm()?.events())
    }

    /// The formats of the tracepoints in a plan that was made with this catalogue.
    pub fn tracing_data(&self, plan: &Plan) -> Result<Option<Vec<u8>>, Error> {
        let attrs = plan.events.iter().map(|event| &event.attr);
        let ids =
            Vec::from_iter(attrs.filter(|a| a.kind == EventType::TRACEPOINT).map(|a| a.config));
        if ids.is_empty() {
            return Ok(None);
        }
        if ids.iter().any(|id| !self.tracepoints.borrow().contains_key(id)) {
            self.tracepoints("*:*")?;
        }
        let known = self.tracepoints.borrow();
        let names = known.iter().filter(|(id, _)| ids.contains(id)).map(|(_, name)| name.as_str());
        Tracefs::find()?.describe(names).map(Some).context("read the tracepoints' formats")
    }
}

impl Catalogue for SystemCatalogue {
    fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>, Refusal> {
        let found = Tracefs::find()?.tracepoints(pattern);
        self.tracepoints.borrow_mut().extend(found.iter().map(|(name, id)| (*id, name.clone())));
        Ok(found)
    }

    fn vendor_event(&self, name: &str) -> Result<Vec<Attr>, Refusal> {
        // The library knows the kernel's own events too, which are not the vendor's to name.
        let is_vendors =
            |attr: &Attr| attr.kind == EventType::RAW || attr.kind.0 > EventType::BREAKPOINT.0;
        Ok(self.libpfm()?.encodings(name).filter(is_vendors).collect())
    }

    fn check_uprobes(&self) -> Result<(), Refusal> {
        crate::arming::check_uprobes()
    }
}
