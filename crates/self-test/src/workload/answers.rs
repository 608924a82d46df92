//! What a workload knows about its own run.

use std::fmt;
use std::ops::Range;
use std::time::Duration;

use super::{DATA_DISTANCE, code};

/// A place in the workloads' code. `end.s` lists them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumCount)]
pub enum Label {
    /// The two calls of the split. Each returns to the next label.
    CallOfHeavy,
    AfterHeavy,
    CallOfLight,
    AfterLight,
    Heavy,
    HeavyEnd,
    Light,
    LightEnd,
    Call,
    AfterCall,
    Callee,
    Load,
    Store,
    AccessesEnd,
    /// The loop of branches, with the source and the target of each. The last goes to the top.
    Top,
    Conditional,
    /// The conditional branch goes here.
    Jump,
    JumpTarget,
    Back,
    BranchesEnd,
    FirstStep,
    AfterSteps,
    StepsEnd,
    Sleep,
    SleepEnd,
}

/// It displays as one line, which is how the workload's process hands it to the checks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Answers {
    /// Where the workloads' code begins in that process.
    pub code: u64,
    /// The address that is stored to.
    pub variable: u64,
    pub rounds: u64,
    /// The wall time of all rounds.
    pub elapsed: Duration,
}

const PREFIX: &str = "answers:";

impl Answers {
    pub fn at(&self, label: Label) -> u64 {
        self.code + code::offset_of(label)
    }

    pub(crate) fn between(&self, start: Label, end: Label) -> Range<u64> {
        self.at(start)..self.at(end)
    }

    /// The address that is loaded from.
    pub fn loaded(&self) -> u64 {
        self.variable - DATA_DISTANCE
    }

    /// Finds their line in a process's output.
    pub fn find(output: &str) -> Option<Self> {
        let words = output.lines().find_map(|line| line.strip_prefix(PREFIX))?.split_whitespace();
        let numbers: Vec<u64> = words.map(|word| word.parse().ok()).collect::<Option<_>>()?;
        let [code, variable, rounds, elapsed] = numbers.try_into().ok()?;
        Some(Self { code, variable, rounds, elapsed: Duration::from_nanos(elapsed) })
    }
}

impl fmt::Display for Answers {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { code, variable, rounds, elapsed } = self;
        write!(formatter, "{PREFIX} {code} {variable} {rounds} {}", elapsed.as_nanos())
    }
}
