//! A recording in one file with the binaries that it needs. docs/archives.md gives the layout,
//! which later releases must go on reading.

mod folder;
mod manifest;
mod unpack;

pub use folder::TemporaryFolder;
pub use manifest::{Manifest, Stored};
pub(super) use unpack::unpack;

use std::sync::Arc;

use skidless_binary::{Binary, Finder, SearchPaths, Unavailable};

use crate::{BinaryInfo, BinaryKind};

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

    pub fn load(&self, info: &BinaryInfo) -> Result<Binary, Unavailable> {
        let folder = self.archive.folder.path();
        let (id, list) = match &self.stored {
            Stored::Build(id) => (Some(&id[..]), None),
            Stored::AtPath => (None, None),
            Stored::List(number) => {
                (info.build_id(), Some(folder.join(format!("{LISTS}/{number}"))))
            }
        };
        let symfs = Some(folder.join(ROOT));
        let finder = Finder::new(SearchPaths { symfs, kallsyms: list.clone(), ..<_>::default() });
        match info.kind() {
            BinaryKind::Kernel { reference } => {
                finder.kernel(id, reference.as_ref().map(|(name, address)| (&**name, *address)))
            }
            BinaryKind::Module { .. } => finder.module(info.path(), id, None),
            BinaryKind::Generated { .. } => {
                let bytes =
                    list.and_then(|it| std::fs::read(it).ok()).ok_or(Unavailable::Missing)?;
                match bytes.first_chunk() {
                    Some(b"DTiJ" | b"JiTD") => {
                        Binary::from_jitdump(bytes).ok_or(Unavailable::Missing)
                    }
                    _ => Ok(Binary::from_perf_map(&bytes)),
                }
            }
            _ => finder.user(info.path(), id, None),
        }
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
