//! Why a binary gives no names.

use std::io;
use std::path::{Path, PathBuf};

use crate::build_id::build_id_text;

/// The text names the cause and the remedy. It does not repeat the recorded path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the file was not found; give --symfs a folder that holds it, or set DEBUGINFOD_URLS")]
    Missing,
    #[error(
        "the file has changed since the recording (build id {}, recorded {}); restore that build, \
         give --symfs a folder that holds it, or record again",
        .found.as_deref().map_or("none".into(), build_id_text),
        build_id_text(.recorded)
    )]
    Stale { path: PathBuf, recorded: Vec<u8>, found: Option<Vec<u8>> },
    #[error("{path:?} cannot be read: {cause}; make it readable, or give --symfs a good copy")]
    Unreadable { path: PathBuf, cause: String },
    #[error(
        "the recorded kernel is not known to be the running one, and no copy of its symbols was \
         found; give --kallsyms or --vmlinux"
    )]
    OtherKernel,
    #[error(
        "the kernel hides its addresses; record and report as root, or set the sysctls \
         kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1"
    )]
    KernelAddressesHidden,
    #[error(
        "the process wrote no map of its generated code; start it with node --perf-basic-prof, \
         python -X perf, java -XX:+DumpPerfMapAtExit or the like"
    )]
    NoPerfMap,
}

impl Unavailable {
    pub(crate) fn unreadable(path: &Path, cause: impl ToString) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn from_io(path: &Path, error: &io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::unreadable(path, error),
        }
    }
}
