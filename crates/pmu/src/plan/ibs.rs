//! The rules of AMD's instruction-based sampling.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags as F, EventType, SampleType};

use super::levels::LEVELS;
use super::terms::{get_field, set_field};
use super::{Draft, Planner, Scope};
use crate::{Pmu, Rate, Refusal};

const CYCLES: u64 = 0x76;
const RETIRED_OPS: u64 = 0xc1;
/// `cnt_ctl`: count dispatched ops instead of cycles.
const COUNT_OPS: u64 = 1 << 19;
/// The hardware ignores a period's low four bits.
const PERIOD_STEP: u64 = 16;

/// The CPU and kernel that an IBS term came with.
pub(super) fn what_term_needs(term: &str) -> Option<&'static str> {
    match term {
        "l3missonly" => Some("Zen 4 and Linux 5.19"),
        "swfilt" => Some("Linux 6.14"),
        "ldlat" => Some("Zen 5 and Linux 6.15"),
        "fetchlat" | "strmst" => Some("Zen 6 and Linux 7.1"),
        _ => None,
    }
}

/// The `ibs_op` config that counts the same as a core event.
fn equivalent(draft: &Draft<'_>) -> Option<u64> {
    match (draft.event.attr.kind, draft.event.attr.config) {
        (EventType::HARDWARE, 0) | (EventType::RAW, CYCLES) => Some(0),
        (EventType::RAW, RETIRED_OPS) => Some(COUNT_OPS),
        _ => None,
    }
}

impl<'a> Planner<'a> {
    /// The highest precision of a core event, which on AMD comes from IBS.
    pub(super) fn ibs_precision(&self, draft: &Draft<'_>) -> Result<u8, Refusal> {
        let ibs = self.machine.pmu("ibs_op").ok_or_else(|| self.machine.why_no_precision())?;
        if equivalent(draft).is_none() {
            let cause = "on AMD, only cycles and retired ops (rc1) can be precise";
            return Err(Refusal::new(cause, "sample ibs_op// and filter its samples"));
        }
        if let Some(Rate::Period(period)) = draft.own.rate.or(self.request.rate) {
            self.check_period(period, ibs)?;
        }
        self.check_ibs(draft, ibs).map(|()| 2)
    }

    /// The kernel would redirect the event too, but then the file would not show that it is IBS.
    pub(super) fn redirect_to_ibs(&self, draft: &mut Draft<'a>) {
        if let Some((ibs, config)) = self.machine.pmu("ibs_op").zip(equivalent(draft)) {
            (draft.event.attr.kind, draft.event.attr.config) = (ibs.kind, config);
            draft.pmu = Some(ibs);
        }
    }

    fn check_ibs(&self, draft: &Draft<'_>, ibs: &Pmu) -> Result<(), Refusal> {
        let (machine, attr) = (self.machine, &draft.event.attr);
        let kernel = machine.kernel;
        if !attr.branch_sample_type.is_empty() {
            let cause = "IBS cannot record branch stacks";
            return Err(Refusal::new(
                cause,
                "record branches and precise samples in separate runs",
            ));
        }
        if ['G', 'H', 'I'].into_iter().any(|modifier| draft.has(modifier)) {
            let cause = "IBS cannot tell guests, the host or idle time apart";
            return Err(Refusal::new(cause, "remove the G, H and I modifiers"));
        }
        if self.request.scope != Scope::Cpus && !machine.kernel_is_at_least(6, 2) {
            let cause = format!("IBS cannot follow a process on {kernel}");
            return Err(Refusal::new(cause, "record with -a, or use Linux 6.2 or later"));
        }
        if attr.flags.intersects(LEVELS) && !ibs.formats.contains_key("swfilt") {
            let cause = format!("IBS cannot leave out a privilege level on {kernel}");
            let other = match machine.permits(1) {
                Ok(()) => "remove the u and k modifiers".to_owned(),
                Err(why) => why.remedy,
            };
            return Err(Refusal::new(cause, format!("use Linux 6.14 or later, or {other}")));
        }
        Ok(())
    }

    pub(super) fn fit_to_ibs(&mut self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let Some(ibs) = draft.pmu else { return Ok(()) };
        self.check_ibs(draft, ibs)?;
        let attr = &mut draft.event.attr;
        attr.flags -= F::EXCLUDE_GUEST;
        attr.sample_type |= SampleType::PERIOD;
        // Whoever names the unit wants what it reports; `cycles:p` wants only the address.
        if draft.spec.text.starts_with(&ibs.name) {
            attr.sample_type |= SampleType::RAW;
        }
        if attr.flags.intersects(LEVELS) {
            set_field(attr, ibs, "swfilt", 1)?;
        }
        let latency = get_field(*attr, ibs, "ldlat");
        if latency != 0 && !(128..=2048).contains(&latency) {
            let cause = format!("IBS cannot filter at a latency of {latency}");
            return Err(Refusal::new(cause, "give an ldlat from 128 to 2048"));
        }
        if latency != 0 || get_field(*attr, ibs, "l3missonly") != 0 {
            self.note(
                Finding::new(
                    Kind::HardwareFilter,
                    format!(
                        "the periods of {} do not add up to all cycles or ops",
                        draft.event.name
                    ),
                )
                .remedy("record without l3missonly and ldlat to get rates"),
            );
        }
        if draft.event.attr.flags.contains(F::FREQ) { Ok(()) } else { self.fit_period(draft, ibs) }
    }

    fn check_period(&self, asked: u64, ibs: &Pmu) -> Result<(), Refusal> {
        let is_strict = ibs.name == "ibs_op" && self.machine.kernel_is_at_least(6, 15);
        let shortest = if is_strict { 144 } else { PERIOD_STEP };
        if asked < shortest {
            let cause = format!("the shortest period of {} is {shortest}", ibs.name);
            return Err(Refusal::new(cause, "ask for a longer one"));
        }
        Ok(())
    }

    fn fit_period(&mut self, draft: &mut Draft<'_>, ibs: &Pmu) -> Result<(), Refusal> {
        let asked = draft.event.attr.sample_period;
        self.check_period(asked, ibs)?;
        let period = asked - asked % PERIOD_STEP;
        if period != asked {
            let message =
                format!("the period of {} is {period} instead of {asked}", draft.event.name);
            self.note(Finding::new(Kind::ChangedRate, message).remedy("IBS takes multiples of 16"));
        }
        draft.event.attr.sample_period = period;
        Ok(())
    }
}

/// A second event on one unit would only take turns with the first.
pub(super) fn check_one_per_unit(drafts: &[Draft<'_>]) -> Result<(), Refusal> {
    let units = Vec::from_iter(drafts.iter().filter(|draft| draft.is_ibs()).map(|d| &d.event));
    for (index, event) in units.iter().enumerate() {
        if let Some(other) = units[..index].iter().find(|e| e.attr.kind == event.attr.kind) {
            return Err(Refusal::new(
                format!(
                    "{} and {} need the same IBS unit, which runs one event",
                    other.name, event.name
                ),
                "record one of them, and filter its samples",
            ));
        }
    }
    Ok(())
}
