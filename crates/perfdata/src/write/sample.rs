//! Encoding samples.

use super::{encode_record, push_words, task_word};
use crate::{Attr, Branch, BranchFilter, Counter, Misc, Part, ReadFormat, RecordType, RegisterAbi};

/// A value for every field that a sample can have. An event's attr selects among them.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SampleFields {
    pub misc: Misc,
    pub id: u64,
    pub ip: u64,
    pub pid: i32,
    pub tid: i32,
    pub time: u64,
    pub address: u64,
    pub stream_id: u64,
    pub cpu: u32,
    pub period: u64,
    pub time_enabled: u64,
    pub time_running: u64,
    pub counters: Vec<Counter>,
    /// With its context markers.
    pub callchain: Vec<u64>,
    pub raw: Vec<u8>,
    pub branch_index: u64,
    /// Newest first.
    pub branches: Vec<Branch>,
    pub branch_counters: Vec<u64>,
    /// A value for each bit of the attr's mask.
    pub user_registers: Option<(RegisterAbi, Vec<u64>)>,
    pub user_stack: Vec<u8>,
    pub weight: u64,
    pub data_source: u64,
    pub transaction: u64,
    pub interrupt_registers: Option<(RegisterAbi, Vec<u64>)>,
    pub physical_address: u64,
    pub cgroup: u64,
    pub data_page_size: u64,
    pub code_page_size: u64,
    pub aux: Vec<u8>,
}

impl SampleFields {
    /// Appends the record. The fields must fit [`crate::LARGEST_RECORD`].
    pub fn encode(&self, attr: &Attr, out: &mut Vec<u8>) {
        encode_record(RecordType::SAMPLE, self.misc, out, |out| {
            for &part in Part::ALL.iter().filter(|part| part.is_in(attr.sample_type)) {
                self.encode_part(part, attr, out);
            }
        });
    }

    fn encode_part(&self, part: Part, attr: &Attr, out: &mut Vec<u8>) {
        let word = match part {
            Part::Identifier | Part::Id => self.id,
            Part::Ip => self.ip,
            Part::Task => task_word((self.pid, self.tid)),
            Part::Time => self.time,
            Part::Address => self.address,
            Part::StreamId => self.stream_id,
            Part::Cpu => self.cpu.into(),
            Part::Period => self.period,
            Part::Weight => self.weight,
            Part::DataSource => self.data_source,
            Part::Transaction => self.transaction,
            Part::PhysicalAddress => self.physical_address,
            Part::Cgroup => self.cgroup,
            Part::DataPageSize => self.data_page_size,
            Part::CodePageSize => self.code_page_size,
            Part::Read => return self.encode_counters(attr.read_format, out),
            Part::Callchain => {
                push_words(out, [self.callchain.len() as u64]);
                return push_words(out, self.callchain.iter().copied());
            }
            Part::Raw => {
                let size = (self.raw.len() + 4).next_multiple_of(8) - 4;
                out.extend((size as u32).to_le_bytes());
                return push_padded(out, &self.raw, size);
            }
            Part::Branches => return self.encode_branches(attr.branch_sample_type, out),
            Part::UserRegisters => return encode_registers(&self.user_registers, out),
            Part::InterruptRegisters => return encode_registers(&self.interrupt_registers, out),
            Part::UserStack if self.user_stack.is_empty() => 0,
            Part::UserStack => {
                encode_sized(&self.user_stack, out);
                self.user_stack.len() as u64
            }
            Part::Aux => return encode_sized(&self.aux, out),
        };
        push_words(out, [word]);
    }

    fn encode_counters(&self, format: ReadFormat, out: &mut Vec<u8>) {
        let chosen = |fields: [(ReadFormat, u64); 2]| {
            fields.into_iter().filter(move |(bit, _)| format.contains(*bit)).map(|(_, word)| word)
        };
        let times = chosen([
            (ReadFormat::TOTAL_TIME_ENABLED, self.time_enabled),
            (ReadFormat::TOTAL_TIME_RUNNING, self.time_running),
        ]);
        let extras = |counter: Counter| {
            let (id, lost) = (counter.id.unwrap_or(0), counter.lost.unwrap_or(0));
            chosen([(ReadFormat::ID, id), (ReadFormat::LOST, lost)])
        };
        if format.contains(ReadFormat::GROUP) {
            push_words(out, [self.counters.len() as u64].into_iter().chain(times));
            for &counter in &self.counters {
                push_words(out, [counter.value].into_iter().chain(extras(counter)));
            }
        } else {
            let counter = self.counters.first().copied().unwrap_or_default();
            push_words(out, [counter.value].into_iter().chain(times).chain(extras(counter)));
        }
    }

    fn encode_branches(&self, filter: BranchFilter, out: &mut Vec<u8>) {
        push_words(out, [self.branches.len() as u64]);
        push_words(out, filter.contains(BranchFilter::HW_INDEX).then_some(self.branch_index));
        for branch in &self.branches {
            push_words(out, [branch.from, branch.to, branch.flags.0]);
        }
        if filter.contains(BranchFilter::COUNTERS) {
            let counters = self.branch_counters.iter().copied().chain(std::iter::repeat(0));
            push_words(out, counters.take(self.branches.len()));
        }
    }
}

fn encode_registers(registers: &Option<(RegisterAbi, Vec<u64>)>, out: &mut Vec<u8>) {
    match registers {
        Some((abi, values)) => push_words(out, [*abi as u64].iter().chain(values).copied()),
        None => push_words(out, [0]),
    }
}

fn encode_sized(bytes: &[u8], out: &mut Vec<u8>) {
    let size = bytes.len().next_multiple_of(8);
    push_words(out, [size as u64]);
    push_padded(out, bytes, size);
}

fn push_padded(out: &mut Vec<u8>, bytes: &[u8], size: usize) {
    out.extend_from_slice(bytes);
    out.resize(out.len() + size - bytes.len(), 0);
}
