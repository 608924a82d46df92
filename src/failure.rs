//! How an error ends the program.

use std::fmt;
use std::io::{ErrorKind, Write};
use std::process::ExitCode;

/// A mistake on the command line, which exits with status 2.
#[derive(Debug)]
pub struct Usage(String);

impl fmt::Display for Usage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}

/// Marks `mistake` as wrong usage.
pub fn usage(mistake: impl fmt::Display) -> anyhow::Error {
    Usage(mistake.to_string()).into()
}

/// Prints the error and gives the exit status. A closed pipe is not an error.
pub fn report(error: &anyhow::Error) -> ExitCode {
    let mut causes = error.chain().filter_map(|cause| cause.downcast_ref::<std::io::Error>());
    if causes.any(|cause| cause.kind() == ErrorKind::BrokenPipe) {
        return ExitCode::SUCCESS;
    }
    let _ = writeln!(std::io::stderr(), "error: {error:#}");
    ExitCode::from(if error.is::<Usage>() { 2 } else { 1 })
}
