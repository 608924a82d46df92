//! What a view of registers or arguments must say about when they were taken.

use skidless_engine::registers::{Origin, Register};
use skidless_engine::{Field, Input, Profile, Role, Scope, Trigger};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{AttrFlags, Event, SampleType};

/// A finding for each event whose values of `fields` were not captured with the sampled
/// instruction, or were captured after it.
pub fn origin_findings(profile: &Profile, fields: &[Field]) -> Vec<Finding> {
    let asks_for_state = fields.iter().any(Field::is_machine_state);
    let registers = Vec::from_iter(fields.iter().filter_map(|field| match field.role {
        Role::Register(register) => Some(register),
        _ => None,
    }));
    let asks_for_callers = fields.iter().any(|field| field.scope() == Scope::Caller);
    let mut findings =
        Vec::from_iter((asks_for_callers && has_late_callers(profile)).then(late_callers));
    for input in profile.inputs.iter().filter(|_| asks_for_state) {
        for (index, &id) in input.event_ids.iter().enumerate() {
            let info = profile.event(id);
            for (kind, problem) in problems(input, index, &registers) {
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
        input.metadata.events.list().iter().zip(&input.capabilities).any(
            |(Event { attr, .. }, it)| {
                it.trigger.origin() == Origin::Pebs
                    && attr.sample_type.contains(SampleType::REGS_INTR | SampleType::STACK_USER)
                    && !attr.sample_type.contains(SampleType::CALLCHAIN)
            },
        )
    })
}

pub(super) fn late_callers() -> Finding {
    let message = "PEBS captures no stack, so callers are read at the later interrupt and may be \
                   wrong for short functions; `values record --source breakpoint` is exact";
    Finding::new(Kind::InterruptCallers, message)
}

fn problems(input: &Input, event: usize, registers: &[Register]) -> Vec<(Kind, &'static str)> {
    let attr = &input.metadata.events.list()[event].attr;
    let has = |set| attr.sample_type.contains(set);
    if !has(SampleType::REGS_INTR) && !has(SampleType::REGS_USER) {
        return Vec::new();
    }
    let trigger = input.capabilities[event].trigger;
    let is_pebs = trigger.origin() == Origin::Pebs;
    let only_in_user_set = attr.sample_regs_user & !attr.sample_regs_intr;
    let is_only_in_user_set = |register: &Register| register.is_in(only_in_user_set, input.arch);
    let sees_kernel = !attr.flags.contains(AttrFlags::EXCLUDE_KERNEL);
    let stays_in_user_code = matches!(trigger, Trigger::ExecuteBreakpoint | Trigger::Probe);
    // Then the arguments come from those, and not from the timer beside them.
    let has_emulated_calls =
        input.capabilities.iter().any(|it| it.trigger == Trigger::EmulatedCalls);
    let all = [
        (
            trigger == Trigger::Interrupt && (!has_emulated_calls || !registers.is_empty()),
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
            is_pebs && (!has(SampleType::REGS_INTR) || registers.iter().any(is_only_in_user_set)),
            Kind::InterruptRegisters,
            "user registers may be those of the later interrupt; record with -I to get the ones \
             that PEBS captured",
        ),
        (
            is_pebs && registers.iter().any(|it| it.is_segment()),
            Kind::InterruptRegisters,
            "PEBS does not capture segment registers, so they are not the sampled instruction's",
        ),
        (
            is_pebs && has(SampleType::REGS_INTR) && attr.precise_ip > 1 && !registers.is_empty(),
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
