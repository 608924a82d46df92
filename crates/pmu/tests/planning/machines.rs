//! Machines, described as the files that their kernels show.

use std::fs;

use skidless_perfdata::{Attr, EventType};
use skidless_pmu::{
    Calls, Catalogue, Machine, MemoryEvents, Plan, PmuChoice, Preset, Refusal, Request,
};
use skidless_pmu::{parse_events, plan_sampling};

pub type Kernel = (u32, u32);
pub const OLD: Kernel = (5, 15);
pub const NEW: Kernel = (6, 17);

pub const IBS_OP: EventType = EventType(11);
pub const ATOM: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Skylake,
    /// Before any hardware event has been opened since boot.
    FreshSkylake,
    IceLake,
    SapphireRapids,
    AlderLake,
    /// A model without small cores.
    LargeAlderLake,
    PantherLake,
    /// A model that is yet to come.
    FutureIntel,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
    Arm,
    /// A guest without a PMU.
    Virtual,
    /// A guest with counters, but neither PEBS nor LBR.
    BasicGuest,
    /// An Ice Lake guest of KVM, with basic PEBS records.
    PebsGuest,
}

use Model::*;

pub const ALL: [Model; 16] = [
    Skylake,
    FreshSkylake,
    IceLake,
    SapphireRapids,
    AlderLake,
    LargeAlderLake,
    PantherLake,
    FutureIntel,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
    Arm,
    Virtual,
    BasicGuest,
    PebsGuest,
];

/// Every x86 core lists generic events as aliases.
const GENERIC_ALIASES: &str = "events/instructions=event=0xc0 events/branch-misses=event=0xc5";

struct Root(tempfile::TempDir);

impl Root {
    fn put(&self, path: &str, text: &str) {
        let path = self.0.path().join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, format!("{text}\n")).unwrap();
    }

    /// `files` is a list of `PATH=TEXT`.
    fn pmu(&self, name: &str, files: &str) {
        for (path, text) in files.split_whitespace().filter_map(|file| file.split_once('=')) {
            self.put(&format!("sys/bus/event_source/devices/{name}/{path}"), text);
        }
    }

    fn x86(&self, vendor: &str, family: u32, model: u32, flags: &str) {
        let entry = format!(
            "vendor_id\t: {vendor}\ncpu family\t: {family}\nmodel\t\t: {model}\nflags\t\t: fpu {flags}"
        );
        self.put("proc/cpuinfo", &format!("processor\t: 0\n{entry}\n\nprocessor\t: 1"));
    }

    /// A core's counters alone.
    fn counters(&self, pmu: &str, core: &str) {
        self.pmu(pmu, "type=4 format/event=config:0-7 format/umask=config:8-15");
        self.pmu(pmu, "format/inv=config:23 format/cmask=config:24-31 format/ldlat=config1:0-15");
        self.pmu(pmu, &format!("caps/max_precise=0 caps/pmu_name={core}"));
        self.pmu(pmu, &format!("events/cpu-cycles=event=0x3c {GENERIC_ALIASES}"));
    }

    fn pebs(&self, pmu: &str, core: &str) {
        self.counters(pmu, core);
        self.pmu(pmu, "caps/max_precise=3 events/mem-loads=event=0xcd,umask=0x1,ldlat=3");
        self.pmu(pmu, match (pmu, core) {
            ("cpu_atom", _) => "type=10 events/mem-loads=event=0xd0,umask=0x5,ldlat=3 events/mem-stores=event=0xd0,umask=0x6",
            (_, "skylake" | "icelake") => "events/mem-stores=event=0xd0,umask=0x82",
            _ => "events/mem-stores=event=0xcd,umask=0x2",
        });
        if pmu != "cpu_atom" && ["sapphire_rapids", "alderlake_hybrid"].contains(&core) {
            self.pmu(pmu, "events/mem-loads-aux=event=0x03,umask=0x82");
        }
    }

    /// `pmus` is a list of names, each with any files of its own.
    fn intel(&self, model: u32, core: &str, pmus: &[(&str, &str)]) {
        self.x86("GenuineIntel", 6, model, "pebs");
        for (pmu, files) in pmus {
            self.pebs(pmu, core);
            self.pmu(pmu, &format!("caps/branches=32 {files}"));
        }
        self.pmu("intel_pt", "type=9 format/tsc=config:10");
    }

    fn amd(&self, zen: u32, family: u32, model: u32, kernel: Kernel) {
        self.x86("AuthenticAMD", family, model, "ibs bpext");
        self.pmu(
            "cpu",
            "type=4 format/event=config:0-7,32-35 format/umask=config:8-15 caps/max_precise=0",
        );
        self.pmu("cpu", &format!("events/cpu-cycles=event=0x76 {GENERIC_ALIASES}"));
        self.pmu("ibs_op", "type=11 format/cnt_ctl=config:19");
        self.pmu("ibs_fetch", "type=10 format/rand_en=config:57");
        for (applies, pmu, files) in [
            (
                zen == 3 && kernel >= (5, 19) || zen >= 4 && kernel >= (6, 1),
                "cpu",
                "caps/branches=16",
            ),
            (zen >= 4 && kernel >= (5, 19), "ibs_op", "format/l3missonly=config:16"),
            (zen >= 5 && kernel >= (6, 15), "ibs_op", "format/ldlat=config1:0-11"),
            (kernel >= (6, 14), "ibs_op", "format/swfilt=config2:0"),
            (kernel >= (6, 14), "ibs_fetch", "format/swfilt=config2:0"),
        ] {
            self.pmu(pmu, if applies { files } else { "" });
        }
    }
}

