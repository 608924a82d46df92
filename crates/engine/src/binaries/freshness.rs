//! Noticing a rebuilt file when the recording has no build id for it, as perf's compressed and
//! piped recordings do not.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use skidless_perfdata::FileIdentity;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Inode {
    device: u64,
    number: u64,
    /// 0 if it is not known.
    generation: u64,
}

/// What a recording knows of a file, short of its build id.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Recorded {
    pub on_this_host: bool,
    inode: Option<Inode>,
    ended: Option<SystemTime>,
}

impl Recorded {
    pub fn new(identity: FileIdentity<'_>, on_this_host: bool, ended: Option<SystemTime>) -> Self {
        let inode = match identity {
            FileIdentity::Inode { major, minor, inode: number @ 1.., generation }
                if on_this_host =>
            {
                Some(Inode { device: rustix::fs::makedev(major, minor), number, generation })
            }
            _ => None,
        };
        Self { on_this_host, inode, ended: ended.filter(|_| on_this_host) }
    }

    /// Only on evidence: another device's numbers, as under an overlay, prove nothing.
    pub fn is_replaced_by(&self, path: &Path) -> bool {
        let Ok(status) = path.metadata() else { return false };
        let newer = self.ended.zip(status.modified().ok()).is_some_and(|(then, now)| now > then);
        let differs = |inode: Inode| {
            let reused = || generation(path).is_some_and(|now| now != inode.generation as u32);
            inode.device == status.dev()
                && (inode.number != status.ino() || (inode.generation != 0 && reused()))
        };
        newer || self.inode.is_some_and(differs)
    }
}

/// A file system gives a freed inode number to the next file, which a linker's output often is.
#[allow(unsafe_code)]
fn generation(path: &Path) -> Option<u32> {
    use std::os::fd::AsRawFd;
    let (file, mut generation): (File, libc::c_long) = (File::open(path).ok()?, 0);
    // SAFETY: the descriptor is open, and this request writes at most a `long`.
    let status = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &mut generation) };
    (status == 0).then_some(generation as u32)
}
