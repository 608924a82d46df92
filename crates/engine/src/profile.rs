//! Recordings, opened together.

use std::path::Path;

use crate::events::EventList;
use crate::{Binaries, Error, EventId, EventInfo, Input, Options, Source, Texts};

/// Immutable once it is open, apart from what is loaded on first use.
pub struct Profile {
    pub inputs: Vec<Input>,
    pub binaries: Binaries,
    pub texts: Texts,
    pub options: Options,
    pub(crate) events: EventList,
    pub(crate) record_bytes: u64,
}

impl Profile {
    pub fn open(paths: &[impl AsRef<Path>], options: Options) -> Result<Self, Error> {
        let mut profile = Self {
            inputs: Vec::new(),
            binaries: Binaries::new(&options),
            texts: Texts::default(),
            options,
            events: EventList::default(),
            record_bytes: 0,
        };
        for path in paths {
            let input = Input::read(Source::open(path.as_ref())?, &mut profile)?;
            profile.inputs.push(input);
        }
        Ok(profile)
    }

    pub fn events(&self) -> &[EventInfo] {
        &self.events.list
    }

    pub fn event(&self, id: EventId) -> &EventInfo {
        &self.events.list[id.0 as usize]
    }

    /// The time of the first and of the last sample.
    pub fn time_span(&self) -> Option<(u64, u64)> {
        let spans = self.inputs.iter().filter_map(|input| input.health.time_span);
        spans.reduce(|all, span| (all.0.min(span.0), all.1.max(span.1)))
    }
}
