//! Machines, described as the files that their kernels show.

use std::fs;

use skidless_perfdata::{Attr, EventType};
use skidless_pmu::{Catalogue, Machine, Plan, Refusal, Request, parse_events, plan_sampling};

pub type Kernel = (u32, u32);
pub const OLD: Kernel = (5, 15);
pub const NEW: Kernel = (6, 17);

pub const IBS_OP: EventType = EventType(11);
pub const ATOM: u32 = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Model {
    Skylake,
    SapphireRapids,
    AlderLake,
    Zen2,
    Zen3,
    Zen4,
    Zen5,
    Arm,
    Virtual,
}

use Model::*;

pub const ALL: [Model; 9] =
    [Skylake, SapphireRapids, AlderLake, Zen2, Zen3, Zen4, Zen5, Arm, Virtual];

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

    fn intel(&self, pmu: &str, model: u32, core: &str) {
        self.x86("GenuineIntel", 6, model, "pebs");
        self.pmu(
            pmu,
            "type=4 format/event=config:0-7 format/umask=config:8-15 format/inv=config:23",
        );
        self.pmu(pmu, "format/cmask=config:24-31 format/ldlat=config1:0-15 caps/max_precise=3");
        self.pmu(pmu, &format!("caps/branches=32 caps/pmu_name={core} events/mem-loads=event=0xcd,umask=0x1,ldlat=3"));
        self.pmu(pmu, "events/mem-stores=event=0xd0,umask=0x82");
        if core != "skylake" {
            self.pmu(pmu, "events/mem-loads-aux=event=0x03,umask=0x82");
        }
    }

    fn amd(&self, zen: u32, family: u32, model: u32, kernel: Kernel) {
        self.x86("AuthenticAMD", family, model, "ibs bpext");
        self.pmu(
            "cpu",
            "type=4 format/event=config:0-7,32-35 format/umask=config:8-15 caps/max_precise=0",
        );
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
    root.pmu("power", "type=20 cpumask=0 format/event=config:0-7 events/energy-pkg=event=2");
    root.pmu("power", "events/energy-pkg.scale=2.5e-10 events/energy-pkg.unit=Joules");
    match model {
        Skylake => root.intel("cpu", 85, "skylake"),
        SapphireRapids => root.intel("cpu", 143, "sapphire_rapids"),
        AlderLake => {
            ["cpu_core", "cpu_atom"]
                .into_iter()
                .for_each(|pmu| root.intel(pmu, 151, "alderlake_hybrid"));
            fs::remove_file(
                root.0.path().join("sys/bus/event_source/devices/cpu_atom/events/mem-loads-aux"),
            )
            .unwrap();
            root.pmu("cpu_core", "cpus=0-3");
            root.pmu("cpu_atom", "type=10 cpus=4-7 events/mem-loads=event=0xd0,umask=0x5,ldlat=3");
        }
        Zen2 => root.amd(2, 0x17, 0x31, kernel),
        Zen3 => root.amd(3, 0x19, 0x01, kernel),
        Zen4 => root.amd(4, 0x19, 0x11, kernel),
        Zen5 => root.amd(5, 0x1a, 0x02, kernel),
        Arm => {
            root.put("proc/cpuinfo", "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd0c");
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
    Machine { privileged: false, ..machine }
}

/// One tracepoint and one vendor's event.
pub struct Names;

impl Catalogue for Names {
    fn tracepoints(&self, pattern: &str) -> Result<Vec<(String, u64)>, Refusal> {
        let name = "sched:sched_switch";
        Ok(Vec::from_iter(
            skidless_pmu::matches_glob(pattern, name).then(|| (name.to_owned(), 316)),
        ))
    }

    fn vendor_event(&self, name: &str) -> Result<Option<Attr>, Refusal> {
        let attr = Attr { kind: EventType::RAW, config: 0x20c4, ..Attr::default() };
        Ok((name == "BR_INST_RETIRED.NEAR_TAKEN").then_some(attr))
    }
}

pub fn events(text: &str) -> Request {
    let events = if text.is_empty() { Vec::new() } else { parse_events(text).unwrap() };
    Request { events, ..Request::default() }
}

/// Without the side-band event.
#[track_caller]
pub fn plan(machine: &Machine, request: Request) -> Plan {
    let mut plan = plan_sampling(&request, machine, &Names).unwrap();
    assert!(plan.events.pop().unwrap().is_side_band);
    plan
}

#[track_caller]
pub fn attr(machine: &Machine, request: Request) -> Attr {
    plan(machine, request).events[0].attr
}

#[track_caller]
pub fn assert_refused(machine: &Machine, request: Request, phrase: &str) {
    let message = plan_sampling(&request, machine, &Names).unwrap_err().to_string();
    assert!(message.contains(phrase), "no {phrase:?} in {message:?}");
}

pub fn has_finding(plan: &Plan, kind: &str) -> bool {
    plan.findings.iter().any(|finding| finding.kind.to_string() == kind)
}
