//! perf's build-id cache, `~/.debug`.
//!
//! The files of one build lie in `ORIGINAL/PATH/BUILD-ID/`, and `.build-id/ab/cdef…` links to that.
//! They are copies, or share blocks with the original where the file system can. A hard link would
//! not be safe: `cp`, `strip` and some linkers overwrite a binary in place.

mod builds;
mod ledger;
mod reduce;

pub use builds::CachedBuild;

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use skidless_atomic_file::AtomicFile;

use self::ledger::Ledger;
use crate::contents::Contents;
use crate::elf::{ElfFile, read_from_process};
use crate::file::{self, open_regular, relative};
use crate::running::{self, KernelText, Vdso};
use crate::{build_id, build_id_of, kallsyms};

pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
pub(crate) const VDSO: &str = "[vdso]";
/// The names of the files that perf has none of: a perf map or a jitdump file, and what a process
/// had mapped of a deleted binary.
pub(crate) const GENERATED: &str = "generated";
pub(crate) const MAPPED: &str = "mapped";

/// Also `[vdso32]` and `[vdsox32]`.
pub(crate) fn is_vdso(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b"[vdso")
}

#[derive(Clone, Debug)]
pub struct BuildIdCache {
    folder: PathBuf,
    ledger: Ledger,
}

impl BuildIdCache {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        Self { ledger: Ledger::new(&folder), folder }
    }

    /// Sets the bytes that [`Self::trim`] leaves.
    pub fn with_limit(mut self, limit: u64) -> Self {
        self.ledger.limit = limit;
        self
    }

    /// `$PERF_BUILDID_DIR`, or else `~/.debug`.
    pub fn default_folder() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        variable("PERF_BUILDID_DIR").or_else(|| Some(variable("HOME")?.join(".debug")))
    }

    /// Stores the binary at `path`, which was mapped as `name`, provided that it has `build_id`.
    pub fn add_file(&self, path: &Path, name: &Path, build_id: &[u8]) -> io::Result<()> {
        let is_the_build = |path: &Path| build_id::matches(build_id, build_id_of(path).as_deref());
        // perf stores hard links, which change when the original is overwritten in place.
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        let is_copy = |it: PathBuf| is_the_build(&it) && identity(&it) != identity(path);
        let has = |kind| self.entries(build_id, kind).any(|it| it.exists());
        if self.entries(build_id, "elf").any(is_copy) || has("debug") {
            return Ok(());
        }
        let mut original = open_regular(path)?;
        let elf = ElfFile::open(path).ok().filter(|_| is_the_build(path));
        let elf = elf.ok_or_else(|| io::Error::other(format!("{name:?} was overwritten")))?;
        let (status, copy) = (original.metadata()?, self.new_file(name, build_id)?);
        let mut is_whole = true;
        if rustix::fs::ioctl_ficlone(copy.file(), &original).is_err() {
            is_whole = reduce::copy(&elf, &mut original, copy.file())?;
        }
        // The time tells whether a source file is newer than the binary.
        copy.file().set_modified(status.modified()?)?;
        // perf takes code from `elf`, and only symbols and lines from `debug`.
        let kind = if is_whole && !has("elf") { "elf" } else { "debug" };
        self.commit(copy, build_id, kind, status.mode() & 0o755)
    }

    /// Stores one file of a build, outside the limit, for a cache that becomes an archive.
    pub(crate) fn store(
        &self,
        (name, id): (&Path, &[u8]),
        kind: &str,
        bytes: &Contents,
        modified: Option<SystemTime>,
    ) -> io::Result<()> {
        let copy = self.new_file(name, id)?;
        bytes.write_to(&mut copy.file())?;
        modified.map_or(Ok(()), |time| copy.file().set_modified(time))?;
        copy.commit(&self.link(id).join(kind))
    }

    /// Stores what the process `pid` has mapped of the deleted file `name`, if that has `build_id`.
    pub fn add_from_process(&self, pid: u32, name: &Path, build_id: &[u8]) -> io::Result<()> {
        let has = |kind| self.entries(build_id, kind).any(|it| it.exists());
        let read = || read_from_process(pid, name.as_os_str().as_encoded_bytes());
        let image = (!["elf", "debug", MAPPED].into_iter().any(has)).then(read).flatten();
        let file =
            image.and_then(|it| ElfFile::parse(Contents::Memory(it))?.having_id(build_id).ok());
        let Some(file) = file else { return Ok(()) };
        let copy = self.new_file(name, build_id)?;
        file.bytes.write_to(&mut copy.file())?;
        self.commit(copy, build_id, MAPPED, 0o600)
    }

    /// Stores a perf map or a jitdump file under `id`, which the recording gives to its code.
    pub fn add_generated(&self, mut original: &File, name: &Path, id: &[u8]) -> io::Result<()> {
        let copy = self.new_file(name, id)?;
        io::copy(&mut original, &mut copy.file())?;
        self.commit(copy, id, GENERATED, 0o600)
    }

    /// Does nothing for a vDSO without a build id.
    pub fn add_vdso(&self, vdso: &Vdso) -> io::Result<()> {
        match &vdso.build_id {
            Some(id) if !self.entries(id, "vdso").any(|path| path.is_file()) => {
                self.add_bytes(VDSO, id, "vdso", &vdso.image, 0o644)
            }
            _ => Ok(()),
        }
    }

    /// Stores the symbols of the running kernel, unless it has no build id or hides its addresses.
    pub fn add_kallsyms(&self) -> io::Result<()> {
        let Some(id) = running::kernel_build_id() else { return Ok(()) };
        if self.kallsyms(&id).is_some() || running::kernel_reference().is_none() {
            return Ok(());
        }
        let text = file::read(Path::new(running::KALLSYMS))?;
        // Other users must not learn where the kernel lies.
        self.add_bytes(KERNEL, &id, "kallsyms", &text, 0o600)
    }

    /// As [`running::kernel_text`], but quick once [`Self::add_kallsyms`] has stored a copy.
    pub fn kernel_text(&self) -> Option<KernelText> {
        let copy = running::kernel_build_id().and_then(|id| self.kallsyms(&id));
        copy.and_then(|(_, text)| running::kernel_text_in(&text)).or_else(running::kernel_text)
    }

    /// Where the file `kind` of a build may be. Asking counts as a use of it.
    pub(crate) fn entries(&self, id: &[u8], kind: &str) -> impl Iterator<Item = PathBuf> {
        let ids = build_id::spellings(id).inspect(move |id| self.ledger.touch(id, kind));
        let links = ids.map(|id| self.link(&id));
        // Old versions of perf link to the file itself.
        links.map(move |link| if link.is_file() { link } else { link.join(kind) })
    }

    /// A copy of the symbols of the kernel `id` that has their addresses.
    pub(crate) fn kallsyms(&self, id: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
        self.entries(id, "kallsyms").find_map(|path| {
            let text = file::read(&path).ok().filter(|text| !kallsyms::is_hidden(text))?;
            Some((path, text))
        })
    }

    /// Removes the least recently used of the files that recordings have added, down to the limit.
    pub fn trim(&self) {
        self.ledger.trim();
    }

    fn link(&self, id: &[u8]) -> PathBuf {
        self.folder.join(build_id::link_path(id))
    }

    /// Begins a file in the folder of a build, which is made and linked to if it is new.
    fn new_file(&self, name: &Path, id: &[u8]) -> io::Result<AtomicFile> {
        let link = self.link(id);
        if !link.is_dir() {
            let within = relative(name).join(build_id::build_id_text(id));
            fs::create_dir_all(self.folder.join(&within))?;
            fs::create_dir_all(link.parent().unwrap_or(&self.folder))?;
            if !link.exists() {
                let _ = fs::remove_file(&link);
            }
            // Another recorder may make the same link. Any other failure shows in the next step.
            let _ = symlink(Path::new("../..").join(within), &link);
        }
        AtomicFile::new_in(&link)
    }

    fn commit(&self, copy: AtomicFile, id: &[u8], kind: &str, mode: u32) -> io::Result<()> {
        let path = self.link(id).join(kind);
        // A file that replaces one of perf's must stay.
        let is_new = !path.exists();
        copy.file().set_permissions(Permissions::from_mode(mode))?;
        copy.commit(&path)?;
        if is_new { self.ledger.add(id, kind, &path) } else { Ok(()) }
    }

    fn add_bytes(
        &self,
        name: &str,
        id: &[u8],
        kind: &str,
        bytes: &[u8],
        mode: u32,
    ) -> io::Result<()> {
        let copy = self.new_file(name.as_ref(), id)?;
        copy.file().write_all(bytes)?;
        self.commit(copy, id, kind, mode)
    }
}
