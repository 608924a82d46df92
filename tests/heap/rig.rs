//! The suite's programs, and tables by the names that their comments give to lines.

use std::collections::BTreeMap;
use std::path::Path;

use skidless_testkit::{Scratch, machine, number, text};

pub struct Program {
    pub scratch: Scratch,
    file: &'static str,
    source: String,
}

pub fn source(file: &str) -> String {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/heap/programs");
    std::fs::read_to_string(folder.join(file)).unwrap()
}

impl Program {
    pub fn build(compiler: &str, file: &'static str, flags: &str) -> Option<Self> {
        machine::perf_events()?;
        let (scratch, source) = (Scratch::default(), source(file));
        scratch.build(compiler, file, &source, &format!("-g {flags}"))?;
        Some(Self { scratch, file, source })
    }

    /// The name in the comment of a line such as `list.c:24`, or else the line itself.
    pub fn name_of(&self, line: &str) -> String {
        let number = line.strip_prefix(self.file).and_then(|it| it[1..].parse::<usize>().ok());
        let comment = number.and_then(|it| self.source.lines().nth(it - 1)?.split_once("; // "));
        comment.map_or(line, |it| it.1).to_owned()
    }

    /// A column of `report` for each value of a field.
    pub fn table(&self, field: &str, column: &str, flags: &str) -> BTreeMap<String, u64> {
        let rows =
            self.scratch.rows(&format!("report --no-children -g none --sort {field} {flags}"));
        rows.iter().map(|row| (self.name_of(&text(&row[field])), number(&row[column]))).collect()
    }

    pub fn bytes(&self, event: &str) -> BTreeMap<String, u64> {
        self.table("alloc_site", "period", &format!("--event {event}"))
    }
}

#[track_caller]
pub fn assert_near(found: &BTreeMap<String, u64>, expected: &[(&str, u64)]) {
    for &(site, bytes) in expected {
        let error = found.get(site).unwrap_or(&0).abs_diff(bytes);
        assert!(error <= bytes / 20, "{site} should have {bytes} in {found:#?}");
    }
}