/// As root sees it.
pub fn machine(model: Model, kernel: Kernel) -> Machine {
    let root = Root(tempfile::tempdir().unwrap());
    root.put("proc/sys/kernel/osrelease", &format!("{}.{}.0-generic", kernel.0, kernel.1));
    root.put("proc/sys/kernel/perf_event_paranoid", "2");
    root.put("proc/self/status", "Name:\tx\nCapEff:\t000001ffffffffff");
    root.put("sys/devices/system/cpu/online", "0-7");
    root.pmu("software", "type=1");
    root.pmu("uprobe", "type=7");
    root.pmu("power", "type=20 cpumask=0 format/event=config:0-7 events/energy-pkg=event=2");
    root.pmu("power", "events/energy-pkg.scale=2.5e-10 events/energy-pkg.unit=Joules");
    let (uniform, hybrid) = ([("cpu", "")], [("cpu_core", "cpus=0-3"), ("cpu_atom", "cpus=4-7")]);
    match model {
        Skylake => root.intel(85, "skylake", &uniform),
        FreshSkylake => root.intel(85, "skylake", &[("cpu", "caps/max_precise=0")]),
        IceLake => root.intel(106, "icelake", &uniform),
        SapphireRapids => root.intel(143, "sapphire_rapids", &uniform),
        AlderLake => root.intel(151, "alderlake_hybrid", &hybrid),
        LargeAlderLake => {
            root.intel(151, "alderlake_hybrid", &[("cpu_core", "cpus=0-7"), ("cpu_atom", "cpus=")])
        }
        PantherLake => root.intel(204, "pantherlake_hybrid", &hybrid),
        FutureIntel => root.intel(255, "generic_arch_v5+", &uniform),
        BasicGuest => {
            root.x86("GenuineIntel", 6, 106, "hypervisor");
            root.counters("cpu", "icelake");
        }
        PebsGuest => {
            root.x86("GenuineIntel", 6, 106, "pebs hypervisor");
            root.pebs("cpu", "icelake");
        }
        Zen2 => root.amd(2, 0x17, 0x31, kernel),
        Zen3 => root.amd(3, 0x19, 0x01, kernel),
        Zen4 => root.amd(4, 0x19, 0x11, kernel),
        Zen5 => root.amd(5, 0x1a, 0x02, kernel),
        Arm => {
            root.put("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c");
            root.pmu("arm_spe_0", "type=9 cpumask=0-7 format/jitter=config:16");
            root.pmu(
                "armv8_pmuv3_0",
                "type=8 cpus=0-7 format/event=config:0-15 events/l1d_cache=event=0x0004",
            );
        }
        Virtual => root.x86("AuthenticAMD", 0x19, 0x01, "hypervisor"),
    }
    Machine::read(root.0.path())
}

pub fn unprivileged(machine: Machine) -> Machine {
    Machine { privileged: false, is_admin: false, ..machine }
}

/// One tracepoint, two vendor's events, and whether uprobes can be set.
pub struct Names {
    pub has_uprobes: bool,
}

pub const NAMES: Names = Names { has_uprobes: false };

impl Catalogue for Names {
    fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>, Refusal> {
        let name = "sched:sched_switch";
        Ok(Vec::from_iter(
            skidless_pmu::matches_glob(pattern, name).then(|| (name.to_owned(), 316)),
        ))
    }

    fn vendor_event(&self, name: &str) -> Result<Vec<Attr>, Refusal> {
        let attr = |kind, config| Attr { kind: EventType(kind), config, ..Attr::default() };
        Ok(match name {
            "BR_INST_RETIRED.NEAR_TAKEN" => vec![attr(4, 0x20c4), attr(ATOM, 0xc0c4)],
            "TOPDOWN.SLOTS_P" => vec![attr(4, 0x01a4)],
            _ => Vec::new(),
        })
    }

    fn check_uprobes(&self) -> Result<(), Refusal> {
        self.has_uprobes.then_some(()).ok_or(Refusal::new("no tracefs", "mount it"))
    }
}

/// With `--pmu auto`, as on the command line.
pub fn preset(preset: Preset) -> Request {
    Request { preset: Some(preset), pmu: PmuChoice::Auto, ..Request::default() }
}

/// `mem record` and `c2c record`.
pub fn memory() -> Request {
    preset(Preset::Memory(MemoryEvents::default()))
}

/// `values record` for so many functions.
pub fn calls(functions: usize) -> Request {
    let functions = (0..functions).map(|number| format!("f{number}")).collect();
    preset(Preset::Calls(Calls { functions, source: None }))
}

pub fn events(text: &str) -> Request {
    let events = if text.is_empty() { Vec::new() } else { parse_events(text).unwrap() };
    Request { events, ..Request::default() }
}

/// Without the side-band event.
#[track_caller]
pub fn plan(machine: &Machine, request: Request) -> Plan {
    let mut plan = plan_sampling(&request, machine, &NAMES).unwrap();
    assert!(plan.events.pop().unwrap().is_side_band);
    plan
}

#[track_caller]
pub fn attr(machine: &Machine, request: Request) -> Attr {
    plan(machine, request).events[0].attr
}

#[track_caller]
pub fn assert_refused(machine: &Machine, request: Request, phrase: &str) {
    let message = plan_sampling(&request, machine, &NAMES).unwrap_err().to_string();
    assert!(message.contains(phrase), "no {phrase:?} in {message:?}");
}

pub fn has_finding(plan: &Plan, kind: &str) -> bool {
    plan.findings.iter().any(|finding| finding.kind.to_string() == kind)
}
