//! Records for what existed before the recording began. Their time is 0.

use std::ops::Range;

use std::fs;
use std::os::unix::ffi::OsStrExt;

use skidless_binary::{BuildIdCache, running};
use skidless_perfdata::{
    AttrFlags, BuildId, Event, FileIdentity, Misc, Mmap, SideBand, Task, Trailer,
};
use skidless_waits::{UNSAMPLED, UNSAMPLED_ADDRESS};

use crate::system::procfs::{is_runnable, status_number, threads_of};

const EXECUTABLE: u32 = libc::PROT_EXEC as u32;

/// Writes records as the side-band event would.
pub(crate) struct Synthesizer<'a> {
    pub event: &'a Event,
    pub out: &'a mut Vec<u8>,
}

impl Synthesizer<'_> {
    fn push(&mut self, record: SideBand<'_>, misc: Misc) {
        let trailer = Trailer { id: self.event.ids.first().copied(), ..Trailer::default() };
        record.encode(misc, &trailer, &self.event.attr, self.out);
    }

    /// The name of a command for the moment between its events' start and its own COMM record.
    pub fn command(&mut self, pid: i32) {
        let parent = std::process::id() as i32;
        let task = Task { pid, tid: pid, parent_pid: parent, parent_tid: parent, time: 0 };
        self.push(SideBand::Fork(task), Misc::FORK_SYNTHESIZED);
        self.push(SideBand::Comm { pid, tid: pid, name: b"perf-exec" }, Misc::default());
    }

    /// A switch that gives a thread its state, since it may have none of its own for long. Unlike the
    /// other records it has a `time`, which must be before any that the kernel writes.
    pub fn state(&mut self, task: (i32, i32), time: u64) {
        let Some(is_runnable) = is_runnable(task.1) else { return };
        let id = self.event.ids.first().copied();
        let trailer = Trailer { id, task: Some(task), time: Some(time), ..Trailer::default() };
        let misc = if is_runnable { Misc::default() } else { Misc::SWITCH_OUT };
        SideBand::Switch.encode(misc, &trailer, &self.event.attr, self.out);
    }

    /// Says again where a process has its vDSO.
    pub fn vdso(&mut self, pid: i32, Range { start, end }: Range<u64>, time: u64) {
        let line = format!("{start:x}-{end:x} r-xp 0 0:0 0 [vdso]");
        let id = self.event.ids.first().copied();
        let trailer =
            Trailer { id, task: Some((pid, pid)), time: Some(time), ..Trailer::default() };
        if let Some(mmap) = parse_mapping(pid, line.as_bytes()) {
            SideBand::Mmap(mmap).encode(Misc::USER, &trailer, &self.event.attr, self.out);
        }
    }

    /// The symbol that stands for time without a place.
    pub fn unsampled(&mut self) {
        const OUT_OF_LINE: u16 = 2;
        let (address, name) = (UNSAMPLED_ADDRESS, UNSAMPLED.as_bytes());
        self.push(
            SideBand::Ksymbol { address, len: 1, kind: OUT_OF_LINE, flags: 0, name },
            Misc::default(),
        );
    }

    /// Its threads and mappings. Nothing, if it has ended.
    pub fn process(&mut self, pid: i32) {
        let Some(parent) = status_number(pid, "PPid") else { return };
        for tid in threads_of(pid) {
            let Ok(name) = fs::read(format!("/proc/{pid}/task/{tid}/comm")) else { continue };
            let parent = if tid == pid { parent } else { pid };
            let task = Task { pid, tid, parent_pid: parent, parent_tid: parent, time: 0 };
            self.push(SideBand::Fork(task), Misc::FORK_SYNTHESIZED);
            let name = name.strip_suffix(b"\n").unwrap_or(&name);
            self.push(SideBand::Comm { pid, tid, name }, Misc::default());
        }
        // The first thread shows no mappings once it has ended, but the others still do.
        let read = |tid| fs::read(format!("/proc/{tid}/maps")).ok().filter(|maps| !maps.is_empty());
        let maps =
            read(pid).or_else(|| threads_of(pid).into_iter().find_map(read)).unwrap_or_default();
        let lines = maps.split(|&byte| byte == b'\n');
        let mut mappings = Vec::from_iter(lines.filter_map(|line| parse_mapping(pid, line)));
        restore_moved_code(&mut mappings);
        for mmap in mappings {
            if mmap.protection & EXECUTABLE != 0 {
                self.push(SideBand::Mmap(mmap), Misc::USER);
            } else if self.event.attr.flags.contains(AttrFlags::MMAP_DATA) {
                self.push(SideBand::Mmap(mmap), Misc::USER | Misc::MMAP_DATA);
            }
        }
    }

    /// The kernel and its modules, with their build ids. `None` if their addresses are hidden.
    pub fn kernel(&mut self, cache: Option<&BuildIdCache>) -> Option<Vec<BuildId>> {
        let text = cache.map_or_else(running::kernel_text, BuildIdCache::kernel_text)?;
        let name = format!("[kernel.kallsyms]{}", text.reference);
        self.kernel_mapping(text.start, text.end - text.start, text.start, name.as_bytes());
        let entry = |id, path: &[u8]| BuildId { in_kernel: true, id, path: path.to_vec() };
        let mut ids =
            Vec::from_iter(running::kernel_build_id().map(|id| entry(id, b"[kernel.kallsyms]")));
        for module in running::modules().into_iter().filter(|module| module.address != 0) {
            let path = module.path.unwrap_or_else(|| format!("[{}]", module.name).into());
            let path = path.as_os_str().as_bytes();
            self.kernel_mapping(module.address, module.size, 0, path);
            ids.extend(module.build_id.map(|id| entry(id, path)));
        }
        Some(ids)
    }

    fn kernel_mapping(&mut self, start: u64, len: u64, file_offset: u64, path: &[u8]) {
        let identity = FileIdentity::PathOnly;
        let mmap = Mmap {
            pid: -1,
            tid: 0,
            start,
            len,
            file_offset,
            identity,
            protection: 0,
            flags: 0,
            path,
        };
        self.push(SideBand::Mmap(mmap), Misc::KERNEL);
    }
}

