//! Sampling calls, with what it takes to know their arguments and callers.

use skidless_perfdata::{EventType, SampleType as S};

use super::{Draft, Planner, Request, pebs};
use crate::{Machine, Pmu, Rate, Refusal, Vendor, parse_events, parse_registers};

/// What stops a program at a function's entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallSource {
    Pebs,
    Breakpoint,
    Uprobe,
}

/// The symbol that an event is set on. Its address is known only in a running program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbolic {
    pub name: String,
    pub offset: u64,
    /// If it is not given, a watchpoint takes the symbol's.
    pub length: Option<u64>,
}

/// `BR_INST_RETIRED.NEAR_CALL`, with its unit mask on large cores and on small ones.
const BRANCHES: u64 = 0xc4;
const NEAR_CALL: [u64; 2] = [0x02, 0xf9];
/// Prime, so that no repeating pattern of calls stays in step with it.
const PEBS_PERIOD: u64 = 20_011;
const BREAKPOINTS: usize = 4;
const EXECUTE: u32 = 4;
/// A return address, and the six arguments that 32-bit x86 puts above it.
const DUMP: u32 = 32;
/// `xmm0` to `xmm7`.
const FLOAT_ARGUMENTS: u64 = 0xffff << 32;

fn has_pebs(machine: &Machine) -> Result<(), Refusal> {
    match (machine.core_pmus(), machine.cpu.vendor) {
        (cores, _) if cores.is_empty() => Err(machine.why_no_pmu()),
        (cores, Vendor::Intel) => {
            cores.into_iter().try_for_each(|core| pebs::precision(core, machine).map(drop))
        }
        _ => Err(Refusal::new("only Intel CPUs have PEBS", "use breakpoints or uprobes")),
    }
}

fn is_small(core: &Pmu) -> bool {
    let name = core.caps.get("pmu_name").map_or("", String::as_str);
    let is_atom = name.contains("mont") || ["bonnell", "knights-landing"].contains(&name);
    core.name != "cpu_core" && (core.name != "cpu" || is_atom)
}

impl CallSource {
    /// Why the hardware cannot sample the calls of all functions at once.
    pub fn why_no_pebs(machine: &Machine) -> Option<Refusal> {
        has_pebs(machine).err()
    }

