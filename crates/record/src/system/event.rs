//! `perf_event_open` and its descriptor.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use skidless_perfdata::{Attr, ReadFormat};

use super::checked;

const PID_IS_CGROUP: u64 = 1 << 2;
const CLOSE_ON_EXEC: u64 = 1 << 3;

const ENABLE: u32 = 0x2400;
const DISABLE: u32 = 0x2401;
const SET_OUTPUT: u32 = 0x2405;
const SET_FILTER: u32 = 0x4008_2406;
const GET_ID: u32 = 0x8008_2407;
const PAUSE_OUTPUT: u32 = 0x4004_2409;

/// Whose work an event sees.
#[derive(Clone, Copy, Debug)]
pub enum Subject<'a> {
    /// 0 is the calling thread.
    Thread(i32),
    Everyone,
    Cgroup(BorrowedFd<'a>),
}

#[derive(Debug)]
pub struct EventFd(OwnedFd);

impl AsFd for EventFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[allow(unsafe_code)]
impl EventFd {
    /// Without `cpu`, the event follows its thread to every CPU.
    pub fn open(
        attr: &Attr,
        subject: Subject<'_>,
        cpu: Option<u32>,
        leader: Option<&Self>,
    ) -> io::Result<Self> {
        let mut bytes = attr.encode(attr.smallest_size());
        let (pid, flags) = match subject {
            Subject::Thread(tid) => (tid, CLOSE_ON_EXEC),
            Subject::Everyone => (-1, CLOSE_ON_EXEC),
            Subject::Cgroup(folder) => (folder.as_raw_fd(), CLOSE_ON_EXEC | PID_IS_CGROUP),
        };
        let cpu = cpu.map_or(-1, |cpu| cpu as i32);
        let leader = leader.map_or(-1, |leader| leader.0.as_raw_fd());
        // SAFETY: the attr states its own size, and the kernel writes only that field.
        let descriptor = checked(unsafe {
            libc::syscall(libc::SYS_perf_event_open, bytes.as_mut_ptr(), pid, cpu, leader, flags)
        })?;
        // SAFETY: the descriptor is new, so nothing else owns it.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(descriptor as i32) }))
    }

    pub fn try_clone(&self) -> io::Result<Self> {
        self.0.try_clone().map(Self)
    }

    fn command(&self, request: u32, argument: i32) -> io::Result<()> {
        // SAFETY: every request that is passed here takes a number, not a pointer.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), request as _, argument as libc::c_long) })
            .map(drop)
    }

    /// The id that its records carry.
    pub fn id(&self) -> io::Result<u64> {
        let mut id = 0u64;
        // SAFETY: this request writes one `u64`.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), GET_ID as _, &raw mut id) })?;
        Ok(id)
    }

    /// Has the kernel drop a tracepoint's hits that fail `expression`, in inherited copies too.
    pub fn set_filter(&self, expression: &str) -> io::Result<()> {
        let text = std::ffi::CString::new(expression)?;
        // SAFETY: this request reads one string, up to its null.
        checked(unsafe { libc::ioctl(self.0.as_raw_fd(), SET_FILTER as _, text.as_ptr()) })
            .map(drop)
    }

    /// Also starts or stops the copies that new threads inherited.
    pub fn set_enabled(&self, enabled: bool) -> io::Result<()> {
        self.command(if enabled { ENABLE } else { DISABLE }, 0)
    }

    /// Sends its records to the ring of `owner`.
    pub fn redirect(&self, owner: &Self) -> io::Result<()> {
        self.command(SET_OUTPUT, owner.0.as_raw_fd())
    }

    pub fn set_paused(&self, paused: bool) -> io::Result<()> {
        self.command(PAUSE_OUTPUT, paused.into())
    }

    /// The words of its read format. There are none if a pinned event lost its counter.
    pub fn read(&self) -> io::Result<Vec<u64>> {
        // The kernel refuses a group that would need more.
        let mut bytes = [0; 16 << 10];
        let size = rustix::io::read(&self.0, &mut bytes)?;
        Ok(bytes[..size].as_chunks().0.iter().map(|word| u64::from_ne_bytes(*word)).collect())
    }

    /// How many of its records found the ring full, if `format` has that.
    pub fn lost(&self, format: ReadFormat, id: u64) -> Option<u64> {
        let words = format.contains(ReadFormat::LOST).then(|| self.read().ok())??;
        // Alone or in a group, each event ends in its id and this count.
        words.rchunks(3).find_map(|entry| match entry {
            [_, of, lost] if *of == id => Some(*lost),
            _ => None,
        })
    }
}
