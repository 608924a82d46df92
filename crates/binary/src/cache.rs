//! perf's build-id cache, `~/.debug`.
//!
//! The files of one build lie in `ORIGINAL/PATH/BUILD-ID/`, and `.build-id/ab/cdef…` links to that.

use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use crate::contents::Contents;
use crate::file::{self, open_regular, relative};
use crate::running::{self, Vdso};
use crate::{Binary, build_id, build_id_of, kallsyms};

pub(crate) const KERNEL: &str = "[kernel.kallsyms]";
pub(crate) const VDSO: &str = "[vdso]";

/// Also `[vdso32]` and `[vdsox32]`.
pub(crate) fn is_vdso(name: &Path) -> bool {
    name.as_os_str().as_encoded_bytes().starts_with(b"[vdso")
}

#[derive(Clone, Debug)]
pub struct BuildIdCache {
    folder: PathBuf,
}

impl BuildIdCache {
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: folder.into() }
    }

    /// `$PERF_BUILDID_DIR`, or else `~/.debug`.
    pub fn default_folder() -> Option<PathBuf> {
        let variable = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        variable("PERF_BUILDID_DIR").or_else(|| Some(variable("HOME")?.join(".debug")))
    }

    /// Stores a copy of the binary at `path`, provided that it still has `build_id`.
    pub fn add_file(&self, path: &Path, build_id: &[u8]) -> io::Result<()> {
        self.add_file_as(path, path, build_id)
    }

    /// Like [`Self::add_file`], for a binary that was mapped as `name` in another mount namespace.
    pub fn add_file_as(&self, path: &Path, name: &Path, build_id: &[u8]) -> io::Result<()> {
        let is_the_build = |path: &Path| build_id::matches(build_id, build_id_of(path).as_deref());
        // perf stores hard links, which change when the original is overwritten in place.
        let identity = |path: &Path| path.metadata().ok().map(|it| (it.dev(), it.ino()));
        if self
            .entries(build_id, "elf")
            .any(|it| is_the_build(&it) && identity(&it) != identity(path))
        {
            return Ok(());
        }
        if !is_the_build(path) {
            return Err(io::Error::other("the file is gone or has changed since it was mapped"));
        }
        let mut original = open_regular(path)?;
        let metadata = original.metadata()?;
        self.store(name, build_id, "elf", metadata.mode() & 0o755, |copy| {
            io::copy(&mut original, copy)?;
            // The time tells whether a source file is newer than the binary.
            copy.set_modified(metadata.modified()?)
        })
    }

    /// Stores all of [`Binary::files`], so that this cache alone gives the same answers.
    ///
    /// Stores nothing, and gives `false`, for a binary without a build id.
    pub fn add_binary(&self, binary: &Binary) -> io::Result<bool> {
        let Some(id) = binary.build_id() else { return Ok(false) };
        let store = |name: &Path, kind: &str, bytes: &Contents| {
            self.store(name, id, kind, 0o600, |copy| {
                bytes.write_to(copy)?;
                binary.modified().map_or(Ok(()), |time| copy.set_modified(time))
            })
        };
        let Some(image) = binary.image() else {
            let Some(list) = binary.path() else { return Ok(false) };
            return store(Path::new(KERNEL), "kallsyms", &Contents::Memory(file::read(list)?))
                .map(|()| true);
        };
        let name = &image.origin.path;
        store(name, if is_vdso(name) { "vdso" } else { "elf" }, &image.file.bytes)?;
        for (kind, file) in image.companions() {
            store(name, &kind, &file.bytes)?;
        }
        Ok(true)
    }

    /// Does nothing for a vDSO without a build id.
    pub fn add_vdso(&self, vdso: &Vdso) -> io::Result<()> {
        match &vdso.build_id {
            Some(id) if !self.entries(id, "vdso").any(|path| path.is_file()) => {
                self.store(Path::new(VDSO), id, "vdso", 0o644, |copy| copy.write_all(&vdso.image))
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
        self.store(Path::new(KERNEL), &id, "kallsyms", 0o600, |copy| copy.write_all(&text))
    }

    /// Where the file `kind` of a build may be. Old versions of perf link to the file itself.
    pub(crate) fn entries(&self, id: &[u8], kind: &str) -> impl Iterator<Item = PathBuf> {
        let links = build_id::spellings(id).map(|id| self.folder.join(build_id::link_path(&id)));
        links.map(move |link| if link.is_file() { link } else { link.join(kind) })
    }

    /// A copy of the symbols of the kernel `id` that has their addresses.
    pub(crate) fn kallsyms(&self, id: &[u8]) -> Option<(PathBuf, Vec<u8>)> {
        self.entries(id, "kallsyms").find_map(|path| {
            let text = file::read(&path).ok().filter(|text| !kallsyms::is_hidden(text))?;
            Some((path, text))
        })
    }

    /// Writes the file `kind` of a build so that no reader sees a part of it.
    fn store(
        &self,
        name: &Path,
        id: &[u8],
        kind: &str,
        mode: u32,
        write: impl FnOnce(&mut fs::File) -> io::Result<()>,
    ) -> io::Result<()> {
        let folder = self.folder_for(name, id)?;
        let mut copy = tempfile::NamedTempFile::new_in(&folder)?;
        write(copy.as_file_mut())?;
        copy.as_file().set_permissions(Permissions::from_mode(mode))?;
        copy.persist(folder.join(kind))?;
        Ok(())
    }

    /// The folder of a build, which is made and linked to if it is new.
    fn folder_for(&self, name: &Path, id: &[u8]) -> io::Result<PathBuf> {
        let link = self.folder.join(build_id::link_path(id));
        if !link.is_dir() {
            let within = relative(name).join(crate::build_id_text(id));
            fs::create_dir_all(self.folder.join(&within))?;
            let links = link.parent().unwrap_or(&self.folder);
            fs::create_dir_all(links)?;
            let target = Path::new("../..").join(within);
            tempfile::Builder::new()
                .make_in(links, |path| symlink(&target, path))?
                .persist(&link)?;
        }
        Ok(link)
    }
}
