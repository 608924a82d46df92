//! The kernel's records other than samples.

use crate::cursor::Cursor;
use crate::{Attr, Malformed, Misc, Record, RecordType, Trailer, Words};

/// How a mapping record identifies its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FileIdentity<'a> {
    /// An MMAP record, which has no `protection` or `flags` either. The others are MMAP2.
    PathOnly,
    Inode {
        major: u32,
        minor: u32,
        inode: u64,
        generation: u64,
    },
    BuildId(&'a [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mmap<'a> {
    /// -1 for the kernel and its modules.
    pub pid: i32,
    pub tid: i32,
    pub start: u64,
    pub len: u64,
    /// For the kernel, the address of the symbol whose name ends `path`.
    pub file_offset: u64,
    pub identity: FileIdentity<'a>,
    pub protection: u32,
    pub flags: u32,
    pub path: &'a [u8],
}

impl Mmap<'_> {
    /// Whether it is of anonymous memory.
    pub fn has_no_file(&self) -> bool {
        const HUGE_PAGES: u32 = 0x40000;
        let prefixes: [&[u8]; 7] =
            [b"//anon", b"/dev/zero", b"/anon_hugepage", b"[stack", b"/SYSV", b"[heap]", b"[anon:"];
        self.flags & HUGE_PAGES != 0 || prefixes.iter().any(|prefix| self.path.starts_with(prefix))
    }

    /// Whether code there has no binary. A memfd may hold a library, which then has a build id.
    pub fn may_be_generated(&self) -> bool {
        let is_library = matches!(self.identity, FileIdentity::BuildId(id) if id.iter().any(|&it| it != 0) && !id.starts_with(Self::GENERATED));
        self.has_no_file() || self.path.starts_with(b"/memfd:") && !is_library
    }

    /// How the build id begins that skidless gives to a process's generated code. Its map is in the
    /// build-id cache under that id.
    pub const GENERATED: &'static [u8] = b"JIT:";
}

/// A thread that began or ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Task {
    pub pid: i32,
    pub parent_pid: i32,
    pub tid: i32,
    pub parent_tid: i32,
    pub time: u64,
}

/// A record's own fields. Its flags, such as whether a comm is an exec, stay in [`Misc`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SideBand<'a> {
    Mmap(Mmap<'a>),
    Comm {
        pid: i32,
        tid: i32,
        name: &'a [u8],
    },
    Fork(Task),
    Exit(Task),
    /// Records of any kind that found the ring full.
    Lost {
        id: u64,
        count: u64,
    },
    LostSamples {
        count: u64,
    },
    Throttle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    Unthrottle {
        time: u64,
        id: u64,
        stream_id: u64,
    },
    /// `values` follow the event's read format.
    Read {
        pid: i32,
        tid: i32,
        values: Words<'a>,
    },
    Aux {
        offset: u64,
        size: u64,
        flags: u64,
    },
    ItraceStart {
        pid: i32,
        tid: i32,
    },
    Switch,
    /// With the thread that was switched to or from.
    SwitchCpuWide {
        pid: i32,
        tid: i32,
    },
    /// `links` holds a device and an inode for each namespace.
    Namespaces {
        pid: i32,
        tid: i32,
        links: Words<'a>,
    },
    Ksymbol {
        address: u64,
        len: u32,
        kind: u16,
        flags: u16,
        name: &'a [u8],
    },
    BpfEvent {
        kind: u16,
        flags: u16,
        id: u32,
        tag: u64,
    },
    Cgroup {
        id: u64,
        path: &'a [u8],
    },
    TextPoke {
        address: u64,
        old: &'a [u8],
        new: &'a [u8],
    },
    AuxOutputHwId {
        id: u64,
    },
    DeferredCallchain {
        cookie: u64,
        chain: Words<'a>,
    },
    Unknown {
        kind: RecordType,
        body: &'a [u8],
    },
}

impl<'a> SideBand<'a> {
    /// Decodes a kernel record that the event with `attr` wrote.
    pub fn parse(record: Record<'a>, attr: &Attr) -> Result<(Self, Trailer), Malformed> {
        let (own, trailer) = Trailer::split(record, attr)?;
        Ok((Self::parse_body(record, &mut Cursor::little(own))?, trailer))
    }

