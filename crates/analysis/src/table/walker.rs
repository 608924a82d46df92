//! Turning a sample's stack into numbers. Each place in a binary is described once.

use std::hint::black_box;
use std::ops::Range;

use foldhash::HashMap;
use skidless_engine::{Field, Frame, Key, Kind, Profile, Resolver, Sample, Scope, SiteId};

use super::Names;
use crate::groups::Groups;

/// The last of a frame's keys says whether it is a function that was really called, as opposed to
/// an inlined call or the mark of a cut.
pub(crate) const CALLED: Key = Key::Unsigned(1);
const NOT_CALLED: Key = Key::Unsigned(0);

/// The name of the frame that stands for the callers that a cut stack lacks.
pub(crate) const CUT: &str = "[cut]";
/// And of the one that stands for callers where nothing is mapped.
pub(crate) const UNKNOWN: &str = "[unknown]";

pub(crate) struct Walker<'q> {
    /// A value for each of the fields that is about a frame, then the function and its kind.
    pub frames: Groups<Key, ()>,
    fields: &'q [Field],
    function: Field,
    names: Names<'q>,
    shows_inlines: bool,
    /// Where each site's frames are in `described`; `None` if a key differs between processes
    /// that share a site.
    by_site: Option<Vec<Range<u32>>>,
    /// The same by site and address, for that case.
    by_address: HashMap<(SiteId, u64), Range<u32>>,
    described: Vec<u32>,
    cut_mark: Option<u32>,
    unknown_mark: Option<u32>,
    keys: Vec<Key>,
    recorded: Vec<Frame>,
}

impl<'q> Walker<'q> {
    pub fn new(fields: &'q [Field], profile: &'q Profile) -> Self {
        let by_address =
            fields.iter().any(|it| it.scope() != Scope::Sample && it.kind == Kind::Address);
        Self {
            frames: Groups::default(),
            fields,
            function: Field::known("sym"),
            names: Names::new(profile),
            shows_inlines: profile.shows_inlines(),
            by_site: (!by_address).then(Vec::new),
            by_address: HashMap::default(),
            described: Vec::new(),
            cut_mark: None,
            unknown_mark: None,
            keys: Vec::new(),
            recorded: Vec::new(),
        }
    }

    /// Adds at least one frame to `numbers`, from the innermost.
    #[inline]
    pub fn walk(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        numbers: &mut Vec<u32>,
    ) {
        resolver.call_path(sample, &mut self.recorded);
        for index in 0..self.recorded.len() {
            match self.recorded[index] {
                Frame { site: None, .. } if index > 0 => {
                    self.add_unknown(resolver.profile, numbers)
                }
                frame => self.add_frame(frame, resolver, numbers),
            }
        }
        if self.recorded.is_empty() {
            let nowhere = self.describe(None, CALLED, resolver);
            numbers.push(nowhere);
        }
        if resolver.cut(sample).is_some() {
            self.add_cut(resolver.profile, numbers);
        }
    }

    /// Fetches what is kept for the sites that come next.
    pub fn expect(&self, sites: &[SiteId]) {
        let Some(by_site) = &self.by_site else { return };
        let starts = || sites.iter().filter_map(|it| Some(by_site.get(it.index())?.start as usize));
        black_box(starts().fold(0, |sum, start| sum ^ start));
        black_box(
            starts().filter_map(|start| self.described.get(start)).fold(0, |sum, it| sum ^ it),
        );
    }

    /// Adds the calls that are inlined at `frame`, and then its function.
    #[inline]
    fn add_frame(&mut self, frame: Frame, resolver: &mut Resolver<'_>, numbers: &mut Vec<u32>) {
        let Some(site) = frame.site else {
            let number = self.describe(Some(frame), CALLED, resolver);
            return numbers.push(number);
        };
        let known = match &self.by_site {
            Some(by_site) => by_site.get(site.index()),
            None => self.by_address.get(&(site, frame.address)),
        };
        let known = known.filter(|range| !range.is_empty()).cloned();
        for place in known.unwrap_or_else(|| self.describe_site(frame, site, resolver)) {
            numbers.push(self.described[place as usize]);
        }
    }

    fn describe_site(
        &mut self,
        frame: Frame,
        site: SiteId,
        resolver: &mut Resolver<'_>,
    ) -> Range<u32> {
        let start = self.described.len() as u32;
        let inlined = if self.shows_inlines { resolver.inlined(frame) } else { Vec::new() };
        for (frame, kind) in inlined.into_iter().map(|it| (it, NOT_CALLED)).chain([(frame, CALLED)])
        {
            let number = self.describe(Some(frame), kind, resolver);
            self.described.push(number);
        }
        let range = start..self.described.len() as u32;
        if let Some(by_site) = &mut self.by_site {
            by_site.resize(by_site.len().max(site.index() + 1), 0..0);
            by_site[site.index()] = range.clone();
        } else {
            self.by_address.insert((site, frame.address), range.clone());
        }
        range
    }

    fn describe(&mut self, frame: Option<Frame>, kind: Key, resolver: &mut Resolver<'_>) -> u32 {
        self.keys.clear();
        for field in self.fields.iter().chain([&self.function]) {
            let key = frame.map_or(Key::Absent, |frame| field.read_frame(frame, resolver));
            self.keys.push(self.names.of(key));
        }
        self.keys.push(kind);
        self.frames.number(&self.keys)
    }

    /// A frame that has only a name.
    fn mark(&mut self, name: &str, kind: Key, profile: &Profile) -> u32 {
        let name = Key::Text(profile.texts.intern(name));
        let key = |field: &Field| if field.kind == Kind::Text { name } else { Key::Absent };
        let keys: Vec<Key> = self.fields.iter().map(key).chain([name, kind]).collect();
        self.frames.number(&keys)
    }

    fn add_cut(&mut self, profile: &Profile, numbers: &mut Vec<u32>) {
        let mark = self.cut_mark.unwrap_or_else(|| self.mark(CUT, NOT_CALLED, profile));
        numbers.push(*self.cut_mark.insert(mark));
    }

    /// A caller where nothing is mapped is data that a walk mistook for an address. Each value
    /// would make a row of its own, so any run of them is one frame.
    fn add_unknown(&mut self, profile: &Profile, numbers: &mut Vec<u32>) {
        let mark = self.unknown_mark.unwrap_or_else(|| self.mark(UNKNOWN, CALLED, profile));
        if numbers.last() != Some(self.unknown_mark.insert(mark)) {
            numbers.push(mark);
        }
    }
}
