//! Where an export or a picture goes. A file appears whole or not at all.

use std::fs::{File, Permissions};
use std::io::{self, BufWriter, IsTerminal, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use rustix::fs::Mode;
use skidless_rewrite::{Error, OutputFile, STANDARD_OUTPUT};

const DESCRIPTORS: [&str; 3] = ["/dev/stderr", "/dev/fd", "/proc/self/fd"];

pub enum Destination {
    Named(OutputFile),
    /// A terminal, or a descriptor that the shell has opened. Its file must not be replaced.
    Open(PathBuf, File),
}

impl Destination {
    /// `None` is standard output.
    pub fn open(path: Option<&Path>, inputs: &[PathBuf]) -> anyhow::Result<Self> {
        let path = path.filter(|&it| it != "/dev/stdout").unwrap_or(Path::new(STANDARD_OUTPUT));
        if !DESCRIPTORS.iter().any(|prefix| path.starts_with(prefix)) {
            match OutputFile::create_view(path, inputs) {
                Err(Error::IsTerminal(_)) => {}
                created => return Ok(Self::Named(created?)),
            }
        }
        let file = match path == STANDARD_OUTPUT {
            true => io::stdout().as_fd().try_clone_to_owned().map(File::from),
            false => File::options().append(true).open(path),
        };
        Ok(Self::Open(path.into(), file.with_context(|| format!("cannot write {path:?}"))?))
    }

    pub fn refuse_terminal(self) -> anyhow::Result<Self> {
        match self {
            Self::Open(path, file) if file.is_terminal() => Err(Error::IsTerminal(path).into()),
            other => Ok(other),
        }
    }

    /// Gives a new file the usual permissions, where it would be its owner's alone.
    pub fn shared(self) -> Self {
        if let Self::Named(output) = &self
            && !output.is_stream()
        {
            // The mask can be read only by setting it.
            let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
            rustix::process::umask(mask);
            let existing = output.path().metadata().map(|status| status.permissions());
            let usual = existing.unwrap_or(Permissions::from_mode(0o666 & !mask.bits()));
            // Some file systems have none.
            let _ = output.file().set_permissions(usual);
        }
        self
    }

    pub fn write<T>(
        self,
        write: impl FnOnce(&mut (dyn Write + Send)) -> Result<T, skidless_engine::Error>,
    ) -> anyhow::Result<T> {
        use skidless_engine::Error::Output;
        let (path, file) = match &self {
            Self::Named(output) => (output.path(), output.file()),
            Self::Open(path, file) => (path.as_path(), file),
        };
        let mut out = BufWriter::with_capacity(64 << 10, file);
        let written = write(&mut out).and_then(|it| out.flush().map(|()| it).map_err(Output));
        drop(out);
        let result = written.map_err(|error| match error {
            Output(source) if path != STANDARD_OUTPUT => Error::Write { path: path.into(), source },
            other => other.into(),
        })?;
        if let Self::Named(output) = self {
            output.commit()?;
        }
        Ok(result)
    }
}
