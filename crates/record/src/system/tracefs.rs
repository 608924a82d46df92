//! The kernel's tracepoints.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use skidless_pmu::{Refusal, matches_glob};

pub struct Tracefs(PathBuf);

impl Tracefs {
    pub fn find() -> Result<Self, Refusal> {
        let mounts = super::process::mounts();
        let place =
            |wanted| mounts.iter().find(|[_, kind, _]| kind == wanted).map(|m| Path::new(&m[0]));
        let root = place("tracefs")
            .map(Path::to_owned)
            .or_else(|| Some(place("debugfs")?.join("tracing")));
        let root = root.ok_or_else(|| {
            Refusal::new(
                "tracefs is not mounted",
                "run `sudo mount -t tracefs tracefs /sys/kernel/tracing`",
            )
        })?;
        match fs::File::open(root.join("events/header_page")) {
            Ok(_) => Ok(Self(root)),
            Err(error) => Err(Refusal::new(
                format!("cannot read {}: {error}", root.display()),
                "run as root, or remount it with -o mode=755",
            )),
        }
    }

    pub fn root(&self) -> &Path {
        &self.0
    }

    /// The name and id of each tracepoint that matches `SYSTEM:NAME`, sorted by name.
    pub fn tracepoints(&self, pattern: &str) -> Vec<(String, u64)> {
        let (systems, names) = pattern.split_once(':').unwrap_or((pattern, "*"));
        let mut found = Vec::new();
        for (system, folder) in matching(&self.0.join("events"), systems) {
            found.extend(matching(&folder, names).filter_map(|(name, folder)| {
                let id = fs::read_to_string(folder.join("id")).ok()?;
                Some((format!("{system}:{name}"), id.trim().parse().ok()?))
            }));
        }
        found.sort();
        found
    }

    /// The tracing-data feature, version 0.6, for the tracepoints with these `SYSTEM:NAME`s.
    pub fn describe<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> io::Result<Vec<u8>> {
        let events = self.0.join("events");
        let mut systems = BTreeMap::<&str, Vec<Vec<u8>>>::new();
        for (system, name) in names.into_iter().filter_map(|name| name.split_once(':')) {
            systems
                .entry(system)
                .or_default()
                .push(fs::read(events.join(system).join(name).join("format"))?);
        }
        let count = |out: &mut Vec<u8>, count: usize| out.extend((count as u32).to_le_bytes());
        let file = |out: &mut Vec<u8>, text: &[u8]| {
            out.extend((text.len() as u64).to_le_bytes().iter().chain(text))
        };
        let formats = |out: &mut Vec<u8>, formats: Vec<Vec<u8>>| {
            count(out, formats.len());
            formats.iter().for_each(|format| file(out, format));
        };
        // The magic, the version, little-endian, and the size of a long.
        let mut out = b"\x17\x08\x44tracing0.6\0\0\x08".to_vec();
        count(&mut out, rustix::param::page_size());
        for header in ["header_page", "header_event"] {
            out.extend(header.bytes().chain([0]));
            file(&mut out, &fs::read(events.join(header))?);
        }
        formats(&mut out, systems.remove("ftrace").unwrap_or_default());
        count(&mut out, systems.len());
        for (system, of_system) in systems {
            out.extend(system.bytes().chain([0]));
            formats(&mut out, of_system);
        }
        // Readers find the kernel's symbols and the threads' names elsewhere, so both stay empty.
        count(&mut out, 0);
        let strings = fs::read(self.0.join("printk_formats")).unwrap_or_default();
        count(&mut out, strings.len());
        out.extend(strings);
        file(&mut out, &[]);
        Ok(out)
    }
}

fn matching(folder: &Path, pattern: &str) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let named =
        entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())));
    Vec::from_iter(named.filter(|(name, _)| matches_glob(pattern, name))).into_iter()
}
