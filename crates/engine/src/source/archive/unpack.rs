//! Unpacking an archive that may be hostile. Only plain files are ever made, each of them new and
//! in a private folder, so there is no link to lead anywhere else.

use std::cell::Cell;
use std::fs::{self, File};
use std::io::{self, BufReader, Read};
use std::path::{Component, Path};
use std::time::{Duration, SystemTime};

use skidless_perfdata::{Sequential, Storage};

use super::{Archive, LISTS, MANIFEST, Manifest, RECORDING, ROOT, TemporaryFolder};
use crate::Error;
use crate::source::spool::SpoolWriter;

/// Each part of a name may take an inode.
const MOST_NAME_PARTS: usize = 500_000;
const DEEPEST: usize = 100;
const LARGEST_MANIFEST: u64 = 64 << 20;
/// The tar reader keeps long names and extended headers in memory, whatever their size.
const LARGEST_HEADERS: u64 = 64 << 10;

pub(in crate::source) struct Unpacked {
    pub archive: Archive,
    pub recording: Vec<Box<dyn Storage>>,
    pub written: Option<SystemTime>,
}

/// Like [`io::Take`], with a limit that can be changed while the tar reader owns it.
struct Limited<'a> {
    file: BufReader<Sequential<'a>>,
    allowance: &'a Cell<u64>,
}

impl Read for Limited<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.by_ref().take(self.allowance.get()).read(buffer)?;
        self.allowance.set(self.allowance.get() - count as u64);
        Ok(count)
    }
}

fn refusal(path: &Path, why: impl std::fmt::Display) -> Error {
    Error::reading(path, io::Error::other(why.to_string()))
}

fn damage(path: &Path) -> Error {
    refusal(path, "the archive is cut short or damaged; fetch another copy")
}

/// `file` is plain tar, so it bounds the size of what it holds. `is_whole` is false if its
/// compression ended in an error.
pub(in crate::source) fn unpack(
    file: &dyn Storage,
    is_whole: bool,
    path: &Path,
) -> Result<Unpacked, Error> {
    if !is_whole {
        return Err(damage(path));
    }
    let allowance = &Cell::new(LARGEST_HEADERS);
    let mut tar = tar::Archive::new(Limited {
        file: BufReader::with_capacity(128 << 10, Sequential::new(file)),
        allowance,
    });
    let mut unpacker = Unpacker {
        path,
        manifest: None,
        folder: TemporaryFolder::new().map_err(Error::Spool)?,
        recording: Vec::new(),
        written: None,
        name_parts: 0,
    };
    for member in tar.entries().map_err(|_| damage(path))? {
        allowance.set(u64::MAX);
        unpacker.take(&mut member.map_err(|_| damage(path))?)?;
        allowance.set(LARGEST_HEADERS);
    }
    // A tar file that stops between two members lacks the empty blocks that end one.
    let is_ended = tar.into_inner().read_exact(&mut [0; 512]).is_ok();
    match unpacker {
        Unpacker { manifest: Some(manifest), folder, recording, written, .. }
            if is_ended && !recording.is_empty() =>
        {
            Ok(Unpacked { archive: Archive { manifest, folder }, recording, written })
        }
        _ => Err(damage(path)),
    }
}

struct Unpacker<'a> {
    path: &'a Path,
    manifest: Option<Manifest>,
    folder: TemporaryFolder,
    recording: Vec<Box<dyn Storage>>,
    written: Option<SystemTime>,
    name_parts: usize,
}

impl Unpacker<'_> {
    fn take(&mut self, member: &mut tar::Entry<'_, impl Read>) -> Result<(), Error> {
        let name = member.path().map_err(|_| damage(self.path))?.into_owned();
        self.check_name(&name, member.header().entry_type())?;
        let seconds = member.header().mtime().ok().map(Duration::from_secs);
        let modified = seconds.and_then(|it| SystemTime::UNIX_EPOCH.checked_add(it));
        let is_file = member.header().entry_type().is_file();
        if self.manifest.is_none() {
            let mut text = String::new();
            if name != Path::new(MANIFEST)
                || member.size() > LARGEST_MANIFEST
                || member.read_to_string(&mut text).is_err()
            {
                return Err(damage(self.path));
            }
            self.manifest = Some(Manifest::parse(&text).map_err(|why| refusal(self.path, why))?);
        } else if is_file && name.starts_with(RECORDING) {
            let mut spool = SpoolWriter::new()?;
            self.copy(member, &mut spool)?;
            self.recording.push(Box::new(spool.finish()?));
            // The time was rounded down.
            self.written = modified.and_then(|time| time.checked_add(Duration::from_secs(1)));
        } else if is_file && (name.starts_with(ROOT) || name.starts_with(LISTS)) {
            let file = self.create(&name)?;
            self.copy(member, &file)?;
            let _ = modified.map(|time| file.set_modified(time));
        } else {
            // Later releases may add members.
            self.copy(member, io::sink())?;
        }
        Ok(())
    }

    fn check_name(&mut self, name: &Path, kind: tar::EntryType) -> Result<(), Error> {
        let parts = name.components().count();
        self.name_parts += parts.max(1);
        let fault = if !kind.is_file() && !kind.is_dir() {
            "is not a plain file"
        } else if !name.components().all(|part| matches!(part, Component::Normal(_))) {
            "has a name that leads out of the archive"
        } else if parts > DEEPEST || self.name_parts > MOST_NAME_PARTS {
            "lies too deep, or among too many"
        } else {
            return Ok(());
        };
        Err(self.hostile(name, fault))
    }

    fn hostile(&self, name: &Path, fault: &str) -> Error {
        let remedy = "`skidless archive` does not write that, so ask for another copy";
        refusal(self.path, format_args!("the archive's member {name:?} {fault}; {remedy}"))
    }

    fn create(&self, name: &Path) -> Result<File, Error> {
        use io::ErrorKind::{AlreadyExists, InvalidFilename, InvalidInput, NotADirectory};
        let path = self.folder.path().join(name);
        let folder = path.parent().map_or(Ok(()), fs::create_dir_all);
        folder.and_then(|()| File::create_new(&path)).map_err(|cause| match cause.kind() {
            AlreadyExists | NotADirectory => self.hostile(name, "takes the place of another"),
            InvalidFilename | InvalidInput => self.hostile(name, "has an impossible name"),
            _ => Error::Spool(cause),
        })
    }

    fn copy(
        &self,
        member: &mut tar::Entry<'_, impl Read>,
        out: impl io::Write,
    ) -> Result<(), Error> {
        let mut out = io::BufWriter::with_capacity(256 << 10, out);
        let copied = io::copy(member, &mut out).map_err(Error::Spool)?;
        io::Write::flush(&mut out).map_err(Error::Spool)?;
        if copied == member.size() { Ok(()) } else { Err(damage(self.path)) }
    }
}
