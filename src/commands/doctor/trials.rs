//! The recordings of the self-test, and what a machine must have for each.
//!
//! A need is the least that shows that the machine has the source. If the recording itself is then
//! refused, that is a failure: it is the kind of fault that the self-test is there to find.

use std::path::Path;

use skidless_findings::Kind;
use skidless_perfdata::{BranchFilter, SampleType};
use skidless_pmu::{CallGraph, CallSource, Calls, LargePebs, Machine, MemoryEvents, Plan, Preset};
use skidless_pmu::{Rate, Refusal, Request, Vendor};
use skidless_record::Survey;
use skidless_self_test::workload::{self, CALLEE, VARIABLE};
use skidless_self_test::{Check, Source, Workload};

pub struct Trial {
    pub source: Source,
    /// skidless's arguments, without the output and the command.
    pub arguments: String,
    pub workload: Workload,
    /// Without it, the workload runs for a fixed time.
    pub rounds: Option<u32>,
    pub checks: &'static [Check],
}

/// Prime. At twelve instructions a nanosecond, its samples still fit in the smallest ring.
const LARGE_PEBS_PERIOD: u64 = 500_009;
/// The samples of so many calls, stores or sleeps fit in the smallest ring.
const FEW: u32 = 500;

pub fn all() -> Vec<Trial> {
    use {Check::*, Source::*, Workload as W};
    let timed = |source, arguments: &str, workload, checks| Trial {
        source,
        arguments: arguments.into(),
        workload,
        rounds: None,
        checks,
    };
    let counted = |source, arguments: &str, workload, checks| Trial {
        rounds: Some(FEW),
        ..timed(source, arguments, workload, checks)
    };
    let large_pebs = format!("record -e instructions:upp -c {LARGE_PEBS_PERIOD}");
    let at_callee = |source| format!("values record --source {source} --at {CALLEE}");
    vec![
        timed(Timer, "record -e cpu-clock:u -F 1999 -g", W::Split, &[Split, Caller]),
        timed(Counter, "record -e cycles:u -F 1999 -g", W::Split, &[Split, Caller]),
        timed(Pebs, "record -e cycles:uP", W::Split, &[Split]),
        timed(Pebs, "record -e instructions:upp -Iax", W::Steps, &[Registers]),
        timed(Pebs, "values record --source pebs -c 200003", W::Calls, &[Arguments, Caller]),
        timed(Pebs, "mem record --pmu hardware --all-user --ldlat 3", W::Accesses, &[Address]),
        timed(Pebs, &large_pebs, W::Steps, &[LargeBuffer]),
        timed(IbsOp, "record -e cycles:p", W::Split, &[Split]),
        timed(IbsOp, "record -e ibs_op:ALL -F 10007", W::Branches, &[Direction]),
        timed(IbsOp, "record -e ibs_op:ALL -c 2000000", W::Accesses, &[Address, Sums]),
        timed(IbsFetch, "record -e ibs_fetch:ALL", W::Accesses, &[Sums]),
        timed(
            BranchRecords,
            "record -b --pmu hardware --all-user",
            W::Branches,
            &[Direction, Path],
        ),
        timed(LbrCallStacks, "record -e cycles:u --call-graph lbr", W::Split, &[Caller]),
        timed(SoftwarePmu, "record -b --pmu software -F 1999", W::Split, &[Split]),
        timed(SoftwarePmu, "record -b --pmu software -F 1499", W::Branches, &[Direction, Path]),
        timed(SoftwarePmu, "values record --pmu software", W::Calls, &[Arguments, Caller]),
        timed(SoftwarePmu, "mem record --pmu software", W::Accesses, &[Address]),
        counted(Breakpoint, &at_callee("breakpoint"), W::Calls, &[Count, Arguments, Caller]),
        counted(
            Watchpoint,
            &format!("record -e mem:{VARIABLE}:w:u -d"),
            W::Accesses,
            &[Count, Address],
        ),
        counted(Uprobe, &at_callee("uprobe"), W::Calls, &[Count, Arguments, Caller]),
        counted(Tracepoint, "record -e syscalls:sys_enter_nanosleep", W::Sleeps, &[Count]),
        counted(PageFaults, "record -e page-faults:u -c 1 -d", W::Accesses, &[Address]),
        timed(SwitchRecords, "record --off-cpu", W::Sleeps, &[Wait]),
    ]
}

/// What decides whether a trial can run.
pub struct Abilities<'a> {
    pub machine: &'a Machine,
    pub survey: Survey<'a>,
    /// This program, which holds the workloads.
    pub program: &'a Path,
}

