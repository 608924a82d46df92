//! The instruction that a sample is due to.

use skidless_binary::Position;
use skidless_perfdata::Misc;

use super::{Resolver, Site, SiteId};
use crate::{Precision, Sample, Trigger};

/// By the index of the sampled site.
#[derive(Default)]
struct Known(Vec<Option<Option<SiteId>>>);

impl Resolver<'_> {
    /// The sampled instruction if the sample is precise, and else the one that retired before it.
    /// `None` where that is not clear.
    #[inline]
    pub fn cause(&mut self, sample: &Sample<'_>) -> Option<SiteId> {
        let (sampled, capabilities) = (self.frame(sample)?.site?, sample.capabilities());
        match (capabilities.precision, capabilities.trigger) {
            _ if capabilities.is_off_cpu => None,
            (Precision::BranchTarget, _) => None,
            (Precision::Exact, _) | (_, Trigger::Ibs) => Some(sampled),
            _ if sample.misc().has(Misc::EXACT_IP) => Some(sampled),
            _ => self.retired_before(sampled),
        }
    }

    fn retired_before(&mut self, sampled: SiteId) -> Option<SiteId> {
        if let Some(&Some(known)) = self.cache::<Known>().0.get(sampled.index()) {
            return known;
        }
        let site = self.site(sampled);
        let binary = self.profile.binaries.load(site.binary);
        let position: Option<Position> = binary.and_then(|it| it.cause_of(site.position)?);
        let cause = position.map(|position| self.sites.number(Site { position, ..site }));
        let known = &mut self.cache::<Known>().0;
        known.resize(known.len().max(sampled.index() + 1), None);
        known[sampled.index()] = Some(cause);
        cause
    }
}
