//! Plans for the software PMU, which stops a thread on a timer and runs ahead of it in an emulator.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags as F, BranchFilter as B, EventType, SampleType as S};

use super::{Plan, PlannedEvent, Planner, Request, Scope};
use crate::options::branch_filter_name;
use crate::software::{Product, USUAL_PERIOD};
use crate::syntax::Selector;
use crate::{CallGraph, Machine, Rate, Refusal, Vendor, parse_registers};

/// The most bursts in a second of a thread's CPU time. It is prime.
const HIGHEST_FREQUENCY: u64 = 4001;
const SECOND: u64 = 1_000_000_000;

const RETURN_ADDRESS: u32 = 8;
const CALL_REGISTERS: &str = "ax,bx,cx,dx,si,di,bp,sp,ip,r8,r9,r10,r11,r12,r13,r14,r15,\
    xmm0,xmm1,xmm2,xmm3,xmm4,xmm5,xmm6,xmm7";

/// The events that PGO guides sample branches with. The timer stands in for each of them.
const TIME_DRIVEN_EVENTS: [&str; 8] = [
    "cycles",
    "cpu-cycles",
    "cpu-clock",
    "task-clock",
    "branches",
    "branch-instructions",
    "br_inst_retired.near_taken",
    "br_inst_retired:taken",
];

const FILTERS: B = B::USER
    .union(B::ANY)
    .union(B::ANY_CALL)
    .union(B::ANY_RETURN)
    .union(B::IND_CALL)
    .union(B::COND)
    .union(B::IND_JUMP)
    .union(B::CALL)
    .union(B::NO_FLAGS)
    .union(B::NO_CYCLES)
    .union(B::TYPE_SAVE)
    .union(B::PRIV_SAVE);

/// The timer whose ticks start the bursts of `event`. It also reports changes of mappings.
pub(super) fn timer_attr(event: &Attr) -> Attr {
    const INSTRUCTION_POINTER: u64 = 1 << 8;
    Attr {
        kind: EventType::SOFTWARE,
        sample_period: event.sample_period,
        // The registers' ABI shows a 32-bit thread before it is stopped.
        sample_type: S::IDENTIFIER | S::TID | S::TIME | S::CPU | S::REGS_USER,
        sample_regs_user: INSTRUCTION_POINTER,
        read_format: event.read_format,
        flags: event.flags | F::MMAP | F::MMAP2 | F::MMAP_DATA | F::COMM | F::COMM_EXEC | F::TASK,
        wakeup_events: 1,
        clockid: event.clockid,
        ..Attr::default()
    }
}

/// Who samples branches, memory accesses and calls.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PmuChoice {
    #[default]
    Hardware,
    Software,
    /// The software PMU, where the hardware is missing.
    Auto,
}

/// A task for the software PMU.
#[derive(Clone, Debug)]
pub struct Emulation {
    pub product: Product,
    /// Of the event, if not the product's.
    pub name: Option<String>,
    /// Why not the hardware, unless the user chose.
    pub because: Option<Refusal>,
}

impl PmuChoice {
    /// The software PMU's task, if it is to have one. `missing` says why the hardware cannot do it.
    pub fn emulation(self, product: Product, missing: Option<Refusal>) -> Option<Emulation> {
        let because = match self {
            Self::Hardware => return None,
            Self::Software => None,
            Self::Auto => Some(missing?),
        };
        Some(Emulation { product, name: None, because })
    }
}

impl Emulation {
    /// Refuses what the software PMU cannot do.
    pub fn check(&self, request: &Request, machine: &Machine) -> Result<(), Refusal> {
        let Some((problem, remedy)) = self.obstacle(request, machine) else { return Ok(()) };
        let cause = format!("the software PMU {problem}");
        Err(match &self.because {
            Some(why) => Refusal::new(format!("{}, and {cause}", why.cause), remedy),
            None => Refusal::new(cause, remedy),
        })
    }