impl Abilities<'_> {
    pub fn allow(&self, trial: &Trial) -> Result<(), Refusal> {
        /// Below this, a workload's time gives too few samples for a verdict.
        const LEAST_RATE: u64 = 1000;
        if !workload::EXIST {
            let cause = format!("there are no workloads for {}", std::env::consts::ARCH);
            return Err(Refusal::new(cause, "use x86-64 or arm64"));
        }
        self.has_source(trial.source)?;
        let rate = self.machine.max_sample_rate;
        if rate < LEAST_RATE && !trial.source.takes_all() {
            let cause = format!("kernel.perf_event_max_sample_rate is {rate}");
            return Err(Refusal::new(cause, format!("raise it to {LEAST_RATE} or more")));
        }
        match trial.source {
            Source::Pebs => self.has_pebs_for(trial.checks[0]),
            Source::Breakpoint | Source::Watchpoint | Source::Uprobe => self.has_symbols(),
            _ => Ok(()),
        }
    }

    fn opens(&self, events: &str, request: Request) -> Result<(), Refusal> {
        self.survey.open(events, request).map(drop)
    }

    fn has_source(&self, source: Source) -> Result<(), Refusal> {
        let (machine, plain) = (self.machine, Request::default);
        let has_pmu = || machine.core_pmus().first().map(drop).ok_or_else(|| machine.why_no_pmu());
        let made_by = |vendor, cause| match machine.cpu.vendor == vendor {
            true => has_pmu(),
            false => Err(Refusal::new(cause, "use one")),
        };
        match source {
            Source::Timer | Source::SwitchRecords => self.opens("cpu-clock:u", plain()),
            Source::PageFaults => self.opens("page-faults:u", plain()),
            Source::Counter => has_pmu().and_then(|()| self.opens("cycles:u", plain())),
            Source::Pebs => made_by(Vendor::Intel, "only Intel CPUs have PEBS")
                .and_then(|()| self.opens("cycles:up", plain())),
            Source::IbsOp | Source::IbsFetch => made_by(Vendor::Amd, "only AMD CPUs have IBS")
                .and_then(|()| self.opens("cycles:p", plain())),
            Source::BranchRecords => {
                self.opens("", Request { branches: BranchFilter::ANY, all_user: true, ..plain() })
            }
            Source::LbrCallStacks => {
                self.opens("", Request { call_graph: Some(CallGraph::Lbr), ..plain() })
            }
            Source::SoftwarePmu => self.survey.software_pmu().map(drop),
            Source::Breakpoint => self.opens(&format!("mem:{CALLEE}:x:u"), plain()),
            Source::Watchpoint => {
                self.survey.breakpoints()?;
                self.opens(&format!("mem:{VARIABLE}:w:u"), plain())
            }
            Source::Uprobe => self.opens("", calls(CallSource::Uprobe)),
            Source::Tracepoint => self.opens("syscalls:sys_enter_nanosleep", plain()),
        }
    }

    /// Only what the planner foresees makes one use of PEBS unavailable. The kernel is not asked.
    fn has_pebs_for(&self, check: Check) -> Result<(), Refusal> {
        let plan = |events, request| self.survey.plan(events, request);
        let has_whole_records = || {
            let request = Request { fields: SampleType::ADDR, ..Request::default() };
            lacks_finding(plan("cycles:up", request)?, Kind::ImpreciseEvent)
        };
        match check {
            Check::Registers => {
                plan("instructions:upp", Request::default()).and(has_whole_records())
            }
            Check::Arguments => plan("", calls(CallSource::Pebs)).and(has_whole_records()),
            Check::Address => {
                let wanted = MemoryEvents { operation: None, least_latency: Some(3) };
                let request =
                    Request { preset: Some(Preset::Memory(wanted)), ..Request::default() };
                plan("", request).and(has_whole_records())
            }
            Check::LargeBuffer => {
                let rate = Some(Rate::Period(LARGE_PEBS_PERIOD));
                match plan("instructions:upp", Request { rate, ..Request::default() })?.large_pebs {
                    Some(off @ LargePebs::Off(_)) => Err(Refusal::new(
                        format!("large PEBS is {off}"),
                        "use a bare-metal machine from Skylake on",
                    )),
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }

    fn has_symbols(&self) -> Result<(), Refusal> {
        match workload::lacks_symbols(self.program) {
            true => {
                Err(Refusal::new("this skidless has no symbols", "use one that is not stripped"))
            }
            false => Ok(()),
        }
    }
}

fn calls(source: CallSource) -> Request {
    let wanted = Calls { functions: vec![CALLEE.into()], source: Some(source) };
    Request { preset: Some(Preset::Calls(wanted)), ..Request::default() }
}

fn lacks_finding(plan: Plan, kind: Kind) -> Result<(), Refusal> {
    let found = plan.findings.into_iter().find(|finding| finding.kind == kind);
    found.map_or(Ok(()), |it| Err(Refusal::new(it.message, it.remedy.unwrap_or_default())))
}
