use std::collections::BTreeMap;
use std::path::PathBuf;

use skidless_testkit::Scratch;
pub use skidless_testkit::{cells, skidless};

pub const SHARING: &str = include_str!("../programs/sharing.c");

/// The samples of a report, by the values of its keys.
pub fn samples(scratch: &Scratch, report: &str, keys: &str) -> BTreeMap<String, u64> {
    let mut samples = BTreeMap::new();
    for row in scratch.rows(&format!("{report} --sort {keys}")) {
        *samples.entry(cells(&row, keys)).or_default() += row["samples"].as_u64().unwrap();
    }
    samples
}

pub fn counts<const N: usize>(rows: [(&str, u64); N]) -> BTreeMap<String, u64> {
    rows.into_iter().map(|(name, count)| (name.to_owned(), count)).collect()
}

pub fn sharing(scratch: &Scratch, flags: &str) -> Option<PathBuf> {
    scratch.build("gcc", "sharing.c", SHARING, &format!("-g -O0 -pthread {flags}"))
}