    fn obstacle(&self, request: &Request, machine: &Machine) -> Option<(String, &'static str)> {
        let has_stacks = request.call_graph.is_some_and(|method| method != CallGraph::None);
        let (problem, remedy) = if !cfg!(target_arch = "x86_64")
            || machine.cpu.vendor == Vendor::Arm
        {
            ("runs only on x86-64".into(), "use a machine with the hardware")
        } else if request.scope == Scope::Cpus {
            ("cannot watch whole CPUs (-a, -C, -G)".into(), "give a command, or -p")
        } else if request.all_kernel {
            ("sees only user mode".into(), "leave --all-kernel out")
        } else if has_stacks {
            let remedy = "leave -g and --call-graph out, and record stacks in a run of their own";
            ("records no call stacks".into(), remedy)
        } else if request.overwrite {
            ("has no flight recorder".into(), "use --switch-output in the place of --overwrite")
        } else if let Some(event) = self.foreign_event(request) {
            (format!("is driven by time, and cannot sample {event}"), "leave -e out")
        } else if let Some(filter) = (request.branches - FILTERS).iter().next() {
            let remedy = "choose from any any_call any_ret ind_call ind_jmp call cond u save_type";
            (format!("has no branch filter `{}`", branch_filter_name(filter)), remedy)
        } else {
            let remedy = "leave it out; branches (`record -b`), addresses (`mem record`) and \
                          registers (`values record`) each take a run of their own";
            (
                format!("cannot add {} to these samples", self.foreign_flag(request, machine)?),
                remedy,
            )
        };
        Some((problem, remedy))
    }

    fn foreign_event<'r>(&self, request: &'r Request) -> Option<&'r str> {
        let mut events = request.events.iter().flat_map(|group| &group.events).enumerate();
        let foreign = events.find(|(index, event)| {
            let is_time_driven = matches!(&event.selector, Selector::Name(name)
                if TIME_DRIVEN_EVENTS.iter().any(|known| known.eq_ignore_ascii_case(name)));
            let is_plain = event.terms.is_empty()
                && event.modifiers.letters().chars().all(|letter| "upP".contains(letter));
            !(*index == 0 && is_time_driven && is_plain && self.product == Product::Branches)
        });
        foreign.map(|(_, event)| event.text.as_str())
    }

    fn foreign_flag(&self, request: &Request, machine: &Machine) -> Option<&'static str> {
        let has = |fields| request.fields.intersects(fields);
        let registers = match self.product {
            Product::Calls => parse_registers(CALL_REGISTERS, machine).ok()?,
            _ => 0,
        };
        let flags = [
            ("-b or -j", !request.branches.is_empty() && self.product != Product::Branches),
            ("-d", has(S::ADDR | S::DATA_SRC) && !self.product.is_memory()),
            ("-W", has(S::WEIGHT | S::WEIGHT_STRUCT)),
            ("--phys-data", has(S::PHYS_ADDR)),
            ("--data-page-size", has(S::DATA_PAGE_SIZE)),
            ("--code-page-size", has(S::CODE_PAGE_SIZE)),
            ("--transaction", has(S::TRANSACTION)),
            ("-R", has(S::RAW)),
            ("those registers (-I)", request.interrupt_registers & !registers != 0),
            ("those registers (--user-regs)", request.user_registers & !registers != 0),
        ];
        flags.into_iter().find(|(_, is_foreign)| *is_foreign).map(|(flag, _)| flag)
    }

    fn event_name(&self) -> String {
        let usual = match self.product {
            Product::Branches => "software-branches",
            Product::Accesses => "software-accesses",
            Product::Loads => "software-loads",
            Product::Stores => "software-stores",
            Product::Calls => "software-calls",
        };
        self.name.clone().unwrap_or_else(|| usual.to_owned())
    }

    fn finding(&self) -> Finding {
        let because =
            self.because.as_ref().map_or(String::new(), |why| format!(", as {}", why.cause));
        let (things, missing) = match self.product {
            Product::Branches => ("branches", "cycles and mispredictions"),
            Product::Calls => ("calls", "exact counts of calls"),
            _ => ("accesses", "latencies and cache levels"),
        };
        let message = format!(
            "the software PMU made the samples{because}: shares are of {things} in bursts that a \
             timer starts in user mode, so slow code weighs more"
        );
        let source =
            if self.product == Product::Calls { "PEBS or breakpoints" } else { "hardware" };
        Finding::new(Kind::SoftwarePmu, message).remedy(format!("{missing} need {source}"))
    }
}

