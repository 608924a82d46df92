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

/// A binary to copy, and the places where it may be.
struct Errand {
    name: PathBuf,
    id: Vec<u8>,
    places: [PathBuf; 4],
}

#[derive(Default)]
pub(super) struct Binaries {
    /// Those of the executable mappings so far.
    pub ids: Vec<BuildId>,
    listed: HashSet<(Vec<u8>, Vec<u8>)>,
    /// By device, inode and time of change.
    read: HashMap<(u64, u64, Duration), Option<Vec<u8>>>,
    /// Those that were replaced or removed before we could look at them.
    unverified: Vec<PathBuf>,
    /// Copies on a thread of its own, and gives the first failure.
    archivist: Option<(Sender<Errand>, JoinHandle<Option<String>>)>,
}

impl Binaries {
    pub fn new(cache: Option<BuildIdCache>) -> Self {
        let mut binaries = Self::default();
        let vdso = running::vdso();
        let id = vdso.as_ref().and_then(|vdso| vdso.build_id.clone());
        binaries.ids.extend(id.map(|id| BuildId {
            in_kernel: false,
            id,
            path: b"[vdso]".to_vec(),
        }));
        binaries.archivist = cache.map(|cache| {
            let (sender, errands) = channel();
            let archivist = std::thread::spawn(move || {
                let failure = vdso
                    .and_then(|vdso| cache.add_vdso(&vdso).err())
                    .map(|error| error.to_string());
                errands.into_iter().fold(failure, |first, errand| first.or(archive(&cache, errand)))
            });
            (sender, archivist)
        });
        binaries
    }

    /// The build id of a file that the kernel identified only by its inode, and that was mapped
    /// no earlier than `since`, or by a process that still runs.
    pub fn identify(&mut self, mmap: &Mmap<'_>, inode: u64, since: SystemTime) -> Option<Vec<u8>> {
        let places = places(mmap).into_iter().enumerate();
        let found = places.into_iter().find_map(|(index, place)| {
            let file =
                place.metadata().ok().filter(|file| file.is_file() && file.ino() == inode)?;
            let changed = Duration::new(file.ctime() as u64, file.ctime_nsec() as u32);
            // Once the process has gone, a new file may have been given the same inode.
            let is_same = index < 3 || UNIX_EPOCH + changed < since;
            is_same.then(|| (place, (file.dev(), inode, changed)))
        });
        let Some((place, key)) = found else {
            let name = path_of(mmap);
            if is_executable(mmap)
                && name.is_file()
                && !self.unverified.iter().any(|known| known == name)
            {
                self.unverified.push(name.to_owned());
            }
            return None;
        };
        self.read.entry(key).or_insert_with(|| build_id_of(&place)).clone()
    }

    /// Lists an executable mapping's file and has it copied. Gives its entry, the first time.
    pub fn add(&mut self, mmap: &Mmap<'_>, id: &[u8]) -> Option<&BuildId> {
        if !is_executable(mmap) || !self.listed.insert((mmap.path.to_vec(), id.to_vec())) {
            return None;
        }
        if let Some((errands, _)) = &self.archivist {
            let _ = errands.send(Errand {
                name: path_of(mmap).to_owned(),
                id: id.to_vec(),
                places: places(mmap),
            });
        }
        self.ids.push(BuildId { in_kernel: false, id: id.to_vec(), path: mmap.path.to_vec() });
        self.ids.last()
    }

    pub fn doubt(&self) -> Option<Finding> {
        let first = self.unverified.first()?;
        Some(Finding::new(Kind::UnverifiedBinary, format!(
                "{} mapped files, such as {first:?}, changed before their build ids could be read, \
                 so their names may be wrong",
                self.unverified.len()
            )).remedy("record again without rebuilding meanwhile"))
    }

    /// Waits for the copies.
    pub fn finish(&mut self) -> Option<Finding> {
        let (errands, archivist) = self.archivist.take()?;
        drop(errands);
        let failure = archivist.join().ok()??;
        Some(
            Finding::new(
                Kind::NotCached,
                format!(
                    "the build-id cache is incomplete, so a rebuild would cost names: {failure}"
                ),
            )
            .remedy("set PERF_BUILDID_DIR to a writable folder, or pass -N"),
        )
    }
}

fn is_executable(mmap: &Mmap<'_>) -> bool {
    mmap.protection & libc::PROT_EXEC as u32 != 0
}

fn path_of<'a>(mmap: &Mmap<'a>) -> &'a Path {
    Path::new(OsStr::from_bytes(mmap.path))
}

/// The first three exist only while the process does, and work for a file that was removed or that
/// lies in another mount namespace.
fn places(mmap: &Mmap<'_>) -> [PathBuf; 4] {
    let (process, path) = (PathBuf::from(format!("/proc/{}", mmap.pid)), path_of(mmap));
    [
        process.join("root").join(path.strip_prefix("/").unwrap_or(path)),
        process.join("exe"),
        process.join(format!("map_files/{:x}-{:x}", mmap.start, mmap.start.wrapping_add(mmap.len))),
        path.to_owned(),
    ]
}

/// Gives the reason if the cache is at fault. A file that has gone is the reader's to report.
fn archive(cache: &BuildIdCache, Errand { name, id, places }: Errand) -> Option<String> {
    use std::io::ErrorKind::{NotFound, Other};
    let mut failure = None;
    for place in places {
        match cache.add_file_as(&place, &name, &id) {
            Ok(()) => return None,
            Err(error) if matches!(error.kind(), Other | NotFound) => {}
            Err(error) => failure = Some(error.to_string()),
        }
    }
    failure
}
