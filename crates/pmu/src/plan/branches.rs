//! What each kind of branch hardware can record.

use skidless_findings::Kind;
use skidless_perfdata::{BranchFilter as B, SampleType};

use super::{Draft, Planner};
use crate::options::BRANCH_LEVELS;
use crate::{Pmu, Rate, Refusal, Vendor};

/// `--call-graph lbr`.
pub(super) const CALL_STACK_MODE: B =
    B::USER.union(B::CALL_STACK).union(B::NO_FLAGS).union(B::NO_CYCLES);

/// Retired taken branches, the one event that drives Zen 3's branch sampling.
const BRS_EVENT: u64 = 0xc4;
const BRS_DEPTH: u64 = 16;
/// A prime.
const BRS_PERIOD: u64 = 200_003;

impl Planner<'_> {
    /// As elsewhere, the frequency of `-F` may be changed unless it is strict.
    pub(super) fn brs_rate(&mut self, own: Option<Rate>) -> Result<Rate, Refusal> {
        let why = Refusal::new(
            format!("Zen 3's BRS needs a fixed period above {BRS_DEPTH}"),
            format!("use -c {BRS_PERIOD}"),
        );
        match own.or(self.request.rate) {
            None => Ok(Rate::Period(BRS_PERIOD)),
            Some(Rate::Period(period)) if period > BRS_DEPTH => Ok(Rate::Period(period)),
            Some(Rate::Frequency(hertz)) if own.is_none() && !self.request.strict_frequency => {
                let change = format!("the period is {BRS_PERIOD} branches instead of {hertz} Hz");
                self.note(why.of(change).into_finding(Kind::ChangedRate));
                Ok(Rate::Period(BRS_PERIOD))
            }
            Some(_) => Err(why),
        }
    }

    pub(super) fn records_branches(&self) -> bool {
        self.machine.core_pmus().iter().any(|pmu| pmu.cap("branches") > 0)
    }

    pub(super) fn has_brs(&self) -> bool {
        self.machine.cpu.zen() == Some(3) && self.records_branches()
    }

    pub(super) fn set_branches(&self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let for_stacks = draft.event.attr.branch_sample_type;
        let mut filter = match draft.own.branches.unwrap_or(self.request.branches) {
            asked if for_stacks.is_empty() => asked,
            asked if asked.is_empty() => for_stacks,
            _ => {
                let cause = "the branch hardware cannot record both call stacks and a history";
                return Err(Refusal::mistake(cause, "use --call-graph fp or dwarf with -b"));
            }
        };
        if filter.is_empty() {
            return Ok(());
        }
        // Before the next refusal, whose remedy would not bring this mode.
        if filter.contains(B::CALL_STACK) && self.machine.cpu.vendor != Vendor::Intel {
            let cause = "only Intel's LBR has a call-stack mode";
            return Err(Refusal::new(cause, "use --call-graph fp or dwarf"));
        }
        if !self.records_branches() {
            return Err(self.machine.why_no_branches().of("cannot record branches"));
        }
        let Some(core) = draft.core() else {
            let cause = "only the core's counters record branches";
            return Err(Refusal::new(cause, "use cycles, or give this event /branch_type=no/"));
        };
        self.check_filter(filter, core, draft)?;
        if !for_stacks.is_empty() && self.has_extras_of(5, 7) {
            filter |= B::HW_INDEX;
        }
        draft.event.attr.branch_sample_type = filter;
        draft.event.attr.sample_type |= SampleType::BRANCH_STACK;
        Ok(())
    }

    fn check_filter(&self, filter: B, core: &Pmu, draft: &Draft<'_>) -> Result<(), Refusal> {
        if filter.intersects(B::KERNEL | B::HV) {
            self.machine
                .permits(1)
                .map_err(|why| why.of("the kernel's branches are privileged"))?;
        }
        let is_intel = self.machine.cpu.vendor == Vendor::Intel;
        let attr = &draft.event.attr;
        let (cause, remedy) = if filter.intersects(B::ABORT_TX | B::IN_TX | B::NO_TX) && !is_intel {
            ("only Intel's LBR filters by transaction", "remove that filter")
        } else if filter.contains(B::COUNTERS) && core.cap("branch_counter_nr") == 0 {
            ("this CPU or kernel has no branch counters", "remove `counter`")
        } else if self.has_brs() && filter - BRANCH_LEVELS != B::ANY {
            ("Zen 3's BRS cannot filter branches", "use -b")
        } else if self.has_brs() && (attr.kind != core.kind || attr.config & 0xff != BRS_EVENT) {
            ("Zen 3's BRS works only with taken branches", "use -e rc4, or leave -e out")
        } else {
            return Ok(());
        };
        Err(Refusal::new(cause, remedy))
    }
}
