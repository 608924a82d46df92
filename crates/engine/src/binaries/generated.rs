//! The files in which a process describes the code that it generates.

use foldhash::HashMap;
use skidless_binary::{Binary, Unavailable};

use super::{Binaries, BinaryId, BinaryInfo, BinaryKind};

/// What each process has mapped, by its id.
#[derive(Default)]
pub(super) struct Compilers {
    code: HashMap<u32, BinaryId>,
    /// A compiler maps its jitdump file just so that the recording names it.
    dumps: HashMap<u32, BinaryId>,
}

impl Compilers {
    pub fn note(&mut self, id: BinaryId, info: &BinaryInfo) {
        let name = super::registrar::base_name(info.path());
        let is_jitdump = name.starts_with(b"jit-") && name.ends_with(b".dump");
        match (info.kind(), info.pid) {
            (&BinaryKind::Generated { pid }, _) => self.code.insert(pid, id),
            (BinaryKind::File, Some(pid)) if is_jitdump => self.dumps.insert(pid, id),
            _ => None,
        };
    }
}

impl Binaries {
    /// The jitdump file if there is one, since it has times and lines; otherwise the map.
    pub(super) fn find_generated(&self, pid: u32) -> Result<Binary, Unavailable> {
        let Some(&dump) = self.compilers.dumps.get(&pid) else {
            return self.finder.perf_map(pid);
        };
        let dump = self.finder.jitdump(self.info(dump).path(), Some(pid));
        dump.or_else(|why| self.finder.perf_map(pid).map_err(|_| why))
    }

    #[inline]
    pub(crate) fn has_generated_code(&self) -> bool {
        !self.compilers.code.is_empty()
    }

    /// The generated code of the process `pid`, if code that runs in `mapped` may be some of it.
    /// Compilers switch their memory between writable and executable, or map it twice.
    pub(crate) fn generated_under(&self, mapped: BinaryId, pid: u32) -> Option<BinaryId> {
        let info = self.info(mapped);
        let has_no_file =
            *info.kind() == BinaryKind::Anonymous || info.path().starts_with(b"/memfd:");
        has_no_file.then(|| self.compilers.code.get(&pid).copied()).flatten()
    }
}
