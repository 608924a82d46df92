//! Reading files that may change meanwhile.
//!
//! Nothing is mapped into memory. A mapped file that is overwritten gives SIGBUS or another file's
//! bytes, and a process may have only about 65,000 mappings.

use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use rustix::fs::{Mode, OFlags};
use rustix::process::{Resource, getrlimit};

/// How many more files may stay open. The others are opened again for each read.
static SPARE_DESCRIPTORS: LazyLock<AtomicU64> = LazyLock::new(|| {
    (getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 4).min(1024).into()
});

/// Opens `path` unless it is a FIFO, a device or the like, where opening can block or have effects.
pub(crate) fn open_regular(path: &Path) -> io::Result<File> {
    let irregular = || io::Error::other("not a regular file");
    if !path.metadata()?.is_file() {
        return Err(irregular());
    }
    // The file may be swapped after that check, so do not wait, and look again.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if file.metadata()?.is_file() { Ok(file) } else { Err(irregular()) }
}

/// All of a regular file.
pub(crate) fn read(path: &Path) -> io::Result<Vec<u8>> {
    let mut contents = Vec::new();
    open_regular(path)?.read_to_end(&mut contents)?;
    Ok(contents)
}

/// `path` in a form that cannot lead out of the folder that it is joined to.
pub fn relative(path: &Path) -> PathBuf {
    let mut within = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => within.push(name),
            Component::ParentDir => drop(within.pop()),
            _ => {}
        }
    }
    within
}

/// Paths from debug information are kept as text, which loses bytes that are not UTF-8. This finds
/// them again in the folders along the path.
pub(crate) fn with_original_bytes(path: PathBuf) -> PathBuf {
    path.iter().fold(PathBuf::new(), |folder, name| {
        let has_lost = name.to_string_lossy().contains(char::REPLACEMENT_CHARACTER);
        let entries = has_lost.then(|| Path::new(".").join(&folder).read_dir().ok()).flatten();
        let mut names = entries.into_iter().flatten().flatten().map(|entry| entry.file_name());
        let original = names.find(|it| it.to_string_lossy() == name.to_string_lossy());
        folder.join(original.as_deref().unwrap_or(name))
    })
}

/// The device, the inode, the size and the time of the last write.
type Version = (u64, u64, u64, (i64, i64));

fn version(status: &Metadata) -> Version {
    (status.dev(), status.ino(), status.len(), (status.mtime(), status.mtime_nsec()))
}

/// A file as it was when it was opened. A read gives those bytes or an error, never newer ones.
pub struct StableFile {
    handle: Handle,
    version: Version,
    /// For a file that may grow, some of its bytes, which tell appending from overwriting.
    excerpt: Option<Vec<u8>>,
    has_failed: AtomicBool,
}

enum Handle {
    Open(File),
    Closed(PathBuf),
}

impl StableFile {
    /// Given the `path` at which it was opened, the file is closed if too many are open.
    pub fn new(file: File, path: Option<&Path>, may_grow: bool) -> io::Result<Self> {
        let status = file.metadata()?;
        let excerpt = may_grow.then(|| excerpt(&file, status.len())).transpose()?;
        let take = |spare: u64| spare.checked_sub(1);
        let is_spare =
            SPARE_DESCRIPTORS.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take).is_ok();
        let handle = match path.filter(|_| !is_spare) {
            Some(path) => Handle::Closed(path.to_owned()),
            None => Handle::Open(file),
        };
        Ok(Self { handle, version: version(&status), excerpt, has_failed: false.into() })
    }

    pub fn size(&self) -> u64 {
        self.version.2
    }

    /// Whether a read has failed, which nearly always means that the file has changed.
    pub fn has_failed(&self) -> bool {
        self.has_failed.load(Ordering::Relaxed)
    }

    pub fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let read = match &self.handle {
            Handle::Open(file) => self.fill_from(file, buffer, offset),
            Handle::Closed(path) => {
                open_regular(path).and_then(|it| self.fill_from(&it, buffer, offset))
            }
        };
        read.inspect_err(|_| self.has_failed.store(true, Ordering::Relaxed))
    }

    /// The check comes after the read, because a writer sets the file's time before it writes.
    fn fill_from(&self, file: &File, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let read = file.read_exact_at(buffer, offset);
        let has_only_grown =
            |old: &Vec<u8>| excerpt(file, self.size()).is_ok_and(|new| new == *old);
        if version(&file.metadata()?) == self.version
            || self.excerpt.as_ref().is_some_and(has_only_grown)
        {
            return read;
        }
        Err(io::Error::other("the file changed while it was being read; run the command again"))
    }
}

impl Drop for StableFile {
    fn drop(&mut self) {
        if let Handle::Open(_) = self.handle {
            SPARE_DESCRIPTORS.fetch_add(1, Ordering::Relaxed);
        }
    }
}

/// Bytes from the middle and the end of the first `size`. A recorder rewrites the beginning.
fn excerpt(file: &File, size: u64) -> io::Result<Vec<u8>> {
    let each = (size / 2).min(512);
    let mut bytes = vec![0; 2 * each as usize];
    let (middle, end) = bytes.split_at_mut(each as usize);
    file.read_exact_at(middle, size / 2)?;
    file.read_exact_at(end, size - each)?;
    Ok(bytes)
}
