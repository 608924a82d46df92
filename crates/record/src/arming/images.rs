//! The programs and libraries in a process, and where they define the wanted symbols.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::rc::Rc;

use foldhash::HashMap;
use skidless_binary::{Binary, Finder, Machine, Position, SearchPaths, SymbolKind};
use skidless_perfdata::{FileIdentity, Mmap};

use crate::synthesize::parse_mapping;

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
}

/// What is needed of an ELF file. Addresses are from the start of its first mapping.
struct Contents {
    symbols: HashMap<String, Vec<Definition>>,
    word_size: u64,
}

/// An ELF file in one process.
pub(super) struct Image {
    pub path: PathBuf,
    pub is_program: bool,
    start: u64,
    /// Each executable mapping, with its offset in the file.
    code: Vec<(Range<u64>, u64)>,
    contents: Rc<Contents>,
}

/// How glibc's loader tells a debugger that the set of libraries changes.
#[derive(Clone, Copy)]
pub(super) struct LoaderHook {
    pub function: u64,
    /// Holds a 32-bit zero once the change is complete.
    pub state: u64,
}

const HOOK: &str = "_dl_debug_state";
const HOOK_DATA: &str = "_r_debug";
pub(super) const MAIN: &str = "main";

impl Image {
    pub fn definitions(&self, name: &str) -> impl Iterator<Item = Definition> {
        let relative = self.contents.symbols.get(name).into_iter().flatten();
        relative.map(|it| Definition { address: self.start.wrapping_add(it.address), ..*it })
    }

    /// A static program has the same symbols, and does not use them when it starts.
    pub fn loader_hook(&self) -> Option<LoaderHook> {
        let address = |name| Some(self.definitions(name).next()?.address);
        let (function, state) = (address(HOOK)?, address(HOOK_DATA)? + 3 * self.word_size());
        address(MAIN).is_none().then_some(LoaderHook { function, state })
    }

    pub fn word_size(&self) -> u64 {
        self.contents.word_size
    }

    /// `None` unless `address` is in this file's code.
    pub fn file_offset(&self, address: u64) -> Option<u64> {
        let (range, offset) = self.code.iter().find(|(range, _)| range.contains(&address))?;
        Some(address - range.start + offset)
    }
}

/// A file's device, inode and time of change.
pub(super) type FileVersion = (u64, u64, i64, i64);

pub(super) fn version_of(file: &File) -> std::io::Result<FileVersion> {
    file.metadata().map(|it| (it.dev(), it.ino(), it.ctime(), it.ctime_nsec()))
}

/// Reads each file once, however many processes map it.
pub(super) struct Images {
    names: Vec<String>,
    finder: Finder,
    known: HashMap<FileVersion, Option<Rc<Contents>>>,
}

impl Images {
    pub fn new(wanted: impl Iterator<Item = String>) -> Self {
        let names = wanted.chain([HOOK, HOOK_DATA, MAIN].map(String::from)).collect();
        Self { names, finder: Finder::new(SearchPaths::default()), known: HashMap::default() }
    }

    pub fn of(&mut self, pid: i32, tid: i32) -> Vec<Image> {
        let maps = fs::read(format!("/proc/{tid}/maps")).unwrap_or_default();
        let lines = maps.split(|&byte| byte == b'\n');
        let mut mappings = Vec::from_iter(lines.filter_map(|line| parse_mapping(pid, line)));
        mappings.retain(|mapping| inode(mapping) != 0);
        let files = mappings.chunk_by(|a, b| a.identity == b.identity);
        files.filter_map(|mappings| self.image(tid, mappings)).collect()
    }

    fn image(&mut self, tid: i32, mappings: &[Mmap<'_>]) -> Option<Image> {
        let first = mappings.first().filter(|first| first.file_offset == 0)?;
        let code = mappings.iter().filter(|it| it.protection & libc::PROT_EXEC as u32 != 0);
        let code = Vec::from_iter(code.map(|it| (it.start..it.start + it.len, it.file_offset)));
        code.first()?;
        let program = PathBuf::from(format!("/proc/{tid}/exe"));
        let is_program =
            fs::read_link(&program).is_ok_and(|it| it.as_os_str().as_bytes() == first.path);
        // The process may see other mounts, and its file may have been replaced.
        let in_root = [format!("/proc/{tid}/root").as_bytes(), first.path].concat();
        let [own, in_root] = [first.path, &in_root].map(|it| PathBuf::from(OsStr::from_bytes(it)));
        let version = |path: &PathBuf| version_of(&File::open(path).ok()?).ok();
        let seen = if is_program { program } else { in_root };
        let wanted = version(&seen)?;
        let path = if version(&own) == Some(wanted) { own } else { seen };
        let contents = self.known.entry(wanted).or_insert_with(|| {
            let binary = self.finder.user(path.as_os_str().as_bytes(), None, None).ok()?;
            read(&binary, &self.names).map(Rc::new)
        });
        Some(Image { path, is_program, start: first.start, code, contents: contents.clone()? })
    }
}

fn inode(mapping: &Mmap<'_>) -> u64 {
    if let FileIdentity::Inode { inode, .. } = mapping.identity { inode } else { 0 }
}

fn read(binary: &Binary, names: &[String]) -> Option<Contents> {
    let start = binary.address_of(Position(0))?.0;
    let definitions = |name: &String| {
        let symbols = binary.symbols_named(name).into_iter().map(|index| binary.symbol(index));
        let mut all = Vec::from_iter(symbols.filter_map(|symbol| {
            let address = binary.address_of(symbol.start)?.0.wrapping_sub(start);
            Some(Definition { address, size: symbol.size, kind: symbol.kind })
        }));
        // glibc keeps a plain `memcpy` for old programs, beside the one that is called.
        let is_indirect = |it: &Definition| it.kind == SymbolKind::IndirectFunction;
        if all.iter().any(is_indirect) {
            all.retain(is_indirect);
        }
        (name.clone(), all)
    };
    let word_size = if matches!(binary.machine()?, Machine::X86 | Machine::Arm) { 4 } else { 8 };
    Some(Contents { symbols: names.iter().map(definitions).collect(), word_size })
}
