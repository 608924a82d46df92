//! Putting the preloaded library where the loader finds it, and what it cannot be loaded into.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, Permissions};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use skidless_binary::{HEAP_LIBRARY, Linking};
use skidless_findings::{Finding, Kind};
use skidless_heap::LIBRARY;
use skidless_pmu::Refusal;

use crate::system::workload::{changes_identity, find_program};

/// Allocators that programs call by names of their own, each with a function that it has.
const ALLOCATORS: [(&str, &str); 5] = [
    ("the jemalloc", "_rjem_malloc"),
    ("the jemalloc", "je_malloc"),
    ("the mimalloc", "mi_malloc"),
    ("the mimalloc", "mi_malloc_aligned"),
    ("Go's", "runtime.mallocgc"),
];

/// The file stays after the recording. Otherwise the loader would print an error in each program that
/// a surviving process starts, and reports could not name the library's functions.
pub(super) fn install() -> Result<PathBuf, Refusal> {
    if LIBRARY.is_empty() {
        return Err(Refusal::new("--heap works only on x86-64 and arm64", "leave it out"));
    }
    let temporary = std::env::temp_dir();
    install_in(&temporary).or_else(|error| {
        let mut others = ["/tmp", "/var/tmp", "/dev/shm"].into_iter();
        others.find_map(|folder| install_in(folder.as_ref()).ok()).ok_or_else(|| {
            let cause =
                format!("cannot put the library for --heap in {}: {error}", temporary.display());
            Refusal::new(cause, "set TMPDIR to a folder of yours from which programs can be run")
        })
    })
}

fn install_in(parent: &Path) -> io::Result<PathBuf> {
    let user = geteuid().as_raw();
    let parent = &parent.canonicalize()?;
    let folder = parent.join(format!("skidless-{user}"));
    let require = |is_met: bool, otherwise| is_met.then_some(()).ok_or(io::Error::other(otherwise));
    let is_separator = |byte: &u8| b": $".contains(byte);
    let bytes = folder.as_os_str().as_encoded_bytes();
    require(!bytes.iter().any(is_separator), "LD_PRELOAD cannot hold its name")?;
    let is_executable = !statvfs(parent)?.f_flag.contains(StatVfsMountFlags::NOEXEC);
    require(is_executable, "it is mounted with noexec")?;
    // In a user namespace, root's files show another owner than 0.
    let trusted = [0, user, fs::metadata("/")?.uid()];
    for above in parent.ancestors() {
        let found = above.metadata()?;
        let is_guarded = found.mode() & 0o022 == 0 || found.mode() & libc::S_ISVTX != 0;
        require(is_guarded && trusted.contains(&found.uid()), "others can replace what is in it")?;
    }
    // The command may change its user, whatever our umask is.
    let readable = || Permissions::from_mode(0o755);
    match DirBuilder::new().mode(0o755).create(&folder) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        made => made.and_then(|()| fs::set_permissions(&folder, readable()))?,
    }
    let found = folder.symlink_metadata()?;
    let is_ours = found.is_dir() && found.uid() == user && found.mode() & 0o022 == 0;
    require(is_ours, "others can write to skidless's folder there")?;
    let mut hasher = DefaultHasher::new();
    hasher.write(LIBRARY);
    let path = folder.join(format!("{HEAP_LIBRARY}-{:08x}.so", hasher.finish() as u32));
    if !fs::read(&path).is_ok_and(|bytes| bytes == LIBRARY) {
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(LIBRARY)?;
        file.as_file().set_permissions(readable())?;
        file.persist(&path)?;
    }
    Ok(path)
}

/// A script, or a name that is not found, passes.
pub(super) fn check_program(name: &OsStr) -> Result<Vec<Finding>, Refusal> {
    let Some((path, linking)) =
        find_program(name).and_then(|it| Linking::of(&it).map(|how| (it, how)))
    else {
        return Ok(Vec::new());
    };
    let obstacle = match linking {
        _ if changes_identity(&path) => Some(("is set-uid or set-gid", "record as its owner")),
        Linking { is_64_bit: false, .. } => Some(("is a 32-bit program", "build it for 64 bits")),
        Linking { is_static: true, .. } => {
            Some(("is statically linked", "link it without -static"))
        }
        _ => None,
    };
    if let Some((what, remedy)) = obstacle {
        let cause = format!("{} {what}, so the library for --heap cannot enter it", path.display());
        return Err(Refusal::new(cause, remedy));
    }
    let allocator = ALLOCATORS.iter().find(|(_, function)| linking.has_symbol(function));
    Ok(Vec::from_iter(allocator.map(|(name, _)| {
        let message = format!(
            "{} has {name} allocator built in, whose objects are seen only as the mappings that hold them",
            path.display()
        );
        Finding::new(Kind::HeapNotFollowed, message).remedy("build it with the system's allocator")
    })))
}
