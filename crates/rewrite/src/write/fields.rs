//! One sample in the layout of another attr. Fields that stay are copied without being decoded.

use skidless_engine::Sample;
use skidless_perfdata::{
    Attr, BranchFilter, EventType, LARGEST_RECORD, Part, Record, RecordType, task_word,
};

use crate::translation::Translation;

pub(super) struct SampleEncoder<'a> {
    pub sample: &'a Sample<'a>,
    pub translation: &'a Translation,
    pub attr: &'a Attr,
    pub id: u64,
    pub period: u64,
    pub stream_id: Option<u64>,
    pub callchain: Option<&'a [u64]>,
}

fn push_words(out: &mut Vec<u8>, words: impl IntoIterator<Item = u64>) {
    words.into_iter().for_each(|word| out.extend_from_slice(&word.to_le_bytes()));
}

impl SampleEncoder<'_> {
    /// Appends the record. `false` if it cannot be made to fit one.
    pub fn encode(&self, out: &mut Vec<u8>) -> bool {
        let start = out.len();
        let mut size = self.encode_shortened(0, out);
        // The kernel fills a record to the brim with a large stack dump, leaving no room for an id.
        if size > LARGEST_RECORD {
            out.truncate(start);
            size = self.encode_shortened(size - LARGEST_RECORD, out);
        }
        if size > LARGEST_RECORD {
            out.truncate(start);
            return false;
        }
        let misc = u64::from(self.sample.misc().0);
        let header = u64::from(RecordType::SAMPLE.0) | misc << 32 | (size as u64) << 48;
        out[start..][..Record::HEADER_SIZE].copy_from_slice(&header.to_le_bytes());
        true
    }

    /// Takes `excess` bytes off the stack dump, and gives the record's size.
    fn encode_shortened(&self, excess: usize, out: &mut Vec<u8>) -> usize {
        let start = out.len();
        push_words(out, [0]);
        for &part in Part::ALL.iter().filter(|part| part.is_in(self.attr.sample_type)) {
            match part {
                Part::UserStack if excess > 0 => self.encode_stack(excess, out),
                _ => self.encode_part(part, out),
            }
        }
        let size = (out.len() - start).next_multiple_of(8);
        out.resize(start + size, 0);
        size
    }

    fn encode_part(&self, part: Part, out: &mut Vec<u8>) {
        let (sample, own, translation) = (self.sample, self.sample.attr(), self.translation);
        let stored = &sample.record().bytes()[sample.range(part)];
        let word = match part {
            Part::Identifier | Part::Id => self.id,
            Part::Period => self.period,
            Part::StreamId if let Some(word) = self.stream_id => word,
            Part::Task => task_word(translation.tasks.tasks(sample.task().unwrap_or((-1, -1)))),
            Part::Cgroup => translation.cgroups.number(sample.word(part).unwrap_or(0)),
            Part::Callchain if let Some(chain) = self.callchain => {
                return push_words(out, [chain.len() as u64].iter().chain(chain).copied());
            }
            Part::Branches => return self.encode_branches(out),
            Part::UserRegisters if own.sample_regs_user != self.attr.sample_regs_user => 0,
            Part::InterruptRegisters if own.sample_regs_intr != self.attr.sample_regs_intr => 0,
            // An empty payload still has its padding.
            Part::Raw if stored.is_empty() => 4,
            Part::Raw if own.kind == EventType::TRACEPOINT => {
                let payload = out.len() + 4;
                out.extend_from_slice(stored);
                if let Some(changes) = translation.payloads.get(&own.config) {
                    changes.translate(&mut out[payload..], &translation.tasks);
                }
                return;
            }
            Part::Raw if skidless_waits::is_own(own) => {
                return self.encode_wait(stored, out);
            }
            _ if stored.is_empty() => 0,
            _ => return out.extend_from_slice(stored),
        };
        push_words(out, [word]);
    }

    /// Its holder may have another id, and `--time` may have left only a part of it.
    fn encode_wait(&self, stored: &[u8], out: &mut Vec<u8>) {
        let payload = out.len() + 4;
        out.extend_from_slice(stored);
        let Some(mut wait) = self.sample.recorded_wait() else { return };
        wait.call.holder = wait.call.holder.map(|it| self.translation.tasks.task(it));
        let whole = self.sample.word(Part::Period).unwrap_or(0).max(self.period).max(1);
        wait.elapsed =
            (u128::from(wait.elapsed) * u128::from(self.period) / u128::from(whole)) as u64;
        out[payload..].iter_mut().zip(wait.encode()).for_each(|(old, new)| *old = new);
    }

    fn encode_branches(&self, out: &mut Vec<u8>) {
        let (stack, filter) = (self.sample.branches(), self.attr.branch_sample_type);
        let count = stack.map_or(0, |stack| stack.iter().len());
        push_words(out, [count as u64]);
        let index = stack.and_then(|stack| stack.hardware_index).unwrap_or(u64::MAX);
        push_words(out, filter.contains(BranchFilter::HW_INDEX).then_some(index));
        let Some(stack) = stack else { return };
        stack.iter().for_each(|branch| push_words(out, [branch.from, branch.to, branch.flags.0]));
        if filter.contains(BranchFilter::COUNTERS) {
            push_words(out, stack.counters.iter().chain(std::iter::repeat(0)).take(count));
        }
    }

    fn encode_stack(&self, excess: usize, out: &mut Vec<u8>) {
        let sizes = 2 * size_of::<u64>();
        let room = self.sample.range(Part::UserStack).len().saturating_sub(sizes + excess) / 8 * 8;
        let dump = self.sample.user_stack().unwrap_or_default();
        push_words(out, [room as u64]);
        out.extend(dump.iter().copied().chain(std::iter::repeat(0)).take(room));
        push_words(out, (room > 0).then_some(dump.len().min(room) as u64));
    }
}
