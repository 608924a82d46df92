//! A scan of branch stacks, with the blocks that follow from it.

use skidless_engine::{Error, EventId, Profile, Selection, Tally, Weight};
use skidless_findings::Finding;

use super::blocks::Layout;
use super::code::{Code, Place};
use super::scan::scan;
use super::trace::Trace;

pub struct History<'p> {
    pub code: Code<'p>,
    pub trace: Trace,
    pub layout: Layout,
    pub tally: Tally,
}

impl<'p> History<'p> {
    /// Only [`super::paths`] needs `with_paths`.
    pub fn collect(
        profile: &'p Profile,
        selection: &Selection,
        with_paths: bool,
    ) -> Result<Self, Error> {
        let code = Code::of(profile);
        let (trace, mut tally) = scan(code, selection, with_paths)?;
        if !trace.samples.is_empty() {
            // Findings give shares of the samples with branches, whatever else was recorded.
            let others = (0..).zip(&mut tally.events);
            let others = others.filter(|(id, _)| !trace.samples.contains_key(&EventId(*id)));
            others.for_each(|(_, weight)| *weight = Weight::default());
            tally.repeats = 0;
        }
        Ok(Self { code, layout: Layout::of(&trace, code), trace, tally })
    }

    /// Gives labels to the functions and source files that tables of branches can show.
    pub fn name_places(&self) {
        let ends = self.trace.edges.iter().flat_map(|(edge, _)| [edge.from, edge.to]);
        self.code.profile.name_places(ends.filter_map(Place::in_binary), true);
    }

    /// What limits the tables of branches, beyond what any scan finds.
    pub fn findings(&self, profile: &Profile) -> Vec<Finding> {
        let unknown = self.trace.unknown_code(&self.layout, profile);
        unknown.into_iter().chain(self.trace.findings(profile)).collect()
    }
}
