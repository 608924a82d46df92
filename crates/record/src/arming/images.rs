//! The programs and libraries in a process, and where they define the wanted symbols.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashMap;
use skidless_binary::{Binary, ElfAddress, Finder, Machine, Position, SearchPaths, SymbolKind};
use skidless_perfdata::{FileIdentity, Mmap};

use crate::synthesize::parse_mapping;
use crate::system::memory::read_memory;

#[derive(Clone, Copy)]
pub(super) struct Definition {
    pub address: u64,
    pub size: u64,
    pub kind: SymbolKind,
}

/// What is needed of an ELF file. Addresses are from the start of its first mapping.
pub(super) struct Contents {
    symbols: HashMap<String, Vec<Definition>>,
    /// For an IFUNC's resolver: the slot that gets its choice, and what that holds before.
    slots: HashMap<u64, (u64, u64)>,
    word_size: usize,
}

/// An ELF file in one process.
pub(super) struct Image {
    pub path: PathBuf,
    pub is_program: bool,
    pub range: Range<u64>,
    /// Each executable mapping, with its offset in the file.
    code: Vec<(Range<u64>, u64)>,
    pub contents: Arc<Contents>,
}

/// glibc's loader defines these for debuggers.
const IN_LOADER: [&str; 2] = ["_dl_debug_state", "_r_debug"];
const IN_LIBC: &str = "__libc_start_main";

impl Contents {
    pub fn defines(&self, name: &str) -> bool {
        self.symbols.get(name).is_some_and(|all| !all.is_empty())
    }

    pub fn is_libc(&self) -> bool {
        self.defines(IN_LIBC)
    }

    /// A static program has the loader's symbols too.
    pub fn is_loader(&self) -> bool {
        IN_LOADER.iter().all(|name| self.defines(name)) && !self.is_libc()
    }
}

impl Image {
    pub fn definitions(&self, name: &str) -> impl Iterator<Item = Definition> {
        let relative = self.contents.symbols.get(name).into_iter().flatten();
        relative.map(|it| Definition { address: self.range.start.wrapping_add(it.address), ..*it })
    }

    /// Whether relocating this file stores the choice of the IFUNC's resolver somewhere.
    pub fn has_slot_for(&self, resolver: u64) -> bool {
        self.contents.slots.contains_key(&resolver.wrapping_sub(self.range.start))
    }

    /// What an IFUNC's resolver has chosen. `None` until this file is relocated.
    pub fn choice_of(&self, resolver: u64, tid: i32) -> Option<u64> {
        let (slot, initial) = self.contents.slots.get(&resolver.wrapping_sub(self.range.start))?;
        let mut bytes = [0; 8];
        let word = &mut bytes[..self.contents.word_size];
        read_memory(tid, self.range.start.wrapping_add(*slot), word).ok()?;
        Some(u64::from_le_bytes(bytes)).filter(|value| value != initial)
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
    known: HashMap<FileVersion, Option<Arc<Contents>>>,
}

impl Images {
    pub fn new(wanted: impl Iterator<Item = String>) -> Self {
        let names = wanted.chain(IN_LOADER.map(String::from)).chain([IN_LIBC.into()]).collect();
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
        let seen = if is_program { program } else { in_root_of(tid, first.path) };
        let (path, contents) = self.file(seen, first.path)?;
        let range = first.start..mappings.last().map(|last| last.start + last.len)?;
        Some(Image { path, is_program, range, code, contents: contents? })
    }

    /// The file of a mapping, though its process may have ended. `None` if it cannot be opened,
    /// and `Some(None)` if it is no ELF file.
    pub fn mapped(&mut self, tid: i32, path: &[u8]) -> Option<Option<Arc<Contents>>> {
        let file = self.file(in_root_of(tid, path), path);
        Some(file.or_else(|| self.file(OsStr::from_bytes(path).into(), path))?.1)
    }

    /// The process may see other mounts, and its file may have been replaced. So `seen` leads to
    /// the file through `/proc`, and `name` is used only if it leads to the same.
    fn file(&mut self, seen: PathBuf, name: &[u8]) -> Option<(PathBuf, Option<Arc<Contents>>)> {
        // Opening a device could have an effect.
        let open = |path: &PathBuf| File::open(Some(path).filter(|it| it.is_file())?).ok();
        let version = |path: &PathBuf| version_of(&open(path)?).ok();
        let (wanted, own) = (version(&seen)?, PathBuf::from(OsStr::from_bytes(name)));
        let path = if version(&own) == Some(wanted) { own } else { seen };
        let contents = self.known.entry(wanted).or_insert_with(|| {
            let binary = self.finder.user(path.as_os_str().as_bytes(), None, None).ok()?;
            read(&binary, &self.names).map(Arc::new)
        });
        Some((path, contents.clone()))
    }
}

fn in_root_of(tid: i32, path: &[u8]) -> PathBuf {
    OsStr::from_bytes(&[format!("/proc/{tid}/root").as_bytes(), path].concat()).into()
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
    let symbols: HashMap<_, _> = names.iter().map(definitions).collect();
    let resolvers = symbols.values().flatten().filter(|it| it.kind == SymbolKind::IndirectFunction);
    let slots = resolvers.filter_map(|it| {
        let (slot, initial) =
            binary.slot_of_indirect(ElfAddress(it.address.wrapping_add(start)))?;
        Some((it.address, (slot.0.wrapping_sub(start), initial)))
    });
    Some(Contents { slots: slots.collect(), symbols, word_size })
}
