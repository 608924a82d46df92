//! Where a recording goes. An earlier recording is touched only once the new one has started.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use skidless_pmu::Refusal;
use tempfile::{Builder, TempDir, TempPath};

use crate::system::process::timestamp;
use crate::{Error, Options};

pub(crate) struct Destination {
    /// `None` is standard output.
    pub path: Option<PathBuf>,
    /// A pipe or a device, which gets the format that needs no seeking.
    pub is_stream: bool,
    /// The recording under a temporary name, which is removed if it never starts.
    draft: Option<Draft>,
    /// The files that were set aside, oldest first.
    stamped: VecDeque<PathBuf>,
}

enum Draft {
    File(TempPath),
    Folder(TempDir),
}

impl Destination {
    /// Also gives the file for the header, and then one for each of `threads`.
    pub fn create(options: &Options, threads: usize) -> Result<(Self, Vec<File>), Refusal> {
        let shown = options.output.as_deref().unwrap_or("standard output".as_ref()).display();
        let (destination, files) =
            Self::open(options.output.as_deref(), threads).map_err(|error| {
                Refusal::new(
                    format!("cannot write to {shown}: {error}"),
                    "choose another place with -o",
                )
            })?;
        if files[0].is_terminal() {
            return Err(Refusal::mistake(
                "a recording is not text for a terminal",
                "pipe it into a reader",
            ));
        }
        if destination.is_stream
            && (threads > 0 || options.switching.is_on() || options.switching.stamp_last)
        {
            let cause = format!("{shown} cannot hold several files");
            return Err(Refusal::mistake(cause, "name a file with -o"));
        }
        Ok((destination, files))
    }

    fn open(path: Option<&Path>, threads: usize) -> io::Result<(Self, Vec<File>)> {
        let new = |path, draft: Option<Draft>| Self {
            path,
            is_stream: draft.is_none(),
            draft,
            stamped: VecDeque::new(),
        };
        let Some(path) = path else {
            return Ok((new(None, None), vec![io::stdout().as_fd().try_clone_to_owned()?.into()]));
        };
        if path.metadata().is_ok_and(|it| !it.is_file() && !it.is_dir()) {
            return Ok((
                new(Some(path.into()), None),
                vec![File::options().write(true).open(path)?],
            ));
        }
        // Renaming must replace the file, not a link to it such as /dev/stdout.
        let path =
            if path.is_symlink() { path.canonicalize()? } else { path.components().collect() };
        for place in [&path, &path.with_added_extension("old")] {
            if place.is_dir() && !is_recording_folder(place) {
                return Err(io::Error::other(format!(
                    "{} is a folder with other files",
                    place.display()
                )));
            }
        }
        let parent =
            path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(".".as_ref());
        // `tempfile` would put its random name into this error.
        rustix::fs::access(parent, rustix::fs::Access::WRITE_OK)?;
        let mut builder = Builder::new();
        builder.prefix(".skidless-");
        let (draft, files) = if threads == 0 {
            let (file, name) = builder.tempfile_in(parent)?.into_parts();
            (Draft::File(name), vec![file])
        } else {
            let folder =
                builder.permissions(fs::Permissions::from_mode(0o700)).tempdir_in(parent)?;
            let names = ["data".to_owned()]
                .into_iter()
                .chain((0..threads).map(|stream| format!("data.{stream}")));
            let files: io::Result<_> =
                names.map(|name| create_private(&folder.path().join(name))).collect();
            (Draft::Folder(folder), files?)
        };
        Ok((new(Some(path), Some(draft)), files))
    }

    /// Gives the recording its name, and keeps the earlier one as `.old`.
    pub fn commit(&mut self) -> io::Result<()> {
        let (Some(path), Some(draft)) = (&self.path, self.draft.take()) else { return Ok(()) };
        let old = path.with_added_extension("old");
        match path.metadata() {
            Ok(earlier) if earlier.len() == 0 && earlier.is_file() => fs::remove_file(path)?,
            Ok(_) => {
                // If this fails, so does the renaming.
                let _ = if is_recording_folder(&old) {
                    fs::remove_dir_all(&old)
                } else {
                    fs::remove_file(&old)
                };
                fs::rename(path, old)?;
            }
            Err(_) => {}
        }
        match draft {
            Draft::File(name) => Ok(name.persist(path)?),
            Draft::Folder(folder) => fs::rename(folder.keep(), path),
        }
    }

    /// Adds the time to the name of the finished file, and leaves at most `keep` such files.
    pub fn stamp(&mut self, keep: Option<usize>) -> io::Result<PathBuf> {
        let path = self.path.as_deref().ok_or(io::ErrorKind::NotSeekable)?;
        let mut names = (timestamp()..).map(|time| path.with_added_extension(time.to_string()));
        let name = names
            .find(|name| !name.exists() && self.stamped.back() < Some(name))
            .unwrap_or_default();
        fs::rename(path, &name)?;
        self.stamped.push_back(name.clone());
        let surplus = self.stamped.len().saturating_sub(keep.unwrap_or(usize::MAX));
        // The user may have moved them away.
        self.stamped.drain(..surplus).for_each(|old| drop(fs::remove_file(old)));
        Ok(name)
    }

    /// The file that follows one which was stamped.
    pub fn next_file(&self) -> io::Result<File> {
        create_private(self.path.as_deref().ok_or(io::ErrorKind::NotSeekable)?)
    }
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(0o600).open(path)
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
