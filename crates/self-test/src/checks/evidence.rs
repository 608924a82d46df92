//! When samples are enough, and near enough to the answer.

use std::collections::HashMap;

use skidless_findings::{counted, share};

use super::Outcome;
use crate::Source;
use crate::observed::Observed;

/// Chance takes a share this many standard errors from the truth once in two million runs.
pub(super) const STANDARD_ERRORS: f64 = 5.0;
/// Fewer cannot show that one in a hundred is wrong. A run takes several times as many.
pub(super) const LEAST_SAMPLES: u64 = 100;

/// Judges samples that are each right, wrong, or `None` where the recording does not say.
///
/// A sampling source may be wrong in one of a hundred, as when an interrupt comes between two parts
/// of a record. Any source may leave a tenth unknown, since it does not mislead with those.
pub(super) fn agreement(
    source: Source,
    noun: &str,
    judged: impl Iterator<Item = Option<bool>>,
) -> Outcome {
    let (mut right, mut wrong, mut unknown) = (0, 0, 0);
    for is_right in judged {
        match is_right {
            Some(true) => right += 1,
            Some(false) => wrong += 1,
            None => unknown += 1,
        }
    }
    let all = right + wrong + unknown;
    let (least, most_wrong) = if source.takes_all() { (1, 0) } else { (LEAST_SAMPLES, all / 100) };
    if all < least {
        return too_few(all, noun);
    }
    let mut measured = format!("{right} of {} right", counted(all, noun));
    if unknown > 0 {
        measured += &format!(", {unknown} unknown");
    }
    Outcome::of(wrong <= most_wrong && unknown <= all / 10, measured)
}

pub(super) fn too_few(count: u64, noun: &str) -> Outcome {
    let measured = format!("only {} in the workload", counted(count, noun));
    Outcome { is_short: count > 0, ..Outcome::of(false, measured) }
}

/// A share that is estimated from weighted samples.
#[derive(Default)]
pub(super) struct Share {
    part: u64,
    /// The weight of each independent draw. The samples of a burst are one draw.
    draws: Vec<u64>,
    draw_of_burst: HashMap<u64, usize>,
}

impl Share {
    pub fn add(&mut self, sample: &Observed, part: u64, whole: u64) {
        let next = self.draws.len();
        let draw = sample.burst.map_or(next, |it| *self.draw_of_burst.entry(it).or_insert(next));
        self.draws.resize(next.max(draw + 1), 0);
        self.draws[draw] += whole;
        self.part += part;
    }

    /// `bias` is how far from three quarters a sound source may be, however many samples it takes.
    pub fn is_three_quarters(&self, bias: f64) -> Outcome {
        const TRUTH: f64 = 0.75;
        let whole: u64 = self.draws.iter().sum();
        let squares: f64 = self.draws.iter().map(|&weight| (weight as f64).powi(2)).sum();
        // Unequal weights tell as much as this many equal ones would.
        let effective = (whole as f64).powi(2) / squares.max(1.0);
        let noun = if self.draw_of_burst.is_empty() { "sample" } else { "burst" };
        let allowed = bias + STANDARD_ERRORS * (TRUTH * (1.0 - TRUTH) / effective).sqrt();
        // A half, or the whole, could then pass for three quarters.
        if allowed >= 1.0 - TRUTH {
            return too_few(effective.round() as u64, noun);
        }
        let measured = format!(
            "{} in {} (±{:.0} allowed)",
            share(self.part, whole),
            counted(self.draws.len() as u64, noun),
            100.0 * allowed
        );
        Outcome::of((self.part as f64 / whole as f64 - TRUTH).abs() <= allowed, measured)
    }
}
