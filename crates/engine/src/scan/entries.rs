//! A block's records, each with its moment and event.

use skidless_perfdata::{Malformed, Record, RecordType, Records, SampleType};

use crate::ibs::{Bundle, BundleWeight};
use crate::index::{Block, Counters};
use crate::selection::Selector;
use crate::{Input, Moment, Resolver, Sample, Weight};

#[derive(Clone, Copy)]
pub(super) enum Role {
    /// A sample of the event with this index in its file.
    Sample(u32),
    /// One member of the counters that a sample of `leader` read.
    Member {
        leader: u32,
        member: u32,
        period: Option<u64>,
    },
    Other,
}

#[derive(Clone, Copy)]
pub(super) struct Entry<'a> {
    pub at: Moment,
    pub record: Record<'a>,
    pub role: Role,
}

#[inline]
pub(super) fn each<'a>(
    input: &Input,
    block: &Block,
    bytes: &'a [u8],
    mut visit: impl FnMut(Entry<'a>),
) {
    let events = &input.metadata.events;
    let (mut clock, mut order) = (block.clock, block.order);
    let mut counters = Counters::starting_at(&block.counters);
    for record in Records(bytes) {
        let event = match record.kind() {
            RecordType::SAMPLE => events.of_sample(record).ok().flatten(),
            _ => None,
        };
        let at = Moment { time: clock.time_of(record, event, events), order };
        order += record.bytes().len() as u64;
        if let Some(leader) = event
            && events.layout(leader).attr().sample_type.contains(SampleType::READ)
            && let Ok(sample) = skidless_perfdata::Sample::parse(record, events.layout(leader))
        {
            counters.expand(&sample, leader, events, |member, period| {
                let role = Role::Member { leader: leader as u32, member: member as u32, period };
                visit_cold(&mut visit, Entry { at, record, role });
            });
        } else {
            visit(Entry {
                at,
                record,
                role: event.map_or(Role::Other, |it| Role::Sample(it as u32)),
            });
        }
    }
}

/// Keeps a second copy of the visitor out of the loop over plain samples.
#[inline(never)]
fn visit_cold<'a>(visit: &mut dyn FnMut(Entry<'a>), entry: Entry<'a>) {
    visit(entry);
}

/// How many samples' sites are looked up together.
pub(super) const LOOK_AHEAD: usize = 128;

impl<'a> Entry<'a> {
    /// `None` for other records.
    #[inline(always)]
    pub fn sample(self, input: &'a Input) -> Option<Result<Sample<'a>, Malformed>> {
        let (owner, event, period) = match self.role {
            Role::Sample(event) => (event, event, None),
            Role::Member { leader, member, period } => (leader, member, period),
            Role::Other => return None,
        };
        let layout = input.metadata.events.layout(owner as usize);
        Some(skidless_perfdata::Sample::parse(self.record, layout).map(|fields| {
            let (event, period) =
                (input.event_ids[event as usize], period.or_else(|| fields.period()));
            Sample { fields, owner, input, event, period, at: self.at, accumulator: None }
        }))
    }

    /// Counts a sample, and hands it on if it is selected. Does nothing for other records.
    #[inline(always)]
    pub fn deliver(
        self,
        input: &'a Input,
        selector: &mut Selector<'_>,
        resolver: &mut Resolver<'_>,
        mut receive: impl FnMut(&Sample<'_>, Option<(Bundle, BundleWeight)>, &mut Resolver<'_>),
    ) {
        match &self.sample(input) {
            None => {
                resolver.tally.unidentified += u64::from(self.record.kind() == RecordType::SAMPLE);
            }
            Some(Err(Malformed)) => resolver.tally.malformed += 1,
            Some(Ok(sample)) if selector.selects_all => {
                resolver.tally.events[sample.event.0 as usize] += Weight::of(sample);
                resolver.tally.kept += 1;
                receive(sample, None, resolver);
            }
            Some(Ok(sample)) => selector.route(sample, resolver, &mut receive),
        }
    }

    /// Only a plain sample is asked for its frame exactly once.
    #[inline(always)]
    pub fn plain_sample(self, input: &'a Input) -> Option<Sample<'a>> {
        matches!(self.role, Role::Sample(_)).then(|| self.sample(input)?.ok())?
    }
}
