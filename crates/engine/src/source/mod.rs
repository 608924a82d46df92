//! From a path to seekable files, whatever the path names.

pub mod archive;
pub(crate) mod spool;
mod wrapper;
mod xz;

pub use wrapper::is_recording;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use skidless_binary::StableFile;
use skidless_perfdata::{Chunk, Metadata, Reader, Storage};

use crate::Error;
use spool::SpoolWriter;

/// The path that means standard input.
pub const STANDARD_INPUT: &str = "-";

/// A recording's bytes, outside any gzip, xz or zstd wrapper.
pub struct Source {
    pub path: PathBuf,
    /// When the recording was last written, unless it came through a pipe.
    pub written: Option<SystemTime>,
    /// Whether the wrapper ended early or was corrupt.
    pub wrapper_damaged: bool,
    pub(crate) files: Vec<Box<dyn Storage>>,
    /// The binaries that came with the recording.
    pub(crate) archive: Option<Arc<archive::Archive>>,
    packed_size: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self, Error> {
        let main = if path.is_dir() { path.join("data") } else { path.to_owned() };
        let (file, written) = seekable(&main)?;
        let packed_size = file.size().map_err(|cause| Error::reading(path, cause))?;
        let (file, wrapper_damaged) = match wrapper::unwrap(&*file, path)? {
            Some((spool, is_damaged)) => (Box::new(spool) as _, is_damaged),
            None => (file, false),
        };
        let mut files = vec![file];
        let (mut archive, mut written) = (None, written);
        if wrapper::start_of(&*files[0]) == wrapper::ARCHIVE {
            let unpacked = archive::unpack(&*files[0], !wrapper_damaged, path)?;
            (files, written) = (unpacked.recording, unpacked.written);
            archive = Some(Arc::new(unpacked.archive));
        } else if main.ends_with("data") {
            files.extend(ring_files(&main)?);
        }
        Ok(Self { path: path.to_owned(), written, wrapper_damaged, files, archive, packed_size })
    }

    /// The file with the header, and then a directory's `data.N` files.
    pub fn files(&self) -> &[Box<dyn Storage>] {
        &self.files
    }

    pub fn is_archive(&self) -> bool {
        self.archive.is_some()
    }

    /// Bytes to read.
    pub fn size(&self) -> u64 {
        self.files.iter().filter_map(|file| file.size().ok()).sum()
    }

    /// Gives `each` every chunk of records, with the number of its file and the bytes read so far.
    pub fn read<E: From<Error>>(
        &self,
        mut each: impl FnMut(Chunk<'_>, usize, u64) -> Result<(), E>,
    ) -> Result<Metadata, E> {
        let failed = |cause| Error::reading(&self.path, cause);
        let (mut metadata, mut done) = (None, 0);
        for (number, file) in self.files.iter().enumerate() {
            let mut reader = match metadata.take() {
                None => Reader::open(&**file, self.packed_size),
                Some(known) => Reader::open_bare(&**file, known),
            }
            .map_err(failed)?;
            let mut position = reader.position();
            while let Some(chunk) = reader.next_chunk().map_err(failed)? {
                each(chunk, number, done + position)?;
                position = reader.position();
            }
            done += position;
            metadata = Some(reader.into_metadata());
        }
        Ok(metadata.unwrap_or_default())
    }
}

/// A recording in a file, to which a recorder may still be appending.
struct InPlace(StableFile);

impl Storage for InPlace {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.size())
    }

    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.0.fill(buffer, offset)
    }
}

/// A pipe is copied to a spool, because workers read out of order.
fn seekable(path: &Path) -> Result<(Box<dyn Storage>, Option<SystemTime>), Error> {
    let cannot_open = |cause| Error::Open { path: path.to_owned(), cause };
    let is_named = path != Path::new(STANDARD_INPUT);
    let file = if !is_named {
        use std::os::fd::AsFd;
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    let mut file = file.map_err(cannot_open)?;
    let status = file.metadata().map_err(cannot_open)?;
    if status.is_file() {
        let file = StableFile::new(file, is_named.then_some(path), true).map_err(cannot_open)?;
        return Ok((Box::new(InPlace(file)), status.modified().ok()));
    }
    // A device such as /dev/zero never ends, so look before copying.
    let mut start = Vec::new();
    file.by_ref().take(8).read_to_end(&mut start).map_err(cannot_open)?;
    let rest = if wrapper::may_be_recording(&start) { u64::MAX } else { 0 };
    let mut spool = SpoolWriter::new()?;
    io::copy(&mut start.chain(file.take(rest)), &mut spool).map_err(Error::Spool)?;
    Ok((Box::new(spool.finish()?), None))
}

/// `data.0`, `data.1` and so on. They are found by name, because an unfinished directory does not
/// say that it is one.
fn ring_files(main: &Path) -> Result<Vec<Box<dyn Storage>>, Error> {
    let folder = main.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let number =
        |path: &Path| path.file_name()?.to_str()?.strip_prefix("data.")?.parse::<u32>().ok();
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let mut numbered: Vec<_> = paths.filter_map(|path| Some((number(&path)?, path))).collect();
    numbered.sort();
    let mut files = Vec::new();
    for (_, path) in numbered.into_iter().filter(|(_, path)| path.is_file()) {
        let (file, _) = seekable(&path)?;
        // A neighbour with a header is a recording of its own that happens to have such a name.
        if !wrapper::may_be_recording(&wrapper::start_of(&*file)) {
            files.push(file);
        }
    }
    Ok(files)
}