    fn parse_body(record: Record<'a>, body: &mut Cursor<'a>) -> Result<Self, Malformed> {
        Ok(match record.kind() {
            RecordType::MMAP | RecordType::MMAP2 => Self::Mmap(mmap(record, body)?),
            RecordType::COMM => {
                Self::Comm { pid: body.i32()?, tid: body.i32()?, name: body.c_string() }
            }
            RecordType::FORK => Self::Fork(task(body)?),
            RecordType::EXIT => Self::Exit(task(body)?),
            RecordType::LOST => Self::Lost { id: body.u64()?, count: body.u64()? },
            RecordType::LOST_SAMPLES => Self::LostSamples { count: body.u64()? },
            RecordType::THROTTLE => {
                Self::Throttle { time: body.u64()?, id: body.u64()?, stream_id: body.u64()? }
            }
            RecordType::UNTHROTTLE => {
                Self::Unthrottle { time: body.u64()?, id: body.u64()?, stream_id: body.u64()? }
            }
            RecordType::READ => {
                Self::Read { pid: body.i32()?, tid: body.i32()?, values: Words::new(body.rest()) }
            }
            RecordType::AUX => {
                Self::Aux { offset: body.u64()?, size: body.u64()?, flags: body.u64()? }
            }
            RecordType::ITRACE_START => Self::ItraceStart { pid: body.i32()?, tid: body.i32()? },
            RecordType::SWITCH => Self::Switch,
            RecordType::SWITCH_CPU_WIDE => {
                Self::SwitchCpuWide { pid: body.i32()?, tid: body.i32()? }
            }
            RecordType::NAMESPACES => {
                let (pid, tid, count) = (body.i32()?, body.i32()?, body.u64()?);
                Self::Namespaces { pid, tid, links: body.words(count.saturating_mul(2))? }
            }
            RecordType::KSYMBOL => Self::Ksymbol {
                address: body.u64()?,
                len: body.u32()?,
                kind: body.u16()?,
                flags: body.u16()?,
                name: body.c_string(),
            },
            RecordType::BPF_EVENT => Self::BpfEvent {
                kind: body.u16()?,
                flags: body.u16()?,
                id: body.u32()?,
                tag: body.u64()?,
            },
            RecordType::CGROUP => Self::Cgroup { id: body.u64()?, path: body.c_string() },
            RecordType::TEXT_POKE => {
                let (address, old, new) = (body.u64()?, body.u16()?, body.u16()?);
                Self::TextPoke { address, old: body.take(old.into())?, new: body.take(new.into())? }
            }
            RecordType::AUX_OUTPUT_HW_ID => Self::AuxOutputHwId { id: body.u64()? },
            RecordType::CALLCHAIN_DEFERRED => {
                let (cookie, count) = (body.u64()?, body.u64()?);
                Self::DeferredCallchain { cookie, chain: body.words(count)? }
            }
            kind => Self::Unknown { kind, body: body.rest() },
        })
    }
}

fn task(body: &mut Cursor<'_>) -> Result<Task, Malformed> {
    Ok(Task {
        pid: body.i32()?,
        parent_pid: body.i32()?,
        tid: body.i32()?,
        parent_tid: body.i32()?,
        time: body.u64()?,
    })
}

fn mmap<'a>(record: Record<'a>, body: &mut Cursor<'a>) -> Result<Mmap<'a>, Malformed> {
    let (pid, tid) = (body.i32()?, body.i32()?);
    let (start, len, file_offset) = (body.u64()?, body.u64()?, body.u64()?);
    let (identity, protection, flags) = if record.kind() == RecordType::MMAP {
        (FileIdentity::PathOnly, 0, 0)
    } else {
        (file_identity(record.misc(), body)?, body.u32()?, body.u32()?)
    };
    let path = body.c_string();
    Ok(Mmap { pid, tid, start, len, file_offset, identity, protection, flags, path })
}

fn file_identity<'a>(misc: Misc, body: &mut Cursor<'a>) -> Result<FileIdentity<'a>, Malformed> {
    if misc.has(Misc::MMAP_BUILD_ID) {
        let size = usize::from(body.take(4)?[0]);
        return body.take(20)?.get(..size).map(FileIdentity::BuildId).ok_or(Malformed);
    }
    Ok(FileIdentity::Inode {
        major: body.u32()?,
        minor: body.u32()?,
        inode: body.u64()?,
        generation: body.u64()?,
    })
}
