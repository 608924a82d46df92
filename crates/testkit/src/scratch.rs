//! A folder of its own for each test.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::needs::{corpus, tool};
use crate::process::run;

/// A temporary folder that is also `HOME` for the commands run in it, so that no test touches
/// the user's build-id cache.
pub struct Scratch {
    folder: tempfile::TempDir,
    definitions: Vec<(&'static str, String)>,
}

impl Default for Scratch {
    fn default() -> Self {
        Self { folder: tempfile::tempdir().expect("a temporary folder"), definitions: Vec::new() }
    }
}

impl Scratch {
    /// A folder with one of the corpus's recordings as `perf.data`.
    pub fn with_recording(name: &str) -> Option<Self> {
        let scratch = Self::default();
        std::fs::copy(corpus()?.join(name), scratch.path("perf.data")).unwrap();
        Some(scratch)
    }

    /// From now on, `word` stands for `value` in command lines and scripts.
    pub fn define(&mut self, word: &'static str, value: &str) {
        self.definitions.push((word, value.into()));
    }

    pub(crate) fn expand(&self, line: &str) -> String {
        self.definitions.iter().fold(line.into(), |line, (word, value)| line.replace(word, value))
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        std::fs::write(&path, contents).expect("a writable temporary folder");
        path
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    /// The sorted names of the files that begin with `prefix`.
    pub fn files(&self, prefix: &str) -> Vec<String> {
        let names = self.folder().read_dir().unwrap().map(|entry| entry.unwrap().file_name());
        let mut names = Vec::from_iter(names.filter_map(|name| name.into_string().ok()));
        names.retain(|name| name.starts_with(prefix));
        names.sort();
        names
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
