//! Whether IBS's pseudo events add up, to each other and to what the workload did.

use skidless_engine::{Defaults, EventId};
use skidless_findings::{Kind, counted};

use super::evidence::{LEAST_SAMPLES, STANDARD_ERRORS, too_few};
use super::{Outcome, Recording};
use crate::Label::*;
use crate::Source;
use crate::observed::{Observed, observe};

struct Unit {
    name: &'static str,
    /// Pseudo events, each with those that divide it. In the loop, no op both loads and stores.
    divisions: &'static [(&'static str, &'static [&'static str])],
    /// The pseudo events that happen once in each round.
    once_a_round: &'static [&'static str],
}

const OP: Unit = Unit {
    name: "ibs_op",
    divisions: &[
        ("ALL_LOAD_STORE", &["LOAD", "STORE"]),
        ("ALL_LOAD_STORE", &["DATA_HITS", "DATA_CACHE_MISS"]),
    ],
    once_a_round: &["LOAD", "STORE", "TAKEN_BRANCH"],
};

const FETCH: Unit = Unit {
    name: "ibs_fetch",
    divisions: &[("ALL", &["KILLED", "ATTEMPTED"]), ("ATTEMPTED", &["COMPLETED", "ABORTED"])],
    once_a_round: &[],
};

/// IBS need not tag each op of a short loop equally often.
const BIAS: f64 = 0.25;

impl Unit {
    /// The full names of all that the check reads.
    fn pseudo_events(&self) -> Vec<String> {
        let divided = self.divisions.iter().flat_map(|(whole, parts)| parts.iter().chain([whole]));
        let all = divided.chain(self.once_a_round).chain(&["ALL"]);
        all.map(|name| format!("{}:{name}", self.name)).collect()
    }
}

pub(super) fn sums(recording: &Recording<'_>) -> Outcome {
    let unit = if recording.source == Source::IbsFetch { FETCH } else { OP };
    let Recording { profile, answers, samples, .. } = recording;
    let body = answers.between(Load, AccessesEnd);
    let recorded = samples.iter().filter(|sample| body.contains(&sample.ip)).count() as u64;
    if recorded < LEAST_SAMPLES {
        return too_few(recorded, "sample");
    }
    let derived = match derive(recording, &unit) {
        Ok(derived) => derived,
        Err(why) => return Outcome::failed(why),
    };
    // The number of a pseudo event's samples in the loop, and their period.
    let total = |name: &str| -> (u64, u64) {
        let name = format!("{}:{name}", unit.name);
        let is_own = |it: &&Observed| body.contains(&it.ip) && profile.event(it.event).name == name;
        derived.iter().filter(is_own).fold((0, 0), |sum, it| (sum.0 + 1, sum.1 + it.period))
    };
    // A sample that is not marked as valid matches no pseudo event.
    let (all, _) = total("ALL");
    if all.abs_diff(recorded) > recorded / 100 {
        return Outcome::of(false, format!("ALL has {all} of {}", counted(recorded, "sample")));
    }
    for (whole, parts) in unit.divisions {
        let (own, sum) = (total(whole).1, parts.iter().map(|it| total(it).1).sum::<u64>());
        if own != sum {
            return Outcome::of(false, format!("{whole} is {own}, {} {sum}", parts.join(" + ")));
        }
    }
    let (mut passes, mut measured) = (true, format!("they do in {}", counted(all, "sample")));
    for name in unit.once_a_round {
        let (count, period) = total(name);
        let per_round = period as f64 / answers.rounds as f64;
        let error = 1.0 / (count.max(LEAST_SAMPLES) as f64).sqrt();
        passes &= (per_round - 1.0).abs() <= BIAS + STANDARD_ERRORS * error;
        measured += &format!(", {name} {per_round:.2} a round");
    }
    match recording.finding(Kind::Throttled).or(recording.finding(Kind::Multiplexed)) {
        Some(throttled) if !passes => Outcome::unavailable(throttled),
        _ => Outcome::of(passes, measured),
    }
}

/// The samples of the pseudo events, as `report --event` would get them.
fn derive(Recording { profile, .. }: &Recording<'_>, unit: &Unit) -> Result<Vec<Observed>, String> {
    let chosen = profile.choose_events(&unit.pseudo_events(), &[], Defaults::Recorded);
    let events: Vec<EventId> = chosen.map_err(|why| why.to_string())?.events.unwrap_or_default();
    observe(profile, events).map(|(samples, _)| samples).map_err(|why| why.to_string())
}
