//! Listing, adding and removing whole builds, as `perf buildid-cache` does.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use super::BuildIdCache;
use crate::elf::ElfFile;

/// One build of a binary in the cache.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct CachedBuild {
    /// In hexadecimal.
    pub id: String,
    /// The binary's original path, or a name such as `[vdso]`.
    pub name: PathBuf,
    link: PathBuf,
    folder: PathBuf,
}

fn children(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

impl BuildIdCache {
    /// By build id. A link that leads out of the cache is not one of its builds.
    pub fn builds(&self) -> Vec<CachedBuild> {
        let Ok(root) = self.folder.canonicalize() else { return Vec::new() };
        let build = |link: PathBuf| {
            let folder = link.canonicalize().ok()?;
            let within = folder.strip_prefix(&root).ok()?.parent()?;
            let is_path = !within.as_os_str().as_encoded_bytes().starts_with(b"[");
            let name = if is_path { Path::new("/").join(within) } else { within.into() };
            let [first, rest] = [link.parent()?, &link].map(|it| it.file_name()?.to_str());
            Some(CachedBuild { id: [first?, rest?].concat(), name, link, folder })
        };
        let links = children(root.join(".build-id")).flat_map(children);
        let mut builds = Vec::from_iter(links.filter_map(build));
        builds.sort();
        builds
    }

    /// Whether it has any file of the build `id`.
    pub fn has_build(&self, id: &[u8]) -> bool {
        let kinds = ["elf", "debug", "vdso", "kallsyms", super::GENERATED, super::MAPPED];
        kinds.into_iter().any(|kind| self.entries(id, kind).any(|path| path.is_file()))
    }

    /// Stores a whole copy that is never trimmed. Unless it `replaces`, a copy of the same build
    /// that is larger, as before `strip`, stays.
    pub fn keep(&self, path: &Path, id: &[u8], replaces: bool) -> io::Result<()> {
        let elf = ElfFile::open(path).map_err(io::Error::other)?;
        let kind = if elf.has(".text") { "elf" } else { "debug" };
        let size = self.link(id).join(kind).metadata().map_or(0, |status| status.len());
        if size > elf.bytes.size() && !replaces {
            return Ok(());
        }
        self.store((path, id), kind, &elf.bytes, path.metadata()?.modified().ok())
    }
}

impl CachedBuild {
    /// Removes its files, and the folders that are then empty.
    pub fn remove(&self) -> io::Result<()> {
        // Old versions of perf link to the file itself.
        match self.folder.is_dir() {
            true => children(self.folder.clone()).try_for_each(fs::remove_file)?,
            false => fs::remove_file(&self.folder)?,
        }
        // The link still lies in the cache's own folder, so this stops there.
        let folders = self.folder.ancestors().filter(|it| it.is_dir());
        folders.take_while(|it| fs::remove_dir(it).is_ok()).for_each(drop);
        fs::remove_file(&self.link)
    }
}
