//! Turning a sample's stack into numbers. Each place in a binary is described once.

use std::hint::black_box;
use std::ops::Range;

use foldhash::HashMap;
use skidless_engine::{Frame, Profile, Resolver, Sample, SiteId};

/// The name of the frame that stands for the callers that a cut stack lacks.
pub(crate) const CUT: &str = "[cut]";

/// A frame that is no place in the code.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mark {
    /// The sample has no address at all.
    Nowhere,
    /// Callers where nothing is mapped. They are data that the walk mistook for addresses, and each
    /// value would make a row of its own, so any run of them is one frame.
    Stray,
    /// A caller that a walk along frame pointers skipped.
    Gap,
    Cut,
}

/// Decides what is kept of a frame, and numbers that.
pub(crate) trait Describe {
    /// Adds at least one number, from the innermost inlined call outwards.
    fn frame(&mut self, frame: Frame, resolver: &mut Resolver<'_>, numbers: &mut Vec<u32>);
    fn mark(&mut self, mark: Mark, profile: &Profile) -> u32;
}

/// The entry of a site that has not been described.
const NEW: u32 = u32::MAX;
/// Set in the entry of a site with several numbers. The rest is an index into `Walker::ranges`.
const SEVERAL: u32 = 1 << 31;

/// It belongs with one resolver.
pub(crate) struct Walker<D> {
    pub describer: D,
    /// Whether a description holds the address, which differs between processes that share a site.
    uses_addresses: bool,
    /// An entry for each site. It is the site's number if that is its only one.
    by_site: Vec<u32>,
    by_address: HashMap<(Option<SiteId>, u64), u32>,
    ranges: Vec<Range<usize>>,
    numbers: Vec<u32>,
    marks: [Option<u32>; 4],
    recorded: Vec<Frame>,
    gaps: Vec<usize>,
}

impl<D: Describe> Walker<D> {
    pub fn new(describer: D, uses_addresses: bool) -> Self {
        let (by_site, by_address, ranges, numbers, marks, recorded, gaps) = Default::default();
        Self {
            describer,
            uses_addresses,
            by_site,
            by_address,
            ranges,
            numbers,
            marks,
            recorded,
            gaps,
        }
    }

    /// Gives `push` at least one number with its address, from the innermost. Says whether the stack
    /// is cut.
    #[inline]
    pub fn walk(
        &mut self,
        sample: &Sample<'_>,
        resolver: &mut Resolver<'_>,
        mut push: impl FnMut(u32, Option<u64>),
    ) -> bool {
        resolver.call_path(sample, &mut self.recorded);
        resolver.gaps(sample, &mut self.gaps);
        let mut gaps_passed = 0;
        for index in 0..self.recorded.len() {
            let frame = self.recorded[index];
            if self.gaps.get(gaps_passed) == Some(&index) {
                gaps_passed += 1;
                if frame.site.is_some() {
                    push(self.mark(Mark::Gap, resolver.profile), None);
                }
            }
            if frame.site.is_some() || index == 0 {
                self.describe(Some(frame), resolver, &mut push);
            } else if index == 1 || self.recorded[index - 1].site.is_some() {
                push(self.mark(Mark::Stray, resolver.profile), Some(frame.address));
            }
        }
        if self.recorded.is_empty() {
            self.describe(None, resolver, push);
        }
        resolver.cut(sample).is_some()
    }

    /// The same for one frame.
    #[inline]
    pub fn describe(
        &mut self,
        frame: Option<Frame>,
        resolver: &mut Resolver<'_>,
        mut push: impl FnMut(u32, Option<u64>),
    ) {
        let Some(frame) = frame else {
            return push(self.mark(Mark::Nowhere, resolver.profile), None);
        };
        let known = match frame.site.filter(|_| !self.uses_addresses) {
            Some(site) => self.by_site.get(site.index()),
            None => self.by_address.get(&(frame.site, frame.address)),
        };
        match known.copied().filter(|&it| it != NEW).unwrap_or_else(|| self.add(frame, resolver)) {
            number @ ..SEVERAL => push(number, Some(frame.address)),
            entry => {
                let numbers = &self.numbers[self.ranges[(entry - SEVERAL) as usize].clone()];
                numbers.iter().for_each(|&number| push(number, Some(frame.address)));
            }
        }
    }

    #[inline(never)]
    fn add(&mut self, frame: Frame, resolver: &mut Resolver<'_>) -> u32 {
        let start = self.numbers.len();
        self.describer.frame(frame, resolver, &mut self.numbers);
        let entry = if self.numbers.len() == start + 1 {
            self.numbers.remove(start)
        } else {
            self.ranges.push(start..self.numbers.len());
            SEVERAL + (self.ranges.len() as u32 - 1)
        };
        match frame.site.filter(|_| !self.uses_addresses) {
            Some(site) => {
                self.by_site.resize(self.by_site.len().max(site.index() + 1), NEW);
                self.by_site[site.index()] = entry;
            }
            None => _ = self.by_address.insert((frame.site, frame.address), entry),
        }
        entry
    }

    pub fn mark(&mut self, mark: Mark, profile: &Profile) -> u32 {
        *self.marks[mark as usize].get_or_insert_with(|| self.describer.mark(mark, profile))
    }

    /// Fetches what is kept for the sites that come next.
    pub fn expect(&self, sites: &[SiteId]) {
        black_box(sites.iter().filter_map(|it| self.by_site.get(it.index())).fold(0, |a, b| a ^ b));
    }
}
