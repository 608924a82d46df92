//! Plans for recording.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, AttrFlags as F, EventType, ReadFormat, SampleType as S};

use super::ladder::Source;
use super::pseudo::Folded;
use super::resolve::check_some_left;
use super::{Draft, LargePebs, Plan, PlannedEvent, Planner, Request, Scope, calls, ibs, pebs};
use crate::obstacles::check_clock;
use crate::{CallGraph, Catalogue, Machine, Rate, Refusal, Vendor};
use crate::{parse_events, parse_registers};

/// Near perf's 4,000, but prime, so that sampling does not fall into step with a program's timers.
const FREQUENCY: u64 = 4001;

const TIMES: ReadFormat = ReadFormat::TOTAL_TIME_ENABLED.union(ReadFormat::TOTAL_TIME_RUNNING);

/// The kernel's timer does not fire more often than this, in nanoseconds.
const SHORTEST_TIMER_PERIOD: u64 = 10_000;

/// Plans the request's events, or else the default one.
pub(super) fn plan_events(
    request: &Request,
    machine: &Machine,
    catalogue: &dyn Catalogue,
) -> Result<Plan, Refusal> {
    let mut planner = Planner::new(request, machine)?;
    planner.check_off_cpu()?;
    planner.check_heap()?;
    if let Some(emulation) = planner.emulation() {
        return planner.plan_emulation(&emulation, catalogue);
    }
    let chosen = parse_events(planner.default_event())?;
    let folded = Folded::new(&request.events, machine)?;
    let groups = if request.events.is_empty() { &chosen } else { &folded.groups };
    let mut drafts = Vec::new();
    for mut group in planner.resolve(groups, catalogue)? {
        for draft in &mut group {
            let name = if request.events.is_empty() { "" } else { &draft.spec.text };
            planner.configure(draft).map_err(|why| match name {
                "" => why,
                _ => why.of(format_args!("cannot sample {name}")),
            })?;
        }
        planner.check_symbolic(&group)?;
        pebs::add_auxiliary_event(&mut group)?;
        planner.schedule(&mut group);
        planner.read_counters(&mut group);
        drafts.extend(group);
    }
    check_some_left(groups, drafts.len())?;
    ibs::check_one_per_unit(&drafts)?;
    calls::check_breakpoints(&drafts, machine)?;
    let needs_clock = request.clock.is_some() || request.off_cpu || request.heap;
    let large_pebs = pebs::predict(&drafts, machine, needs_clock);
    let choice = request.events.is_empty().then(|| planner.explain_choice(&drafts));
    let may_take_turns = may_take_turns(&drafts);
    let mut events = Vec::from_iter(drafts.into_iter().map(|draft| draft.event));
    folded.label(&mut events, machine);
    events.extend(request.off_cpu.then(|| planner.off_cpu_event()).transpose()?);
    events.extend(planner.heap_events());
    events.push(planner.side_band(&events));
    if may_take_turns {
        events.iter_mut().for_each(|event| event.attr.read_format |= TIMES);
    }
    // A chosen clock turns large PEBS off, because the CPU stamps its records only with the TSC.
    if needs_clock || large_pebs != Some(LargePebs::On) {
        planner.set_clock(&mut events);
    }
    Ok(Plan { events, findings: planner.findings, choice, large_pebs, ticks: None })
}

