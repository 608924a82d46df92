//! Finding the separate debug file of a binary.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use object::Endian;

use crate::build_id;
use crate::elf::ElfFile;
use crate::file::relative;
use crate::search::Search;
use crate::text::until_nul;

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// Where a binary was when it ran, which is where the search for its companions starts.
#[derive(Clone)]
pub(crate) struct Origin {
    pub search: Arc<Search>,
    pub path: PathBuf,
    /// The root folder of a process that mapped it.
    process_root: Option<PathBuf>,
}

impl Origin {
    pub fn new(search: &Arc<Search>, path: &Path, process_root: Option<PathBuf>) -> Self {
        Self { search: search.clone(), path: path.to_owned(), process_root }
    }

    pub fn in_each_root(&self, path: &Path) -> impl Iterator<Item = PathBuf> + use<> {
        let in_process = self.process_root.as_ref().map(|root| root.join(relative(path)));
        std::iter::once(self.search.rooted(path)).chain(in_process)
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

    pub fn downloaded_debug_file(&self, id: &[u8]) -> Option<ElfFile> {
        self.search.servers.debug_file(id)
    }

    /// The file into which dwz has moved what `debug_file` shares with others.
    pub fn alt_file(&self, debug_file: &ElfFile) -> Option<ElfFile> {
        let (name, id) = alt_link(debug_file)?;
        let name = Path::new(OsStr::from_bytes(name));
        let beside = debug_file.path.as_ref().and_then(|path| {
            let path = path.canonicalize().ok()?.parent()?.join(name).canonicalize().ok()?;
            let symfs = self.search.paths.symfs.as_ref().and_then(|it| it.canonicalize().ok());
            symfs.is_none_or(|symfs| path.starts_with(symfs)).then_some(path)
        });
        let named = self.in_each_root(&self.path.with_file_name(name)).chain(beside);
        let paths = named.chain(self.paths_by_id(id)).chain(self.cached_with(debug_file, "alt"));
        let is_it = |file: &ElfFile| {
            file.build_id.as_deref() == Some(id) || alt_link(file) == Some((b"", id))
        };
        let local = paths.filter_map(|path| ElfFile::open(&path).ok()).find(is_it);
        local.or_else(|| self.downloaded_debug_file(id))
    }

    /// Where the package of the split DWARF of `debug_file` may be.
    pub fn package_paths(&self, debug_file: &ElfFile) -> impl Iterator<Item = PathBuf> {
        let beside = self.path.with_added_extension("dwp");
        let system = Path::new(DEBUG_FOLDER).join(relative(&beside));
        let named = self.in_each_root(&beside).chain(self.in_each_root(&system));
        self.cached_with(debug_file, "dwp").into_iter().chain(named)
    }

    /// Where the `.dwo` file may be that the compiler wrote as `path`.
    pub fn split_paths(&self, debug_file: &ElfFile, path: &Path, cached_as: &str) -> Vec<PathBuf> {
        let beside = self.path.with_file_name(path.file_name().unwrap_or_default());
        let named = self.in_each_root(path).chain(self.in_each_root(&beside));
        named.chain(self.cached_with(debug_file, cached_as)).collect()
    }

    fn cached_with(&self, file: &ElfFile, kind: &str) -> Vec<PathBuf> {
        file.build_id.iter().flat_map(|id| self.search.cached(id, kind)).collect()
    }

    pub fn paths_by_id<'a>(&'a self, id: &'a [u8]) -> impl Iterator<Item = PathBuf> {
        let system = Path::new(DEBUG_FOLDER).join(build_id::link_path(id)).with_extension("debug");
        // A binary may have been stripped after it was cached.
        let cached = ["debug", "elf"].into_iter().flat_map(|kind| self.search.cached(id, kind));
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

/// The name and id of an alt file, in GNU's form or DWARF 5's. In the latter the alt file states
/// its own id the same way, with an empty name.
fn alt_link(file: &ElfFile) -> Option<(&[u8], &[u8])> {
    let (bytes, before_id) = match file.section(".gnu_debugaltlink") {
        Some(section) => (section.bytes, 1),
        // A version and a flag come first, and the id has a length.
        None => (file.section(".debug_sup")?.bytes.get(3..)?, 2),
    };
    let name = until_nul(bytes);
    Some((name, bytes.get(name.len() + before_id..)?))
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
        let mut sink = flate2::CrcWriter::new(std::io::sink());
        file.bytes.write_to(&mut sink).is_ok() && sink.crc().sum() == self.checksum
    }
}
