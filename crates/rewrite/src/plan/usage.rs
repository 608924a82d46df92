//! The numbers, files and kernel addresses that each recording uses, which may clash with another's.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashSet;
use skidless_engine::{Input, Item, Profile, Resolver, Selection, Sequence};
use skidless_perfdata::{CpuMode, FileIdentity, Mmap, Part, Record, SideBand};

use crate::error::Error;

/// The kernel's image, a module, or code that the kernel made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct KernelCode {
    pub start: u64,
    pub end: u64,
    pub name: Vec<u8>,
    pub file_offset: u64,
    pub build_id: Option<Vec<u8>>,
}

#[derive(Default)]
pub(super) struct Usage {
    pub tasks: HashSet<u64>,
    pub cgroups: HashSet<u64>,
    /// The files whose mappings leave the build id to the header.
    pub paths: HashSet<Vec<u8>>,
    pub kernel_code: BTreeSet<KernelCode>,
    pub has_kernel_samples: bool,
}

/// Each recording's usage, by its process space.
#[derive(Default)]
pub(super) struct Usages(pub BTreeMap<u32, Usage>);

pub(super) fn scan(profile: &Profile) -> Result<Usages, Error> {
    let spaces = profile.inputs.iter().map(|input| (input.process_space, Usage::default()));
    let mut whole = Usages(spaces.collect());
    profile.scan_in_order(&Selection::default(), Usages::default, |part| {
        for (space, added) in std::mem::take(&mut part.0) {
            let usage = whole.0.entry(space).or_default();
            usage.tasks.extend(added.tasks);
            usage.cgroups.extend(added.cgroups);
            usage.paths.extend(added.paths);
            usage.kernel_code.extend(added.kernel_code);
            usage.has_kernel_samples |= added.has_kernel_samples;
        }
        Ok(())
    })?;
    Ok(whole)
}

impl Sequence for Usages {
    fn add(&mut self, item: Item<'_>, _: &mut Resolver<'_>) {
        match item {
            Item::Sample(sample) => {
                let usage = self.0.entry(sample.input.process_space).or_default();
                usage.add_task(sample.task().unwrap_or_default());
                usage.cgroups.extend(sample.word(Part::Cgroup).filter(|&id| id != 0));
                usage.has_kernel_samples |= sample.misc().cpu_mode() == CpuMode::Kernel;
            }
            Item::Other(place, record) if record.kind().is_from_kernel() => {
                self.0.entry(place.input.process_space).or_default().add(place.input, record);
            }
            Item::Other(..) => {}
        }
    }
}

/// A recorder that may not see kernel addresses writes zeros, which stand for all of them.
pub(super) fn addresses(start: u64, len: u64) -> Range<u64> {
    if (start, len) == (0, 0) { 0..u64::MAX } else { start..start.saturating_add(len) }
}

impl Usage {
    /// 0 is the idle task and -1 is none, on every machine.
    fn add_task(&mut self, (pid, tid): (i32, i32)) {
        self.tasks.extend([pid, tid].into_iter().filter(|&id| id > 0).map(|id| id as u64));
    }

    fn add(&mut self, input: &Input, record: Record<'_>) {
        let events = &input.metadata.events;
        let attr = events.of_side_band(record).map(|event| events.layout(event).attr());
        let Some(Ok((body, trailer))) = attr.map(|attr| SideBand::parse(record, attr)) else {
            return;
        };
        self.add_task(trailer.task.unwrap_or_default());
        match body {
            SideBand::Mmap(mmap) => self.add_mapping(&mmap, record.misc().cpu_mode()),
            SideBand::Comm { pid, tid, .. }
            | SideBand::SwitchCpuWide { pid, tid }
            | SideBand::Namespaces { pid, tid, .. } => self.add_task((pid, tid)),
            SideBand::Fork(task) | SideBand::Exit(task) => {
                self.add_task((task.pid, task.tid));
                self.add_task((task.parent_pid, task.parent_tid));
            }
            SideBand::Cgroup { id, .. } => self.cgroups.extend([id]),
            SideBand::Ksymbol { address, len, name, .. } => {
                let (Range { start, end }, name) = (addresses(address, len.into()), name.to_vec());
                self.kernel_code.insert(KernelCode {
                    start,
                    end,
                    name,
                    file_offset: 0,
                    build_id: None,
                });
            }
            _ => {}
        }
    }

    fn add_mapping(&mut self, mmap: &Mmap<'_>, mode: CpuMode) {
        self.add_task((mmap.pid, mmap.tid));
        let build_id = match mmap.identity {
            FileIdentity::BuildId(id) => Some(id.to_vec()),
            _ => None,
        };
        if build_id.is_none() && !self.paths.contains(mmap.path) {
            self.paths.insert(mmap.path.to_vec());
        }
        if mode == CpuMode::Kernel {
            let Range { start, end } = addresses(mmap.start, mmap.len);
            let (name, file_offset) = (mmap.path.to_vec(), mmap.file_offset);
            self.kernel_code.insert(KernelCode { start, end, name, file_offset, build_id });
        }
    }
}
