//! A sample's stack with the frames that reports show. Reports merge frames by name, and exports
//! keep each one's binary, position and line.

use std::borrow::Cow;

use foldhash::HashMap;
use skidless_binary::{Position, SourceLine};
use skidless_engine::{BinaryId, Field, Frame, Key, Profile, Resolver, Sample, Value};

use crate::table::walker;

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
    /// Without the mark that reports give an inlined call.
    pub fn name<'p>(&self, profile: &'p Profile) -> Cow<'p, str> {
        match profile.show(self.function) {
            Value::Text(name) if !self.is_inlined => name,
            name => name.to_string().trim_end_matches(" (inlined)").to_owned().into(),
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

impl Location {
    /// One that has only a name.
    pub(super) fn mark(name: &str, profile: &Profile) -> Self {
        let function = Key::Text(profile.texts.intern(name));
        let calls = vec![Call { function, line: None, is_inlined: false }];
        Self { place: None, address: 0, calls }
    }
}

/// One frame of a stack.
#[derive(Clone, Copy)]
pub struct Step {
    /// `None` if the sample has no address at all.
    pub address: Option<u64>,
    /// An index into [`Locator::locations`].
    pub location: u32,
}

const UNKNOWN: u32 = 0;
pub(super) const CUT: u32 = 1;

/// It belongs with one resolver.
pub struct Locator {
    pub locations: Vec<Location>,
    /// The last stack that was walked, innermost first. Never empty.
    pub steps: Vec<Step>,
    detail: Detail,
    function: Field,
    by_site: Vec<Option<u32>>,
    unmapped: HashMap<u64, u32>,
    frames: Vec<Frame>,
}

impl Locator {
    pub fn new(profile: &Profile, detail: Detail) -> Self {
        Self {
            locations: [walker::UNKNOWN, walker::CUT].map(|it| Location::mark(it, profile)).into(),
            steps: Vec::new(),
            detail,
            function: Field::known("sym"),
            by_site: Vec::new(),
            unmapped: HashMap::default(),
            frames: Vec::new(),
        }
    }

    /// Fills [`Self::steps`], and says whether the stack is cut.
    pub fn walk(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        resolver.call_path(sample, &mut self.frames);
        self.steps.clear();
        for index in 0..self.frames.len() {
            let frame = self.frames[index];
            // Callers where nothing is mapped are data that a walk mistook for addresses.
            let is_stray = frame.site.is_none() && index > 0;
            let location = if is_stray { UNKNOWN } else { self.number(frame, resolver) };
            if !is_stray || self.steps.last().is_none_or(|last| last.location != UNKNOWN) {
                self.steps.push(Step { address: Some(frame.address), location });
            }
        }
        if self.steps.is_empty() {
            self.steps.push(Step { address: None, location: UNKNOWN });
        }
        resolver.cut(sample).is_some()
    }

    /// The last stack's functions, inlined ones included, each with its address and binary.
    pub fn calls(&self) -> impl Iterator<Item = (Option<u64>, Option<BinaryId>, &Call)> {
        self.steps.iter().flat_map(|step| {
            let Location { place, calls, .. } = &self.locations[step.location as usize];
            calls.iter().map(|call| (step.address, place.map(|it| it.0), call))
        })
    }

    #[inline]
    fn number(&mut self, frame: Frame, resolver: &mut Resolver<'_>) -> u32 {
        let known = match frame.site {
            Some(site) => self.by_site.get(site.index()).copied().flatten(),
            None => self.unmapped.get(&frame.address).copied(),
        };
        known.unwrap_or_else(|| self.add(frame, resolver))
    }

    fn add(&mut self, frame: Frame, resolver: &mut Resolver<'_>) -> u32 {
        let number = self.locations.len() as u32;
        self.locations.push(self.describe(frame, resolver));
        match frame.site {
            Some(site) => {
                self.by_site.resize(self.by_site.len().max(site.index() + 1), None);
                self.by_site[site.index()] = Some(number);
            }
            None => _ = self.unmapped.insert(frame.address, number),
        }
        number
    }

    fn describe(&self, frame: Frame, resolver: &mut Resolver<'_>) -> Location {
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
        Location {
            place: site.map(|site| (site.binary, site.instruction())),
            address: frame.address.wrapping_sub(site.is_some_and(|it| it.is_return).into()),
            calls,
        }
    }
}
