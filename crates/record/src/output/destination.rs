//! Where a recording goes: a stream, a file, a folder, or a series of files.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, ErrorKind, IsTerminal};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use skidless_pmu::Refusal;

use super::rotation::{Outcome, Rotation};
use crate::system::process::timestamp;
use crate::{Error, Notice, Options};

pub(crate) struct Destination {
    /// `None` is standard output.
    path: Option<PathBuf>,
    /// `None` for a pipe or a device.
    rotation: Option<Rotation>,
    /// The finished files of `--switch-output`, oldest first.
    stamped: VecDeque<PathBuf>,
}

impl Destination {
    /// Also returns the file for the header, and then `data_files` more. A recording that is kept in
    /// memory has no file.
    pub fn create(options: &Options, data_files: usize) -> Result<(Self, Vec<File>), Refusal> {
        if options.recent.is_some() {
            return Ok((Self { path: None, rotation: None, stamped: VecDeque::new() }, Vec::new()));
        }
        let shown = options.output.as_deref().unwrap_or("standard output".as_ref()).display();
        let opened = Self::open(options.output.as_deref(), data_files);
        let (destination, files) = opened.map_err(|error| match error.kind() {
            ErrorKind::ResourceBusy | ErrorKind::AlreadyExists => Refusal::new(
                format!("another recorder is already writing to {shown}"),
                "wait for it to end, or choose another place with -o",
            ),
            _ => Refusal::new(
                format!("cannot write to {shown}: {error}"),
                "choose another place with -o",
            ),
        })?;
        if files[0].is_terminal() {
            let cause = "a recording is not text for a terminal";
            return Err(Refusal::mistake(cause, "pipe it into a reader"));
        }
        let switches = options.switching.is_on() || options.switching.stamp_last;
        if destination.is_stream() && (data_files > 0 || switches) {
            let cause = format!("{shown} cannot hold several files");
            return Err(Refusal::mistake(cause, "name a file with -o"));
        }
        Ok((destination, files))
    }

    fn open(path: Option<&Path>, data_files: usize) -> io::Result<(Self, Vec<File>)> {
        let new = |path, rotation| Self { path, rotation, stamped: VecDeque::new() };
        let Some(path) = path else {
            return Ok((new(None, None), vec![io::stdout().as_fd().try_clone_to_owned()?.into()]));
        };
        if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            let device = File::options().write(true).open(path)?;
            return Ok((new(Some(path.into()), None), vec![device]));
        }
        // Renaming must replace the file, not a link to it such as /dev/stdout.
        let path =
            if path.is_symlink() { path.canonicalize()? } else { path.components().collect() };
        let (rotation, files) = Rotation::claim(path.clone(), data_files)?;
        Ok((new(Some(path), Some(rotation)), files))
    }

    /// A stream gets the format that needs no seeking.
    pub fn is_stream(&self) -> bool {
        self.rotation.is_none()
    }

    /// Moves the recording to its path, once it `has_data` or if no earlier one is there.
    pub fn publish(&mut self, has_data: bool) -> io::Result<()> {
        let mut due = self.rotation.iter_mut().filter(|it| has_data || !it.has_earlier());
        due.try_for_each(Rotation::publish)
    }

    /// Adds the time to the name of the finished file, and leaves at most `keep` such files.
    pub fn stamp(&mut self, keep: Option<usize>) -> io::Result<PathBuf> {
        let both = self.path.as_ref().zip(self.rotation.as_ref());
        let (path, rotation) = both.ok_or(ErrorKind::NotSeekable)?;
        let mut names = (timestamp()..).map(|time| path.with_added_extension(time.to_string()));
        let name = names.find(|name| !name.exists() && self.stamped.back() < Some(name));
        let name = name.unwrap_or_default();
        fs::rename(rotation.current(), &name)?;
        self.stamped.push_back(name.clone());
        let surplus = self.stamped.len().saturating_sub(keep.unwrap_or(usize::MAX));
        // The user may have moved them away.
        self.stamped.drain(..surplus).for_each(|old| drop(fs::remove_file(old)));
        Ok(name)
    }

    /// The file that follows one which was stamped.
    pub fn next_file(&mut self) -> io::Result<File> {
        self.rotation.as_mut().ok_or(ErrorKind::NotSeekable)?.next_file()
    }

    /// Returns where the last file is, unless it was discarded.
    pub fn close(
        mut self,
        outcome: Outcome,
        notify: &dyn Fn(Notice<'_>),
    ) -> io::Result<Option<PathBuf>> {
        let Some(rotation) = self.rotation else {
            return Ok(Some(self.path.unwrap_or_else(|| "standard output".into())));
        };
        let output = rotation.close(outcome)?;
        if let Some(path) = self.path.filter(|it| output.as_ref() != Some(it) && it.exists())
            && (output.is_some() || self.stamped.is_empty())
        {
            notify(Notice::EarlierKept { path: &path, partial: output.as_deref() });
        }
        Ok(output.or(self.stamped.pop_back()))
    }
}

pub(crate) fn write_failure(error: io::Error) -> Error {
    let remedy = match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space",
        io::ErrorKind::FileTooLarge => "raise `ulimit -f`",
        _ => return Error::System { action: "write the recording", source: error },
    };
    Error::Refused(Refusal::new(
        format!("the recording ends early, and is readable up to there: {error}"),
        format!("{remedy}, or record less with -z or a lower -F"),
    ))
}
