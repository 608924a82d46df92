//! The build ids of mapped files, and copies of those files in the build-id cache.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Sender, channel};
use std::thread::JoinHandle;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use foldhash::{HashMap, HashSet};
use skidless_binary::{BuildIdCache, build_id_of, running};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{BuildId, Mmap};

use super::cache::{self, Mapping, Request};

#[derive(Default)]
pub(super) struct Binaries {
    /// The build ids of the executable mappings so far.
    pub ids: Vec<BuildId>,
    listed: HashSet<(Vec<u8>, Vec<u8>)>,
    /// The build ids that have been read, by device, inode and time of change.
    read: HashMap<(u64, u64, Duration), Option<Vec<u8>>>,
    /// The files that were replaced or removed before we could look at them.
    unverified: Vec<PathBuf>,
    cache_thread: Option<(Sender<Request>, JoinHandle<std::io::Result<()>>)>,
}

impl Binaries {
    pub fn new(cache: Option<BuildIdCache>, waits_for_samples: bool) -> Self {
        let mut binaries = Self::default();
        let vdso = running::vdso();
        let id = vdso.as_ref().and_then(|vdso| vdso.build_id.clone());
        binaries.ids.extend(id.map(|id| BuildId {
            in_kernel: false,
            id,
            path: b"[vdso]".to_vec(),
        }));
        binaries.cache_thread = cache.map(|cache| {
            let (sender, requests) = channel();
            let thread = std::thread::spawn(move || {
                let added = vdso.map_or(Ok(()), |vdso| cache.add_vdso(&vdso));
                added.and(cache::run(&cache, requests, waits_for_samples))
            });
            (sender, thread)
        });
        binaries
    }

    /// The build id of a file that the kernel identified only by its inode, and that was mapped
    /// no earlier than `since`, or by a process that still runs.
    pub fn identify(&mut self, mmap: &Mmap<'_>, inode: u64, since: SystemTime) -> Option<Vec<u8>> {
        let paths = paths(mmap).into_iter().enumerate();
        let found = paths.into_iter().find_map(|(index, path)| {
            let file = path.metadata().ok().filter(|file| file.is_file() && file.ino() == inode)?;
            let changed = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
            // Once the process has gone, a new file may have been given the same inode.
            let is_same = index < 3 || UNIX_EPOCH + changed < since;
            is_same.then(|| (path, (file.dev(), inode, changed)))
        });
        let Some((path, key)) = found else {
            let name = path_of(mmap);
            if !name.exists() && is_executable(mmap) {
                return running::build_id_in_process(mmap.pid as u32, mmap.path);
            }
            if is_executable(mmap)
                && name.is_file()
                && !self.unverified.iter().any(|known| known == name)
            {
                self.unverified.push(name.to_owned());
            }
            return None;
        };
        self.read.entry(key).or_insert_with(|| build_id_of(&path)).clone()
    }

    /// Lists an executable mapping's file and has it cached. Returns its entry, the first time.
    pub fn add(&mut self, mmap: &Mmap<'_>, id: &[u8]) -> Option<&BuildId> {
        if !is_executable(mmap) {
            return None;
        }
        let (name, addresses) =
            (path_of(mmap).into(), mmap.start..mmap.start.saturating_add(mmap.len));
        self.request(Request::Mapped(Mapping {
            pid: mmap.pid as u32,
            name,
            id: id.to_vec(),
            addresses,
            paths: paths(mmap),
        }));
        if !self.listed.insert((mmap.path.to_vec(), id.to_vec())) {
            return None;
        }
        self.ids.push(BuildId { in_kernel: false, id: id.to_vec(), path: mmap.path.to_vec() });
        self.ids.last()
    }

    /// Forgets the files whose paths are not among `mapped`.
    pub fn retain(&mut self, mapped: &HashSet<&[u8]>) {
        self.ids.retain(|it| it.in_kernel || it.path == b"[vdso]" || mapped.contains(&*it.path));
        self.listed.retain(|(path, _)| mapped.contains(&**path));
        self.unverified.retain(|path| mapped.contains(path.as_os_str().as_bytes()));
        self.read.clear();
    }

    pub fn request(&self, request: Request) {
        if let Some((sender, _)) = &self.cache_thread {
            let _ = sender.send(request);
        }
    }

    pub fn unverified(&self) -> Option<Finding> {
        let (first, count) = (self.unverified.first()?, self.unverified.len());
        let message = format!(
            "{count} mapped files, such as {first:?}, changed before their build ids could be \
             read, so their names may be wrong"
        );
        let remedy = "record again without rebuilding meanwhile";
        Some(Finding::new(Kind::UnverifiedBinary, message).remedy(remedy))
    }

    /// Waits for the copies.
    pub fn finish(&mut self) -> Option<Finding> {
        let (sender, thread) = self.cache_thread.take()?;
        drop(sender);
        thread.join().ok()?.err().map(not_cached)
    }
}

pub(super) fn not_cached(error: std::io::Error) -> Finding {
    let message =
        format!("a binary could not be cached, so a rebuild would lose its names: {error}");
    Finding::new(Kind::NotCached, message)
        .remedy("set PERF_BUILDID_DIR to a writable folder, or pass -N")
}

pub(super) fn is_executable(mmap: &Mmap<'_>) -> bool {
    mmap.protection & libc::PROT_EXEC as u32 != 0
}

fn path_of<'a>(mmap: &Mmap<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(mmap.path))
}

/// Where a mapped file may be. The first three exist only while the process does, and work for a
/// file that was removed or that lies in another mount namespace.
fn paths(mmap: &Mmap<'_>) -> [PathBuf; 4] {
    let (process, path) = (PathBuf::from(format!("/proc/{}", mmap.pid)), path_of(mmap));
    [
        process.join("root").join(path.strip_prefix("/").unwrap_or(path)),
        process.join("exe"),
        process.join(format!("map_files/{:x}-{:x}", mmap.start, mmap.start.wrapping_add(mmap.len))),
        path.to_owned(),
    ]
}