/// Whether several groups compete for the counters of one PMU. Only their times tell if they all fit.
fn may_take_turns(drafts: &[Draft<'_>]) -> bool {
    let groups = drafts.chunk_by(|_, next| next.event.is_member);
    let pmus = Vec::from_iter(groups.filter_map(|it| Some(&it.iter().find_map(Draft::core)?.name)));
    pmus.iter().enumerate().any(|(index, pmu)| pmus[..index].contains(pmu))
}

/// Each sample takes the whole size of its dump in the ring. An event that fires at each occurrence, or
/// many times a millisecond, would overrun it with large ones.
fn fit_dump_to_rate(draft: &mut Draft<'_>) {
    const SMALL_DUMP: u32 = 8 << 10;
    let attr = &mut draft.event.attr;
    let is_frequent = match attr.flags.contains(F::FREQ) {
        true => attr.sample_period > 20_000,
        false => attr.sample_period < if attr.is_timer() { 50_000 } else { 1000 },
    };
    if draft.event.unwound.is_some() && draft.own.stack_size.is_none() && is_frequent {
        attr.sample_stack_user = attr.sample_stack_user.min(SMALL_DUMP);
    }
}

impl<'a> Planner<'a> {
    /// Why cycles cannot be sampled.
    fn no_cycles(&self) -> Option<Refusal> {
        let missing = self.machine.core_pmus().is_empty().then(|| self.machine.why_no_pmu());
        missing.or_else(|| self.request.fallbacks.allow(Source::Cycles).err())
    }

    fn default_event(&self) -> &'static str {
        match self.no_cycles() {
            _ if self.has_brs() && !self.request.branches.is_empty() => "rc4",
            Some(_) => "cpu-clock",
            None if self.request.off_cpu && self.request.branches.is_empty() => "cpu-clock",
            // A precise sample without a data address has no registers to work one out from.
            None if self.request.heap && !self.request.fields.contains(S::ADDR) => "cycles",
            // Precise registers are older than the stack dump, which cannot be unwound from them.
            None if matches!(
                self.request.call_graph,
                Some(CallGraph::Dwarf(_) | CallGraph::Unwound(_))
            ) =>
            {
                "cycles"
            }
            None => "cycles:P",
        }
    }

    fn explain_choice(&self, drafts: &[Draft<'_>]) -> String {
        let names = Vec::from_iter(drafts.iter().map(|draft| draft.event.name.as_str()));
        let how = match (self.no_cycles(), &drafts[0]) {
            (Some(why), _) => format!("a timer, because {}", why.cause),
            (_, draft) if draft.event.attr.is_timer() => {
                "a timer, so that running and waiting add up".to_owned()
            }
            (_, draft) if draft.is_ibs() => "precisely, with IBS".to_owned(),
            (_, draft) if draft.event.attr.precise_ip > 0 => "precisely, with PEBS".to_owned(),
            (_, draft) if draft.is_cycles() => "by interrupt, which has skid".to_owned(),
            _ => "taken branches, the only event that BRS works with".to_owned(),
        };
        format!("{}, {how}", names.join(" and "))
    }

    fn configure(&mut self, draft: &mut Draft<'a>) -> Result<(), Refusal> {
        self.set_fields(draft)?;
        self.set_call_graph(draft)?;
        self.set_branches(draft)?;
        self.require_hardware(draft)?;
        if draft.core().is_some() || draft.is_ibs() {
            self.request.clock.map_or(Ok(()), check_clock)?;
        }
        self.count_all_running_time(draft);
        self.set_levels(draft)?;
        self.set_precision(draft)?;
        self.set_rate(draft)?;
        fit_dump_to_rate(draft);
        if draft.is_ibs() {
            self.fit_to_ibs(draft)?;
        }
        self.fit_to_entry(draft)?;
        self.check_registers(draft)?;
        self.make_room_for_sites(&mut draft.event)?;
        self.note_late_parts(draft);
        Ok(())
    }

    /// A timer stands in for cycles. Nothing stands in for other hardware events.
    fn require_hardware(&mut self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let kinds = [EventType::HARDWARE, EventType::HW_CACHE, EventType::RAW];
        if draft.pmu.is_some() || !kinds.contains(&draft.event.attr.kind) {
            return Ok(());
        }
        let why = self.machine.why_no_pmu();
        if !draft.is_cycles() {
            return Err(why);
        }
        let consequence = format!("cpu-clock, a timer, stands in for {}", draft.spec.text);
        self.note(why.of(consequence).into_finding(Kind::SubstitutedEvent));
        draft.event.attr.kind = EventType::SOFTWARE;
        let levels = String::from_iter("ukh".chars().filter(|&level| draft.has(level)));
        draft.event.name = format!("cpu-clock:{levels}").trim_end_matches(':').to_owned();
        Ok(())
    }

    fn set_fields(&self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let (request, machine) = (self.request, self.machine);
        let attr = &mut draft.event.attr;
        self.set_common_fields(attr);
        attr.sample_type |= request.fields;
        attr.sample_type.set(S::TIME, draft.own.time.unwrap_or(true));
        attr.flags.set(F::WRITE_BACKWARD, request.overwrite);
        if attr.kind == EventType::TRACEPOINT {
            attr.sample_type |= S::RAW | S::CPU | S::PERIOD;
        }
        attr.sample_regs_intr = request.interrupt_registers;
        attr.sample_regs_user = request.user_registers;
        attr.sample_type.set(S::REGS_INTR, request.interrupt_registers != 0);
        attr.sample_type.set(S::REGS_USER, request.user_registers != 0);
        if attr.sample_type.contains(S::WEIGHT) && self.has_extras_of(5, 12) {
            attr.sample_type ^= S::WEIGHT | S::WEIGHT_STRUCT;
        }
        if attr.sample_type.contains(S::PHYS_ADDR) {
            machine.permits(1).map_err(|why| why.of("physical addresses are privileged"))?;
        }
        let page_sizes = S::DATA_PAGE_SIZE | S::CODE_PAGE_SIZE;
        if attr.sample_type.intersects(page_sizes) && !machine.kernel_is_at_least(5, 11) {
            let cause = format!("{} does not sample page sizes", machine.kernel);
            return Err(Refusal::new(cause, "use Linux 5.11 or later"));
        }
        Ok(())
    }

    /// The default is the monotonic clock, because JIT compilers stamp their code with it.
    pub(super) fn set_clock(&self, events: &mut [PlannedEvent]) {
        const MONOTONIC: i32 = 1;
        for PlannedEvent { attr, .. } in events {
            attr.flags |= F::USE_CLOCKID;
            attr.clockid = self.request.clock.unwrap_or(MONOTONIC);
        }
    }

    /// What the sampled events share with the side-band event.
    pub(super) fn set_common_fields(&self, attr: &mut Attr) {
        let request = self.request;
        attr.sample_type |= S::IDENTIFIER | S::IP | S::TID | S::TIME | (request.fields & S::CPU);
        if request.scope == Scope::Cpus {
            attr.sample_type |= S::CPU;
        }
        attr.flags |= F::SAMPLE_ID_ALL;

        attr.read_format = ReadFormat::ID;
        attr.read_format.set(ReadFormat::LOST, self.has_extras_of(6, 0));
        attr.read_format.set(TIMES, request.running_time);
    }

    fn set_call_graph(&self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let (request, machine, own) = (self.request, self.machine, &draft.own);
        let implied = own.max_stack.map(CallGraph::FramePointers);
        // Precise registers are older than the dump.
        let can_unwind = !(draft.has('p') || draft.has('P') || draft.is_ibs())
            || draft.pmu.is_none() && machine.core_pmus().is_empty();
        let method = match own.call_graph.or(request.call_graph).or(implied) {
            Some(CallGraph::Unwound(_))
                if !can_unwind || request.only_kernel_frames || implied.is_some() =>
            {
                CallGraph::FramePointers(0)
            }
            method => method.unwrap_or(CallGraph::None),
        };
        let attr = &mut draft.event.attr;
        match method {
            CallGraph::None => return Ok(()),
            CallGraph::FramePointers(frames) => {
                attr.sample_max_stack = frames;
                // On Arm, a leaf function's caller is only in the link register.
                if machine.cpu.vendor == Vendor::Arm {
                    attr.sample_type |= S::REGS_USER;
                    attr.sample_regs_user |= parse_registers("lr", machine)?;
                }
            }
            CallGraph::Dwarf(bytes) => {
                attr.sample_type |= S::REGS_USER | S::STACK_USER;
                attr.sample_regs_user |= parse_registers("", machine)?;
                attr.sample_stack_user = own.stack_size.unwrap_or(bytes);
                attr.flags |= F::EXCLUDE_CALLCHAIN_USER;
            }
            // The kernel's walk along frame pointers stays on, for what lies beyond the dump.
            CallGraph::Unwound(bytes) => {
                draft.event.unwound = Some(attr.sample_regs_user);
                attr.sample_type |= S::REGS_USER | S::STACK_USER;
                attr.sample_regs_user |= parse_registers("", machine)?;
                attr.sample_stack_user = own.stack_size.unwrap_or(bytes);
            }
            CallGraph::Lbr => attr.branch_sample_type = super::branches::CALL_STACK_MODE,
        }
        attr.sample_type |= S::CALLCHAIN;
        attr.flags.set(F::EXCLUDE_CALLCHAIN_KERNEL, request.only_user_frames);
        if request.only_kernel_frames {
            attr.flags |= F::EXCLUDE_CALLCHAIN_USER;
        }
        attr.sample_max_stack = own.max_stack.unwrap_or(attr.sample_max_stack);
        if u64::from(attr.sample_max_stack) > machine.max_stack {
            return Err(Refusal::new(
                format!("kernel.perf_event_max_stack is {}", machine.max_stack),
                "raise it with sysctl, or ask for fewer frames",
            ));
        }
        Ok(())
    }

    /// A ring must hold the dumps of the 8 ms for which a busy scheduler may keep the recorder waiting.
    fn default_frequency(&mut self, dump: Option<u32>) -> u64 {
        if let Some(frequency) = self.request.usual_frequency {
            return frequency;
        }
        let Some((ring, dump)) = self.request.largest_ring.zip(dump) else { return FREQUENCY };
        let fits = |frequency: &u64| ring / u64::from(dump.max(1)) >= frequency * 8 / 1000;
        let frequency = [FREQUENCY, 1999].into_iter().find(fits).unwrap_or(997);
        if frequency != FREQUENCY {
            let message = format!(
                "the rate is {frequency} Hz, since the locked-memory limit leaves little room for stacks"
            );
            self.note(
                Finding::new(Kind::ChangedRate, message).remedy("for more, raise `ulimit -l`"),
            );
        }
        frequency
    }

    fn set_rate(&mut self, draft: &mut Draft<'_>) -> Result<(), Refusal> {
        let limit = self.machine.max_sample_rate;
        let attr = &mut draft.event.attr;
        let asked = draft.own.rate.or(self.request.rate);
        let rate = match asked {
            _ if self.has_brs() && !attr.branch_sample_type.is_empty() => {
                self.brs_rate(draft.own.rate)?
            }
            Some(Rate::Frequency(frequency)) if frequency > limit => {
                let why = Refusal::new(
                    format!("kernel.perf_event_max_sample_rate is {limit}"),
                    "raise it with sysctl, or ask for less",
                );
                if self.request.strict_frequency {
                    return Err(why);
                }
                let consequence = format!("the frequency is {limit} Hz instead of {frequency}");
                self.note(why.of(consequence).into_finding(Kind::ChangedRate));
                Rate::Frequency(limit)
            }
            Some(Rate::Period(period)) if attr.is_timer() && period < SHORTEST_TIMER_PERIOD => {
                let message = format!(
                    "the timer's period is {SHORTEST_TIMER_PERIOD} ns, its shortest, instead of {period}"
                );
                self.note(
                    Finding::new(Kind::ChangedRate, message).remedy("ask for a longer period"),
                );
                Rate::Period(SHORTEST_TIMER_PERIOD)
            }
            Some(Rate::Period(period)) if period > i64::MAX as u64 => {
                return Err(Refusal::mistake("the period is too long", "keep it under 2^63"));
            }
            Some(rate) => rate,
            None if matches!(attr.kind, EventType::TRACEPOINT | EventType::BREAKPOINT) => {
                Rate::Period(1)
            }
            None if draft.event.symbol.is_some() => Rate::Period(1),
            None => {
                let dump = draft.event.unwound.map(|_| attr.sample_stack_user);
                Rate::Frequency(self.default_frequency(dump).min(limit))
            }
        };
        let (Rate::Frequency(value) | Rate::Period(value)) = rate;
        attr.sample_period = value;
        let is_counted_in_software = draft.pmu.is_none() && !attr.is_timer();
        match rate {
            Rate::Frequency(_) => {
                attr.flags |= F::FREQ;
                attr.sample_type |= S::PERIOD;
            }
            // With this field, the kernel samples each occurrence of its own events, whatever
            // their period. Without it, readers take the period from the attr.
            Rate::Period(2..) if is_counted_in_software => attr.sample_type -= S::PERIOD,
            Rate::Period(_) => {}
        }
        Ok(())
    }

    /// With `:S`, the leader's samples hold the counts of its whole group.
    fn read_counters(&mut self, group: &mut [Draft<'_>]) {
        if !group.iter().any(|draft| draft.has('S')) {
            return;
        }
        let is_group = group.iter().any(|draft| draft.event.is_member);
        let sampler = group.iter().position(|draft| draft.event.attr.sample_period != 0);
        let layout = group[sampler.unwrap_or(0)].event.attr;
        if layout.flags.contains(F::INHERIT) && self.request.scope != Scope::Cpus {
            self.note(Finding::new(Kind::ChildrenNotFollowed, "with :S, threads and processes that start during the recording are not sampled").remedy("record with -a, or attach with -p once they have started"));
        }
        for (index, draft) in group.iter_mut().enumerate() {
            let attr = &mut draft.event.attr;
            attr.sample_type |= S::READ;
            attr.read_format.set(ReadFormat::GROUP, is_group);
            attr.flags -= F::INHERIT;
            if is_group && Some(index) != sampler {
                attr.sample_period = 0;
                attr.flags -= F::FREQ;
            }
        }
    }

    /// An event of its own for mappings and threads, so that their loss is not counted as samples.
    pub(super) fn side_band(&mut self, events: &[PlannedEvent]) -> PlannedEvent {
        let (request, machine) = (self.request, self.machine);
        let mut attr =
            Attr { kind: EventType::SOFTWARE, config: 9, sample_period: 1, ..Attr::default() };
        self.set_common_fields(&mut attr);
        attr.flags |= F::DISABLED | F::MMAP | F::MMAP2 | F::COMM | F::COMM_EXEC | F::TASK;
        attr.flags |= F::EXCLUDE_KERNEL | F::EXCLUDE_HV | F::EXCLUDE_GUEST;
        let any = |test: &dyn Fn(&Attr) -> bool| events.iter().any(|event| test(&event.attr));
        let sees_kernel = any(&|attr| !attr.flags.contains(F::EXCLUDE_KERNEL));
        // perf looks for unwind tables in mappings that are not executable. Locks lie there too.
        let stores_dumps =
            |it: &PlannedEvent| it.attr.sample_type.contains(S::STACK_USER) && it.unwound.is_none();
        let needs_data = request.off_cpu
            || events.iter().any(stores_dumps)
            || any(&|attr| attr.sample_type.contains(S::ADDR));
        for (flag, wanted) in [
            (F::INHERIT, any(&|attr| attr.flags.contains(F::INHERIT))),
            (F::ENABLE_ON_EXEC, request.scope == Scope::Command),
            (F::MMAP_DATA, needs_data),
            (F::BUILD_ID, self.has_extras_of(5, 12)),
            (F::KSYMBOL, sees_kernel && self.has_extras_of(5, 1)),
            (F::CONTEXT_SWITCH, request.switch_events),
            (F::NAMESPACES, request.namespaces),
        ] {
            attr.flags.set(flag, wanted);
        }
        if !machine.kernel_is_at_least(6, 0) {
            self.note(
                Finding::new(
                    Kind::InexactLoss,
                    format!(
                        "the number of lost samples may be too low: {} does not report those that \
                     are dropped at the very end",
                        machine.kernel
                    ),
                )
                .remedy("use Linux 6.0 or later for an exact figure"),
            );
        }
        PlannedEvent {
            name: "dummy:u".to_owned(),
            attr,
            is_side_band: true,
            ..PlannedEvent::default()
        }
    }
}
