//! An output that appears whole or not at all, and never in the place of an input.

use std::fs::{self, File, Metadata, TryLockError};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use skidless_atomic_file::AtomicFile;
use skidless_engine::{STANDARD_INPUT, is_recording};

use crate::Error;

/// The path that means standard output.
pub const STANDARD_OUTPUT: &str = "-";

/// Dropping it without [`Self::commit`] leaves the path as it was. Only its owner can read a new
/// file, since a recording holds addresses and pieces of memory.
pub struct OutputFile {
    path: PathBuf,
    file: File,
    /// The same file, and where it goes. A stream has neither.
    pending: Option<(AtomicFile, PathBuf)>,
}

impl OutputFile {
    /// A symbolic link is followed. A device, a FIFO and `-` are written directly.
    pub fn create(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        let failed = Error::writing(path);
        let (file, pending) = if path == Path::new(STANDARD_OUTPUT) {
            let file = duplicate(io::stdout()).map_err(&failed)?;
            protect(inputs, path, &file.metadata().map_err(&failed)?)?;
            (file, None)
        } else {
            let existing = path.metadata().ok();
            existing.iter().try_for_each(|status| protect(inputs, path, status))?;
            match existing {
                Some(status) if status.is_dir() => return Err(Error::IsFolder(path.to_owned())),
                Some(status) if !status.is_file() => {
                    (File::options().write(true).open(path).map_err(&failed)?, None)
                }
                // A recorder locks its file.
                Some(_)
                    if File::open(path).is_ok_and(|it| {
                        matches!(it.try_lock_shared(), Err(TryLockError::WouldBlock))
                    }) =>
                {
                    return Err(Error::IsBeingRecorded(path.to_owned()));
                }
                _ => {
                    let place = path.canonicalize().unwrap_or_else(|_| path.to_owned());
                    let atomic = AtomicFile::new_in(place.parent().unwrap_or(&place));
                    let atomic = atomic.map_err(&failed)?;
                    (atomic.file().try_clone().map_err(&failed)?, Some((atomic, place)))
                }
            }
        };
        if file.is_terminal() {
            return Err(Error::IsTerminal(path.to_owned()));
        }
        Ok(Self { path: path.to_owned(), file, pending })
    }

    /// For a page, a picture or an export. None of them can give a recording back, so they never
    /// take the place of one.
    pub fn create_view(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<Self, Error> {
        Self::check_view(path, inputs)?;
        Self::create(path, inputs)
    }

    /// Fails if `path` is an input or any other recording.
    pub fn check_view(path: &Path, inputs: &[impl AsRef<Path>]) -> Result<(), Error> {
        let existing = path.metadata().ok().filter(|_| path != STANDARD_OUTPUT);
        let Some(status) = existing else { return Ok(()) };
        protect(inputs, path, &status)?;
        match status.is_file() && File::open(path).is_ok_and(|file| is_recording(&file)) {
            true => Err(Error::OverwritesRecording(path.to_owned())),
            false => Ok(()),
        }
    }

    /// As the user gave it.
    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Whether it can only be written from front to back.
    pub fn is_stream(&self) -> bool {
        self.pending.is_none()
    }

    /// Puts the file in its place.
    pub fn commit(self) -> Result<(), Error> {
        let Some((atomic, place)) = self.pending else { return Ok(()) };
        atomic.commit(&place).map_err(Error::writing(&self.path))
    }
}

fn duplicate(stream: impl AsFd) -> io::Result<File> {
    stream.as_fd().try_clone_to_owned().map(File::from)
}

fn protect(inputs: &[impl AsRef<Path>], output: &Path, status: &Metadata) -> Result<(), Error> {
    let is_output = |file: &Metadata| (file.dev(), file.ino()) == (status.dev(), status.ino());
    match inputs.iter().find(|input| files_of(input.as_ref()).iter().any(is_output)) {
        Some(input) => {
            Err(Error::OverwritesInput { output: output.into(), input: input.as_ref().into() })
        }
        None => Ok(()),
    }
}

/// The file, or the members of the directory recording that the path names or heads.
fn files_of(input: &Path) -> Vec<Metadata> {
    if input == Path::new(STANDARD_INPUT) {
        return duplicate(io::stdin()).and_then(|file| file.metadata()).into_iter().collect();
    }
    let main = if input.is_dir() { input.join("data") } else { input.to_owned() };
    let is_ring = |path: &PathBuf| {
        let number = path.extension().and_then(|extension| extension.to_str());
        path.with_extension("").ends_with("data")
            && number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    let folder = main.ends_with("data").then(|| fs::read_dir(main.with_file_name(".")).ok());
    let neighbours = folder.flatten().into_iter().flatten().flatten().map(|entry| entry.path());
    neighbours.filter(is_ring).chain([main]).filter_map(|path| path.metadata().ok()).collect()
}
