//! What changes in an input's records on their way into the output.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use skidless_engine::{EventId, Input};

pub(crate) const KERNEL: &[u8] = b"[kernel.kallsyms]";

/// From one input's numbers to the output's.
#[derive(Default)]
pub(crate) struct Translation {
    /// Each event's place, which is its index among the output's events.
    pub events: HashMap<EventId, usize>,
    /// The new id, and the place of the event that has it.
    pub ids: HashMap<u64, (u64, usize)>,
    pub tasks: Renumbering,
    pub cgroups: Renumbering,
    /// By the tracepoint's old id.
    pub payloads: HashMap<u64, Payload>,
    /// The build ids that move from the header into the mappings, by [`listed_path`].
    pub mapping_ids: HashMap<Vec<u8>, Vec<u8>>,
    pub kernel: KernelMappings,
}

impl Translation {
    /// The place of the event with this index in the input's file.
    pub fn place(&self, input: &Input, index: usize) -> usize {
        self.events[&input.event_ids[index]]
    }
}

/// The numbers that change, each with its new one.
#[derive(Clone, Default)]
pub(crate) struct Renumbering(pub Arc<HashMap<u64, u64>>);

impl Renumbering {
    #[inline]
    pub fn number(&self, old: u64) -> u64 {
        self.0.get(&old).copied().unwrap_or(old)
    }

    #[inline]
    pub fn task(&self, old: i32) -> i32 {
        self.number(old as u64) as i32
    }

    #[inline]
    pub fn tasks(&self, (pid, tid): (i32, i32)) -> (i32, i32) {
        (self.task(pid), self.task(tid))
    }
}

/// What must change in a tracepoint's raw payload.
pub(crate) struct Payload {
    /// The tracepoint's id, with which the payload begins, if it changes.
    pub new_id: Option<u16>,
    /// The offsets of the fields that hold a process or thread id.
    pub task_offsets: Vec<usize>,
}

impl Payload {
    pub fn translate(&self, raw: &mut [u8], tasks: &Renumbering) {
        if let Some((start, id)) = raw.first_chunk_mut().zip(self.new_id) {
            *start = id.to_le_bytes();
        }
        for &offset in &self.task_offsets {
            if let Some(field) = raw.get_mut(offset..).and_then(|rest| rest.first_chunk_mut()) {
                *field = tasks.task(i32::from_le_bytes(*field)).to_le_bytes();
            }
        }
    }
}

/// No kernel has it, so no reader finds symbols for a mapping that does.
const NO_BUILD: [u8; 20] = *b"merged: two kernels.";

/// What becomes of an input's records of kernel code.
#[derive(Clone, Default)]
pub(crate) struct KernelMappings {
    /// It has no samples in the kernel, and must not displace the mappings of an input that has.
    pub is_unused: bool,
    /// Where its code begins that shares addresses with another recording's.
    pub contested: HashSet<u64>,
    /// It has no build id for its kernel, and must not inherit that of another.
    pub is_unidentified: bool,
}

impl KernelMappings {
    /// The image stays even if it is contested, since its name is right for either kernel.
    pub fn keeps(&self, start: u64, name: &[u8]) -> bool {
        !self.is_unused && (is_kernel_image(name) || !self.contested.contains(&start))
    }

    /// The build id that replaces a mapping's own.
    pub fn build_id(&self, start: u64, name: &[u8]) -> Option<&'static [u8]> {
        let is_nameless = self.is_unidentified || self.contested.contains(&start);
        (is_kernel_image(name) && is_nameless).then_some(&NO_BUILD)
    }
}

/// The path of the kernel's mapping goes on with the name of a symbol.
pub(crate) fn is_kernel_image(path: &[u8]) -> bool {
    path.starts_with(KERNEL)
}

/// The path under which the header lists a mapping's build id.
pub(crate) fn listed_path(path: &[u8]) -> &[u8] {
    if is_kernel_image(path) { KERNEL } else { path }
}