    /// The best for this many functions; none means all. `uprobes` says whether they are permitted.
    pub fn choose(
        asked: Option<Self>,
        functions: usize,
        machine: &Machine,
        uprobes: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<Self, Refusal> {
        let with = |remedy: &str, why: Refusal| Refusal { remedy: remedy.to_owned(), ..why };
        let name_functions = "name the functions with --at, which needs no PMU";
        match (asked, has_pebs(machine)) {
            (None | Some(Self::Pebs), Ok(())) => Ok(Self::Pebs),
            (None, Err(why)) if functions == 0 => {
                Err(with(name_functions, why.of("sampling all calls needs PEBS")))
            }
            (Some(Self::Pebs), Err(why)) => Err(why.of("cannot use PEBS")),
            _ if functions == 0 => {
                Err(Refusal::mistake("this source needs functions", name_functions))
            }
            (Some(Self::Breakpoint), _) => Ok(Self::Breakpoint),
            (None, _) if functions <= BREAKPOINTS => Ok(Self::Breakpoint),
            (Some(Self::Uprobe), _) => uprobes().map(|()| Self::Uprobe),
            (None, _) => uprobes().map(|()| Self::Uprobe).map_err(|why| {
                let remedy = format!("{}, or name at most {BREAKPOINTS} functions", why.remedy);
                with(&remedy, why.of(format_args!("{functions} functions need uprobes")))
            }),
        }
    }

    /// Sets the events of `request`, and a rate unless it has one.
    pub fn apply(
        self,
        functions: &[String],
        request: &mut Request,
        machine: &Machine,
    ) -> Result<(), Refusal> {
        let is_plain = |name: &&String| {
            !name.contains(['/', '{', '}', '\''])
                && name.starts_with(|it: char| !it.is_ascii_digit())
        };
        if let Some(odd) = functions.iter().find(|name| !is_plain(name)) {
            let cause = format!("`{}` cannot be used as a function's name", odd.escape_debug());
            return Err(Refusal::mistake(cause, "give its mangled name, as `nm` prints it"));
        }
        let events: Vec<String> = match self {
            Self::Breakpoint => functions.iter().map(|name| format!("mem:{name}:x")).collect(),
            Self::Uprobe => functions.iter().map(|name| format!("uprobe:{name}")).collect(),
            Self::Pebs => {
                request.rate.get_or_insert(Rate::Period(PEBS_PERIOD));
                request.interrupt_registers |= parse_registers("", machine)?;
                if machine.core_pmus().into_iter().all(pebs::is_adaptive) {
                    request.interrupt_registers |= FLOAT_ARGUMENTS;
                }
                machine.core_pmus().into_iter().map(|core| near_calls(core, functions)).collect()
            }
        };
        request.all_user |= !request.all_kernel;
        request.events = parse_events(&events.join(","))?;
        Ok(())
    }
}

/// With one `p`, the sample's address is the next instruction's, which is the callee's entry. A
/// higher precision would put the call's own address there. Readers find the functions in the name.
fn near_calls(core: &Pmu, functions: &[String]) -> String {
    let (pmu, mask) = (&core.name, NEAR_CALL[usize::from(is_small(core))]);
    let name = if functions.is_empty() {
        "calls".into()
    } else {
        format!("calls:{}", functions.join(","))
    };
    format!("{pmu}/event={BRANCHES:#x},umask={mask:#x},name='{name}'/p")
}

impl Planner<'_> {
    /// At a function's entry no frame exists yet, so only the return address tells the caller.
    pub(super) fn fit_to_entry(&self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let machine = self.machine;
        let is_intel_core = draft.core().is_some() && machine.cpu.vendor == Vendor::Intel;
        let (is_symbolic, attr) = (draft.event.symbol.is_some(), &mut draft.event.attr);
        let is_entry = match attr.kind {
            EventType::BREAKPOINT => attr.bp_type == EXECUTE && attr.config1.cast_signed() >= 0,
            EventType::HARDWARE | EventType::HW_CACHE => false,
            _ if is_intel_core && attr.precise_ip > 0 => {
                NEAR_CALL.iter().any(|mask| attr.config & 0xffff == mask << 8 | BRANCHES)
            }
            _ => is_symbolic,
        };
        if !is_entry {
            return Ok(());
        }
        let frame = if machine.cpu.vendor == Vendor::Arm { "x29,lr,sp,pc" } else { "bp,sp,ip" };
        attr.sample_type |= S::REGS_USER | S::STACK_USER;
        attr.sample_regs_user |= parse_registers(frame, machine)?;
        attr.sample_stack_user = attr.sample_stack_user.max(DUMP);
        if is_symbolic && attr.sample_regs_intr == 0 {
            attr.sample_type |= S::REGS_INTR;
            attr.sample_regs_intr = parse_registers("", machine)?;
        }
        Ok(())
    }

    /// Such an event is opened for each program by itself, and removed by the next exec.
    pub(super) fn check_symbolic(&self, group: &[Draft<'_>]) -> Result<(), Refusal> {
        let Some(draft) = group.iter().find(|draft| draft.event.symbol.is_some()) else {
            return Ok(());
        };
        let why = if group.len() > 1 || draft.has('S') {
            Refusal::mistake("an event on a symbol cannot be in a group", "list it by itself")
        } else if !self.machine.kernel_is_at_least(5, 13) {
            let cause = format!("{} cannot end an event at an exec", self.machine.kernel);
            Refusal::new(cause, "use Linux 5.13 or later, or give an address")
        } else {
            return Ok(());
        };
        Err(why.of(format_args!("cannot sample {}", draft.spec.text)))
    }
}

/// Breakpoints on symbols are opened too late for the kernel's refusal to stop a recording.
pub(super) fn check_breakpoints(drafts: &[Draft<'_>], machine: &Machine) -> Result<(), Refusal> {
    let breakpoints = || drafts.iter().filter(|it| it.event.attr.kind == EventType::BREAKPOINT);
    let is_x86 = machine.cpu.vendor != Vendor::Arm;
    if is_x86
        && breakpoints().count() > BREAKPOINTS
        && breakpoints().any(|it| it.event.symbol.is_some())
    {
        let cause = format!("the CPU has only {BREAKPOINTS} breakpoint registers");
        return Err(Refusal::new(cause, "set fewer, or use uprobe:FUNCTION for functions"));
    }
    Ok(())
}
