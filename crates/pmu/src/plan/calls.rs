//! Sampling calls, with what it takes to know their arguments and callers.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{EventType, SampleType as S};

use super::choice::Choice;
use super::ladder::Source;
use super::{Draft, Emulation, Planner, PmuChoice, Request, pebs};
use crate::near_calls::{counts_near_calls, near_call_config};
use crate::software::Product;
use crate::{Catalogue, Machine, Pmu, Rate, Refusal, Vendor, parse_events, parse_registers};

/// Which calls to sample.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    /// None means all.
    pub functions: Vec<String>,
    /// By default, the best that works.
    pub source: Option<CallSource>,
}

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

/// Prime, so that no repeating pattern of calls stays in step with it.
const PEBS_PERIOD: u64 = 20_011;
const BREAKPOINTS: usize = 4;
const EXECUTE: u32 = 4;
/// A return address, and the six arguments that 32-bit x86 puts above it.
const DUMP: u32 = 32;
/// `xmm0` to `xmm7`. They are never given up: an adaptive PEBS that refuses them has only basic
/// records, and then the general registers too would be the interrupt's.
const FLOAT_ARGUMENTS: u64 = 0xffff << 32;

/// The config of near calls on each type of core, if PEBS can sample them.
fn near_calls(machine: &Machine) -> Result<Vec<(&Pmu, u64)>, Refusal> {
    let cpu = &machine.cpu;
    let on = |core| {
        pebs::precision(core, machine)?;
        let config = near_call_config(cpu.family, cpu.model, &core.name).ok_or_else(|| {
            let (family, model) = (cpu.family, cpu.model);
            Refusal::new(
                format!("the event for calls is not known for family {family}, model {model:#x}"),
                "use a newer skidless, or breakpoints or uprobes",
            )
        })?;
        Ok((core, config))
    };
    match (machine.core_pmus(), cpu.vendor) {
        (cores, _) if cores.is_empty() => Err(machine.why_no_pmu()),
        (cores, Vendor::Intel) => cores.into_iter().map(on).collect(),
        _ => Err(Refusal::new("only Intel CPUs have PEBS", "use breakpoints or uprobes")),
    }
}

impl Calls {
    /// Completes a request for samples of calls.
    pub(super) fn apply(
        &self,
        request: &mut Request,
        machine: &Machine,
        catalogue: &dyn Catalogue,
    ) -> Result<Choice, Refusal> {
        if !request.events.is_empty() {
            let cause = "`values record` chooses its own events";
            return Err(Refusal::mistake(cause, "leave -e out, or use `record -I`"));
        }
        if request.pmu == PmuChoice::Software && self.source.is_some() {
            let cause = "--source and --pmu software each choose what captures the calls";
            return Err(Refusal::mistake(cause, "give one of them"));
        }
        let pebs = near_calls(machine).and(request.fallbacks.allow(Source::PebsCalls));
        let chosen = self.choose(pebs.clone(), request, catalogue);
        // Breakpoints see every call of the functions that are named, so they come first.
        let missing = match self.functions[..] {
            _ if self.source.is_some() => None,
            [] => pebs.err(),
            _ => chosen.clone().err().filter(|_| request.fallbacks.have_left_a_source()),
        };
        if let Some(task) = request.pmu.emulation(Product::Calls, missing) {
            let name = (!self.functions.is_empty()).then(|| self.event_name());
            request.emulation = Some(Emulation { name, ..task });
            return Ok(Choice::default());
        }
        let chosen = chosen?;
        self.set_events(chosen, request, machine)?;
        let source = match chosen {
            CallSource::Pebs => Source::PebsCalls,
            CallSource::Breakpoint => Source::Breakpoints,
            CallSource::Uprobe => Source::Uprobes,
        };
        Ok(Choice {
            description: Some(self.describe(chosen, request.rate)),
            source: self.source.is_none().then_some(source),
            finding: request.rate.and_then(aliasing),
        })
    }

