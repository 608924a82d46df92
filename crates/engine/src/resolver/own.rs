//! The sampled instruction. Of all addresses these are the most varied, so they miss every cache
//! that is kept for them, and it pays to touch as few tables as possible.

use foldhash::HashMap;
use skidless_binary::Position;

use super::sites::Origin;
use super::{Frame, Resolver, Site, SiteId, Usage};
use crate::{BinaryId, BinaryKind, Moment, Profile, Sample};

/// Where a sample was taken, found without numbering the site. Spots of one binary sort by position.
#[derive(Clone, Copy, Debug)]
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

/// About how many samples become [`crate::Tally::probes`]. A share of them is good to 1%.
const PROBES: u64 = 4096;

pub(super) struct Own {
    /// The last sample that was counted, and the last whose frame was asked for.
    counted: Moment,
    framed: Moment,
    frame: Option<Frame>,
    /// By binary.
    samples: Vec<u64>,
    probes: Vec<(BinaryId, Position)>,
    /// A sample is a probe if the hash of its place in the file is at most this.
    probe_limit: u64,
    is_generated: Vec<bool>,
    in_generated: HashMap<SiteId, u64>,
    /// The coming samples whose sites are known, in their order, and how many have come.
    ahead: Vec<(Moment, Site)>,
    ahead_ids: Vec<SiteId>,
    passed: usize,
}

impl Own {
    pub fn new(profile: &Profile) -> Self {
        let kinds = profile.binaries.iter().map(|(_, info)| info.kind());
        let is_generated =
            Vec::from_iter(kinds.map(|it| matches!(it, BinaryKind::Generated { .. })));
        let (samples, in_generated) = (vec![0; is_generated.len()], HashMap::default());
        let (counted, framed, (ahead, ahead_ids, passed)) =
            (Moment::END, Moment::END, Default::default());
        let all = profile.inputs.iter().flat_map(|input| &input.health.events);
        let all: u64 = all.map(|event| event.samples).sum();
        Self {
            probes: Vec::new(),
            probe_limit: u64::MAX / all.div_ceil(PROBES).max(1),
            counted,
            framed,
            frame: None,
            samples,
            is_generated,
            in_generated,
            ahead,
            ahead_ids,
            passed,
        }
    }

    /// `false` if this sample has been counted before.
    #[inline]
    fn count(&mut self, Site { binary, position, .. }: Site, at: Moment) -> bool {
        let is_first = std::mem::replace(&mut self.counted, at) != at;
        self.samples[binary.0 as usize] += u64::from(is_first);
        // Twice, since one product of evenly spaced places could keep step with a loop.
        let mix = |word: u64| (word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        if mix(mix(at.order)) <= self.probe_limit && is_first {
            self.probes.push((binary, position));
        }
        is_first
    }
}

impl Resolver<'_> {
    /// For a fold that counts first, and asks [`Self::frame_at`] for each distinct spot at the end.
    #[inline(always)]
    pub fn spot(&mut self, sample: &Sample<'_>) -> Spot {
        let Some(address) = sample.ip() else { return Spot::NONE };
        let view = self.view(sample, sample.misc().cpu_mode());
        let Some(site) =
            view.and_then(|view| self.find_site(sample, view, address, Usage::Current))
        else {
            return Spot { within: UNMAPPED, word: address };
        };
        let is_first = self.own.count(site, sample.at);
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
        let (address, own) = (sample.ip().unwrap_or(0), &mut self.own);
        own.framed = sample.at;
        match own.ahead.get(own.passed) {
            Some(&(at, site)) if at == sample.at => {
                own.frame = Some(Frame { address, site: Some(own.ahead_ids[own.passed]) });
                own.passed += 1;
                own.count(site, at);
            }
            _ => self.own.frame = self.spot(sample).frame(address, |site| self.sites.number(site)),
        }
    }

    /// Numbers the sites of the samples that come next, all together so that the cache misses
    /// overlap. It pays only if [`Self::frame`] is then asked for each of them.
    #[inline]
    pub(crate) fn look_ahead<'a>(
        &mut self,
        samples: impl Iterator<Item = Sample<'a>>,
    ) -> &[SiteId] {
        self.own.ahead.clear();
        for sample in samples {
            if let Some(address) = sample.ip()
                && let Some(view) = self.view(&sample, sample.misc().cpu_mode())
                && let Some(site) = self.find_site(&sample, view, address, Usage::Current)
                && !self.own.is_generated[site.binary.0 as usize]
            {
                self.own.ahead.push((sample.at, site));
            }
        }
        let (own, sites) = (&mut self.own, &mut self.sites);
        std::hint::black_box(own.ahead.iter().filter(|it| sites.find(it.1).is_some()).count());
        own.ahead_ids.clear();
        own.ahead_ids.extend(own.ahead.iter().map(|it| sites.number(it.1)));
        let roles = own.ahead_ids.iter().filter_map(|id| self.roles.get(id.index()));
        std::hint::black_box(roles.flatten().count());
        own.passed = 0;
        &own.ahead_ids
    }

    pub(super) fn tally_binaries(&mut self) {
        let mut was_met: Vec<bool> = self.own.samples.iter().map(|&count| count > 0).collect();
        self.sites.binaries().for_each(|binary| was_met[binary.0 as usize] = true);
        let counts = (0..).map(BinaryId).zip(self.own.samples.iter().copied());
        self.tally.binaries.extend(counts.filter(|(binary, _)| was_met[binary.0 as usize]));
        self.tally.probes = std::mem::take(&mut self.own.probes);
        for (&id, &samples) in &self.own.in_generated {
            if matches!(self.sites.origin(id), Origin::Mapped) && self.is_reused(self.site(id)) {
                self.tally.ambiguous_generated += samples;
            }
        }
    }
}

impl Spot {
    /// Of a sample without an address.
    pub const NONE: Self = Self { within: NO_ADDRESS, word: 0 };

    /// This spot and a number as one integer, which is quick to hash and sorts as the spots do.
    #[inline]
    pub fn pack(self, number: u32) -> u128 {
        u128::from(self.within) << 96 | u128::from(self.word) << 32 | u128::from(number)
    }

    pub fn unpack(packed: u128) -> (Self, u32) {
        (Self { within: (packed >> 96) as u32, word: (packed >> 32) as u64 }, packed as u32)
    }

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
