//! Everything that was mapped, each loaded once and only if it is needed.

mod freshness;
mod generated;
mod registrar;

pub(crate) use registrar::{Registered, Registrar};

use std::borrow::Cow;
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

/// Why a binary gives no names.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unusable {
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error(
        "the file has been replaced since the recording, which has no build id for it; give \
         --symfs a folder that holds the recorded build, or record again"
    )]
    Replaced,
}

/// What makes two mappings the same binary.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Identity {
    kind: BinaryKind,
    path: Vec<u8>,
    build_id: Option<Vec<u8>>,
    /// Only where there is no build id to go by.
    recorded: Option<Recorded>,
}

pub struct BinaryInfo {
    identity: Identity,
    archived: Option<Archived>,
    /// As reports show it: the base name, or a module's name in brackets.
    pub name: String,
    /// A process that mapped it, whose mount namespace may hold it.
    pid: Option<u32>,
    loaded: OnceLock<Result<Binary, Unusable>>,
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
        self.archived.is_some()
    }

    pub fn is_in_kernel(&self) -> bool {
        use BinaryKind::{Kernel, KernelSymbol, Module};
        matches!(self.kind(), Kernel { .. } | Module { .. } | KernelSymbol)
    }

    /// Why it could not be used, if it was needed.
    pub fn failure(&self) -> Option<&Unusable> {
        self.loaded.get()?.as_ref().err()
    }

    /// Whether its names were needed, and it had no full table of symbols.
    pub fn proved_stripped(&self) -> bool {
        let loaded = self.loaded.get().and_then(|loaded| loaded.as_ref().ok());
        loaded.is_some_and(Binary::proved_stripped)
    }

    pub(crate) fn is_loaded(&self) -> bool {
        self.loaded.get().is_some_and(Result::is_ok)
    }

    /// Whether it was used although nothing shows that it is the file that was recorded.
    pub fn is_unverified(&self) -> bool {
        self.is_loaded() && self.identity.recorded.as_ref().is_some_and(|it| !it.on_this_host)
    }
}

pub struct Binaries {
    list: Vec<BinaryInfo>,
    ids: HashMap<(Identity, Option<Archived>), BinaryId>,
    finder: Finder,
    /// Filled on first use, when the list is whole.
    compilers: OnceLock<Compilers>,
    has_symfs: bool,
    demangle: bool,
    /// Whether the running kernel's symbols and vDSO may be used without a build id to confirm them.
    trusts_running_kernel: bool,
    has_kernel_file: bool,
}

impl Binaries {
    pub(crate) fn new(options: &Options) -> Self {
        Self {
            list: Vec::new(),
            ids: HashMap::default(),
            finder: Finder::new(options.search_paths.clone()),
            compilers: OnceLock::new(),
            has_symfs: options.search_paths.symfs.is_some(),
            demangle: options.demangle,
            trusts_running_kernel: true,
            has_kernel_file: options.search_paths.kallsyms.is_some()
                || options.search_paths.vmlinux.is_some(),
        }
    }

    /// Addresses prove nothing, since every kernel without KASLR is loaded at the same one.
    pub(crate) fn note_kernel_release(&mut self, release: &str) {
        self.trusts_running_kernel &= release == skidless_binary::running::kernel_release();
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

    /// What an unwinder finds at a place in a process.
    #[inline]
    pub(crate) fn place(&self, id: BinaryId, position: Position) -> Place<'_> {
        match self.info(id).kind() {
            BinaryKind::File => self.load(id).map_or(Place::MissingBinary, |binary| {
                Place::Code(Code { id: id.0, binary, position })
            }),
            BinaryKind::Generated { .. } => Place::Generated,
            _ => Place::NotMapped,
        }
    }

    /// As in `libc.so.6[29d90]`, which is what perf shows for code without a source line.
    pub fn spell_address(&self, id: BinaryId, at: Position) -> String {
        let linked = self.load(id).and_then(|binary| binary.address_of(at));
        format!("{}[{:x}]", self.info(id).name, linked.map_or(at.0, |address| address.0))
    }

    fn find(&self, info: &BinaryInfo) -> Result<Binary, Unusable> {
        let is_overridden = self.has_kernel_file && info.is_in_kernel();
        if let Some(archived) = info.archived.as_ref().filter(|_| !is_overridden) {
            return Ok(archived.load(info)?);
        }
        let (path, build_id) = (info.path(), info.build_id());
        if build_id.is_none() && !self.trusts_running_kernel && !self.has_symfs {
            match info.kind() {
                BinaryKind::Kernel { .. } | BinaryKind::Module { kernel_build_id: None }
                    if !self.has_kernel_file =>
                {
                    return Err(Unavailable::OtherKernel.into());
                }
                BinaryKind::File if path == b"[vdso]" => return Err(Unavailable::Missing.into()),
                _ => {}
            }
        }
        let binary = match info.kind() {
            BinaryKind::Kernel { reference } => {
                let reference = reference.as_ref().map(|(name, address)| (&**name, *address));
                self.finder.kernel(build_id, reference)
            }
            BinaryKind::Module { kernel_build_id } => {
                self.finder.module(path, build_id, kernel_build_id.as_deref())
            }
            BinaryKind::Generated { pid } => self.find_generated(*pid),
            _ => self.finder.user(path, build_id, info.pid),
        }?;
        match (&info.identity.recorded, binary.path()) {
            (Some(recorded), Some(found)) if recorded.is_replaced_by(found) => {
                Err(Unusable::Replaced)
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