    fn choose(
        &self,
        pebs: Result<(), Refusal>,
        request: &Request,
        catalogue: &dyn Catalogue,
    ) -> Result<CallSource, Refusal> {
        let with = |remedy: &str, why: Refusal| Refusal { remedy: remedy.to_owned(), ..why };
        let name_functions = "name the functions with --at, which needs no PMU";
        let (functions, fallbacks) = (self.functions.len(), &request.fallbacks);
        let uprobes = || {
            fallbacks.allow(Source::Uprobes)?;
            catalogue.check_uprobes().map(|()| CallSource::Uprobe)
        };
        match (self.source, pebs) {
            (None | Some(CallSource::Pebs), Ok(())) => Ok(CallSource::Pebs),
            (None, Err(why)) if functions == 0 => {
                Err(with(name_functions, why.of("sampling all calls needs PEBS")))
            }
            (Some(CallSource::Pebs), Err(why)) => Err(why.of("cannot use PEBS")),
            _ if functions == 0 => {
                Err(Refusal::mistake("this source needs functions", name_functions))
            }
            (Some(CallSource::Breakpoint), _) => Ok(CallSource::Breakpoint),
            (Some(CallSource::Uprobe), _) => uprobes(),
            (None, _) if functions <= BREAKPOINTS => match fallbacks.allow(Source::Breakpoints) {
                Ok(()) => Ok(CallSource::Breakpoint),
                Err(why) => uprobes().map_err(|_| why),
            },
            (None, _) => uprobes().map_err(|why| {
                let remedy = format!("{}, or name at most {BREAKPOINTS} functions", why.remedy);
                with(&remedy, why.of(format_args!("{functions} functions need uprobes")))
            }),
        }
    }

    /// Sets the events of `request`, and a rate unless it has one.
    fn set_events(
        &self,
        source: CallSource,
        request: &mut Request,
        machine: &Machine,
    ) -> Result<(), Refusal> {
        let is_plain = |name: &&String| {
            !name.contains(['/', '{', '}', '\''])
                && name.starts_with(|it: char| !it.is_ascii_digit())
        };
        if let Some(odd) = self.functions.iter().find(|name| !is_plain(name)) {
            let cause = format!("`{}` cannot be used as a function's name", odd.escape_debug());
            return Err(Refusal::mistake(cause, "give its mangled name, as `nm` prints it"));
        }
        let functions = self.functions.iter();
        let events: Vec<String> = match source {
            CallSource::Breakpoint => functions.map(|name| format!("mem:{name}:x")).collect(),
            CallSource::Uprobe => functions.map(|name| format!("uprobe:{name}")).collect(),
            CallSource::Pebs => {
                request.rate.get_or_insert(Rate::Period(PEBS_PERIOD));
                request.interrupt_registers |= parse_registers("", machine)?;
                if machine.core_pmus().into_iter().all(pebs::is_adaptive) {
                    request.interrupt_registers |= FLOAT_ARGUMENTS;
                }
                // With one `p`, the sample's address is the next instruction's, which is the
                // callee's entry. A higher precision would put the call's own address there.
                let name = self.event_name();
                let event = |(core, config): (&Pmu, u64)| {
                    format!("{}/config={config:#x},name='{name}'/p", core.name)
                };
                near_calls(machine)?.into_iter().map(event).collect()
            }
        };
        request.all_user |= !request.all_kernel;
        request.events = parse_events(&events.join(","))?;
        Ok(())
    }

    /// For an event that samples all calls. Readers find the wanted functions in it.
    fn event_name(&self) -> String {
        match self.functions[..] {
            [] => "calls".into(),
            _ => format!("calls:{}", self.functions.join(",")),
        }
    }

    fn describe(&self, source: CallSource, rate: Option<Rate>) -> String {
        let calls = match rate {
            None | Some(Rate::Period(1)) => "every call".to_owned(),
            Some(Rate::Period(period)) => format!("one call in {period}"),
            Some(Rate::Frequency(hertz)) => format!("{hertz} calls a second"),
        };
        let names = self.functions.join(", ");
        match source {
            CallSource::Pebs => format!("{calls}, of any function, with PEBS"),
            CallSource::Breakpoint => format!("{calls} of {names}, with execute breakpoints"),
            CallSource::Uprobe => format!("{calls} of {names}, with uprobes"),
        }
    }
}

fn aliasing(rate: Rate) -> Option<Finding> {
    let Rate::Period(period) = rate else { return None };
    let factor = (2..=period.isqrt().min(1000)).find(|&it| period.is_multiple_of(it))?;
    let message =
        format!("one call in {period} can keep missing values that repeat every {factor} calls");
    Some(Finding::new(Kind::Aliasing, message).remedy("give -c a prime"))
}

impl Planner<'_> {
    /// At a function's entry no frame exists yet, so only the return address tells the caller.
    pub(super) fn fit_to_entry(&self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let machine = self.machine;
        let core = draft.pmu.filter(|pmu| pmu.is_core);
        let (is_symbolic, attr) = (draft.event.symbol.is_some(), &mut draft.event.attr);
        let is_entry = match attr.kind {
            EventType::BREAKPOINT => attr.bp_type == EXECUTE && attr.config1.cast_signed() >= 0,
            EventType::HARDWARE | EventType::HW_CACHE => false,
            _ if core.is_some() && attr.precise_ip > 0 => {
                core.is_some_and(|it| counts_near_calls(attr, machine.cpu.id.as_deref(), &it.name))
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
