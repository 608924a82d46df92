//! The rules of Intel's precise event-based sampling.

use std::fmt;

use skidless_perfdata::{Attr, AttrFlags as F, SampleType as S};

use super::{Draft, PlannedEvent, Step};
use crate::{Machine, Pmu, Refusal, Vendor};

/// Whether the CPU will gather many samples for each interrupt. The kernel does not tell.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LargePebs {
    On,
    /// Everything that turns it off.
    Off(Vec<&'static str>),
}

impl fmt::Display for LargePebs {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::On => formatter.write_str("on"),
            Self::Off(causes) => write!(formatter, "off, because of {}", causes.join(" and ")),
        }
    }
}

const LOAD_LATENCY: u64 = 0x01cd;
const AUXILIARY: &str = "mem-loads-aux";
const AUXILIARY_CONFIG: u64 = 0x8203;
/// The general registers, `ip` and `flags`.
const CAPTURED_REGISTERS: u64 = 0xff_03ff;

/// The record format, from the kernel's name for the core. 4 stands for the adaptive formats.
fn format(core: &Pmu) -> u32 {
    match core.caps.get("pmu_name").map_or("", String::as_str) {
        "" | "core2" | "bonnell" => 0,
        "nehalem" | "westmere" | "sandybridge" | "ivybridge" => 1,
        "haswell" | "broadwell" | "silvermont" | "knights-landing" => 2,
        "skylake" | "goldmont" | "goldmont_plus" => 3,
        _ => 4,
    }
}

pub(super) fn is_adaptive(core: &Pmu) -> bool {
    format(core) >= 4
}

/// KVM gives its guests only the basic part of an adaptive record, which has the instruction's
/// address but no registers and no data address. Nothing in sysfs shows it.
pub(super) fn may_be_basic(core: &Pmu, machine: &Machine) -> bool {
    machine.is_virtual && machine.cpu.vendor == Vendor::Intel && is_adaptive(core)
}

pub(super) fn precision(core: &Pmu, machine: &Machine) -> Result<u8, Refusal> {
    match core.cap("max_precise").min(3) {
        // It reads 0 until the first hardware event since boot, so the kernel has to be asked.
        0 if machine.cpu.has("pebs") => Ok(3),
        0 => Err(machine.why_no_precision()),
        highest => Ok(highest as u8),
    }
}

/// On Sapphire Rapids and Alder Lake, a load's data source is right only if a certain event that
/// takes no samples leads its group.
pub(super) fn add_auxiliary_event(group: &mut Vec<Draft<'_>>) -> Result<(), Refusal> {
    let is = |draft: &Draft<'_>, config| {
        let attr = &draft.event.attr;
        let needs_it = |core: &Pmu| core.kind == attr.kind && core.aliases.contains_key(AUXILIARY);
        draft.core().is_some_and(needs_it) && attr.config & 0xffff == config
    };
    let loads =
        group.iter().find(|draft| is(draft, LOAD_LATENCY) && draft.event.attr.precise_ip > 0);
    let Some(loads) = loads.filter(|_| !group.iter().any(|draft| is(draft, AUXILIARY_CONFIG)))
    else {
        return Ok(());
    };
    let mut leader = loads.clone();
    let attr = loads.event.attr;
    leader.event = PlannedEvent {
        name: format!("{}/{AUXILIARY}/", loads.core().map_or("", |core| &core.name)),
        attr: Attr {
            config: 0,
            config1: 0,
            sample_period: 0,
            precise_ip: 0,
            flags: attr.flags - F::FREQ,
            ..attr
        },
        ..leader.event
    };
    leader.event.steps.retain(|step| !matches!(step, Step::LessPrecise(..)));
    leader.apply_alias(AUXILIARY)?;
    group.insert(0, leader);
    Ok(())
}

pub(super) fn predict(
    drafts: &[Draft<'_>],
    machine: &Machine,
    has_clock: bool,
) -> Option<LargePebs> {
    let precise = drafts.iter().filter(|draft| draft.event.attr.precise_ip > 0);
    let events =
        Vec::from_iter(precise.filter_map(|draft| Some((&draft.event.attr, draft.core()?))));
    if events.is_empty() || machine.cpu.vendor != Vendor::Intel {
        return None;
    }
    let mut causes = Vec::new();
    for cause in
        events.into_iter().flat_map(|(attr, core)| obstacles(attr, core, machine, has_clock))
    {
        if !causes.contains(&cause) {
            causes.push(cause);
        }
    }
    Some(if causes.is_empty() { LargePebs::On } else { LargePebs::Off(causes) })
}

fn obstacles(
    attr: &Attr,
    core: &Pmu,
    machine: &Machine,
    has_clock: bool,
) -> impl Iterator<Item = &'static str> {
    let has = |fields| attr.sample_type.intersects(fields);
    let others = |mask: u64| mask & !CAPTURED_REGISTERS != 0;
    let sees_kernel = !attr.flags.contains(F::EXCLUDE_KERNEL);
    let user_registers = others(attr.sample_regs_user) || sees_kernel;
    let counter_snapshots = core.caps.get("pmu_name").is_some_and(|name| {
        ["lunarlake", "arrowlake", "pantherlake"].iter().any(|newer| name.starts_with(newer))
    }) && machine.kernel_is_at_least(6, 15);
    let causes = [
        (attr.flags.contains(F::FREQ), "a frequency (-F, the default; use -c)"),
        (has(S::CALLCHAIN | S::STACK_USER), "call stacks (-g, --call-graph)"),
        (has(S::RAW), "raw samples (-R)"),
        (has(S::DATA_PAGE_SIZE), "--data-page-size"),
        (has(S::TIME) && has_clock, "a clock (-k)"),
        (has(S::TIME) && format(core) < 3, "timestamps before Skylake (use /time=0/)"),
        (has(S::TIME) && may_be_basic(core, machine), "timestamps in a virtual machine"),
        (others(attr.sample_regs_intr), "registers other than the general ones, ip and flags (-I)"),
        (has(S::REGS_USER) && !has(S::STACK_USER) && user_registers, "--user-regs"),
        (has(S::BRANCH_STACK) && !is_adaptive(core), "branch stacks before Ice Lake (-b, -j)"),
        (has(S::READ) && !counter_snapshots, "counter reads (:S)"),
    ];
    causes.into_iter().filter(|(applies, _)| *applies).map(|(_, cause)| cause)
}
