//! A recording in one file with the binaries that it needs. docs/archives.md gives the layout,
//! which later releases must go on reading.

mod folder;
mod manifest;
mod unpack;

pub use folder::TemporaryFolder;
pub use manifest::{Manifest, Stored};
pub(super) use unpack::unpack;

use std::sync::Arc;

use skidless_binary::{Binary, SearchPaths, Unavailable};

/// The first member. A tar file begins with that name, so it is also the archive's magic number.
pub const MANIFEST: &str = "skidless-archive";
/// `data`, and then a directory recording's `data.N`.
pub const RECORDING: &str = "recording";
/// Laid out as for `--symfs`.
pub const ROOT: &str = "root";
/// Lists of symbols, by number: kallsyms, perf maps and jitdump files.
pub const LISTS: &str = "lists";

/// The binaries of an archive, unpacked for as long as this lives.
pub(crate) struct Archive {
    manifest: Manifest,
    folder: TemporaryFolder,
}

/// One binary in an archive.
#[derive(Clone)]
pub(crate) struct Archived {
    archive: Arc<Archive>,
    stored: Stored,
}

impl Archived {
    pub fn find(archive: &Arc<Archive>, path: &[u8], id: Option<&[u8]>) -> Option<Self> {
        let stored = archive.manifest.get(path, id)?.clone();
        Some(Self { archive: archive.clone(), stored })
    }

    /// The archive's maker found the binary, so it is looked for nowhere else.
    pub fn search_paths(&self) -> SearchPaths {
        let folder = self.archive.folder.path();
        let kallsyms = match self.stored {
            Stored::List(number) => Some(folder.join(format!("{LISTS}/{number}"))),
            _ => None,
        };
        SearchPaths { symfs: Some(folder.join(ROOT)), kallsyms, ..SearchPaths::default() }
    }

    /// The id to look for, given the one that the recording has.
    pub fn build_id<'a>(&'a self, recorded: Option<&'a [u8]>) -> Option<&'a [u8]> {
        match &self.stored {
            Stored::Build(id) => Some(id),
            Stored::AtPath => None,
            Stored::List(_) => recorded,
        }
    }

    pub fn generated_code(&self) -> Result<Binary, Unavailable> {
        let list = self.search_paths().kallsyms.and_then(|path| std::fs::read(path).ok());
        let bytes = list.ok_or(Unavailable::Missing)?;
        Ok(Binary::from_jitdump(&bytes).unwrap_or_else(|| Binary::from_perf_map(&bytes)))
    }
}

/// Two inputs share a binary only if both take it from the same unpacked archive.
impl PartialEq for Archived {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.archive, &other.archive)
    }
}

impl Eq for Archived {}

impl std::hash::Hash for Archived {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        Arc::as_ptr(&self.archive).hash(state);
    }
}

impl std::fmt::Debug for Archived {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.stored.fmt(formatter)
    }
}
