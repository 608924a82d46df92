//! Why a binary gives no names.

use std::io;
use std::path::{Path, PathBuf};

use crate::build_id::build_id_text;

/// The text names the cause. It does not repeat the recorded path.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unavailable {
    #[error("the file was not found")]
    Missing,
    #[error(
        "the file has changed since the recording (build id {}, recorded {})",
        .found.as_deref().map_or("none".into(), build_id_text),
        build_id_text(.recorded)
    )]
    Stale { path: PathBuf, recorded: Vec<u8>, found: Option<Vec<u8>> },
    #[error("the file has been replaced since the recording, which has no build id for it")]
    Replaced,
    /// What had been read until then is still right.
    #[error("the file, or its debug file, changed while it was being read")]
    Changed,
    #[error("{path:?} cannot be read: {cause}")]
    Unreadable { path: PathBuf, cause: String },
    #[error(
        "the recorded kernel is not known to be the running one, and no copy of its symbols was found"
    )]
    OtherKernel,
    #[error("the kernel hides its addresses")]
    KernelAddressesHidden,
    #[error("this map of generated code has been removed, or was never written")]
    NoPerfMap,
}

impl Unavailable {
    pub fn remedy(&self) -> &'static str {
        match self {
            Self::Missing => "give --symfs a folder that holds it, or set DEBUGINFOD_URLS",
            Self::Stale { .. } | Self::Replaced => {
                "give --symfs a folder that holds the recorded build, or record again"
            }
            Self::Changed => "run the command again",
            Self::Unreadable { .. } => "make it readable, or give --symfs a good copy",
            Self::OtherKernel => "give --kallsyms or --vmlinux",
            Self::KernelAddressesHidden => {
                "record and report as root, or set the sysctls kernel.kptr_restrict=0 and \
                 kernel.perf_event_paranoid=1"
            }
            Self::NoPerfMap => {
                "put it back, or record again, with --runtimes if it is Java, Node.js or Python"
            }
        }
    }

    pub(crate) fn unreadable(path: &Path, cause: impl ToString) -> Self {
        Self::Unreadable { path: path.to_owned(), cause: cause.to_string() }
    }

    pub(crate) fn from_io(path: &Path) -> impl Fn(io::Error) -> Self {
        move |error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::NotADirectory => Self::Missing,
            _ => Self::unreadable(path, error),
        }
    }
}
