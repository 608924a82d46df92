//! Everything that was mapped, each loaded once and only if it is needed.

mod freshness;
mod generated;
mod registrar;

pub(crate) use registrar::{Registered, Registrar, is_executable};

use std::borrow::Cow;
use std::num::NonZeroUsize;
use std::sync::OnceLock;

use foldhash::HashMap;
use skidless_binary::unwind::{Code, Place};
use skidless_binary::{Binary, ElfAddress, Finder, Position, SymbolIndex, Unavailable, Variable};

use crate::Options;
use crate::archive::Archived;
use freshness::Recorded;
use generated::Compilers;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BinaryId(pub u32);

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum BinaryKind {
    /// A program, a library, the vDSO, or any other file.
    File,
    /// With a symbol and its address, which say where it was loaded.
    Kernel {
        reference: Option<(String, u64)>,
    },
    Module {
        kernel_build_id: Option<Vec<u8>>,
    },
    /// Code that the kernel made, such as a BPF program. It is one function, named by the path.
    KernelSymbol,
    /// Executable memory without a file, which the process may describe in a map.
    Generated {
        pid: u32,
    },
    /// The heap, a stack or other memory without a file.
    Anonymous,
}

/// What makes two mappings the same binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity {
    kind: BinaryKind,
    path: Vec<u8>,
    build_id: Option<Vec<u8>>,
    /// For a library in a zip file, the offset there at which it was mapped.
    in_zip: Option<u64>,
    /// Only where there is no build id to go by.
    recorded: Option<Recorded>,
    /// It is part of a kernel whose release is not the running one, and has no build id. Addresses
    /// prove nothing, since every kernel without KASLR is loaded at the same one.
    is_of_other_kernel: bool,
    archived: Option<Archived>,
}

pub struct BinaryInfo {
    identity: Identity,
    /// As reports show it: the base name, or a module's name in brackets.
    pub name: String,
    /// The first binary with its name and build id, which may be itself.
    pub(crate) first_copy: BinaryId,
    /// A process that mapped it, whose mount namespace may hold it.
    pid: Option<u32>,
    loaded: OnceLock<Result<Binary, Unavailable>>,
}

impl BinaryInfo {
    pub fn kind(&self) -> &BinaryKind {
        &self.identity.kind
    }

    /// As recorded.
    pub fn path(&self) -> &[u8] {
        &self.identity.path
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.identity.build_id.as_deref()
    }

    pub(crate) fn is_archived(&self) -> bool {
        self.identity.archived.is_some()
    }

    pub fn is_in_kernel(&self) -> bool {
        use BinaryKind::{Kernel, KernelSymbol, Module};
        matches!(self.kind(), Kernel { .. } | Module { .. } | KernelSymbol)
    }

    /// Why it could not be used, or not to the end, if it was needed.
    pub fn failure(&self) -> Option<&Unavailable> {
        match self.loaded.get()? {
            Ok(binary) => binary.has_changed().then_some(&Unavailable::Changed),
            Err(why) => Some(why),
        }
    }

    /// Whether its names were needed, and it had no full table of symbols.
    pub fn proved_stripped(&self) -> bool {
        let loaded = self.loaded.get().and_then(|loaded| loaded.as_ref().ok());
        loaded.is_some_and(Binary::proved_stripped)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.get().is_some_and(Result::is_ok)
    }

    /// Whether it has no build id, so that a file newer than [`crate::Input::ended`] is refused.
    pub fn is_judged_by_age(&self) -> bool {
        self.identity.recorded.as_ref().is_some_and(|it| it.on_this_host)
    }

    /// Whether it was used although nothing shows that it is the file that was recorded.
    pub fn is_unverified(&self) -> bool {
        self.is_loaded() && self.identity.recorded.as_ref().is_some_and(|it| !it.on_this_host)
    }
}

/// The ids stay valid as binaries are added, so one list can serve several profiles in turn.
pub struct Binaries {
    list: Vec<BinaryInfo>,
    ids: HashMap<Identity, BinaryId>,
    /// By name and build id.
    first_copies: HashMap<(String, Vec<u8>), BinaryId>,
    finder: Finder,
    compilers: Compilers,
    jobs: NonZeroUsize,
    has_symfs: bool,
    demangle: bool,
    has_kernel_file: bool,
}

impl Binaries {
    pub fn new(options: &Options) -> Self {
        Self {
            list: Vec::new(),
            ids: HashMap::default(),
            first_copies: HashMap::default(),
            finder: Finder::with_jobs(options.search_paths.clone(), options.jobs),
            compilers: Compilers::default(),
            jobs: options.jobs,
            has_symfs: options.search_paths.symfs.is_some(),
            demangle: options.demangle,
            has_kernel_file: options.search_paths.kallsyms.is_some()
                || options.search_paths.vmlinux.is_some(),
        }
    }

