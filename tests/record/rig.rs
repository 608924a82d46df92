//! A folder with a program whose profile is known, and ways to record and read it.

use std::path::PathBuf;

pub use skidless_testkit::machine::root;
use skidless_testkit::{Finished, Scratch, perf_6_12, perf_events};
pub use skidless_testkit::{Live, wait_until};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");

pub struct Rig {
    pub scratch: Scratch,
    pub perf: PathBuf,
    /// A breakpoint on the function `counted`. It replaces `CALLS` in a command line.
    pub calls: String,
}

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.scratch
    }
}

impl Rig {
    pub fn new() -> Option<Self> {
        perf_events()?;
        let mut rig =
            Self { scratch: Scratch::default(), perf: perf_6_12()?, calls: String::new() };
        rig.build("")?;
        rig.calls = format!("mem:{}:x:u", rig.run("./work", "address").ok().stdout);
        rig.scratch.define("CALLS", &rig.calls);
        rig.scratch.define("SKIDLESS", SKIDLESS);
        Some(rig)
    }

    pub fn build(&self, flags: &str) -> Option<PathBuf> {
        let flags =
            format!("-O1 -g -no-pie -pthread -fno-omit-frame-pointer -Wl,--build-id {flags}");
        self.scratch.build("gcc", "work.c", include_str!("../programs/recorded.c"), &flags)
    }

    #[track_caller]
    pub fn record(&self, line: &str) -> Finished {
        self.skidless(&format!("record {line}")).ok()
    }

    #[track_caller]
    pub fn perf(&self, line: &str) -> String {
        self.run(&self.perf, line).ok().stdout
    }

    /// How many samples perf finds in the function `counted`.
    #[track_caller]
    pub fn calls_in(&self, file: &str) -> usize {
        lines_with(&self.perf(&format!("script -G -F ip,sym -i {file}")), " counted")
    }

    pub fn start(&self, program: &str, line: &str) -> Live {
        Live::start(&mut self.call(program, line))
    }

    /// Starts recording `work serve`, and returns once that runs.
    pub fn serve(&self, flags: &str) -> Live {
        let mut live = self.start(SKIDLESS, &format!("record {flags} ./work serve"));
        live.ask(0);
        live
    }

    /// Returns once a recorder's other thread has put `work` in the build-id cache.
    #[track_caller]
    pub fn wait_until_cached(&self) {
        wait_until(|| !self.run("find", ".debug -path */work*/elf").stdout.is_empty());
    }
}

pub fn lines_with(text: &str, ending: &str) -> usize {
    text.lines().filter(|line| line.trim_end().ends_with(ending)).count()
}

/// The samples written and lost, from the last line of `record`.
#[track_caller]
pub fn written_and_lost(stderr: &str) -> (usize, usize) {
    let words = Vec::from_iter(stderr.lines().last().unwrap().split(' '));
    let before =
        |word| words[words.iter().position(|it| *it == word).expect(stderr) - 1].parse().unwrap();
    (before("samples"), before("lost"))
}
