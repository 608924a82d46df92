//! Plans for the software PMU, which runs ahead of a thread in an emulator at each tick of a timer.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags as F, BranchFilter as B, EventType, SampleType as S};

use super::ladder::Source;
use super::sampling::plan_events;
use super::{Plan, PlannedEvent, Planner, Preset, Request, Scope};
use crate::options::{XMM_REGISTERS, branch_filter_name};
use crate::software::Product;
use crate::syntax::Selector;
use crate::{CallGraph, Catalogue, Machine, Rate, Refusal, Vendor, parse_events, parse_registers};

/// The most bursts in a second of a thread's CPU time. It is prime.
const HIGHEST_FREQUENCY: u64 = 4001;
const SECOND: u64 = 1_000_000_000;
/// Bursts in a CPU second by default, once a run has lasted. Like the next two, it is prime.
const USUAL_FREQUENCY: u64 = 67;
/// The least rates of the ordinary samples beside them. In a virtual machine, each can take 20 µs.
/// Accesses and calls get their time from them, and branches alone need fewer.
const TIMER_FREQUENCY: u64 = 499;
const TIMER_FREQUENCY_FOR_BRANCHES: u64 = 251;
/// `explain` looks only for large shares, so fewer bursts and samples do, and slow the program less.
const FREQUENCY_FOR_CAUSES: u64 = 37;
pub(super) const TIMER_FREQUENCY_FOR_CAUSES: u64 = 307;
/// The taken branches that a burst keeps. They fill 33 stacks that overlap by one entry.
const BRANCHES: u32 = 1024;
/// By default a run starts with ticks that come so many times as often, so that a short one has
/// enough. Their bursts are shorter, or tools that count entries would favour the start.
const EARLY_PACES: [(u64, u32); 2] = [(16, BRANCHES / 8), (4, BRANCHES / 4)];
/// Enough of the stack to show that the thread has run since its tick.
const TOP_OF_STACK: u32 = 128;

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

/// The timers whose ticks start bursts. The file holds neither them nor their samples.
#[derive(Clone, Debug)]
pub struct Ticks {
    /// The first carries the records of switches and mappings. The others take turns, in order.
    pub events: Vec<PlannedEvent>,
    /// For each of those, the taken branches that a burst keeps.
    pub branches: Vec<u32>,
    /// Whether a burst that touches many pages ends early, and the early paces end once the program
    /// has blocked often. That gives fewer branches, which does not matter where the timer measures
    /// every share.
    pub is_sparing: bool,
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
    /// The request's flags may add others.
    pub product: Product,
    /// Of that event, if not the usual one.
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
        let Some(why) = &self.because else { return Err(Refusal::new(cause, remedy)) };
        let refusal = Refusal::new(format!("{}, and {cause}", why.cause), remedy);
        Err(match self.product {
            Product::Branches => refusal.of("cannot record branches"),
            _ => refusal,
        })
    }

    fn obstacle(&self, request: &Request, machine: &Machine) -> Option<(String, &'static str)> {
        let (problem, remedy) = if !cfg!(target_arch = "x86_64")
            || machine.cpu.vendor == Vendor::Arm
        {
            ("runs only on x86-64".into(), "use a machine with the hardware")
        } else if request.scope == Scope::Cpus {
            ("cannot watch whole CPUs (-a, -C, -G)".into(), "give a command, or -p")
        } else if request.all_kernel {
            ("sees only user mode".into(), "leave --all-kernel out")
        } else if request.overwrite {
            ("has no flight recorder".into(), "use --switch-output in the place of --overwrite")
        } else if let Some(event) = self.foreign_event(request) {
            (format!("is driven by time, and cannot sample {event}"), "leave -e out")
        } else if let Some(filter) = (request.branches - FILTERS).iter().next() {
            let remedy = "choose from any any_call any_ret ind_call ind_jmp call cond u save_type";
            (format!("has no branch filter `{}`", branch_filter_name(filter)), remedy)
        } else {
            (format!("cannot add {} to its samples", foreign_flag(request)?), "leave it out")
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
            !(*index == 0
                && is_time_driven
                && is_plain
                && self.products(request)[0] == Product::Branches)
        });
        foreign.map(|(_, event)| event.text.as_str())
    }

    /// In the order of their events.
    fn products(&self, request: &Request) -> Vec<Product> {
        let accesses = if self.product.is_memory() { self.product } else { Product::Accesses };
        let has_values = self.product == Product::Calls || wants_registers(request);
        let all = [
            (Product::Branches, !request.branches.is_empty()),
            (accesses, request.fields.contains(S::ADDR)),
            (Product::Calls, has_values),
            (Product::Operands, has_values),
        ];
        all.into_iter().filter(|it| it.1 || it.0 == self.product).map(|it| it.0).collect()
    }

    fn finding(&self, products: &[Product]) -> Finding {
        let because =
            self.because.as_ref().map_or(String::new(), |why| format!(", as {}", why.cause));
        let things = products.iter().filter_map(|product| match product {
            Product::Branches => Some("branches"),
            Product::Calls => Some("calls"),
            Product::Operands => None,
            _ => Some("accesses"),
        });
        let message = format!(
            "the software PMU made the samples of {}{because}: they come from bursts that a timer \
             starts in user mode, so they tell of time and not of counts",
            Vec::from_iter(things).join(", ")
        );
        Finding::new(Kind::SoftwarePmu, message).remedy(match self.product {
            Product::Branches => "cycles and measured mispredictions need hardware",
            Product::Calls => "`values record --at FUNCTION` counts calls",
            _ => "latencies and cache levels need hardware",
        })
    }
}