/// A program that has copied its code to huge pages has anonymous memory in the middle of its file.
/// The file's offsets on both sides show that.
fn restore_moved_code(mappings: &mut [Mmap<'_>]) {
    for index in 2..mappings.len() {
        let [before, own, after] = [2, 1, 0].map(|back| mappings[index - back]);
        let bias = |it: &Mmap<'_>| it.start.wrapping_sub(it.file_offset);
        let is_code = own.has_no_file() && own.protection & EXECUTABLE != 0;
        let adjoins = before.start + before.len == own.start && own.start + own.len == after.start;
        if is_code
            && adjoins
            && !before.has_no_file()
            && (before.path, bias(&before)) == (after.path, bias(&after))
        {
            let (path, identity) = (before.path, before.identity);
            mappings[index - 1] =
                Mmap { path, identity, file_offset: before.file_offset + before.len, ..own };
        }
    }
}

/// Parses `START-END rwxp OFFSET MAJOR:MINOR INODE   PATH`.
pub(crate) fn parse_mapping(pid: i32, line: &[u8]) -> Option<Mmap<'_>> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let ((start, end), access, offset) = (text()?.split_once('-')?, text()?, text()?);
    let ((major, minor), inode) = (text()?.split_once(':')?, text()?.parse().ok()?);
    let path = fields.next().unwrap_or_default().trim_ascii_start();
    let allowed = [('r', libc::PROT_READ), ('w', libc::PROT_WRITE), ('x', libc::PROT_EXEC)];
    let protection: i32 =
        allowed.iter().filter(|(letter, _)| access.contains(*letter)).map(|a| a.1).sum();
    Some(Mmap {
        pid,
        tid: pid,
        start: hex(start)?,
        len: hex(end)?.checked_sub(hex(start)?)?,
        file_offset: hex(offset)?,
        identity: FileIdentity::Inode {
            major: hex(major)? as u32,
            minor: hex(minor)? as u32,
            inode,
            generation: 0,
        },
        protection: protection as u32,
        flags: if access.ends_with('s') { libc::MAP_SHARED } else { libc::MAP_PRIVATE } as u32,
        path: if path.is_empty() { b"//anon" } else { path },
    })
}
