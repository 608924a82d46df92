//! The ladder of fall-backs: what to give up when the kernel refuses a plan.
//!
//! A plan is a guess about the kernel. Each planned event lists the steps that are open to it, which
//! are only about what the planner chose and never about what the user named. A refusal takes the
//! mildest of them, and the next plan is made from the same request with that step taken.

use std::io;

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{
    Attr, AttrFlags as F, BranchFilter, EventType, ReadFormat, SampleType as S,
};

use super::{PlannedEvent, Planner};
use crate::Refusal;
use crate::obstacles::{EMFILE, ENXIO};

/// An event's type and config.
pub(super) type EventKey = (u32, u64);

/// Something to give up, from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Step {
    /// Leave the kernel out, as a security module may demand.
    UserOnly,
    /// Leave out the attr bits that were set only because the kernel's version has them.
    FewerExtras,
    /// Split the groups that have the `W` modifier.
    Ungrouped,
    /// Stay below this precision.
    LessPrecise(EventKey, u8),
    Without(Source),
}

/// A source of samples or counts that the planner chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Source {
    Cycles,
    BranchRecords,
    MemoryHardware,
    PebsCalls,
    Breakpoints,
    Uprobes,
    SoftwarePmu,
    /// One of the default events of `stat`.
    Counter(EventKey),
}

impl Source {
    fn name(self) -> Option<&'static str> {
        Some(match self {
            Self::Cycles => "cycles",
            Self::BranchRecords => "the CPU's branch records",
            Self::MemoryHardware => "the CPU's sampling of loads and stores",
            Self::PebsCalls => "PEBS",
            Self::Breakpoints => "breakpoints",
            Self::Uprobes => "uprobes",
            Self::SoftwarePmu => "the software PMU",
            Self::Counter(_) => return None,
        })
    }
}

/// The steps that have been taken, each with the refusal that led to it.
#[derive(Clone, Debug, Default)]
pub struct Fallbacks(Vec<(Step, Refusal)>);

impl Fallbacks {
    /// Notes that the kernel refused `event` with `error`, which `why` explains. False if there is
    /// nothing left to try.
    pub fn fall_back(&mut self, event: &PlannedEvent, error: &io::Error, why: &Refusal) -> bool {
        let may_help = |step: &Step| match step {
            Step::UserOnly => error.kind() == io::ErrorKind::PermissionDenied,
            Step::Without(_) => true,
            // The same events in a lesser form need as many descriptors.
            _ => error.raw_os_error() != Some(EMFILE),
        };
        let extras = has_extras(&event.attr).then_some(Step::FewerExtras);
        let steps = event.steps.iter().copied().chain(extras).filter(may_help);
        let mildest = steps.filter(|&step| self.check(step).is_ok()).min();
        mildest.is_some_and(|step| self.take(step, why))
    }

    /// Notes that the source of `event` cannot work in any form. False if nothing may replace it.
    pub fn leave_source(&mut self, event: &PlannedEvent, why: &Refusal) -> bool {
        let step = event.steps.iter().find(|step| matches!(step, Step::Without(_)));
        step.is_some_and(|&step| self.take(step, why))
    }

    /// False if the step had been taken already.
    fn take(&mut self, step: Step, why: &Refusal) -> bool {
        if self.check(step).is_err() {
            return false;
        }
        // The two mildest steps evidently did not help, so what they gave up gets another chance.
        if step > Step::FewerExtras {
            self.0.retain(|(taken, _)| *taken > Step::FewerExtras);
        }
        self.0.push((step, why.clone()));
        true
    }

    /// The fall-backs for a source that the planner itself finds unusable, if that is news. The kernel
    /// has not been asked, so the milder steps stay as they are.
    pub(super) fn without(&self, source: Source, why: &Refusal) -> Option<Self> {
        self.allow(source).ok()?;
        Some(Self([&[(Step::Without(source), why.clone())], &self.0[..]].concat()))
    }

    /// Fails, with the refusal that led to it, if the step has been taken.
    pub(super) fn check(&self, step: Step) -> Result<(), Refusal> {
        self.0.iter().find(|(taken, _)| *taken == step).map_or(Ok(()), |(_, why)| Err(why.clone()))
    }

    pub(super) fn allow(&self, source: Source) -> Result<(), Refusal> {
        self.check(Step::Without(source))
    }

    pub(super) fn have_left_a_source(&self) -> bool {
        self.0.iter().any(|(step, _)| matches!(step, Step::Without(_)))
    }

    /// The lowest precision that was refused for an event, and why.
    pub(super) fn refused_precision(&self, event: EventKey) -> Option<(u8, Refusal)> {
        (1..=3).find_map(|level| Some((level, self.check(Step::LessPrecise(event, level)).err()?)))
    }

    /// For the steps that are about the whole plan. The others get theirs where they take effect.
    pub(super) fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().filter_map(|(step, why)| {
            let consequence = match step {
                Step::FewerExtras => "fell back to an older kernel's records, without build ids \
                                      in mappings or an exact count of losses"
                    .to_owned(),
                Step::Without(source) => format!("fell back from {}", source.name()?),
                _ => return None,
            };
            Some(why.clone().of(consequence).into_finding(Kind::FellBack))
        })
    }
}

/// Whether it has a bit that was set because of [`Planner::has_extras_of`].
fn has_extras(attr: &Attr) -> bool {
    attr.read_format.contains(ReadFormat::LOST)
        || attr.flags.intersects(F::BUILD_ID | F::KSYMBOL)
        || attr.sample_type.contains(S::WEIGHT_STRUCT)
        || attr.branch_sample_type.contains(BranchFilter::HW_INDEX)
}

impl Planner<'_> {
    /// Whether to use what came with this version of Linux, where a recording can do without it.
    pub(super) fn has_extras_of(&self, major: u32, minor: u32) -> bool {
        self.machine.kernel_is_at_least(major, minor)
            && self.request.fallbacks.check(Step::FewerExtras).is_ok()
    }
}

impl PlannedEvent {
    pub(super) fn key(&self) -> EventKey {
        (self.attr.kind.0, self.attr.config)
    }

    /// Whether `error` means that the machine lacks this event, so that `stat` goes on without it.
    /// A member that is invalid is more likely one too many for its group.
    pub fn is_unsupported(&self, error: &io::Error) -> bool {
        use io::ErrorKind::{InvalidInput, NotFound, Unsupported};
        let may_be_absent = !self.is_member && self.attr.kind != EventType::BREAKPOINT;
        matches!(error.kind(), NotFound | Unsupported)
            || error.raw_os_error() == Some(ENXIO)
            || (error.kind() == InvalidInput && may_be_absent)
    }
}
