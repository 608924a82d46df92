//! The site of the newest allocation at each address of one process.
//!
//! The ends of small blocks are not logged, since a correct program touches only live ones. So the map
//! takes a third as much memory as the pages on which small blocks have been.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;

use crate::protocol::tag::LARGE;

/// `malloc` aligns blocks to this.
const GRANULE: u64 = 16;
const PAGE: u64 = 4096;

/// A site's number. Zero is for none.
pub(crate) type Site = u32;
/// Two sites have had the address, and it is not known which was the later.
pub(crate) const UNCLEAR: Site = Site::MAX;

/// Who writes to the map: a ring, and the bounds of the entry's time.
#[derive(Clone, Copy, Default)]
pub(crate) struct Writer {
    pub ring: usize,
    pub earliest: u64,
    pub latest: u64,
}

type Granules = [Site; (PAGE / GRANULE) as usize];

/// The child of a fork shares them until either allocates there. `Arc::make_mut` would do, but it
/// waits for a cache miss at each allocation.
#[derive(Clone)]
enum Sites {
    Own(Box<Granules>),
    Shared(Arc<Granules>),
}

impl Sites {
    fn get(&self) -> &Granules {
        match self {
            Self::Own(sites) => sites,
            Self::Shared(sites) => sites,
        }
    }

    #[inline]
    fn get_mut(&mut self) -> &mut Granules {
        match self {
            Self::Own(sites) => sites,
            Self::Shared(sites) => {
                *self = Self::Own(Box::new(**sites));
                self.get_mut()
            }
        }
    }
}

#[derive(Clone)]
struct Page {
    sites: Sites,
    writers: Writers,
}

/// The ring that wrote last, and the latest times of all writes and of those before that ring's turn.
#[derive(Clone, Copy, Default)]
struct Writers {
    ring: usize,
    all: u64,
    others: u64,
}

impl Writers {
    #[inline]
    fn add(&mut self, writer: Writer) {
        if self.ring != writer.ring {
            (self.ring, self.others) = (writer.ring, self.all);
        }
        self.all = self.all.max(writer.latest);
    }

    /// Whether another thread's block may be newer than the writer's.
    #[inline]
    fn may_follow(&self, writer: Writer) -> bool {
        (if self.ring == writer.ring { self.others } else { self.all }) > writer.earliest
    }
}

#[derive(Default)]
pub(crate) struct Map {
    pages: HashMap<u64, Page>,
    /// The end and the site of large blocks and mappings, by their start. They never overlap.
    large: BTreeMap<u64, (u64, Site)>,
    large_writers: Writers,
}

/// The granules of a page that lie in `range`.
fn granules(page: u64, range: &Range<u64>) -> Range<usize> {
    let offset = |address: u64| address.saturating_sub(page * PAGE).min(PAGE);
    (offset(range.start) / GRANULE) as usize..offset(range.end).div_ceil(GRANULE) as usize
}

fn pages(range: &Range<u64>) -> Range<u64> {
    range.start / PAGE..range.end.div_ceil(PAGE)
}

impl Map {
    pub fn site_at(&self, address: u64) -> Site {
        let page = self.pages.get(&(address / PAGE));
        let small = page.map(|it| it.sites.get()[(address % PAGE / GRANULE) as usize]);
        let large = || self.large_in(&(address..address.saturating_add(1)));
        small.filter(|&site| site != 0).or_else(large).unwrap_or(0)
    }

    /// The site of the last large block that overlaps the range.
    fn large_in(&self, range: &Range<u64>) -> Option<Site> {
        Some(self.large.range(..range.end).next_back().filter(|it| range.start < it.1.0)?.1.1)
    }

    #[inline]
    pub fn insert(&mut self, range: Range<u64>, site: Site, writer: Writer) {
        if range.end - range.start >= LARGE {
            self.clear(range.clone());
            self.large.insert(range.start, (range.end, site));
            return self.large_writers.add(writer);
        }
        let may_be_covered =
            self.large_writers.may_follow(writer) && self.large_in(&range).is_some();
        let site = if may_be_covered { UNCLEAR } else { site };
        for number in pages(&range) {
            let new = || Page { sites: Sites::Own(Box::new([0; _])), writers: Writers::default() };
            let page = self.pages.entry(number).or_insert_with(new);
            let sites = &mut page.sites.get_mut()[granules(number, &range)];
            if page.writers.may_follow(writer) {
                let merged = |old| if [0, site].contains(&old) { site } else { UNCLEAR };
                sites.iter_mut().for_each(|it| *it = merged(*it));
            } else {
                sites.fill(site);
            }
            page.writers.add(writer);
        }
    }

    pub fn fork(&mut self) -> Self {
        for page in self.pages.values_mut().filter(|it| matches!(it.sites, Sites::Own(_))) {
            page.sites = Sites::Shared(Arc::new(*page.sites.get()));
        }
        Self { pages: self.pages.clone(), large: self.large.clone(), ..*self }
    }

    pub fn free(&mut self, start: u64) {
        self.large.remove(&start);
    }

    pub fn clear(&mut self, range: Range<u64>) {
        let numbers = pages(&range);
        let numbers = match numbers.end - numbers.start > self.pages.len() as u64 {
            true => Vec::from_iter(self.pages.keys().copied().filter(|it| numbers.contains(it))),
            false => Vec::from_iter(numbers),
        };
        for number in numbers {
            let place = granules(number, &range);
            if place.len() as u64 == PAGE / GRANULE {
                self.pages.remove(&number);
            } else if let Some(page) = self.pages.get_mut(&number) {
                page.sites.get_mut()[place].fill(0);
            }
        }
        while let Some((&start, &(end, site))) = self.large.range(..range.end).next_back()
            && end > range.start
        {
            self.large.remove(&start);
            self.large.extend((end > range.end).then_some((range.end, (end, site))));
            self.large.extend((start < range.start).then_some((start, (range.start, site))));
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(skidless_testkit::seeded(100))]

        #[test]
        fn it_agrees_with_an_array_of_all_granules(
            steps in prop::collection::vec((0..8000u64, prop_oneof![1..40u64, 1..9000u64], 0..4u32), 0..30),
        ) {
            let (mut map, mut plain) = (Map::default(), vec![0; 17_000]);
            for (start, size, site) in steps {
                let range = start * GRANULE..(start + size) * GRANULE;
                match site {
                    0 => map.clear(range),
                    _ => map.insert(range, site, Writer::default()),
                }
                plain[start as usize..][..size as usize].fill(site);
            }
            prop_assert!((0..17_000).map(|it| map.site_at(it * GRANULE + 5)).eq(plain));
        }
    }
}
