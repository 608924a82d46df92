//! What `--heap` adds to a plan: two events that the recorder makes, and room in every sample for the
//! site of the object that it touches.

use skidless_heap::Bytes;
use skidless_perfdata::{AttrFlags as F, EventType, SampleType as S};

use super::{PlannedEvent, Planner};
use crate::{Refusal, parse_registers};

impl Planner<'_> {
    pub(super) fn check_heap(&self) -> Result<(), Refusal> {
        let request = self.request;
        let conflicts = [
            ("--overwrite", request.overwrite),
            ("--no-inherit or --per-thread", request.no_inherit),
            ("--transaction", request.fields.contains(S::TRANSACTION)),
        ];
        match conflicts.into_iter().find(|(_, is_given)| request.heap && *is_given) {
            Some((flag, _)) => {
                Err(Refusal::mistake(format!("--heap does not work with {flag}"), "record twice"))
            }
            None => Ok(()),
        }
    }

    /// Without a data address, it takes an interrupt's registers to work one out.
    pub(super) fn make_room_for_sites(&self, event: &mut PlannedEvent) -> Result<(), Refusal> {
        let attr = &mut event.attr;
        let is_counter = !matches!(
            attr.kind,
            EventType::SOFTWARE | EventType::TRACEPOINT | EventType::BREAKPOINT
        );
        let is_interrupt =
            attr.is_timer() || is_counter && attr.precise_ip == 0 && event.symbol.is_none();
        let has_address =
            attr.sample_type.intersects(S::ADDR | S::RAW) && attr.kind != EventType::TRACEPOINT;
        if !self.request.heap
            || !(is_interrupt || has_address || attr.kind == EventType::BREAKPOINT)
        {
            return Ok(());
        }
        attr.sample_type |= S::TRANSACTION;
        if is_interrupt && !attr.sample_type.contains(S::STACK_USER) {
            event.asked_registers = Some(attr.sample_regs_user);
            attr.sample_type |= S::REGS_USER;
            attr.sample_regs_user |= parse_registers("", self.machine)?;
        }
        Ok(())
    }

    pub(super) fn heap_events(&self) -> impl Iterator<Item = PlannedEvent> {
        Bytes::ALL.into_iter().filter(|_| self.request.heap).map(|bytes| {
            let mut attr = bytes.attr();
            self.set_common_fields(&mut attr);
            attr.sample_type |= S::PERIOD | S::CALLCHAIN | S::TRANSACTION;
            attr.sample_type |= self.request.fields & S::STREAM_ID;
            attr.flags |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
            let name = bytes.event_name().into();
            PlannedEvent { name, attr, unwound: Some(0), ..PlannedEvent::default() }
        })
    }
}

impl PlannedEvent {
    pub fn counts_bytes(&self) -> bool {
        Bytes::of(&self.attr).is_some()
    }
}
