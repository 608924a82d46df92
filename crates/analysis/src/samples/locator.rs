//! A sample's stack with the frames that reports show. Reports merge frames by function, and
//! exports keep each one's binary, position and line.

use std::borrow::Cow;

use skidless_binary::{Position, SourceLine};
use skidless_engine::{
    Apart, BinaryId, Field, Frame, GAP, INLINED, Key, Profile, Resolver, Sample, UNKNOWN, Value,
};

use crate::aggregate::walker::{CUT, Describe, Mark, Walker};

/// What is read from debug information.
#[derive(Clone, Copy)]
pub struct Detail {
    pub inlines: bool,
    pub lines: bool,
}

impl Detail {
    pub fn as_in_reports(profile: &Profile) -> Self {
        Self { inlines: profile.shows_inlines(), lines: false }
    }
}

/// A function that is running at a location.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Call {
    /// As the field `sym`.
    pub function: Key,
    /// The line of this function that is running.
    pub line: Option<SourceLine>,
    pub is_inlined: bool,
}

impl Call {
    /// Its label without the mark that reports give an inlined call. `apart` is `None` for the plain
    /// name.
    pub fn name<'p>(&self, profile: &'p Profile, apart: Option<Apart>) -> Cow<'p, str> {
        match apart
            .map_or_else(|| profile.plain(self.function), |it| profile.label(self.function, it))
        {
            Value::Text(name) if !self.is_inlined => name,
            name => name.to_string().trim_end_matches(INLINED).to_owned().into(),
        }
    }
}

#[derive(Clone)]
pub struct Location {
    /// A byte of the running instruction. `None` if nothing was mapped.
    pub place: Option<(BinaryId, Position)>,
    /// Where that byte was in the first process that was seen to run it.
    pub address: u64,
    /// Innermost first. The last is the real function.
    pub calls: Vec<Call>,
}

/// One frame of a stack.
#[derive(Clone, Copy)]
pub struct Step {
    /// `None` if the sample has no address at all.
    pub address: Option<u64>,
    /// An index into [`Locator::locations`].
    pub location: u32,
}

/// It belongs with one resolver.
pub struct Locator {
    walker: Walker<Locations>,
    /// The last stack that was walked, innermost first. Never empty.
    pub steps: Vec<Step>,
}

struct Locations {
    list: Vec<Location>,
    detail: Detail,
    function: Field,
}

impl Locator {
    pub fn new(detail: Detail) -> Self {
        let locations = Locations { list: Vec::new(), detail, function: Field::known("sym") };
        Self { walker: Walker::new(locations, false), steps: Vec::new() }
    }

    /// Fills [`Self::steps`], and says whether the stack is cut.
    pub fn walk(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        self.steps.clear();
        self.walker
            .walk(sample, resolver, |location, address| self.steps.push(Step { address, location }))
    }

    pub fn locations(&self) -> &[Location] {
        &self.walker.describer.list
    }

    /// The location that ends a cut stack.
    pub(super) fn cut(&mut self, profile: &Profile) -> u32 {
        self.walker.mark(Mark::Cut, profile)
    }

    /// The last stack's functions, inlined ones included, each with its address and binary.
    pub fn calls(&self) -> impl Iterator<Item = (Option<u64>, Option<BinaryId>, &Call)> {
        self.steps.iter().flat_map(|step| {
            let Location { place, calls, .. } = &self.locations()[step.location as usize];
            calls.iter().map(|call| (step.address, place.map(|it| it.0), call))
        })
    }
}

impl Describe for Locations {
    fn mark(&mut self, mark: Mark, profile: &Profile) -> u32 {
        let function = Key::Text(profile.texts.intern(match mark {
            Mark::Cut => CUT,
            Mark::Gap => GAP,
            Mark::Nowhere | Mark::Stray => UNKNOWN,
        }));
        let calls = vec![Call { function, line: None, is_inlined: false }];
        self.list.push(Location { place: None, address: 0, calls });
        self.list.len() as u32 - 1
    }

    fn frame(&mut self, frame: Frame, resolver: &mut Resolver<'_>, numbers: &mut Vec<u32>) {
        let site = frame.site.map(|id| resolver.site(id));
        let source = frame.site.filter(|_| self.detail.lines).map(|id| resolver.source_frames(id));
        let mut lines = source.iter().flat_map(|frames| frames.iter()).rev();
        let inlined = if self.detail.inlines { resolver.inlined(frame) } else { Vec::new() };
        let from_outermost = [frame].into_iter().chain(inlined.into_iter().rev()).enumerate();
        let mut calls = Vec::from_iter(from_outermost.map(|(depth, frame)| Call {
            function: self.function.read_frame(frame, resolver),
            line: lines.next().and_then(|it| it.line.clone()),
            is_inlined: depth > 0,
        }));
        calls.reverse();
        numbers.push(self.list.len() as u32);
        self.list.push(Location {
            place: site.map(|site| (site.binary, site.instruction())),
            address: frame.address.wrapping_sub(site.is_some_and(|it| it.is_return).into()),
            calls,
        });
    }
}
