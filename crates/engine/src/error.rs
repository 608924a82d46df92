//! Why a recording could not be read.

use std::io;
use std::path::{Path, PathBuf};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open {path:?}: {cause}{}", remedy(.cause))]
    Open { path: PathBuf, cause: io::Error },
    #[error("cannot read {path:?}: {cause}")]
    Read { path: PathBuf, cause: skidless_perfdata::Error },
    #[error(
        "cannot unpack the recording into {folder:?}: {0}; set TMPDIR to a writable folder with room",
        folder = crate::temporary_folder()
    )]
    Spool(io::Error),
    #[error("cannot write the output")]
    Output(#[source] io::Error),
}

impl Error {
    pub(crate) fn reading(path: &Path, cause: impl Into<skidless_perfdata::Error>) -> Self {
        Self::Read { path: path.to_owned(), cause: cause.into() }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::NotFound => "; make one with `skidless record`, or name another with -i",
        io::ErrorKind::PermissionDenied => "; run as its owner, or have them change its owner",
        _ => "",
    }
}
