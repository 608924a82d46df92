//! A file that appears whole or not at all. Internal to skidless.
//!
//! It has no name while it is written, so nothing is left behind if the program is killed.
//! `tempfile` offers either a file without a name or one that can be kept, but not both.

use std::fs::File;
use std::io::{self, Seek};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{AtFlags, CWD, Mode, OFlags};
use rustix::io::Errno;

/// Dropping it without [`Self::commit`] discards it.
pub struct AtomicFile {
    file: File,
    folder: PathBuf,
}

impl AtomicFile {
    /// Creates a file that only its owner can read, on the file system of `folder`.
    pub fn new_in(folder: &Path) -> io::Result<Self> {
        let folder = Path::new(".").join(folder);
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = match rustix::fs::open(&folder, flags, Mode::RUSR | Mode::WUSR) {
            // NFS, for one, has no `O_TMPFILE`. This creates a file and unlinks it at once.
            Err(Errno::OPNOTSUPP) => tempfile::tempfile_in(&folder)?,
            opened => opened?.into(),
        };
        Ok(Self { file, folder })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// A path by which this process can open the file.
    pub fn path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }

    /// Names the file `path`, which must be in its folder, and replaces what had that name.
    pub fn commit(mut self, path: &Path) -> io::Result<()> {
        let link = |name: &Path| -> io::Result<()> {
            Ok(rustix::fs::linkat(CWD, self.path(), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
        };
        let mut builder = tempfile::Builder::new();
        builder.prefix(".skidless-");
        if link(path).is_ok() {
            return Ok(());
        }
        // Only `rename` replaces a file atomically, and it needs a name to start from.
        if let Ok(linked) = builder.make_in(&self.folder, link) {
            return Ok(linked.persist(path)?);
        }
        // A file that was unlinked cannot be linked again, so it is copied.
        let (mut copy, status) = (builder.tempfile_in(&self.folder)?, self.file.metadata()?);
        self.file.rewind()?;
        io::copy(&mut self.file, copy.as_file_mut())?;
        // Some file systems have no permissions.
        let _ = copy.as_file().set_permissions(status.permissions());
        copy.as_file().set_modified(status.modified()?)?;
        Ok(copy.persist(path).map(drop)?)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn a_file_has_no_name_until_it_is_whole_with_or_without_o_tmpfile() {
        let scratch = tempfile::tempdir().unwrap();
        let (folder, path) = (scratch.path(), scratch.path().join("out"));
        let usual = || AtomicFile::new_in(folder).unwrap();
        let unlinked = tempfile::NamedTempFile::new_in(folder).unwrap().into_file();
        let files = [usual(), usual(), AtomicFile { file: unlinked, folder: folder.into() }];
        for (index, file) in files.into_iter().enumerate() {
            write!(file.file(), "{index}").unwrap();
            assert_eq!(folder.read_dir().unwrap().count(), index.min(1));
            file.commit(&path).unwrap();
            assert_eq!(std::fs::read_to_string(&path).unwrap(), index.to_string());
        }
        assert_eq!(folder.read_dir().unwrap().count(), 1);
    }
}
