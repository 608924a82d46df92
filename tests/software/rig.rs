//! A folder with a program, and ways to record and read it.

use serde_json::Value;
use skidless_testkit::{Finished, Scratch, machine};
pub use skidless_testkit::{Live, wait_until};

pub const SKIDLESS: &str = env!("CARGO_BIN_EXE_skidless");
pub const KNOWN: &str = include_str!("programs/known.c");
/// Many bursts from a short run.
pub const OFTEN: &str = "--pmu software -N -F 997";

pub struct Rig(pub Scratch);

impl std::ops::Deref for Rig {
    type Target = Scratch;

    fn deref(&self) -> &Scratch {
        &self.0
    }
}

impl Rig {
    pub fn empty() -> Option<Self> {
        machine::x86_64().and_then(|()| machine::ptrace()).and_then(|()| machine::perf_events())?;
        Some(Self(Scratch::default()))
    }

    pub fn with(compiler: &str, name: &str, source: &str, flags: &str) -> Option<Self> {
        let rig = Self::empty()?;
        rig.0.build(compiler, name, source, flags).map(|_| rig)
    }

    pub fn known(flags: &str) -> Option<Self> {
        Self::with("gcc", "known.c", KNOWN, &format!("-O1 -g -pthread {flags}"))
    }

    pub fn costly() -> Option<Self> {
        Self::with("gcc", "costly.c", include_str!("programs/costly.c"), "-O2 -g -pthread")
    }

    pub fn wary() -> Option<Self> {
        Self::with("gcc", "wary.c", include_str!("programs/wary.c"), "-pthread")
    }

    /// `command` is `record`, `mem record` or the like.
    #[track_caller]
    pub fn record(&self, command: &str, line: &str) -> Finished {
        self.skidless(&format!("{command} {OFTEN} {line}")).ok()
    }

    #[track_caller]
    pub fn check(&self) -> Check {
        Check(self.json("check"))
    }
}

/// What `check` says.
#[derive(Debug)]
pub struct Check(pub Value);

impl Check {
    pub fn finding(&self, kind: &str) -> Option<&Value> {
        self.0["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind)
    }

    #[track_caller]
    pub fn figure(&self, name: &str) -> u64 {
        self.finding(&format!("software-{name}")).expect(name)["count"].as_u64().unwrap()
    }

    /// No stack contradicts the instructions in the binaries.
    #[track_caller]
    pub fn assert_paths_are_possible(&self) {
        for kind in ["branch-range-backward", "branch-range-impossible", "branch-duplicated"] {
            assert_eq!(self.finding(kind), None);
        }
        assert!(self.figure("branch-entries") > 0, "{self:?}");
    }
}

#[track_caller]
pub fn assert_near(value: f64, wanted: f64, tolerance: f64) {
    assert!((value - wanted).abs() <= tolerance, "{value} is not near {wanted}");
}
