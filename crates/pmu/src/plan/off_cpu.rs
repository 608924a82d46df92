//! The event for time off the CPU. The recorder makes its samples, so the kernel never sees it.

use skidless_perfdata::{AttrFlags as F, SampleType as S};

use super::{Draft, PlannedEvent, Planner};
use crate::{CallGraph, Refusal, parse_registers};

impl Planner<'_> {
    pub(super) fn check_off_cpu(&self) -> Result<(), Refusal> {
        if self.request.off_cpu && self.request.overwrite {
            return Err(Refusal::mistake(
                "--off-cpu does not work with --overwrite",
                "record twice",
            ));
        }
        Ok(())
    }

    /// Lets a timer account for all running time, unless the user asked for only a part of it.
    pub(super) fn count_all_running_time(&self, draft: &mut Draft<'_>) {
        let is_narrowed = self.request.all_user
            || self.request.all_kernel
            || "ukhS".chars().any(|modifier| draft.has(modifier));
        if self.request.off_cpu && draft.event.attr.is_timer() && !is_narrowed {
            draft.event.counts_unsampled = true;
            draft.event.attr.sample_type |= S::PERIOD;
        }
    }

    /// As in perf, it always has stacks, since nearly every wait is in the same few library calls.
    pub(super) fn off_cpu_event(&self) -> Result<PlannedEvent, Refusal> {
        let mut attr = skidless_waits::attr();
        self.set_common_fields(&mut attr);
        attr.sample_type |= S::PERIOD | S::RAW | S::CALLCHAIN | S::REGS_USER | S::STACK_USER;
        attr.sample_type |= self.request.fields & S::STREAM_ID;
        attr.flags |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        attr.sample_regs_user = parse_registers("", self.machine)?;
        attr.sample_stack_user = CallGraph::USUAL_DUMP;
        let name = skidless_waits::EVENT_NAME.into();
        Ok(PlannedEvent { name, attr, unwound: Some(0), ..PlannedEvent::default() })
    }
}

impl PlannedEvent {
    pub fn is_off_cpu(&self) -> bool {
        skidless_waits::is_own(&self.attr)
    }
}
