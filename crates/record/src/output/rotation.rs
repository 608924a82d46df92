//! Puts a recording at its path without losing an earlier one. With the path `perf.data`:
//!
//! | Name | Holds |
//! |---|---|
//! | `perf.data.pending` | The new recording, until it has a sample |
//! | `perf.data` | The new recording from then on, so that a killed recorder leaves it where readers look |
//! | `perf.data.old` | The earlier recording |
//! | `perf.data.replaced` | What the new recording pushes out, until it has succeeded |
//! | `perf.data.partial` | What a failed run wrote, after the others have been put back |
//!
//! A recorder holds `flock` on its file, by which later recorders of the same path know of it.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use skidless_findings::{Kind, was_stopped};
use skidless_perfdata::{AttrFlags, Damage, Event, Reader, RecordType, Records, Storage};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Outcome {
    Succeeded,
    /// It has samples, but could not be completed.
    Failed,
    /// It has no samples.
    Empty,
}

/// Dropping it without [`Self::close`] removes a recording that never started.
pub(super) struct Rotation {
    path: PathBuf,
    /// The new recording, kept open for its lock.
    locked: File,
    /// How the recording ended that was at the path.
    earlier: Outcome,
    /// Whether the new recording has left its pending name.
    is_published: bool,
    /// The earlier recordings that have been renamed, from and to, in order.
    moved: Vec<(PathBuf, PathBuf)>,
}

impl Rotation {
    /// Also returns the main file, and then `data_files` more, which make the recording a folder.
    pub fn claim(path: PathBuf, data_files: usize) -> io::Result<(Self, Vec<File>)> {
        let names = ["", "old", "pending", "replaced", "partial"];
        let names = names.map(|extension| path.with_added_extension(extension));
        if let Some(name) = names.iter().find(|it| it.is_dir() && !is_recording_folder(it)) {
            return Err(io::Error::other(format!(
                "{} is a folder with other files",
                name.display()
            )));
        }
        let pending = path.with_added_extension("pending");
        lock(&path, File::try_lock_shared)?;
        if let Some(_left_by_a_killed_recorder) = lock(&pending, File::try_lock)? {
            remove(&pending)?;
        }
        if data_files > 0 {
            DirBuilder::new().mode(0o700).create(&pending)?;
        }
        let locked = create_locked(&main_file(&pending))?;
        let (earlier, moved) = (outcome_of(&path), Vec::new());
        let rotation = Self { path, locked, earlier, is_published: false, moved };
        // Another recorder may have moved from the pending name to the path meanwhile.
        lock(&rotation.path, File::try_lock_shared)?;
        let others = (0..data_files).map(|it| create_locked(&pending.join(format!("data.{it}"))));
        let files = [rotation.locked.try_clone()].into_iter().chain(others);
        let files = files.collect::<io::Result<_>>()?;
        Ok((rotation, files))
    }

    pub fn has_earlier(&self) -> bool {
        self.earlier != Outcome::Empty
    }

    fn sibling(&self, extension: &str) -> PathBuf {
        self.path.with_added_extension(extension)
    }

    /// Where the new recording is now.
    pub fn current(&self) -> PathBuf {
        self.sibling(if self.is_published { "" } else { "pending" })
    }

    /// Creates the next file, after the current one has been renamed.
    pub fn next_file(&mut self) -> io::Result<File> {
        self.locked = create_locked(&self.current())?;
        self.locked.try_clone()
    }

    /// Moves the new recording to its path, unless it is there already.
    pub fn publish(&mut self) -> io::Result<()> {
        if self.is_published {
            return Ok(());
        }
        let [path, old, replaced] = ["", "old", "replaced"].map(|it| self.sibling(it));
        let moves = match self.earlier {
            Outcome::Empty => Vec::new(),
            // What a killed recorder or a failed command left does not push a good recording out.
            Outcome::Failed if old.exists() => vec![(path.clone(), replaced)],
            _ => vec![(old.clone(), replaced), (path.clone(), old)],
        };
        for (from, to) in moves.into_iter().filter(|(from, _)| from.symlink_metadata().is_ok()) {
            replace(&from, &to)?;
            self.moved.push((from, to));
        }
        replace(&self.current(), &path)?;
        self.is_published = true;
        Ok(())
    }

    /// Keeps the rotation or undoes it. Returns where the new recording is, unless it was removed.
    pub fn close(mut self, outcome: Outcome) -> io::Result<Option<PathBuf>> {
        let (current, partial) = (self.current(), self.sibling("partial"));
        // With `--switch-output`, the last file has been renamed like the others.
        if current.exists() && (outcome == Outcome::Succeeded || !self.has_earlier()) {
            self.publish()?;
            match self.sibling("replaced") {
                it if self.moved.contains(&(self.path.clone(), it.clone())) => {
                    replace(&it, &partial)?
                }
                it if self.moved.iter().any(|(_, to)| *to == it) => remove(&it)?,
                _ => {}
            }
            return Ok(Some(self.path.clone()));
        }
        let is_kept = outcome == Outcome::Failed && current.exists();
        if is_kept {
            replace(&current, &partial)?
        } else {
            remove(&current)?
        }
        self.moved.iter().rev().try_for_each(|(from, to)| fs::rename(to, from))?;
        Ok(is_kept.then_some(partial))
    }
}

