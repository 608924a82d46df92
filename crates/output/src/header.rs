//! What a recording says about its machine and its run, under perf's labels.

use std::fmt::Display;
use std::io::{self, Write};

use skidless_engine::{Input, Profile};
use skidless_perfdata::topology::{Cpu, CpuCache, MemoryNode, Topology};
use skidless_perfdata::{Event, Features};

use crate::document::{Block, Document, Table};
use crate::escape;

/// `with_topology` adds the CPUs, memory nodes and caches, as far as they were recorded.
pub fn write(input: &Input, with_topology: bool, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# ========")?;
    for (label, value) in facts(input) {
        writeln!(out, "# {label} : {}", escape::for_terminal(&value))?;
    }
    if with_topology {
        for line in topology(input.metadata.features.topology()) {
            writeln!(out, "# {}", escape::for_terminal(&line))?;
        }
    }
    writeln!(out, "# ========\n#")
}

fn topology(Topology { sockets, dies, threads, cpus, nodes, caches }: Topology) -> Vec<String> {
    let mut lines = Vec::new();
    for (label, sets) in [("sockets", sockets), ("dies", dies), ("threads", threads)] {
        lines.extend(sets.iter().map(|cpus| format!("sibling {label:7} : {cpus}")));
    }
    for (number, Cpu { core, die, socket }) in cpus.into_iter().enumerate() {
        let die = die.map_or(String::new(), |die| format!("Die ID {die}, "));
        lines.push(format!("CPU {number}: Core ID {core}, {die}Socket ID {socket}"));
    }
    for MemoryNode { number, total_kib, free_kib, cpus } in nodes {
        lines.push(format!("node{number} meminfo  : total = {total_kib} kB, free = {free_kib} kB"));
        lines.push(format!("node{number} cpu list : {cpus}"));
    }
    lines.extend((!caches.is_empty()).then(|| "CPU cache info:".into()));
    for CpuCache { level, kind, size, cpus } in caches {
        lines.push(format!(" L{level} {kind:15} {size:>8} [{cpus}]"));
    }
    lines
}

/// The same facts, for the browser and the page.
pub fn document(profile: &Profile) -> Document<'static> {
    let mut document = Document::default();
    for input in &profile.inputs {
        document.heading(input.path.display().to_string(), []);
        document.push(Block::Facts(Table::of_facts(facts(input))));
    }
    document
}

fn facts(input: &Input) -> impl Iterator<Item = (&'static str, String)> {
    let events = input.metadata.events.list().iter().map(|event| ("event", Some(described(event))));
    let lines = machine(&input.metadata.features).into_iter().chain(events).chain(run(input));
    lines.filter_map(|(label, value)| Some((label, value?)))
}

type Line = (&'static str, Option<String>);

fn joined<T: Display>(items: impl Iterator<Item = T>, separator: &str) -> Option<String> {
    Some(items.map(|item| item.to_string()).collect::<Vec<_>>().join(separator))
        .filter(|it| !it.is_empty())
}

fn assignments(pairs: &[(impl Display, impl Display)]) -> Option<String> {
    joined(pairs.iter().map(|(name, value)| format!("{name} = {value}")), ", ")
}

fn machine(features: &Features) -> [Line; 10] {
    [
        ("hostname", features.hostname.clone()),
        ("os release", features.os_release.clone()),
        ("perf version", features.version.clone()),
        ("arch", features.arch.clone()),
        ("nrcpus online", features.cpu_count.map(|cpus| cpus.online.to_string())),
        ("nrcpus avail", features.cpu_count.map(|cpus| cpus.available.to_string())),
        ("cpudesc", features.cpu_description.clone()),
        ("cpuid", features.cpu_id.clone()),
        ("total memory", features.total_memory_kib.map(|size| format!("{size} kB"))),
        ("cmdline", joined(features.command_line.iter(), " ")),
    ]
}

fn described(event: &Event) -> String {
    let name = event.name.clone().unwrap_or_else(|| skidless_pmu::name_of(&event.attr));
    let ids = joined(event.ids.iter(), ", ").unwrap_or_default();
    let attr = assignments(&skidless_pmu::describe(&event.attr)).unwrap_or_default();
    format!("name = {name}, id = {{ {ids} }}, {attr}")
}

fn run(input: &Input) -> [Line; 9] {
    let (features, span) = (&input.metadata.features, input.health.time_span);
    let seconds =
        |time: u64| format!("{}.{:06}", time / 1_000_000_000, time % 1_000_000_000 / 1000);
    let pmus = features.pmu_types.iter().map(|(number, name)| format!("{name} = {number}"));
    let caps = features
        .pmu_caps
        .iter()
        .filter_map(|(pmu, caps)| Some(format!("{pmu}: {}", assignments(caps)?)));
    let groups =
        features.groups.iter().map(|it| format!("{} events from number {}", it.members, it.leader));
    [
        ("pmu mappings", joined(pmus, ", ")),
        ("cpu pmu capabilities", assignments(&features.cpu_pmu_caps)),
        ("pmu capabilities", joined(caps, "; ")),
        ("hybrid cpu system", assignments(&features.hybrid_topology)),
        ("groups", joined(groups, "; ")),
        ("compressed", features.compression.map(|it| format!("Zstd, level = {}", it.level))),
        ("time of first sample", span.map(|(first, _)| seconds(first))),
        ("time of last sample", span.map(|(_, last)| seconds(last))),
        (
            "sample duration",
            span.map(|(first, last)| format!("{:.3} ms", (last - first) as f64 / 1e6)),
        ),
    ]
}
