//! A folder that goes away however the program ends.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex, Weak};

use tempfile::TempDir;

use crate::source::spool::shared;
use crate::temporary_folder;

/// Only its owner can enter it.
pub struct TemporaryFolder {
    folder: TempDir,
    _parent: Arc<Parent>,
}

/// Holds all temporary folders of this process.
struct Parent {
    folder: TempDir,
    /// Binaries are opened late and by name, so their files cannot be unlinked, and a signal runs
    /// no destructor. This shell removes the folder once its input is closed.
    remover: Option<Child>,
}

impl TemporaryFolder {
    pub fn new() -> io::Result<Self> {
        static PARENT: Mutex<Weak<Parent>> = Mutex::new(Weak::new());
        let parent = shared(&PARENT, Parent::new)?;
        Ok(Self { folder: TempDir::new_in(&parent.folder)?, _parent: parent })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Parent {
    fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("skidless-").permissions(Permissions::from_mode(0o700));
        let folder = builder.tempdir_in(temporary_folder())?;
        let remover = Command::new("/bin/sh")
            .args(["-c", r#"trap '' HUP INT TERM; read line; command -p rm -rf -- "$0""#])
            .arg(folder.path())
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Self { folder, remover: remover.ok() })
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.remover.as_mut().map(Child::wait);
    }
}
