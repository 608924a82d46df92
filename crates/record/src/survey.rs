//! What this machine can sample. Each answer comes from planning a request and opening its events.

use skidless_findings::Kind;
use skidless_perfdata::{BranchFilter, SampleType};
use skidless_pmu::{
    CallGraph, Catalogue, Machine, NamedEvent, Plan, PlannedEvent, PmuChoice, Refusal, Request,
    Vendor,
};
use skidless_pmu::{named_events, parse_events, plan_counting, plan_sampling};

use crate::attach::Opener;
use crate::{SystemCatalogue, Target};

pub struct Ability {
    pub name: &'static str,
    /// How it is done here, or why it cannot be.
    pub answer: Result<String, Refusal>,
}

pub struct Survey<'a> {
    machine: &'a Machine,
    catalogue: SystemCatalogue,
}

/// Something to set a watchpoint on.
static WATCHED: u64 = 0;

fn with_events(events: &str, request: Request) -> Result<Request, Refusal> {
    let events = if events.is_empty() { Vec::new() } else { parse_events(events)? };
    Ok(Request { events, ..request })
}

impl<'a> Survey<'a> {
    pub fn new(machine: &'a Machine) -> Self {
        Self { machine, catalogue: SystemCatalogue::default() }
    }

    /// Events are opened on our own thread and never started.
    fn opener(&self) -> Opener<'a> {
        Opener {
            machine: self.machine,
            target: &Target::Command,
            workload: Some(0),
            for_each_cpu: false,
            listings: 0,
            cgroups: &[],
        }
    }

    /// The first plan for `events`, or for the default ones if that is empty. Nothing is opened.
    pub fn plan(&self, events: &str, request: Request) -> Result<Plan, Refusal> {
        plan_sampling(&with_events(events, request)?, self.machine, &self.catalogue)
    }

    /// The plan that the kernel accepts, after any fall-backs.
    pub fn open(&self, events: &str, request: Request) -> Result<Plan, Refusal> {
        let plan = |request: &Request| plan_sampling(request, self.machine, &self.catalogue);
        self.opener().open_plan(&mut with_events(events, request)?, plan).map(|(plan, _)| plan)
    }

    /// Tries `events`, and answers with the flags that would record them.
    fn offer(&self, flags: &str, events: &str, request: Request) -> Result<String, Refusal> {
        self.open(events, request).map(|_| flags.to_owned())
    }

    fn offer_event(&self, events: &str) -> Result<String, Refusal> {
        self.offer(&format!("-e {events}"), events, Request::default())
    }

    pub fn abilities(&self) -> Vec<Ability> {
        let (machine, plain) = (self.machine, Request::default);
        let has_pmu =
            || if machine.core_pmus().is_empty() { Err(machine.why_no_pmu()) } else { Ok(()) };
        let branches = Request { branches: BranchFilter::ANY, ..plain() };
        let lbr_stacks = Request { call_graph: Some(CallGraph::Lbr), ..plain() };
        let dwarf = Request { call_graph: Some(CallGraph::Dwarf(8192)), ..plain() };
        let ability = |name, answer| Ability { name, answer };
        vec![
            ability(
                "default event",
                self.open("", plain()).map(|plan| plan.choice.unwrap_or_default()),
            ),
            ability("timer", self.offer_event("cpu-clock")),
            ability("hardware counters", has_pmu().and_then(|()| self.offer_event("cycles"))),
            ability("precise samples", has_pmu().and_then(|()| self.offer_event("cycles:p"))),
            ability("memory accesses", has_pmu().and_then(|()| self.memory())),
            ability("branch records", self.offer("-b", "", branches)),
            ability("software PMU", self.software_pmu()),
            ability("call stacks", self.offer("-g, or --call-graph dwarf", "cpu-clock", dwarf)),
            ability("LBR call stacks", self.offer("--call-graph lbr", "", lbr_stacks)),
            ability("breakpoints", self.breakpoints()),
            ability("tracepoints", self.offer_event("sched:sched_switch")),
            ability("the kernel", self.kernel()),
            ability("all CPUs", machine.permits(0).map(|()| "-a".to_owned())),
            ability(
                "vendor event names",
                self.catalogue
                    .vendor_events()
                    .map(|events| format!("{} from libpfm4", events.len())),
            ),
            ability("exact count of losses", self.exact_loss()),
        ]
    }

    fn memory(&self) -> Result<String, Refusal> {
        let event = match self.machine.cpu.vendor {
            Vendor::Amd => "ibs_op//",
            Vendor::Intel => "mem-loads:p",
            _ => {
                return Err(Refusal::new(
                    "skidless samples them only with PEBS and IBS",
                    "sample page faults with -e faults -d",
                ));
            }
        };
        let fields = SampleType::ADDR | SampleType::DATA_SRC | SampleType::WEIGHT;
        self.offer(&format!("-e {event} -d -W"), event, Request { fields, ..Request::default() })
    }

    pub fn breakpoints(&self) -> Result<String, Refusal> {
        let watchpoint = format!("mem:{:#x}/8:w", (&raw const WATCHED).addr());
        self.offer("-e mem:ADDRESS[/LENGTH][:rwx]", &watchpoint, Request::default())
    }

    pub fn software_pmu(&self) -> Result<String, Refusal> {
        self.open("", Request { pmu: PmuChoice::Software, ..Request::default() })?;
        crate::software::check_system()?;
        Ok("-b, mem, c2c and values without the hardware, or with --pmu software".to_owned())
    }

    fn kernel(&self) -> Result<String, Refusal> {
        self.open("cpu-clock:k", Request::default())?;
        skidless_binary::running::kernel_text().map(|_| "with its symbols".to_owned()).ok_or_else(
            || {
                Refusal::new(
                    "it can be sampled, but hides its symbols",
                    "run `sudo sysctl kernel.kptr_restrict=0`",
                )
            },
        )
    }

    fn exact_loss(&self) -> Result<String, Refusal> {
        let plan = self.open("cpu-clock", Request::default())?;
        match plan.findings.into_iter().find(|finding| finding.kind == Kind::InexactLoss) {
            Some(finding) => Err(Refusal::new(finding.message, finding.remedy.unwrap_or_default())),
            None => Ok("also at the end of a run".to_owned()),
        }
    }

    /// Every event that can be named here, and why whole kinds of them are missing.
    pub fn events(&self) -> (Vec<NamedEvent>, Vec<Refusal>) {
        let (mut events, mut missing) = (named_events(self.machine), Vec::new());
        events.retain(|event| {
            !["hardware", "cache"].contains(&event.kind) || self.is_countable(&event.name)
        });
        let description = "a watchpoint, or with x a breakpoint".to_owned();
        events.push(NamedEvent {
            name: "mem:ADDRESS[/LENGTH][:rwx]".to_owned(),
            kind: "breakpoint",
            description,
        });
        let vendors = match self.machine.core_pmus().is_empty() {
            true => Err(self.machine.why_no_pmu().of("no hardware events")),
            false => self.catalogue.vendor_events(),
        };
        let tracepoint =
            |(name, _)| NamedEvent { name, kind: "tracepoint", description: String::new() };
        let tracepoints = self.catalogue.tracepoints("*:*").map_err(|why| why.of("no tracepoints"));
        for kind in [vendors, tracepoints.map(|found| found.into_iter().map(tracepoint).collect())]
        {
            match kind {
                Ok(found) => events.extend(found),
                Err(why) => missing.push(why),
            }
        }
        (events, missing)
    }

    /// Only the kernel knows which generic events a CPU has.
    fn is_countable(&self, name: &str) -> bool {
        let request = |events| Request { events, ..Request::default() };
        let plan = parse_events(name)
            .and_then(|events| plan_counting(&request(events), self.machine, &self.catalogue));
        let opens =
            |event: &PlannedEvent| self.opener().attach(std::slice::from_ref(event), &[]).is_ok();
        plan.is_ok_and(|plan| plan.events.iter().any(opens))
    }
}
