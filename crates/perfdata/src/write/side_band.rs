//! Encoding the kernel's side-band records.

use super::{encode_record, pad, pair_word, push_text, push_words, task_word};
use crate::{Attr, FileIdentity, Misc, Mmap, RecordType, SideBand, Trailer};

impl SideBand<'_> {
    pub fn kind(&self) -> RecordType {
        match self {
            Self::Mmap(Mmap { identity: FileIdentity::PathOnly, .. }) => RecordType::MMAP,
            Self::Mmap(_) => RecordType::MMAP2,
            Self::Comm { .. } => RecordType::COMM,
            Self::Fork(_) => RecordType::FORK,
            Self::Exit(_) => RecordType::EXIT,
            Self::Lost { .. } => RecordType::LOST,
            Self::LostSamples { .. } => RecordType::LOST_SAMPLES,
            Self::Throttle { .. } => RecordType::THROTTLE,
            Self::Unthrottle { .. } => RecordType::UNTHROTTLE,
            Self::Read { .. } => RecordType::READ,
            Self::Aux { .. } => RecordType::AUX,
            Self::ItraceStart { .. } => RecordType::ITRACE_START,
            Self::Switch => RecordType::SWITCH,
            Self::SwitchCpuWide { .. } => RecordType::SWITCH_CPU_WIDE,
            Self::Namespaces { .. } => RecordType::NAMESPACES,
            Self::Ksymbol { .. } => RecordType::KSYMBOL,
            Self::BpfEvent { .. } => RecordType::BPF_EVENT,
            Self::Cgroup { .. } => RecordType::CGROUP,
            Self::TextPoke { .. } => RecordType::TEXT_POKE,
            Self::AuxOutputHwId { .. } => RecordType::AUX_OUTPUT_HW_ID,
            Self::DeferredCallchain { .. } => RecordType::CALLCHAIN_DEFERRED,
            Self::Unknown { kind, .. } => *kind,
        }
    }

    /// Appends the record, with a trailer in the layout of `attr`. Readers take a trailer without
    /// an id to be in the first event's layout.
    pub fn encode(&self, misc: Misc, trailer: &Trailer, attr: &Attr, out: &mut Vec<u8>) {
        let misc = match self {
            Self::Mmap(Mmap { identity: FileIdentity::BuildId(_), .. }) => {
                misc | Misc::MMAP_BUILD_ID
            }
            _ => misc,
        };
        encode_record(self.kind(), misc, out, |out| {
            let start = out.len();
            self.encode_body(out);
            pad(out, start);
            trailer.encode(attr, out);
        });
    }

    fn encode_body(&self, out: &mut Vec<u8>) {
        let shorts = |low: u16, high: u16| u32::from(low) | u32::from(high) << 16;
        match *self {
            Self::Mmap(mmap) => encode_mmap(&mmap, out),
            Self::Comm { pid, tid, name } => {
                push_words(out, [task_word((pid, tid))]);
                push_text(out, name);
            }
            Self::Fork(task) | Self::Exit(task) => {
                let (pids, tids) = ((task.pid, task.parent_pid), (task.tid, task.parent_tid));
                push_words(out, [task_word(pids), task_word(tids), task.time]);
            }
            Self::Lost { id, count } => push_words(out, [id, count]),
            Self::LostSamples { count: word } | Self::AuxOutputHwId { id: word } => {
                push_words(out, [word]);
            }
            Self::Throttle { time, id, stream_id } | Self::Unthrottle { time, id, stream_id } => {
                push_words(out, [time, id, stream_id]);
            }
            Self::Read { pid, tid, values } => {
                push_words(out, [task_word((pid, tid))].into_iter().chain(values.iter()));
            }
            Self::Aux { offset, size, flags } => push_words(out, [offset, size, flags]),
            Self::ItraceStart { pid, tid } | Self::SwitchCpuWide { pid, tid } => {
                push_words(out, [task_word((pid, tid))]);
            }
            Self::Switch => {}
            Self::Namespaces { pid, tid, links } => {
                push_words(out, [task_word((pid, tid)), links.len() as u64 / 2]);
                out.extend(links.bytes());
            }
            Self::Ksymbol { address, len, kind, flags, name } => {
                push_words(out, [address, pair_word(len, shorts(kind, flags))]);
                push_text(out, name);
            }
            Self::BpfEvent { kind, flags, id, tag } => {
                push_words(out, [pair_word(shorts(kind, flags), id), tag]);
            }
            Self::Cgroup { id, path } => {
                push_words(out, [id]);
                push_text(out, path);
            }
            Self::TextPoke { address, old, new } => {
                push_words(out, [address]);
                out.extend(shorts(old.len() as u16, new.len() as u16).to_le_bytes());
                out.extend(old.iter().chain(new));
            }
            Self::DeferredCallchain { cookie, chain } => {
                push_words(out, [cookie, chain.len() as u64]);
                out.extend(chain.bytes());
            }
            Self::Unknown { body, .. } => out.extend(body),
        }
    }
}

fn encode_mmap(mmap: &Mmap<'_>, out: &mut Vec<u8>) {
    push_words(out, [task_word((mmap.pid, mmap.tid)), mmap.start, mmap.len, mmap.file_offset]);
    let access = pair_word(mmap.protection, mmap.flags);
    match mmap.identity {
        FileIdentity::PathOnly => {}
        FileIdentity::Inode { major, minor, inode, generation } => {
            push_words(out, [pair_word(major, minor), inode, generation, access]);
        }
        FileIdentity::BuildId(id) => {
            out.extend([id.len().min(20) as u8, 0, 0, 0]);
            out.extend(id.iter().chain(&[0; 20]).take(20));
            push_words(out, [access]);
        }
    }
    push_text(out, mmap.path);
}
