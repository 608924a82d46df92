//! How precise an event is, and which parts of its samples are not.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags as F, SampleType as S};

use super::{Draft, Planner, Step, pebs};
use crate::options::XMM_REGISTERS;
use crate::{Refusal, Vendor};

impl<'a> Planner<'a> {
    pub(super) fn set_precision(&mut self, draft: &mut Draft<'a>) -> Result<(), Refusal> {
        let asked = draft.spec.modifiers.precision();
        let Some(core) = draft.pmu.filter(|pmu| pmu.is_core) else {
            // The kernel's own events ignore precision. A timer is not marked as what it is not.
            draft.event.attr.precise_ip = if draft.event.attr.is_timer() { 0 } else { asked };
            return Ok(());
        };
        let highest = match self.machine.cpu.vendor {
            Vendor::Amd => self.ibs_precision(draft),
            _ => pebs::precision(core, self.machine),
        };
        let precision = match (asked, highest) {
            (_, highest) if draft.has('P') => self.highest_precision(draft, highest),
            (0, _) => 0,
            (asked, Ok(highest)) if asked <= highest => asked,
            (_, Ok(highest)) => {
                let cause =
                    format!("this CPU's highest precision is :{}", "p".repeat(highest.into()));
                return Err(Refusal::new(cause, "ask for that, or for :P"));
            }
            (_, Err(why)) => return Err(why),
        };
        draft.event.attr.precise_ip = precision;
        if precision > 0 && self.machine.cpu.vendor == Vendor::Amd {
            self.redirect_to_ibs(draft);
        }
        Ok(())
    }

    /// What `:P` stands for: the highest that the machine has and the kernel has not refused.
    fn highest_precision(&mut self, draft: &mut Draft<'_>, highest: Result<u8, Refusal>) -> u8 {
        let (name, key) = (&draft.event.name, draft.event.key());
        let (precision, why) = match (highest, self.request.fallbacks.refused_precision(key)) {
            (Err(why), _) => (0, Some(why)),
            (Ok(_), Some((refused, why))) => (refused - 1, Some(why)),
            (Ok(highest), None) => (highest, None),
        };
        if let Some(why) = why {
            let consequence = match precision {
                0 => format!("{name} has skid"),
                level => format!("{name} has only the precision :{}", "p".repeat(level.into())),
            };
            let mut finding = why.of(consequence).into_finding(Kind::ImpreciseEvent);
            // The remedy is about a modifier, and the user gave none.
            if self.request.events.is_empty() && self.machine.has_no_precise_mode() {
                finding.remedy = None;
            }
            self.note(finding);
        }
        // Without PEBS these would lack what they are recorded for.
        let needs_pebs = self.has_xmm(draft.event.attr.sample_regs_intr)
            || ["mem-loads", "mem-stores"].iter().any(|alias| draft.spec.text.contains(alias));
        if precision > u8::from(needs_pebs) {
            draft.event.steps.push(Step::LessPrecise(key, precision));
        }
        precision
    }

    fn has_xmm(&self, mask: u64) -> bool {
        self.machine.cpu.vendor != Vendor::Arm && mask & XMM_REGISTERS != 0
    }

    pub(super) fn check_registers(&self, draft: &Draft<'_>) -> Result<(), Refusal> {
        let attr = &draft.event.attr;
        let captured = attr.precise_ip > 0 && draft.core().is_some_and(pebs::is_adaptive);
        if self.has_xmm(attr.sample_regs_user) || (self.has_xmm(attr.sample_regs_intr) && !captured)
        {
            return Err(Refusal::new(
                "only PEBS, from Ice Lake on, captures XMM registers",
                "use -I with a precise event on such a CPU",
            ));
        }
        Ok(())
    }

    /// Warns of what a precise sample gets only at the later interrupt, or not at all.
    pub(super) fn note_late_parts(&mut self, draft: &Draft<'_>) {
        let (name, attr) = (&draft.event.name, &draft.event.attr);
        if !attr.is_precise() && !draft.is_ibs() {
            return;
        }
        if attr.sample_type.contains(S::STACK_USER)
            && attr.flags.contains(F::EXCLUDE_CALLCHAIN_USER)
            && !self.request.only_kernel_frames
        {
            let message = format!(
                "the stack dumps of {name} will not be unwound, since its registers are older than they are"
            );
            let remedy = "use --call-graph fp, with a program that keeps frame pointers";
            self.note(Finding::new(Kind::PreciseDumps, message).remedy(remedy));
        }
        // The kernel refuses XMM registers unless the records are whole.
        if draft.core().is_some_and(|core| pebs::may_be_basic(core, self.machine))
            && attr.sample_type.intersects(S::REGS_INTR | S::ADDR)
            && !self.has_xmm(attr.sample_regs_intr)
        {
            let message = format!(
                "under KVM, PEBS gives {name} no data addresses, and only the interrupt's registers"
            );
            let remedy = "use --pmu software, or a bare-metal machine";
            self.note(Finding::new(Kind::ImpreciseEvent, message).remedy(remedy));
        }
    }
}
