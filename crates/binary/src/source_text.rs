//! Places in source code, and its text.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use crate::{Unavailable, file};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceLine {
    pub file: Arc<str>,
    /// Zero for code that the compiler ascribes to no one line.
    pub line: u32,
    /// Tells apart the basic blocks of one line; zero by default.
    pub discriminator: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SourceFrame {
    /// Demangled.
    pub function: Option<Arc<str>>,
    /// In an outer frame, the line of the call.
    pub line: Option<SourceLine>,
    /// True of every frame but the last.
    pub inlined: bool,
    /// For an inlined call, what tells its function from others of the same name.
    pub declaration: Option<Arc<Declaration>>,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Declaration {
    /// As [`crate::Binary::name_with_parameters`], for C++ only.
    pub signature: Option<String>,
    pub line: Option<SourceLine>,
}

#[derive(Clone, Debug)]
pub struct SourceFile {
    pub text: String,
    /// `None` for a download, which is of the right build whenever it was made.
    pub modified: Option<SystemTime>,
}

impl SourceFile {
    pub(crate) fn read(path: &Path) -> Result<Self, Unavailable> {
        const LARGEST: u64 = 256 << 20;
        let status = path.metadata().map_err(Unavailable::from_io(path))?;
        if status.len() > LARGEST {
            return Err(Unavailable::unreadable(path, "too large for a source file"));
        }
        let bytes = file::read(path).map_err(Unavailable::from_io(path))?;
        Ok(Self { text: String::from_utf8_lossy(&bytes).into(), modified: status.modified().ok() })
    }
}
