use std::fmt;

/// Why something failed. It displays as a message for people, with the cause and the remedy.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: String,
}

/// What failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// The recording could not be opened or read.
    Read,
    /// No field has the name.
    UnknownField,
    /// The text is not an expression of the filter language.
    InvalidFilter,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, cause: impl fmt::Display) -> Self {
        Self { kind, message: cause.to_string() }
    }

    /// What failed, for programs.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.message)
    }
}

impl std::error::Error for Error {}
