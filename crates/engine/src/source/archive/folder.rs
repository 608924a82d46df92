//! A folder that goes away however the program ends.

use std::fs::Permissions;
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};

/// Only its owner can enter it.
pub struct TemporaryFolder {
    folder: tempfile::TempDir,
    /// Binaries are opened late and by name, so their files cannot be unlinked, and a signal runs
    /// no destructor. This shell removes the folder once its input is closed.
    janitor: Option<Child>,
}

impl TemporaryFolder {
    pub fn new() -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        let folder =
            builder.prefix("skidless-").permissions(Permissions::from_mode(0o700)).tempdir()?;
        let janitor = Command::new("/bin/sh")
            .args(["-c", r#"trap '' HUP INT TERM; read line; command -p rm -rf -- "$0""#])
            .arg(folder.path())
            .env_clear()
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
        Ok(Self { folder, janitor: janitor.ok() })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        // Waiting closes its input first.
        let _ = self.janitor.as_mut().map(Child::wait);
    }
}