    /// Takes over what `earlier` has loaded of the binaries that both lists have, and frees the rest.
    /// Generated code is read again, since its description grows.
    pub(crate) fn take_loaded(&mut self, earlier: Self) {
        self.finder = earlier.finder;
        for BinaryInfo { identity, loaded, .. } in earlier.list {
            let is_generated = matches!(identity.kind, BinaryKind::Generated { .. });
            if let Some(id) = self.ids.get(&identity).filter(|_| !is_generated) {
                self.list[id.0 as usize].loaded = loaded;
            }
        }
    }

    pub fn finder(&self) -> &Finder {
        &self.finder
    }

    pub fn iter(&self) -> impl Iterator<Item = (BinaryId, &BinaryInfo)> {
        (0..).map(BinaryId).zip(&self.list)
    }

    #[inline]
    pub fn info(&self, id: BinaryId) -> &BinaryInfo {
        &self.list[id.0 as usize]
    }

    /// Loads the binary on first use. `None` if it has no file, or [`BinaryInfo::failure`].
    pub fn load(&self, id: BinaryId) -> Option<&Binary> {
        let info = self.info(id);
        if matches!(info.kind(), BinaryKind::KernelSymbol | BinaryKind::Anonymous) {
            return None;
        }
        info.loaded.get_or_init(|| self.find(info)).as_ref().ok()
    }

    /// What an unwinder finds at a place in a process. `time` is as for [`Binary::symbol_at_time`].
    #[inline]
    pub(crate) fn place(&self, id: BinaryId, position: Position, time: u64) -> Place<'_> {
        match self.info(id).kind() {
            BinaryKind::File => self.load(id).map_or(Place::MissingBinary, |binary| {
                Place::Code(Code { id: id.0, binary, position })
            }),
            &BinaryKind::Generated { pid } => self.generated_place(id, pid, position, time),
            BinaryKind::Anonymous if self.info(id).path() == b"[vdso]" => Place::Vdso32,
            _ => Place::NotMapped,
        }
    }

    /// As in `libc.so.6[29d90]`, which is what perf shows for code without a source line.
    pub fn spell_address(&self, id: BinaryId, at: Position) -> String {
        let linked = self.load(id).and_then(|binary| binary.address_of(at));
        format!("{}[{:x}]", self.info(id).name, linked.map_or(at.0, |address| address.0))
    }

    fn find(&self, info: &BinaryInfo) -> Result<Binary, Unavailable> {
        let is_overridden = self.has_kernel_file && info.is_in_kernel();
        let (path, mut build_id) = (info.path(), info.build_id());
        let archived = info.identity.archived.as_ref().filter(|_| !is_overridden);
        let in_archive = archived.map(|it| Finder::with_jobs(it.search_paths(), self.jobs));
        let finder = in_archive.as_ref().unwrap_or(&self.finder);
        if let Some(archived) = archived {
            build_id = archived.build_id(build_id);
        } else if info.identity.is_of_other_kernel && !self.has_symfs && !is_overridden {
            return Err(if info.is_in_kernel() {
                Unavailable::OtherKernel
            } else {
                Unavailable::Missing
            });
        }
        let binary = match info.kind() {
            BinaryKind::Kernel { reference } => {
                let reference = reference.as_ref().map(|(name, address)| (&**name, *address));
                finder.kernel(build_id, reference)
            }
            BinaryKind::Module { kernel_build_id } => {
                finder.module(path, build_id, kernel_build_id.as_deref())
            }
            BinaryKind::Generated { pid } => archived
                .map_or_else(|| self.find_generated(*pid, build_id), Archived::generated_code),
            _ => match info.identity.in_zip {
                Some(offset) => finder.in_zip(path, offset),
                None => finder.user(path, build_id, info.pid),
            },
        }?;
        match (&info.identity.recorded, binary.path()) {
            (Some(recorded), Some(found)) if recorded.is_replaced_by(found) => {
                Err(Unavailable::Replaced)
            }
            _ => Ok(binary),
        }
    }

    pub fn symbol_at(&self, id: BinaryId, at: Position) -> Option<SymbolIndex> {
        match self.info(id).kind() {
            BinaryKind::KernelSymbol => Some(SymbolIndex(0)),
            _ => self.load(id)?.symbol_at(at),
        }
    }

    /// In a binary without linked addresses, such as a module, `address` is a position.
    pub(crate) fn variable_at(&self, id: BinaryId, address: ElfAddress) -> Option<Variable> {
        let binary = self.load(id)?;
        match binary.position_of(address) {
            Some(_) => binary.variable_at(address),
            None => binary.data_symbol_at(Position(address.0)),
        }
    }

    pub fn symbol_start(&self, id: BinaryId, symbol: SymbolIndex) -> Position {
        self.load(id).map_or(Position(0), |binary| binary.symbol(symbol).start)
    }

    pub fn symbol_name(&self, id: BinaryId, symbol: SymbolIndex) -> Cow<'_, str> {
        match self.load(id) {
            Some(binary) if self.demangle => binary.name(symbol).into(),
            Some(binary) => String::from_utf8_lossy(binary.symbol(symbol).raw_name),
            None => String::from_utf8_lossy(self.info(id).path()),
        }
    }
}
