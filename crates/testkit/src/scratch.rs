//! A folder of its own for each test.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::{run, tool};

/// A temporary folder that is also `HOME` for the commands run in it, so that no test touches
/// the user's build-id cache.
pub struct Scratch(tempfile::TempDir);

impl Default for Scratch {
    fn default() -> Self {
        Self(tempfile::tempdir().expect("a temporary folder"))
    }
}

impl Scratch {
    pub fn folder(&self) -> &Path {
        self.0.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, contents).expect("a writable temporary folder");
        path
    }

    /// A command that runs in this folder.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.folder()).env("HOME", self.folder());
        command.env_remove("DEBUGINFOD_URLS").env_remove("COLUMNS");
        command
    }

    /// Writes `source` to the file `name` and builds it into a program named as the file's stem.
    /// `None` if the compiler is not installed.
    pub fn build(&self, compiler: &str, name: &str, source: &str, flags: &str) -> Option<PathBuf> {
        let program = self.write(name, source).with_extension("");
        // With the real `HOME`, where rustup keeps its toolchains.
        let mut command = Command::new(tool(compiler)?);
        command.current_dir(self.folder()).args([name, "-o"]).arg(&program);
        run(command.args(flags.split_whitespace())).ok();
        Some(program)
    }
}
