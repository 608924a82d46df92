//! Uprobes, defined in tracefs for as long as a recording runs.
//!
//! The kernel's `uprobe` PMU would need no definitions, but its events cannot be inherited: a new
//! thread would look for the path in its own memory.

use std::fs::{self, File, OpenOptions};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use foldhash::HashMap;
use skidless_pmu::Refusal;

use super::images::{FileVersion, version_of};
use crate::system::tracefs::Tracefs;

pub(super) struct Probes {
    root: PathBuf,
    definitions: File,
    group: String,
    /// The name and tracepoint id for each offset in a file.
    defined: HashMap<(FileVersion, u64), (String, u64)>,
}

/// Whether this user can set uprobes.
pub fn check_uprobes() -> Result<(), Refusal> {
    Probes::open().map(drop)
}

impl Probes {
    pub fn open() -> Result<Self, Refusal> {
        let root = Tracefs::find()?.root().to_owned();
        // Opening it in any other way would remove everyone's probes.
        let definitions = OpenOptions::new().append(true).open(root.join("uprobe_events"));
        let definitions = definitions.map_err(|error| {
            Refusal::new(
                format!("cannot write uprobe_events in {}: {error}", root.display()),
                "run as root, on a kernel with CONFIG_UPROBE_EVENTS",
            )
        })?;
        // A process id is unique only in its namespace, and only while the process lives.
        let began = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos();
        let group = format!("skidless_{}_{began:x}", std::process::id());
        Ok(Self { root, definitions, group, defined: HashMap::default() })
    }

    /// The id of a tracepoint at `offset` in the file.
    pub fn at(&mut self, path: &Path, offset: u64) -> io::Result<u64> {
        let file = File::open(path)?;
        let key = (version_of(&file)?, offset);
        if let Some((_, id)) = self.defined.get(&key) {
            return Ok(*id);
        }
        let name = format!("{}/at_{}", self.group, self.defined.len());
        // By its descriptor, since a definition cannot hold a path with a space.
        let line = format!("p:{name} /proc/self/fd/{}:{offset:#x}\n", file.as_raw_fd());
        self.definitions.write_all(line.as_bytes())?;
        let id = fs::read_to_string(self.root.join("events").join(&name).join("id"))?;
        let id = id.trim().parse().map_err(io::Error::other)?;
        self.defined.insert(key, (name, id));
        Ok(id)
    }
}

/// Their events must be closed by now.
impl Drop for Probes {
    fn drop(&mut self) {
        for (name, _) in self.defined.values() {
            let _ = self.definitions.write_all(format!("-:{name}\n").as_bytes());
        }
    }
}