impl Drop for Rotation {
    fn drop(&mut self) {
        let pending = self.sibling("pending");
        if is_at(&self.locked, &main_file(&pending)) {
            let _ = remove(&pending);
        }
    }
}

/// Whether a recording of these events is useless without samples.
pub(crate) fn needs_samples(events: &[Event]) -> bool {
    !events.iter().all(|event| event.attr.is_dummy())
        && !events.iter().any(|event| event.attr.flags.contains(AttrFlags::CONTEXT_SWITCH))
}

/// A file that is not clearly an empty, unfinished or failed recording counts as a good one.
fn outcome_of(path: &Path) -> Outcome {
    let read = || {
        let file = File::open(main_file(path)).ok()?;
        let mut reader = Reader::open(&file, file.metadata().ok()?.len()).ok()?;
        let mut has_samples = path.is_dir();
        while !has_samples && let Some(chunk) = reader.next_chunk().ok()? {
            has_samples = Records(chunk.bytes).any(|it| it.kind() == RecordType::SAMPLE);
        }
        let metadata = reader.into_metadata();
        let is_ours = metadata.features.version.is_some_and(|it| it.starts_with("skidless"));
        let has_failed_command = is_ours && has_failed_command(&file);
        if is_ours && !has_samples && needs_samples(metadata.events.list()) {
            return Some(Outcome::Empty);
        }
        (has_failed_command || metadata.damage.contains(&Damage::Unfinished))
            .then_some(Outcome::Failed)
    };
    match path.metadata() {
        Ok(status) if status.is_dir() || status.len() > 0 => read().unwrap_or(Outcome::Succeeded),
        _ => Outcome::Empty,
    }
}

/// The note of the command's status is among the last records, and is never compressed. So its text
/// is found without reading the whole recording.
fn has_failed_command(file: &File) -> bool {
    const DATA_SECTION: u64 = 40;
    const LAST_RECORDS: u64 = 256 << 10;
    let read = || {
        let section = file.read_section(DATA_SECTION, 16).ok()??;
        let [start, size] = [0, 1].map(|index| u64::from_le_bytes(section.as_chunks().0[index]));
        let tail = size.min(LAST_RECORDS);
        let tail = file.read_section(start.checked_add(size - tail)?, tail).ok()??;
        let (text, key) = (String::from_utf8_lossy(&tail), format!("{} ", Kind::CommandStatus));
        text.rsplit_once(&key)?.1.split(' ').next()?.parse().ok()
    };
    read().is_some_and(|status| !was_stopped(status))
}

fn main_file(recording: &Path) -> PathBuf {
    if recording.is_dir() { recording.join("data") } else { recording.to_owned() }
}

fn is_at(file: &File, path: &Path) -> bool {
    let identity = |status: io::Result<fs::Metadata>| status.ok().map(|it| (it.dev(), it.ino()));
    identity(file.metadata()) == identity(path.metadata())
}

/// Locks the recording at `path`, if there is one. Fails with `ResourceBusy` if it is being written.
fn lock(path: &Path, how: fn(&File) -> Result<(), TryLockError>) -> io::Result<Option<File>> {
    // NFS locks only files that are open for writing.
    let Ok(file) = File::options().read(true).write(true).open(main_file(path)) else {
        return Ok(None);
    };
    if matches!(how(&file), Err(TryLockError::WouldBlock)) || !is_at(&file, &main_file(path)) {
        return Err(io::ErrorKind::ResourceBusy.into());
    }
    Ok(Some(file))
}

fn create_locked(path: &Path) -> io::Result<File> {
    let file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    // A file system without locks is no reason not to record.
    let _ = file.lock();
    // Before the lock, another recorder may have taken the file for a leftover.
    if is_at(&file, path) { Ok(file) } else { Err(io::ErrorKind::ResourceBusy.into()) }
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(status) if status.is_dir() && is_recording_folder(path) => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}

fn replace(from: &Path, to: &Path) -> io::Result<()> {
    remove(to).and_then(|()| fs::rename(from, to))
}

/// Whether it holds `data`, and else only `data.N`, so that nothing but a recording is replaced.
fn is_recording_folder(path: &Path) -> bool {
    let is_part = |entry: io::Result<fs::DirEntry>| {
        let name = entry.map(|entry| entry.file_name()).unwrap_or_default();
        let number = name.to_str().and_then(|name| name.strip_prefix("data."));
        name == "data" || number.is_some_and(|number| number.parse::<u32>().is_ok())
    };
    path.join("data").is_file() && fs::read_dir(path).is_ok_and(|mut entries| entries.all(is_part))
}
