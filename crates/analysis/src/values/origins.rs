//! What a view of registers or arguments must say about when they were taken.

use skidless_engine::registers::{Origin, Trigger};
use skidless_engine::{Field, Input, Profile, Scope};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags, SampleType};

/// A finding for each event whose values of `fields` were not captured with the sampled
/// instruction, or were captured after it.
pub fn origin_findings(profile: &Profile, fields: &[Field]) -> Vec<Finding> {
    let of_state = fields.iter().filter(|field| field.is_machine_state());
    let names = Vec::from_iter(of_state.map(|field| field.name.as_str()));
    let asks_for_callers = fields.iter().any(|field| field.scope() == Scope::Caller);
    let mut findings =
        Vec::from_iter((asks_for_callers && has_late_callers(profile)).then(late_callers));
    for input in profile.inputs.iter().filter(|_| !names.is_empty()) {
        for (event, &id) in input.metadata.events.list().iter().zip(&input.event_ids) {
            let info = profile.event(id);
            for (kind, problem) in problems(input, &event.attr, &names) {
                let finding = Finding::new(kind, format!("{}: {problem}", info.name));
                if info.samples > 0 && !findings.contains(&finding) {
                    findings.push(finding);
                }
            }
        }
    }
    findings
}

/// Whether the field `caller` comes from the dump that goes with a PEBS sample.
fn has_late_callers(profile: &Profile) -> bool {
    profile.inputs.iter().any(|input| {
        profile.events_of(input).any(|(_, attr)| {
            Trigger::of(input, attr).origin() == Origin::Pebs
                && attr.sample_type.contains(SampleType::REGS_INTR | SampleType::STACK_USER)
                && !attr.sample_type.contains(SampleType::CALLCHAIN)
        })
    })
}

pub(super) fn late_callers() -> Finding {
    let message = "PEBS captures no stack, so callers are read at the later interrupt and may be \
                   wrong for short functions; `values record --source breakpoint` is exact";
    Finding::new(Kind::InterruptCallers, message)
}

fn problems(input: &Input, attr: &Attr, fields: &[&str]) -> Vec<(Kind, &'static str)> {
    let has = |set| attr.sample_type.contains(set);
    if !has(SampleType::REGS_INTR) && !has(SampleType::REGS_USER) {
        return Vec::new();
    }
    let trigger = Trigger::of(input, attr);
    let is_pebs = trigger.origin() == Origin::Pebs;
    let is_segment = |name: &&str| ["cs", "ss", "ds", "es", "fs", "gs"].contains(&&name[4..]);
    let registers = || fields.iter().copied().filter(|name| name.starts_with("reg."));
    let is_only_in_user_set = |name: &str| {
        let only = attr.sample_regs_user & !attr.sample_regs_intr;
        input.arch.register_bit(&name[4..]).is_some_and(|bit| only >> bit & 1 != 0)
    };
    let sees_kernel = !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
    let stays_in_user_code = matches!(trigger, Trigger::ExecuteBreakpoint | Trigger::Probe);
    let all = [
        (
            trigger == Trigger::Interrupt,
            Kind::InterruptRegisters,
            "registers were taken at the interrupt, not with the instruction that caused the \
             event; PEBS and `values record --at FUNCTION` capture them precisely",
        ),
        (
            trigger == Trigger::Ibs,
            Kind::InterruptRegisters,
            "IBS gives an exact address, but registers were taken at the later interrupt, so they \
             are not that instruction's and give no arguments; `values record --at FUNCTION` \
             captures them precisely",
        ),
        (
            is_pebs && (!has(SampleType::REGS_INTR) || registers().any(is_only_in_user_set)),
            Kind::InterruptRegisters,
            "user registers may be those of the later interrupt; record with -I to get the ones \
             that PEBS captured",
        ),
        (
            is_pebs && registers().any(|name| is_segment(&name)),
            Kind::InterruptRegisters,
            "PEBS does not capture segment registers, so they are not the sampled instruction's",
        ),
        (
            is_pebs && has(SampleType::REGS_INTR) && attr.precise_ip > 1 && registers().count() > 0,
            Kind::RegistersAfterInstruction,
            "PEBS captured the registers after the sampled instruction ran, so they hold its \
             results, and a load may have overwritten its own address",
        ),
        (
            trigger == Trigger::Hook
                || (!has(SampleType::REGS_INTR) && sees_kernel && !stays_in_user_code),
            Kind::KernelEntryRegisters,
            "a sample in the kernel has only the user registers, from when its thread entered \
             the kernel; sort by reg.origin to tell such samples apart",
        ),
    ];
    all.into_iter().filter(|it| it.0).map(|(_, kind, problem)| (kind, problem)).collect()
}
