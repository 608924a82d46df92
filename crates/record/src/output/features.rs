//! What a recording's header says about the machine and the run.

use std::fs;

use skidless_perfdata::{ClockData, CpuCount, Features, Group};
use skidless_pmu::{Machine, Plan, Pmu, parse_cpu_list};

use crate::Options;
use crate::system::process::read_clock;

const NUMA_TOPOLOGY: u8 = 14;

pub(crate) fn describe_run(machine: &Machine, plan: &Plan, options: &Options) -> Features {
    let uname = rustix::system::uname();
    let text = |text: &std::ffi::CStr| Some(text.to_string_lossy().into_owned());
    let caps = |pmu: &Pmu| Vec::from_iter(pmu.caps.clone());
    let others = machine.pmus.iter().filter(|pmu| pmu.name != "cpu" && !pmu.caps.is_empty());
    let clock =
        plan.clock().and_then(|id| Some((id, read_clock(id)?, read_clock(libc::CLOCK_REALTIME)?)));
    let memory = rustix::system::sysinfo();
    Features {
        hostname: text(uname.nodename()),
        os_release: text(uname.release()),
        arch: text(uname.machine()),
        version: Some(concat!("skidless ", env!("CARGO_PKG_VERSION")).to_owned()),
        cpu_count: Some(cpu_count(machine)),
        cpu_description: machine.cpu.name.clone(),
        cpu_id: machine.cpu.id.clone(),
        total_memory_kib: Some((memory.totalram * u64::from(memory.mem_unit)) >> 10),
        command_line: std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect(),
        pmu_types: machine.pmus.iter().map(|pmu| (pmu.kind.0, pmu.name.clone())).collect(),
        groups: groups(plan),
        clock_resolution: clock.map(|(_, [_, resolution], _)| resolution),
        clock_data: clock.map(|(id, [clock_time, _], [wall_time, _])| ClockData {
            clock_id: id as u32,
            wall_time,
            clock_time,
        }),
        directory_version: options.threads.map(|_| 1),
        cpu_pmu_caps: machine.pmu("cpu").map(caps).unwrap_or_default(),
        pmu_caps: others.map(|pmu| (pmu.name.clone(), caps(pmu))).collect(),
        hybrid_topology: hybrid_topology(machine),
        opaque: numa_topology().map(|nodes| (NUMA_TOPOLOGY, nodes)).into_iter().collect(),
        ..Features::default()
    }
}

fn system_list(name: &str) -> Option<Vec<u32>> {
    parse_cpu_list(fs::read_to_string(format!("/sys/devices/system/{name}")).ok()?.trim())
}

fn cpu_count(machine: &Machine) -> CpuCount {
    let present = system_list("cpu/present").unwrap_or_else(|| machine.online_cpus.clone());
    CpuCount {
        available: present.last().map_or(1, |last| last + 1),
        online: machine.online_cpus.len() as u32,
    }
}

fn groups(plan: &Plan) -> Vec<Group> {
    let (mut groups, mut leader) = (Vec::new(), 0);
    for members in plan.events.chunk_by(|_, next| next.is_member).map(|group| group.len() as u32) {
        if members > 1 {
            groups.push(Group { name: "{anon_group}".to_owned(), leader, members });
        }
        leader += members;
    }
    groups
}

fn hybrid_topology(machine: &Machine) -> Vec<(String, String)> {
    let list = |pmu: &Pmu| Vec::from_iter(pmu.cpus.iter().flatten().map(u32::to_string)).join(",");
    match machine.core_pmus() {
        cores if cores.len() > 1 => cores.iter().map(|pmu| (pmu.name.clone(), list(pmu))).collect(),
        _ => Vec::new(),
    }
}

/// Each node's number, total and free memory, and CPUs. `perf c2c` cannot do without it.
fn numa_topology() -> Option<Vec<u8>> {
    let nodes = system_list("node/online")?;
    let mut out = (nodes.len() as u32).to_le_bytes().to_vec();
    for node in nodes {
        let read =
            |file| fs::read_to_string(format!("/sys/devices/system/node/node{node}/{file}")).ok();
        let (memory, cpus) = (read("meminfo")?, read("cpulist")?);
        out.extend(node.to_le_bytes());
        for key in ["MemTotal:", "MemFree:"] {
            let kib: u64 = memory.split_once(key)?.1.split_whitespace().next()?.parse().ok()?;
            out.extend(kib.to_le_bytes());
        }
        out.extend((cpus.trim().len() as u32 + 1).to_le_bytes());
        out.extend(cpus.trim().bytes().chain([0]));
    }
    Some(out)
}
