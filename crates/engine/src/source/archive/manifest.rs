//! An archive's first member: its version, and where it keeps each binary.

use std::collections::BTreeMap;
use std::fmt;

const HEADING: &str = "skidless archive ";
const VERSION: &str = "1";
const NONE: &str = "-";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Stored {
    /// In the root's build-id cache, by the id that the file has. The recording may lack it.
    Build(Vec<u8>),
    /// Under the root, at the recorded path.
    AtPath,
    List(u32),
}

/// By the recorded build id and path, as a line spells them.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Manifest(BTreeMap<String, Stored>);

fn key(path: &[u8], build_id: Option<&[u8]>) -> String {
    format!("{} {}", build_id.map_or(NONE.into(), hex::encode), path.escape_ascii())
}

impl Manifest {
    pub fn insert(&mut self, path: &[u8], build_id: Option<&[u8]>, stored: Stored) {
        self.0.insert(key(path, build_id), stored);
    }

    pub fn get(&self, path: &[u8], build_id: Option<&[u8]>) -> Option<&Stored> {
        self.0.get(&key(path, build_id))
    }

    /// The error says what is wrong.
    pub(super) fn parse(text: &str) -> Result<Self, &'static str> {
        const DAMAGED: &str = "the archive's list of contents is damaged; make the archive again";
        let mut lines = text.lines();
        if lines.next().and_then(|line| line.strip_prefix(HEADING)).ok_or(DAMAGED)? != VERSION {
            return Err("the archive has a newer layout than this release reads; update skidless");
        }
        let entry = |line: &str| {
            let (how, rest) = line.split_once(' ')?;
            let (which, key) = rest.split_once(' ')?;
            let stored = match how {
                "build" => Stored::Build(hex::decode(which).ok()?),
                "path" => Stored::AtPath,
                "list" => Stored::List(which.parse().ok()?),
                _ => return None,
            };
            Some((key.to_owned(), stored))
        };
        lines.map(entry).collect::<Option<_>>().map(Self).ok_or(DAMAGED)
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(out, "{HEADING}{VERSION}")?;
        self.0.iter().try_for_each(|(key, stored)| match stored {
            Stored::Build(id) => writeln!(out, "build {} {key}", hex::encode(id)),
            Stored::AtPath => writeln!(out, "path {NONE} {key}"),
            Stored::List(number) => writeln!(out, "list {number} {key}"),
        })
    }
}
