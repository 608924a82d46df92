//! Deciding which binary a mapping record means.

use std::ops::Range;
use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use foldhash::HashMap;
use skidless_perfdata::{BuildId, FileIdentity, Metadata, Misc, Mmap};

use super::{Binaries, BinaryId, BinaryInfo, BinaryKind, Identity, Recorded};
use crate::archive::{Archive, Archived};

const KERNEL: &[u8] = b"[kernel.kallsyms]";
const EXECUTABLE: u32 = 4;
const SHARED: u32 = 1;

pub(crate) struct Registered {
    pub binary: BinaryId,
    pub addresses: Range<u64>,
    /// The position in the binary of the first address.
    pub first_position: u64,
    pub is_shared: bool,
}

/// Adds one input's binaries to those of the profile.
pub(crate) struct Registrar<'a> {
    binaries: &'a mut Binaries,
    build_ids: HashMap<&'a [u8], &'a [u8]>,
    /// The kernel's entry among the build ids, which may name a vmlinux.
    kernel_entry: Option<&'a BuildId>,
    kernel_build_id: Option<Vec<u8>>,
    on_this_host: bool,
    on_this_kernel: bool,
    ended: Option<SystemTime>,
    archive: Option<&'a Arc<Archive>>,
}

pub(super) fn base_name(path: &[u8]) -> &[u8] {
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}

/// `[name]` for a path that ends in `name.ko`, compressed or not.
fn module_name(path: &[u8]) -> Option<String> {
    let base = String::from_utf8_lossy(base_name(path));
    let (name, compression) = base.rsplit_once(".ko")?;
    matches!(compression, "" | ".gz" | ".xz" | ".zst")
        .then(|| format!("[{}]", name.replace('-', "_")))
}

/// Android, Java and Python packages are zip files, and their loaders may map a library in place.
fn is_zip(path: &[u8]) -> bool {
    let endings = [".zip", ".apk", ".aar", ".jar", ".war", ".whl", ".egg", ".pex", ".par", ".pyz"];
    endings.iter().any(|ending| path.ends_with(ending.as_bytes()))
}

pub(crate) fn is_executable(mmap: &Mmap<'_>, misc: Misc) -> bool {
    match mmap.identity {
        FileIdentity::PathOnly => !misc.has(Misc::MMAP_DATA),
        _ => mmap.protection & EXECUTABLE != 0,
    }
}

fn map_path(pid: u32) -> Vec<u8> {
    format!("/tmp/perf-{pid}.map").into()
}

fn generated_name(pid: u32) -> String {
    format!("[JIT] tid {pid}")
}

fn addresses(mmap: &Mmap<'_>) -> Range<u64> {
    mmap.start..mmap.start.saturating_add(mmap.len)
}

impl<'a> Registrar<'a> {
    pub fn new(
        binaries: &'a mut Binaries,
        metadata: &'a Metadata,
        ended: Option<SystemTime>,
        archive: Option<&'a Arc<Archive>>,
    ) -> Self {
        let entries = &metadata.features.build_ids;
        let is_module = |path: &[u8]| module_name(path).is_some() || path.starts_with(b"[");
        let kernel_entry = entries.iter().find(|it| it.in_kernel && it.path == KERNEL);
        let kernel_entry =
            kernel_entry.or(entries.iter().find(|it| it.in_kernel && !is_module(&it.path)));
        let this_host = rustix::system::uname();
        let is_this_host = |host: &String| host.as_bytes() == this_host.nodename().to_bytes();
        let is_this_kernel = |it: &String| it.as_bytes() == this_host.release().to_bytes();
        Self {
            binaries,
            // The first entry for a path wins.
            build_ids: entries.iter().rev().map(|entry| (&*entry.path, &*entry.id)).collect(),
            kernel_entry,
            kernel_build_id: kernel_entry.map(|entry| entry.id.clone()),
            on_this_host: metadata.features.hostname.as_ref().is_none_or(is_this_host),
            on_this_kernel: metadata.features.os_release.as_ref().is_none_or(is_this_kernel),
            ended,
            archive,
        }
    }

    fn build_id(&self, mmap: &Mmap<'_>) -> Option<Vec<u8>> {
        match mmap.identity {
            FileIdentity::BuildId(id) if id.iter().any(|&byte| byte != 0) => Some(id.to_vec()),
            _ => self.build_ids.get(mmap.path).map(|id| id.to_vec()),
        }
    }

    fn identify(&self, kind: BinaryKind, path: Vec<u8>, build_id: Option<Vec<u8>>) -> Identity {
        let is_of_kernel = matches!(
            kind,
            BinaryKind::Kernel { .. } | BinaryKind::Module { kernel_build_id: None }
        );
        let is_of_other_kernel =
            !self.on_this_kernel && build_id.is_none() && (is_of_kernel || path == b"[vdso]");
        let archived = self.archive.and_then(|it| Archived::find(it, &path, build_id.as_deref()));
        Identity {
            kind,
            path,
            build_id,
            in_zip: None,
            recorded: None,
            is_of_other_kernel,
            archived,
        }
    }

