//! Holding a recording to its workload's answers.

mod branches;
mod code;
mod counts;
mod data;
mod evidence;
mod ibs;

use skidless_engine::{Error, EventId, Profile};
use skidless_findings::{Finding, Kind};

use crate::observed::{Observed, observe};
use crate::{Answers, Source};

/// Displays as its stable name, such as `large-buffer`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Check {
    Split,
    Caller,
    Arguments,
    Address,
    Direction,
    Path,
    Registers,
    Count,
    LargeBuffer,
    Sums,
    Wait,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Verdict {
    Pass,
    Fail,
    Unavailable,
}

#[derive(Clone, Debug)]
pub struct Outcome {
    pub verdict: Verdict,
    /// `None` if there was nothing to measure.
    pub measured: Option<String>,
    /// Why it is unavailable, or what may explain a failure.
    pub notes: Vec<String>,
    /// It failed only because its samples, of which there were some, were too few.
    is_short: bool,
}

impl Outcome {
    fn of(passes: bool, measured: String) -> Self {
        let verdict = if passes { Verdict::Pass } else { Verdict::Fail };
        Self { verdict, measured: Some(measured), notes: Vec::new(), is_short: false }
    }

    /// A failure that left nothing to measure.
    pub fn failed(why: impl ToString) -> Self {
        Self {
            verdict: Verdict::Fail,
            measured: None,
            notes: vec![why.to_string()],
            is_short: false,
        }
    }

    pub fn unavailable(why: impl ToString) -> Self {
        Self { verdict: Verdict::Unavailable, ..Self::failed(why) }
    }
}

/// One source's part of a recording.
struct Recording<'a> {
    profile: &'a Profile,
    source: Source,
    answers: &'a Answers,
    samples: Vec<Observed>,
    findings: Vec<Finding>,
}

impl Recording<'_> {
    fn finding(&self, kind: Kind) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == kind)
    }

    /// What the recorder reports of a machine that was too busy to give it all the samples.
    fn overload(&self) -> Option<&Finding> {
        let kinds = [Kind::UnsampledTime, Kind::LostSamples, Kind::Throttled, Kind::Multiplexed];
        kinds.into_iter().find_map(|kind| self.finding(kind).filter(|it| it.is_warning()))
    }
}

impl Check {
    /// The known answer.
    pub fn expected(self) -> &'static str {
        match self {
            Self::Split => "75% in the heavier loop",
            Self::Caller => "the one call site",
            Self::Arguments => "n, !n and 0x5eed",
            Self::Address => "each access's own address",
            Self::Direction => "75% taken",
            Self::Path => "the loop's branches, in order",
            Self::Registers => "the sampled move's value",
            Self::Count => "a sample for each occurrence",
            Self::LargeBuffer => "a sample for each period",
            Self::Sums => "pseudo events that add up",
            Self::Wait => "the time slept, in nanosleep",
        }
    }

    fn apply(self, recording: &Recording<'_>) -> Outcome {
        match self {
            Self::Split => code::split(recording),
            Self::Caller => code::caller(recording),
            Self::Arguments => data::arguments(recording),
            Self::Address => data::address(recording),
            Self::Registers => data::registers(recording),
            Self::Direction => branches::direction(recording),
            Self::Path => branches::path(recording),
            Self::Count => counts::occurrences(recording),
            Self::LargeBuffer => counts::large_buffer(recording),
            Self::Wait => counts::wait(recording),
            Self::Sums => ibs::sums(recording),
        }
    }
}

/// An outcome for each of `checks`, from the samples that `source` took.
pub fn judge(
    profile: &Profile,
    source: Source,
    answers: &Answers,
    checks: &[Check],
) -> Result<Vec<Outcome>, Error> {
    let all = || (0..).map(EventId).zip(profile.events());
    let own = Vec::from_iter(all().filter(|(_, event)| source.took(event)).map(|(id, _)| id));
    let is_replaced = own.is_empty();
    let (samples, tally) = observe(profile, own)?;
    let findings = skidless_analysis::findings::of(profile, &tally);
    let recording = Recording { profile, source, answers, samples, findings };
    let outcome = |check: &Check| {
        let mut outcome = if is_replaced {
            let others = all().filter(|(_, it)| !it.attr.is_dummy()).map(|(_, it)| &*it.name);
            Outcome::failed(format!("{} was recorded instead", Vec::from_iter(others).join(", ")))
        } else {
            check.apply(&recording)
        };
        if let Some(overload) = recording.overload().filter(|_| outcome.is_short) {
            return Outcome::unavailable(format!("the samples were too few: {overload}"));
        }
        if outcome.verdict == Verdict::Fail {
            let warnings = recording.findings.iter().filter(|finding| finding.is_warning());
            outcome.notes.extend(warnings.map(Finding::to_string));
        }
        outcome
    };
    Ok(checks.iter().map(outcome).collect())
}
