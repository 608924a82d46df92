use std::path::PathBuf;

pub use skidless_testkit::skidless;
use skidless_testkit::{Scratch, perf_6_12};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");

pub const SIDE_BAND: &str = "--show-mmap-events --show-task-events --show-lost-events \
    --show-switch-events --show-namespace-events --show-cgroup-events --show-bpf-events \
    --show-text-poke-events";

pub struct Pair {
    pub scratch: Scratch,
    pub perf: PathBuf,
}

/// perf names the vDSO by a temporary copy that it makes.
fn with_plain_vdso(text: &str) -> String {
    let mut parts = text.split("/tmp/perf-vdso.so-");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |all, part| all + "[vdso]" + &part["XXXXXX".len()..])
}

/// The vDSO's other name gives it another place.
fn sorted_by_path(list: &str) -> String {
    let mut lines: Vec<&str> = list.split_inclusive('\n').collect();
    lines.sort_by_key(|&line| line.get(41..));
    lines.concat()
}

impl Pair {
    pub fn new() -> Option<Self> {
        Some(Self { perf: perf_6_12()?, scratch: Scratch::default() })
    }

    /// Asserts that both tools print the same, and gives it.
    #[track_caller]
    pub fn agree(&self, arguments: &str) -> String {
        let theirs = with_plain_vdso(&self.scratch.run(&self.perf, arguments).ok().stdout);
        let ours = skidless(&self.scratch, arguments).ok().stdout;
        let is_sorted_by_path = arguments.starts_with("buildid-list");
        let theirs = if is_sorted_by_path { sorted_by_path(&theirs) } else { theirs };
        for (number, (ours, theirs)) in ours.lines().zip(theirs.lines()).enumerate() {
            assert_eq!(ours, theirs, "line {} of `{arguments}`", number + 1);
        }
        assert_eq!(ours.len(), theirs.len(), "the length of `{arguments}`");
        ours
    }
}