    fn add(&mut self, identity: Identity, name: Option<String>, pid: Option<u32>) -> BinaryId {
        let Binaries { ids, list, compilers, first_copies, .. } = &mut *self.binaries;
        *ids.entry(identity).or_insert_with_key(|identity| {
            let name =
                name.unwrap_or_else(|| String::from_utf8_lossy(base_name(&identity.path)).into());
            let id = BinaryId(list.len() as u32);
            let build = identity.build_id.clone().map(|build_id| (name.clone(), build_id));
            let first_copy = build.map_or(id, |build| *first_copies.entry(build).or_insert(id));
            let (identity, loaded) = (identity.clone(), OnceLock::new());
            let info = BinaryInfo { identity, name, first_copy, pid, loaded };
            compilers.note(id, &info);
            list.push(info);
            id
        })
    }

    pub fn user(&mut self, mmap: &Mmap<'_>, misc: Misc) -> Registered {
        let executable = is_executable(mmap, misc);
        let pid = mmap.pid as u32;
        let (kind, path, first_position) = match (mmap.has_no_file(), executable) {
            (_, true) if mmap.may_be_generated() => {
                (BinaryKind::Generated { pid }, map_path(pid), mmap.start)
            }
            (true, _) => (BinaryKind::Anonymous, mmap.path.to_vec(), mmap.start),
            // That of a 32-bit process is not the one that the recorder has described.
            _ if mmap.path == b"[vdso]" && mmap.start >> 32 == 0 => {
                (BinaryKind::Anonymous, mmap.path.to_vec(), 0)
            }
            _ if mmap.path == b"[vdso]" => (BinaryKind::File, mmap.path.to_vec(), 0),
            _ => (BinaryKind::File, mmap.path.to_vec(), mmap.file_offset),
        };
        let build_id = self.build_id(mmap).filter(|_| kind != BinaryKind::Anonymous);
        let name = match kind {
            BinaryKind::Generated { pid } => Some(generated_name(pid)),
            _ => None,
        };
        let needs_check =
            kind == BinaryKind::File && build_id.is_none() && !self.binaries.has_symfs;
        let mut identity = self.identify(kind, path, build_id);
        identity.in_zip = is_zip(mmap.path).then_some(mmap.file_offset);
        // An archive's maker has checked that it holds the recorded file.
        if needs_check && identity.archived.is_none() {
            identity.recorded = Some(Recorded::new(mmap.identity, self.on_this_host, self.ended));
        }
        let binary = self.add(identity, name, Some(pid));
        let is_shared = mmap.flags & SHARED != 0;
        Registered { binary, addresses: addresses(mmap), first_position, is_shared }
    }

    /// Gives a forked child generated code of its own, if its parent has some. No mapping record would,
    /// since the child can put new code in the memory that it has inherited.
    pub fn fork(&mut self, parent: u32, pid: u32) {
        let Some(inherited) = self.binaries.compilers.code_of(parent) else { return };
        // The ids that the recorder makes up differ only in the process id at their end.
        let stem = match self.binaries.info(inherited).build_id() {
            None => None,
            Some(id) if let Some(stem) = id.strip_suffix(&parent.to_be_bytes()) => Some(stem),
            // `merge` has renumbered the processes, so no file is known to be the child's.
            Some(_) => return,
        };
        let build_id = stem.map(|stem| [stem, &pid.to_be_bytes()].concat());
        let identity = self.identify(BinaryKind::Generated { pid }, map_path(pid), build_id);
        let own = self.add(identity, Some(generated_name(pid)), Some(pid));
        self.binaries.compilers.note_fork(inherited, own);
    }

    /// The kernel or a module. `None` for anything else that a recorder describes there.
    pub fn kernel(&mut self, mmap: &Mmap<'_>) -> Option<Registered> {
        if let Some(symbol) = mmap.path.strip_prefix(KERNEL) {
            return Some(self.kernel_image(mmap, symbol));
        }
        if !mmap.path.starts_with(b"/") && !mmap.path.starts_with(b"[") {
            return None;
        }
        let kind = BinaryKind::Module { kernel_build_id: self.kernel_build_id.clone() };
        let identity = self.identify(kind, mmap.path.to_vec(), self.build_id(mmap));
        let binary = self.add(identity, module_name(mmap.path), None);
        Some(Registered { binary, addresses: addresses(mmap), first_position: 0, is_shared: true })
    }

    fn kernel_image(&mut self, mmap: &Mmap<'_>, symbol: &[u8]) -> Registered {
        self.kernel_build_id = self.build_id(mmap).or(self.kernel_build_id.take());
        let reference = (String::from_utf8_lossy(symbol).into_owned(), mmap.file_offset);
        let kind = BinaryKind::Kernel { reference: Some(reference).filter(|_| !symbol.is_empty()) };
        let path = self.kernel_entry.map_or(KERNEL, |entry| &entry.path).to_vec();
        let is_vmlinux = path.windows(7).any(|part| part == b"vmlinux");
        let identity = self.identify(kind, path, self.kernel_build_id.clone());
        let binary = self.add(identity, is_vmlinux.then(|| "[kernel.vmlinux]".into()), None);
        // A recorder that may not see kernel addresses writes zeros.
        let addresses = if addresses(mmap) == (0..0) { 0..u64::MAX } else { addresses(mmap) };
        Registered { binary, first_position: addresses.start, addresses, is_shared: true }
    }

    pub fn kernel_symbol(&mut self, name: &[u8], address: u64, len: u32) -> Registered {
        let identity = self.identify(BinaryKind::KernelSymbol, name.to_vec(), None);
        let binary = self.add(identity, None, None);
        Registered {
            binary,
            addresses: address..address.saturating_add(len.into()),
            first_position: 0,
            is_shared: true,
        }
    }
}
