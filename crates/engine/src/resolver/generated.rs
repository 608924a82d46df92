//! Generated code, whose name can depend on the time of the sample.

use skidless_binary::{Binary, Position};
use skidless_perfdata::AttrFlags;

use super::{Resolver, Site, SiteId};
use crate::{BinaryKind, Sample};

/// The sample's time, if it is on the clock of jitdump files.
#[inline]
pub(super) fn monotonic_time(sample: &Sample<'_>) -> Option<u64> {
    let attr = sample.attr();
    let is_monotonic =
        attr.flags.contains(AttrFlags::USE_CLOCKID) && attr.clockid == libc::CLOCK_MONOTONIC;
    sample.time().filter(|_| is_monotonic)
}

impl<'p> Resolver<'p> {
    fn generated(&self, site: Site) -> Option<&'p Binary> {
        let binaries = &self.profile.binaries;
        let is_generated =
            matches!(binaries.info(site.binary).kind(), BinaryKind::Generated { .. });
        is_generated.then(|| binaries.load(site.binary)).flatten()
    }

    /// Code that the process has described, where the latest mapping is not of its own generated code.
    #[inline]
    pub(super) fn hidden_generated(
        &self,
        sample: &Sample<'_>,
        mapped: Site,
        address: u64,
    ) -> Option<Site> {
        let mut described =
            self.profile.binaries.generated_under(mapped.binary, sample.task()?.0 as u32);
        described.find_map(|binary| {
            let site = Site { binary, position: Position(address), ..mapped };
            let (binary, at) = (self.generated(site)?, site.instruction());
            (binary.is_reused(at) || binary.symbol_at(at).is_some()).then_some(site)
        })
    }

    /// `None` unless the site is in generated code whose times are on the sample's clock.
    pub(super) fn number_by_time(&mut self, sample: &Sample<'_>, site: Site) -> Option<SiteId> {
        let time = monotonic_time(sample)?;
        let binary = self.generated(site).filter(|binary| binary.has_times())?;
        // A compiler may describe code only after it has begun to run.
        let mut times = [time, u64::MAX].into_iter();
        let at_time = |time| Some((binary.symbol_at_time(site.instruction(), time)?, time));
        let (symbol, time) = times.find_map(at_time)?;
        Some(self.sites.add_generated(site, symbol, time))
    }

    pub(super) fn is_reused(&self, site: Site) -> bool {
        let is_named = self.profile.binaries.info(site.binary).is_loaded();
        is_named && self.generated(site).is_some_and(|binary| binary.is_reused(site.position))
    }
}