/// `perf script` prints a field only if every event has it, even if its samples leave it empty.
fn share_fields(events: &mut [PlannedEvent], general_registers: u64) {
    let all: S = events.iter().map(|event| event.attr.sample_type).collect();
    for PlannedEvent { attr, .. } in events {
        attr.sample_type |= all & (S::ADDR | S::DATA_SRC | S::REGS_INTR);
        if all.contains(S::REGS_INTR) && attr.sample_regs_intr == 0 {
            attr.sample_regs_intr = general_registers;
        }
    }
}

fn wants_registers(request: &Request) -> bool {
    request.interrupt_registers | request.user_registers != 0
}

fn wants_stacks(request: &Request) -> bool {
    request.call_graph.is_some_and(|method| method != CallGraph::None)
}

fn foreign_flag(request: &Request) -> Option<&'static str> {
    const LATER_VECTORS: u64 = 0xffff << 48;
    let has = |fields| request.fields.intersects(fields);
    let flags = [
        ("-W", has(S::WEIGHT | S::WEIGHT_STRUCT)),
        ("--phys-data", has(S::PHYS_ADDR)),
        ("--data-page-size", has(S::DATA_PAGE_SIZE)),
        ("--code-page-size", has(S::CODE_PAGE_SIZE)),
        ("--transaction", has(S::TRANSACTION)),
        ("-R", has(S::RAW)),
        ("--call-graph lbr", request.call_graph == Some(CallGraph::Lbr)),
        ("xmm8 to xmm15 (-I)", request.interrupt_registers & LATER_VECTORS != 0),
    ];
    flags.into_iter().find(|(_, is_foreign)| *is_foreign).map(|(flag, _)| flag)
}

