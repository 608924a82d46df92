//! Why a recording could not be rewritten.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Read(#[from] skidless_engine::Error),
    #[error("cannot write {path:?}; check that its folder exists, is writable and has room")]
    Write { path: PathBuf, source: io::Error },
    #[error("writing {output:?} would overwrite the input {input:?}; name another output")]
    OverwritesInput { output: PathBuf, input: PathBuf },
    #[error("writing {0:?} would overwrite a recording; name another output, or remove it first")]
    OverwritesRecording(PathBuf),
    #[error("{0:?} is a folder; name a file")]
    IsFolder(PathBuf),
    #[error("{0:?} is being recorded; wait for that to end, or give another -o")]
    IsBeingRecorded(PathBuf),
    #[error("{0:?} is a terminal, and the output is binary; pipe it, or name a file")]
    IsTerminal(PathBuf),
    #[error(
        "the recording ends before it describes any event, so nothing can be saved; record again"
    )]
    NoEvents,
    #[error(
        "the recording has no samples, so there is nothing to split; `skidless check` shows what it holds"
    )]
    NoSamples,
    #[error(
        "{input} has {what} than {described}, and one file can describe only one machine; \
         keep them apart, and read them together with several -i"
    )]
    MixedMachines { input: String, what: &'static str, described: String },
    #[error("{0:?} is an archive already; copy it as it is")]
    IsArchive(PathBuf),
    #[error("{0:?} can be read only once; save the recording to a file, and archive that")]
    IsStream(PathBuf),
    #[error("cannot copy {path:?}; check that it is readable, and that TMPDIR has room")]
    Copy { path: PathBuf, source: io::Error },
}

impl Error {
    pub(crate) fn copying(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Copy { path: path.to_owned(), source }
    }

    pub(crate) fn writing(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Write { path: path.to_owned(), source }
    }
}
