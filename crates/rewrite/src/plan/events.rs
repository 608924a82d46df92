//! The output's events. Those that are the same in several inputs become one.

use foldhash::HashMap;
use skidless_engine::Input;
use skidless_perfdata::{
    Attr, AttrFlags, BranchFilter, Event, EventType, Group, ReadFormat, SampleType,
};

use super::numbers::Ids;
use super::pmus::Pmus;
use super::tracepoints::Formats;
use crate::rewriter::Rewriter;

/// simpleperf gives this period to an event that is only counted.
const NEVER: u64 = 1 << 62;

pub(super) fn unite(rewriter: &mut Rewriter<'_>) {
    let profile = rewriter.profile;
    let (mut pmus, mut formats) = (Pmus::default(), Formats::default());
    let (mut places, mut ids) = (HashMap::default(), Ids::default());
    for input in &profile.inputs {
        let mut attrs = plain_attrs(input);
        pmus.translate(input, &mut attrs);
        rewriter.translations[input.number].payloads =
            formats.translate(profile, input, &mut attrs);
        for (index, attr) in attrs.into_iter().enumerate() {
            let event = input.event_ids[index];
            let place = *places.entry((event, identity(&attr))).or_insert_with(|| {
                let name = Some(profile.event(event).name.clone());
                rewriter.events.push(Event { attr, ids: Vec::new(), name });
                rewriter.events.len() - 1
            });
            widen(&mut rewriter.events[place].attr, &attr);
            let translation = &mut rewriter.translations[input.number];
            translation.events.insert(event, place);
            for &old in &input.metadata.events.list()[index].ids {
                let new = ids.claim(old);
                translation.ids.insert(old, (new, place));
                rewriter.events[place].ids.push(new);
            }
        }
    }
    for event in rewriter.events.iter_mut().filter(|event| event.ids.is_empty()) {
        event.ids.push(ids.claim(0));
    }
    rewriter.features.pmu_types = pmus.into_named();
    rewriter.features.tracing_data = formats.into_section(&mut rewriter.findings);
    rewriter.features.groups = groups(rewriter);
}

/// The input's attrs without what perf 6.1 refuses, and with group reads as plain samples.
fn plain_attrs(input: &Input) -> Vec<Attr> {
    let mut attrs: Vec<Attr> = input.metadata.events.list().iter().map(|it| it.attr).collect();
    let mut done = 0;
    for group in &input.metadata.features.groups {
        let start = (group.leader as usize).max(done);
        done = start.saturating_add(group.members as usize);
        share_branch_counters(attrs.get_mut(start..done).unwrap_or_default());
    }
    let mut reader = None;
    for attr in &mut attrs {
        if attr.sample_period != 0 && attr.sample_period < NEVER {
            let reads_group = attr.sample_type.contains(SampleType::READ)
                && attr.read_format.contains(ReadFormat::GROUP);
            reader = reads_group.then_some(*attr);
        } else if let Some(leader) = &reader {
            *attr = with_layout_of(leader, attr);
        }
        if attr.sample_type.contains(SampleType::READ) && attr.read_format.contains(ReadFormat::ID)
        {
            attr.sample_type |= SampleType::PERIOD;
        }
        attr.sample_type -= SampleType::READ | SampleType::AUX;
        attr.flags &= AttrFlags::all() - AttrFlags::DEFER_CALLCHAIN - AttrFlags::DEFER_OUTPUT;
        attr.read_format &= ReadFormat::all();
        attr.branch_sample_type &= BranchFilter::all();
        (attr.config3, attr.config4) = (0, 0);
    }
    attrs
}

/// One member's request puts counters in the branches of all, which may be parted from it.
fn share_branch_counters(group: &mut [Attr]) {
    if group.iter().any(|attr| attr.branch_sample_type.contains(BranchFilter::COUNTERS)) {
        group.iter_mut().for_each(|attr| attr.branch_sample_type |= BranchFilter::COUNTERS);
    }
}

fn with_layout_of(leader: &Attr, member: &Attr) -> Attr {
    Attr {
        sample_type: leader.sample_type,
        read_format: leader.read_format,
        branch_sample_type: leader.branch_sample_type,
        sample_regs_user: leader.sample_regs_user,
        sample_stack_user: leader.sample_stack_user,
        sample_regs_intr: leader.sample_regs_intr,
        ..*member
    }
}

/// What must be equal, beside the name, for two events to become one.
fn identity(attr: &Attr) -> Attr {
    let levels = AttrFlags::EXCLUDE_USER | AttrFlags::EXCLUDE_KERNEL | AttrFlags::EXCLUDE_HV;
    let has_period =
        attr.sample_type.contains(SampleType::PERIOD) || !attr.flags.contains(AttrFlags::FREQ);
    // A probe's `config1` is a pointer in the recorder.
    let is_probe = attr.kind.0 > EventType::BREAKPOINT.0 && attr.config1 >> 32 != 0;
    Attr {
        sample_period: has_period.into(),
        sample_type: attr.sample_type
            - SampleType::ID
            - SampleType::IDENTIFIER
            - SampleType::PERIOD,
        read_format: ReadFormat::empty(),
        flags: attr.flags & levels,
        wakeup_events: 0,
        config1: if is_probe { 0 } else { attr.config1 },
        ..*attr
    }
}

/// Samples at different rates have to state their periods.
fn widen(united: &mut Attr, added: &Attr) {
    let fixed = |attr: &Attr| (!attr.flags.contains(AttrFlags::FREQ)).then_some(attr.sample_period);
    if fixed(united) != fixed(added) || added.sample_type.contains(SampleType::PERIOD) {
        united.sample_type |= SampleType::PERIOD;
    }
}

/// The groups whose members are still side by side, in order and without overlap.
fn groups(rewriter: &Rewriter<'_>) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for (input, translation) in rewriter.profile.inputs.iter().zip(&rewriter.translations) {
        for group in &input.metadata.features.groups {
            let members = input.event_ids.iter().skip(group.leader as usize);
            let mut places = members.take(group.members as usize).map(|it| translation.events[it]);
            let Some(leader) = places.next() else { continue };
            let free = groups.last().map_or(0, |last| (last.leader + last.members) as usize);
            if leader >= free && places.eq(leader + 1..leader + group.members as usize) {
                groups.push(Group { leader: leader as u32, ..group.clone() });
            }
        }
    }
    groups
}
