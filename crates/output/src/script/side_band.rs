//! Records other than samples, in perf's words.

use skidless_binary::Position;
use skidless_engine::{BinaryKind, Profile};
use skidless_perfdata::{FileIdentity, Misc, Mmap, Record, RecordType, SideBand, Task, Words};

use super::numbers::{Append, c_hex, hex_bytes};
use crate::escape::bytes_for_terminal as escaped;

/// The thread that a record is about, if it names one itself.
pub(super) fn subject(body: &SideBand<'_>) -> Option<(i32, i32)> {
    match *body {
        SideBand::Mmap(Mmap { pid, tid, .. })
        | SideBand::Comm { pid, tid, .. }
        | SideBand::Fork(Task { pid, tid, .. })
        | SideBand::Exit(Task { pid, tid, .. })
        | SideBand::Namespaces { pid, tid, .. } => Some((pid, tid)),
        _ => None,
    }
}

pub(super) fn record_name(kind: RecordType) -> String {
    format!("PERF_RECORD_{}", kind.name().unwrap_or("UNKNOWN"))
}

/// The record's name and fields, to the end of its last line.
pub(super) fn append(
    record: Record<'_>,
    body: &SideBand<'_>,
    profile: Option<&Profile>,
    out: &mut Vec<u8>,
) {
    out.text(&record_name(record.kind()));
    out.text(&fields(body, record.misc(), profile));
    out.push(b'\n');
}

fn fields(body: &SideBand<'_>, misc: Misc, profile: Option<&Profile>) -> String {
    match *body {
        SideBand::Mmap(mmap) => mapping(&mmap, misc),
        SideBand::Comm { pid, tid, name } => {
            let exec = if misc.has(Misc::COMM_EXEC) { " exec" } else { "" };
            format!("{exec}: {}:{pid}/{tid}", escaped(name))
        }
        SideBand::Fork(task) | SideBand::Exit(task) => {
            format!("({}:{}):({}:{})", task.pid, task.tid, task.parent_pid, task.parent_tid)
        }
        SideBand::Lost { count, .. } | SideBand::LostSamples { count } => format!(" lost {count}"),
        SideBand::Throttle { id, stream_id, .. } | SideBand::Unthrottle { id, stream_id, .. } => {
            format!(" id: {id} stream id: {stream_id}")
        }
        SideBand::Read { pid, tid, values } => {
            format!(": {pid}/{tid} {:?}", values.iter().collect::<Vec<_>>())
        }
        SideBand::Aux { offset, size, flags } => {
            format!(" offset: {} size: {} flags: {}", c_hex(offset), c_hex(size), c_hex(flags))
        }
        SideBand::ItraceStart { pid, tid } => format!(" pid: {pid} tid: {tid}"),
        SideBand::Switch => format!(" {:11}", direction(misc)),
        SideBand::SwitchCpuWide { pid, tid } => {
            let other = if misc.has(Misc::SWITCH_OUT) { "next" } else { "prev" };
            format!(" {:11}  {other} pid/tid: {pid:5}/{tid:<5}", direction(misc))
        }
        SideBand::Namespaces { pid, tid, links } => format!(" {pid}/{tid} - {}", namespaces(links)),
        SideBand::Ksymbol { address, len, kind, flags, name } => {
            format!(
                " addr {address:x} len {len} type {kind} flags {flags:#x} name {}",
                escaped(name)
            )
        }
        SideBand::BpfEvent { kind, flags, id, .. } => {
            format!(" type {kind}, flags {flags}, id {id}")
        }
        SideBand::Cgroup { id, path } => format!(" cgroup: {id} {}", escaped(path)),
        SideBand::TextPoke { address, old, new } => text_poke(address, old, new, profile),
        SideBand::AuxOutputHwId { id } => format!(" hw_id: {}", c_hex(id)),
        SideBand::DeferredCallchain { cookie, chain } => {
            let entries: String = chain.iter().map(|address| format!(" {address:#x}")).collect();
            format!(" cookie {cookie:#x}:{entries}")
        }
        SideBand::Unknown { .. } => String::new(),
    }
}

fn direction(misc: Misc) -> &'static str {
    match (misc.has(Misc::SWITCH_OUT), misc.has(Misc::SWITCH_PREEMPTED)) {
        (false, _) => "IN",
        (true, false) => "OUT",
        (true, true) => "OUT preempt",
    }
}

fn mapping(mmap: &Mmap<'_>, misc: Misc) -> String {
    const SHARED: u32 = 1;
    let allows =
        |(bit, letter): (u32, char)| if mmap.protection >> bit & 1 != 0 { letter } else { '-' };
    let mut access: String = (0..).zip(['r', 'w', 'x']).map(allows).collect();
    access.push(if mmap.flags & SHARED != 0 { 's' } else { 'p' });
    let file = match mmap.identity {
        FileIdentity::PathOnly => {
            access = if misc.has(Misc::MMAP_DATA) { "r" } else { "x" }.into();
            String::new()
        }
        FileIdentity::Inode { major, minor, inode, generation } => {
            format!(" {major:02x}:{minor:02x} {inode} {generation}")
        }
        FileIdentity::BuildId(id) => format!(" <{}>", hex_bytes(id, "")),
    };
    let Mmap { pid, tid, path, .. } = *mmap;
    let [start, len, offset] = [mmap.start, mmap.len, mmap.file_offset].map(c_hex);
    format!(" {pid}/{tid}: [{start}({len}) @ {offset}{file}]: {access} {}", escaped(path))
}

fn namespaces(links: Words<'_>) -> String {
    const NAMES: [&str; 7] = ["net", "uts", "ipc", "pid", "user", "mnt", "cgroup"];
    let entry = |index: usize| {
        let [device, inode] = [0, 1].map(|half| links.get(2 * index + half).unwrap_or(0));
        format!("{index}/{}: {device}/{}", NAMES.get(index).unwrap_or(&"UNKNOWN"), c_hex(inode))
    };
    let entries: Vec<String> = (0..links.len() / 2).map(entry).collect();
    let lines: Vec<String> = entries.chunks(4).map(|line| line.join(", ")).collect();
    format!("nr_namespaces: {}\n\t\t[{}]", entries.len(), lines.join(", \n\t\t "))
}

fn text_poke(address: u64, old: &[u8], new: &[u8], profile: Option<&Profile>) -> String {
    let place = profile.and_then(|profile| kernel_symbol(profile, address)).unwrap_or_default();
    let mut text = format!(" {address:x} {place} old len {} new len {}", old.len(), new.len());
    for (age, bytes) in [("Old", old), ("New", new)] {
        text.extend(
            bytes.chunks(16).map(|line| format!("\n{age:>15} bytes: {}", hex_bytes(line, " "))),
        );
    }
    text
}

fn kernel_symbol(profile: &Profile, address: u64) -> Option<String> {
    let binaries = &profile.binaries;
    let (kernel, _) =
        binaries.iter().find(|it| matches!(it.1.kind(), BinaryKind::Kernel { .. }))?;
    let symbol = binaries.symbol_at(kernel, Position(address))?;
    let offset = address.wrapping_sub(binaries.symbol_start(kernel, symbol).0);
    Some(format!("{}+{offset:#x}", escaped(binaries.symbol_name(kernel, symbol).as_bytes())))
}