impl Planner<'_> {
    /// What a preset has asked of the software PMU, or else what the flags of `record` do.
    pub(super) fn emulation(&self) -> Option<Emulation> {
        let request = self.request;
        let wants_branches = !request.branches.is_empty();
        let product = match request.fields.contains(S::ADDR) {
            true if !wants_branches => Product::Accesses,
            false if !wants_branches && wants_registers(request) => Product::Calls,
            _ => Product::Branches,
        };
        let missing =
            (wants_branches && !self.records_branches()).then(|| self.machine.why_no_branches());
        let missing = missing.or(request.fallbacks.allow(Source::BranchRecords).err());
        request.emulation.clone().or_else(|| request.pmu.emulation(product, missing))
    }

    /// An ordinary recording by a timer, and an event for each thing that is made of the bursts.
    pub(super) fn plan_emulation(
        mut self,
        emulation: &Emulation,
        catalogue: &dyn Catalogue,
    ) -> Result<Plan, Refusal> {
        emulation.check(self.request, self.machine)?;
        let products = emulation.products(self.request);
        self.note(emulation.finding(&products));
        let period = self.time_between_bursts()?;
        let timer = plan_events(&self.timer_request(period, &products)?, self.machine, catalogue)?;
        timer.findings.into_iter().for_each(|finding| self.note(finding));
        let mut events = Vec::from_iter(timer.events.into_iter().filter(|it| !it.is_side_band));
        for (place, &product) in (1..).zip(&products) {
            let name = emulation.name.as_deref().filter(|_| product == emulation.product);
            let name = name.unwrap_or(product.event_name()).to_owned();
            events.insert(place, PlannedEvent { name, ..self.burst_event(product, period)? });
        }
        share_fields(&mut events[..=products.len()], parse_registers("", self.machine)?);
        events.push(self.side_band(&events));
        let mut ticks = self.ticks(period)?;
        // The recorder reads the time itself, so all must be on a clock that it can read.
        self.set_clock(&mut events);
        self.set_clock(&mut ticks.events);
        let names = Vec::from_iter(events[1..=products.len()].iter().map(|it| it.name.as_str()));
        let choice = format!(
            "{}, a timer, and {} with the software PMU, in {:.0} bursts a CPU second",
            events[0].name,
            names.join(", "),
            SECOND as f64 / period as f64
        );
        let (findings, choice) = (self.findings, Some(choice));
        Ok(Plan { events, findings, choice, large_pebs: None, ticks: Some(ticks) })
    }

    fn timer_request(&self, period: u64, products: &[Product]) -> Result<Request, Refusal> {
        let request = self.request;
        let mut named = request.events.iter().flat_map(|group| &group.events);
        // Its stacks measure the time under each call, but tools for PGO cannot read past them.
        let for_calls = products.contains(&Product::Calls)
            && !products.contains(&Product::Branches)
            && request.call_graph.is_none();
        let least = match products {
            _ if self.is_for_causes() => TIMER_FREQUENCY_FOR_CAUSES,
            [Product::Branches] => TIMER_FREQUENCY_FOR_BRANCHES,
            _ => TIMER_FREQUENCY,
        };
        let hertz = (SECOND / period).max(least).min(self.machine.max_sample_rate);
        Ok(Request {
            events: parse_events("cpu-clock")?,
            all_user: request.all_user || named.any(|event| event.modifiers.has('u')),
            rate: Some(Rate::Frequency(hertz.max(1))),
            call_graph: match for_calls {
                true => Some(CallGraph::Unwound(CallGraph::USUAL_DUMP)),
                false => request.call_graph,
            },
            branches: B::empty(),
            interrupt_registers: request.interrupt_registers & !XMM_REGISTERS,
            pmu: PmuChoice::Hardware,
            emulation: None,
            ..request.clone()
        })
    }

    fn burst_event(&self, product: Product, period: u64) -> Result<PlannedEvent, Refusal> {
        let (request, mut attr) = (self.request, product.attr());
        let has_stacks = wants_stacks(request) && product != Product::Operands;
        self.set_common_fields(&mut attr);
        attr.sample_period = period;
        attr.sample_type |= S::PERIOD | (request.fields & S::STREAM_ID);
        attr.sample_type.set(S::CALLCHAIN, has_stacks);
        attr.flags |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV;
        attr.flags.set(F::INHERIT, !request.no_inherit);
        match product {
            Product::Branches => {
                let kinds = if request.branches.is_empty() { B::ANY } else { request.branches };
                attr.branch_sample_type = kinds | B::USER;
                attr.sample_type |= S::BRANCH_STACK;
                // AutoFDO warns of each entry that has a type, so by default the types go beside them.
                attr.sample_type.set(S::RAW, !kinds.contains(B::TYPE_SAVE));
            }
            Product::Calls => {
                attr.sample_type |= S::REGS_INTR | S::RAW;
                attr.sample_regs_intr = parse_registers(CALL_REGISTERS, self.machine)?;
                if !has_stacks {
                    attr.sample_type |= S::REGS_USER | S::STACK_USER;
                    attr.sample_regs_user = parse_registers("bp,sp,ip", self.machine)?;
                    attr.sample_stack_user = RETURN_ADDRESS;
                }
            }
            Product::Operands => attr.sample_type |= S::RAW,
            _ if request.heap => attr.sample_type |= S::ADDR | S::DATA_SRC | S::TRANSACTION,
            _ => attr.sample_type |= S::ADDR | S::DATA_SRC,
        }
        Ok(PlannedEvent { attr, unwound: has_stacks.then_some(0), ..PlannedEvent::default() })
    }

    fn ticks(&self, period: u64) -> Result<Ticks, Refusal> {
        const DUMMY: u64 = 9;
        let request = self.request;
        let mut common = Attr { kind: EventType::SOFTWARE, ..Attr::default() };
        common.sample_type = S::IDENTIFIER | S::TID | S::TIME;
        common.flags = F::DISABLED | F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::SAMPLE_ID_ALL;
        common.flags.set(F::INHERIT, !request.no_inherit);
        let mut timer = Attr { wakeup_events: 1, sample_stack_user: TOP_OF_STACK, ..common };
        timer.sample_type |= S::IP | S::REGS_USER | S::STACK_USER;
        timer.sample_regs_user = parse_registers("", self.machine)?;
        if wants_stacks(request) {
            timer.sample_type |= S::CALLCHAIN;
            timer.sample_stack_user = CallGraph::USUAL_DUMP;
            timer.flags |= F::EXCLUDE_CALLCHAIN_KERNEL;
        }
        let records = F::MMAP | F::MMAP2 | F::MMAP_DATA | F::COMM | F::COMM_EXEC | F::TASK;
        let flags = common.flags | records | F::CONTEXT_SWITCH;
        let early = EARLY_PACES.into_iter().filter(|_| request.rate.is_none());
        let paces = Vec::from_iter(early.chain([(1, BRANCHES)]));
        let timers =
            paces.iter().map(|(factor, _)| Attr { sample_period: period / factor, ..timer });
        let attrs = [Attr { config: DUMMY, flags, ..common }].into_iter().chain(timers);
        let starts_at_exec = request.scope == Scope::Command && !request.start_disabled;
        let event = |(index, mut attr): (usize, Attr)| {
            attr.flags.set(F::ENABLE_ON_EXEC, starts_at_exec && index < 2);
            PlannedEvent {
                name: "the software PMU's timer".into(),
                attr,
                ..PlannedEvent::default()
            }
        };
        let branches = paces.iter().map(|pace| pace.1).collect();
        let events = attrs.enumerate().map(event).collect();
        Ok(Ticks { events, branches, is_sparing: self.is_for_causes() })
    }

    fn is_for_causes(&self) -> bool {
        matches!(self.request.preset, Some(Preset::Causes))
    }

    /// In nanoseconds.
    fn time_between_bursts(&mut self) -> Result<u64, Refusal> {
        let highest = HIGHEST_FREQUENCY.min(self.machine.max_sample_rate.max(1));
        let usual = if self.is_for_causes() { FREQUENCY_FOR_CAUSES } else { USUAL_FREQUENCY };
        let asked = match self.request.rate.unwrap_or(Rate::Frequency(usual)) {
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
