//! The sampled instruction. Of all addresses these are the most varied, so they miss every cache
//! that is kept for them, and it pays to touch as few tables as possible.

use foldhash::HashMap;
use skidless_binary::Position;

use super::sites::Origin;
use super::{Frame, Resolver, Site, SiteId, Usage};
use crate::{BinaryId, BinaryKind, Moment, Profile, Sample};

/// Where a sample was taken, found without numbering the site. Spots of one binary sort by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Spot {
    /// A binary's id, or one of the constants below.
    within: u32,
    word: u64,
}

const NO_ADDRESS: u32 = u32::MAX;
/// The word is the address.
const UNMAPPED: u32 = u32::MAX - 1;
/// The word is a site's index, since what generated code is can depend on the time.
const NUMBERED: u32 = u32::MAX - 2;

pub(super) struct Own {
    /// The last sample that was counted, and the last whose frame was asked for.
    counted: Moment,
    framed: Moment,
    frame: Option<Frame>,
    /// By binary.
    samples: Vec<u64>,
    is_generated: Vec<bool>,
    in_generated: HashMap<SiteId, u64>,
}

impl Own {
    pub fn new(profile: &Profile) -> Self {
        let kinds = profile.binaries.iter().map(|(_, info)| info.kind());
        let is_generated =
            Vec::from_iter(kinds.map(|it| matches!(it, BinaryKind::Generated { .. })));
        let (samples, in_generated) = (vec![0; is_generated.len()], HashMap::default());
        Self {
            counted: Moment::END,
            framed: Moment::END,
            frame: None,
            samples,
            is_generated,
            in_generated,
        }
    }
}

impl Resolver<'_> {
    /// For a fold that counts first, and asks [`Self::frame_at`] for each distinct spot at the end.
    #[inline(always)]
    pub fn spot(&mut self, sample: &Sample<'_>) -> Spot {
        let Some(address) = sample.ip() else { return Spot { within: NO_ADDRESS, word: 0 } };
        let view = self.view(sample, sample.misc().cpu_mode());
        let Some(site) =
            view.and_then(|view| self.find_site(sample, view, address, Usage::Current))
        else {
            return Spot { within: UNMAPPED, word: address };
        };
        let is_first = std::mem::replace(&mut self.own.counted, sample.at) != sample.at;
        self.own.samples[site.binary.0 as usize] += u64::from(is_first);
        if self.own.is_generated[site.binary.0 as usize] {
            return self.generated_spot(sample, site, is_first);
        }
        Spot { within: site.binary.0, word: site.position.0 }
    }

    fn generated_spot(&mut self, sample: &Sample<'_>, site: Site, is_first: bool) -> Spot {
        let id = self.number_by_time(sample, site).unwrap_or_else(|| self.sites.number(site));
        *self.own.in_generated.entry(id).or_default() += u64::from(is_first);
        Spot { within: NUMBERED, word: id.index() as u64 }
    }

    /// Its address is known only if nothing was mapped there.
    pub fn frame_at(&mut self, spot: Spot) -> Option<Frame> {
        spot.frame(spot.word, |site| self.sites.add_unshared(site))
    }

    /// The sampled instruction.
    #[inline]
    pub fn frame(&mut self, sample: &Sample<'_>) -> Option<Frame> {
        if self.own.framed != sample.at {
            self.find_frame(sample);
        }
        self.own.frame
    }

    fn find_frame(&mut self, sample: &Sample<'_>) {
        let (spot, address) = (self.spot(sample), sample.ip().unwrap_or(0));
        self.own.frame = spot.frame(address, |site| self.sites.number(site));
        self.own.framed = sample.at;
    }

    pub(super) fn tally_binaries(&mut self) {
        let mut was_met: Vec<bool> = self.own.samples.iter().map(|&count| count > 0).collect();
        self.sites.binaries().for_each(|binary| was_met[binary.0 as usize] = true);
        let counts = (0..).map(BinaryId).zip(self.own.samples.iter().copied());
        self.tally.binaries.extend(counts.filter(|(binary, _)| was_met[binary.0 as usize]));
        for (&id, &samples) in &self.own.in_generated {
            if matches!(self.sites.origin(id), Origin::Mapped) && self.is_reused(self.site(id)) {
                self.tally.ambiguous_generated += samples;
            }
        }
    }
}

impl Spot {
    #[inline]
    fn frame(self, address: u64, number: impl FnOnce(Site) -> SiteId) -> Option<Frame> {
        let site = match self.within {
            NO_ADDRESS => return None,
            UNMAPPED => None,
            NUMBERED => Some(SiteId::from_index(self.word as usize)),
            binary => Some(number(Site {
                binary: BinaryId(binary),
                position: Position(self.word),
                is_return: false,
            })),
        };
        Some(Frame { address, site })
    }
}