impl Planner<'_> {
    /// What a preset has asked of the software PMU, or else what the flags of `record` do.
    pub(super) fn emulation(&self) -> Option<Emulation> {
        let request = self.request;
        let wants_branches = !request.branches.is_empty();
        let is_memory = !wants_branches && request.fields.contains(S::ADDR);
        let product = if is_memory { Product::Accesses } else { Product::Branches };
        let missing =
            (wants_branches && !self.records_branches()).then(|| self.machine.why_no_branches());
        request.emulation.clone().or_else(|| request.pmu.emulation(product, missing))
    }

    pub(super) fn plan_emulation(mut self, emulation: &Emulation) -> Result<Plan, Refusal> {
        let request = self.request;
        emulation.check(request, self.machine)?;
        self.note(emulation.finding());
        let (name, attr) = (emulation.event_name(), emulation.product.attr());
        let mut event = PlannedEvent { name, attr, ..PlannedEvent::default() };
        let attr = &mut event.attr;
        self.set_common_fields(attr);
        attr.sample_period = self.time_between_bursts()?;
        attr.sample_type |= request.fields | S::PERIOD;
        attr.flags |= F::DISABLED | F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        attr.flags.set(F::INHERIT, !request.no_inherit);
        attr.flags
            .set(F::ENABLE_ON_EXEC, request.scope == Scope::Command && !request.start_disabled);
        match emulation.product {
            Product::Branches => {
                let kinds = if request.branches.is_empty() { B::ANY } else { request.branches };
                attr.branch_sample_type = kinds | B::USER | B::TYPE_SAVE;
                attr.sample_type |= S::BRANCH_STACK;
            }
            Product::Calls => {
                attr.sample_type |= S::REGS_INTR | S::REGS_USER | S::STACK_USER;
                attr.sample_regs_intr = parse_registers(CALL_REGISTERS, self.machine)?;
                attr.sample_regs_user =
                    request.user_registers | parse_registers("bp,sp,ip", self.machine)?;
                attr.sample_stack_user = RETURN_ADDRESS;
            }
            _ => attr.sample_type |= S::ADDR | S::DATA_SRC,
        }
        let rate = SECOND as f64 / attr.sample_period as f64;
        let choice =
            format!("{}, with the software PMU, in {rate:.0} bursts a CPU second", event.name);
        let mut events = vec![event];
        events.push(self.side_band(&events));
        // The recorder reads the time of a burst itself, so it must be on a clock that it can read.
        self.set_clock(&mut events);
        Ok(Plan { events, findings: self.findings, choice: Some(choice), large_pebs: None })
    }

    /// In nanoseconds.
    fn time_between_bursts(&mut self) -> Result<u64, Refusal> {
        let highest = HIGHEST_FREQUENCY.min(self.machine.max_sample_rate.max(1));
        let asked = match self.request.rate.unwrap_or(Rate::Period(USUAL_PERIOD)) {
            Rate::Frequency(hertz) => SECOND / hertz.max(1),
            Rate::Period(nanoseconds) => nanoseconds.min(i64::MAX as u64),
        };
        if asked >= SECOND / highest {
            return Ok(asked);
        }
        let why = Refusal::new(
            format!("the software PMU runs at most {highest} bursts a second, which is slow"),
            "-F gives bursts a second, and -c the nanoseconds between them",
        );
        if self.request.strict_frequency {
            return Err(why);
        }
        self.note(why.of("the rate is lowered").into_finding(Kind::ChangedRate));
        Ok(SECOND / highest)
    }
}
