//! Where in an archive each binary goes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use skidless_binary::{Binary, BuildIdCache};
use skidless_engine::archive::{LISTS, Manifest, ROOT, Stored, TemporaryFolder};
use skidless_engine::{BinaryId, BinaryInfo, BinaryKind, Profile};
use skidless_findings::{Finding, Kind};

use crate::error::Error;

const RUNNING_KERNEL: &str = "/proc/kallsyms";

pub(super) struct Contents {
    pub manifest: Manifest,
    /// Each member's name, and the file that holds its bytes.
    pub members: BTreeMap<PathBuf, PathBuf>,
    pub binaries: usize,
    pub findings: Vec<Finding>,
    lists: Vec<PathBuf>,
    /// A build-id cache, and copies of the lists.
    staging: TemporaryFolder,
}

/// The name of a file of the recorded machine.
fn under_root(path: &Path) -> PathBuf {
    Path::new(ROOT).join(skidless_binary::relative(path))
}

/// Whether the path also stood for another file, from which only this machine can tell it apart.
fn is_ambiguous(info: &BinaryInfo, profile: &Profile) -> bool {
    let is_namesake =
        |other: &BinaryInfo| other.build_id().is_none() && other.path() == info.path();
    let mut namesakes = profile.binaries.iter().filter(|(_, other)| is_namesake(other));
    info.build_id().is_none()
        && *info.kind() == BinaryKind::File
        && namesakes.any(|(id, _)| profile.binaries.load(id).is_none())
}

impl Contents {
    pub fn gather(profile: &Profile, needed: &BTreeSet<BinaryId>) -> Result<Self, Error> {
        let staging = TemporaryFolder::new().map_err(skidless_engine::Error::Spool)?;
        let (manifest, members, findings, lists) = Default::default();
        let mut contents = Self { manifest, members, binaries: 0, findings, lists, staging };
        for &id in needed {
            let (info, Some(binary)) = (profile.binaries.info(id), profile.binaries.load(id))
            else {
                continue;
            };
            let path = Path::new(OsStr::from_bytes(info.path()));
            let stored = match is_ambiguous(info, profile) {
                true => None,
                false => contents.add(info, binary, profile).map_err(Error::copying(path))?,
            };
            if let Some(stored) = stored {
                contents.manifest.insert(info.path(), info.build_id(), stored);
                contents.binaries += 1;
                let message = || {
                    format!(
                        "{} has gone, so it is archived without its larger sections",
                        path.display()
                    )
                };
                let finding = || {
                    Finding::new(Kind::NotArchived, message()).remedy("for `annotate`, put it back")
                };
                contents
                    .findings
                    .extend((binary.is_reduced() && !info.is_in_kernel()).then(finding));
            } else {
                let message = format!(
                    "{} is left out, since only a build id could identify it on another machine",
                    path.display()
                );
                contents.findings.push(
                    Finding::new(Kind::NotArchived, message).remedy("record again with build ids"),
                );
            }
        }
        contents.add_cache().map_err(skidless_engine::Error::Spool)?;
        Ok(contents)
    }

    fn add(
        &mut self,
        info: &BinaryInfo,
        binary: &Binary,
        profile: &Profile,
    ) -> io::Result<Option<Stored>> {
        let search_paths = &profile.options.search_paths;
        if matches!(info.kind(), BinaryKind::Generated { .. }) || binary.machine().is_none() {
            // A module that has no file is named by the kernel's list.
            let list = binary.path().or(search_paths.kallsyms.as_deref());
            return self.add_list(list.unwrap_or(RUNNING_KERNEL.as_ref())).map(Some);
        }
        if binary.store_in(&BuildIdCache::new(self.staging.path()))? {
            return Ok(binary.build_id().map(|id| Stored::Build(id.to_vec())));
        }
        let files = binary.files();
        let is_kernel = matches!(info.kind(), BinaryKind::Kernel { .. });
        let Some((own, companions)) = files.split_first().filter(|_| !is_kernel) else {
            return Ok(None);
        };
        self.members.insert(under_root(OsStr::from_bytes(info.path()).as_ref()), own.into());
        for &file in companions {
            let within = search_paths.symfs.as_ref().and_then(|it| file.strip_prefix(it).ok());
            self.members.insert(under_root(within.unwrap_or(file)), file.into());
        }
        Ok(Some(Stored::AtPath))
    }

    /// Copied at once, because the size of a file in `/proc` says nothing.
    fn add_list(&mut self, path: &Path) -> io::Result<Stored> {
        let number = self.lists.iter().position(|it| it == path).unwrap_or(self.lists.len());
        if number == self.lists.len() {
            let copy = self.staging.path().join(format!("list-{number}"));
            io::copy(&mut File::open(path)?, &mut File::create(&copy)?)?;
            self.members.insert(format!("{LISTS}/{number}").into(), copy);
            self.lists.push(path.into());
        }
        Ok(Stored::List(number as u32))
    }

    /// An archive has no links, so each build's folder takes the place of its link.
    fn add_cache(&mut self) -> io::Result<()> {
        let mut paths =
            Vec::from_iter(Some(self.staging.path().join(".build-id")).filter(|it| it.exists()));
        while let Some(path) = paths.pop() {
            if path.is_dir() {
                for entry in fs::read_dir(&path)? {
                    paths.push(entry?.path());
                }
            } else if let Ok(within) = path.strip_prefix(self.staging.path()) {
                self.members.insert(Path::new(ROOT).join(".debug").join(within), path);
            }
        }
        Ok(())
    }
}
