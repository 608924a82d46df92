//! Finding the separate debug file of a binary.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use object::Endian;

use super::{Finder, relative};
use crate::build_id;
use crate::bytes::until_nul;
use crate::elf::ElfFile;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Where a binary was when it ran, which is where the search for its companions starts.
pub(crate) struct Origin {
    finder: Finder,
    pub path: PathBuf,
    /// The root folder of a process that mapped it.
    process_root: Option<PathBuf>,
}

impl Origin {
    pub(super) fn new(finder: &Finder, path: &Path, process_root: Option<PathBuf>) -> Self {
        Self { finder: finder.clone(), path: path.to_owned(), process_root }
    }

    pub(super) fn in_each_root(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let in_process = self.process_root.as_ref().map(|root| root.join(relative(path)));
        std::iter::once(self.finder.rooted(path)).chain(in_process)
    }

    /// The file with the DWARF of `binary`, or failing that one with its symbols.
    pub fn debug_file(&self, binary: &ElfFile) -> Option<ElfFile> {
        let link = DebugLink::of(binary);
        let id = binary.build_id.as_deref();
        let belongs = |file: &ElfFile| match id {
            Some(_) if file.build_id.is_some() => file.build_id == binary.build_id,
            _ => link.as_ref().is_some_and(|link| link.has_checksum_of(file)),
        };
        let by_id = id.into_iter().flat_map(|id| self.paths_by_id(id));
        let by_name =
            self.paths_by_name(link.as_ref()).into_iter().flat_map(|it| self.in_each_root(&it));
        let others = by_id.chain(by_name).filter(|path| Some(path) != binary.path.as_ref());
        let mut with_symbols = None;
        for file in others.filter_map(|path| ElfFile::open(&path).ok()).filter(belongs) {
            if file.has(".debug_info") {
                return Some(file);
            }
            with_symbols = with_symbols.or(Some(file).filter(|file| file.has(".symtab")));
        }
        with_symbols
    }

    pub(super) fn paths_by_id<'a>(&'a self, id: &'a [u8]) -> impl Iterator<Item = PathBuf> {
        let system = Path::new(DEBUG_FOLDER).join(build_id::link_path(id)).with_extension("debug");
        // A binary may have been stripped after it was cached.
        let cached = ["debug", "elf"].into_iter().flat_map(|kind| self.finder.cached(id, kind));
        self.in_each_root(&system).chain(cached)
    }

    fn paths_by_name(&self, link: Option<&DebugLink<'_>>) -> Vec<PathBuf> {
        let mirrored = |path: &Path| Path::new(DEBUG_FOLDER).join(relative(path));
        let mut paths = Vec::new();
        if let (Some(link), Some(folder)) = (link, self.path.parent()) {
            let folders = [folder.to_owned(), folder.join(".debug"), mirrored(folder)];
            paths.extend(folders.map(|folder| folder.join(link.name)));
        }
        paths.push(mirrored(&self.path).with_added_extension("debug"));
        paths.push(mirrored(&self.path));
        // Where `/lib` has been merged into `/usr/lib`, packages may still use the old name.
        paths.extend(self.path.strip_prefix("/usr").map(mirrored));
        paths
    }
}

/// The contents of `.gnu_debuglink`.
struct DebugLink<'a> {
    name: &'a OsStr,
    checksum: u32,
}

impl<'a> DebugLink<'a> {
    fn of(binary: &'a ElfFile) -> Option<Self> {
        let bytes = binary.section(".gnu_debuglink")?.bytes;
        let checksum = binary.endian.read_u32(*bytes.last_chunk()?);
        Some(Self { name: OsStr::from_bytes(until_nul(bytes)), checksum })
    }

    fn has_checksum_of(&self, file: &ElfFile) -> bool {
        let mut crc = flate2::Crc::new();
        crc.update(&file.bytes);
        crc.sum() == self.checksum
    }
}
