//! The causes of a run's time, from the results of the other analyses.
//!
//! One scan divides the time into rows. Each rule then takes the time that it has evidence for, from
//! the most specific to the least, and what is left is `compute`. So no moment counts twice.

mod activity;
mod arguments;
mod branches;
mod evidence;
mod memory;
mod rows;
mod sharing;
mod threads;
mod waiting;

pub use evidence::{Evidence, KernelWork, Kind, Turns};
pub use rows::Basis;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use skidless_engine::branches::Coverage;
use skidless_engine::{Capabilities, Profile, Selection, Tally, Trigger, Value, Weight};

use self::activity::Activity;
use self::rows::{Claim, Rows};
use crate::branches::{History, Place};
use crate::memory::Error;
use crate::spread::wilson;

/// A cause with fewer samples may be chance.
const FEWEST_SAMPLES: u64 = 5;
/// One sample of time that was measured without a place is enough, if it is this long.
const LEAST_MEASURED_NS: u64 = 10_000_000;

#[derive(Clone, Debug)]
pub struct Cause<'p> {
    /// In the unit of [`Explanation::whole`].
    pub time: u64,
    /// The 95% interval of that, from the number of samples.
    pub bounds: [u64; 2],
    /// The innermost of the user's own, or else the sampled one.
    pub function: Value<'p>,
    pub line: Value<'p>,
    /// The function whose listing shows it, if it is at some instruction.
    pub sampled: Value<'p>,
    /// Whether that is a library's, which `function` calls.
    pub is_in_callee: bool,
    pub evidence: Evidence<'p>,
}

/// What a recording lacks, so that some kinds of cause cannot be found in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lack {
    Stacks,
    Waits,
    Accesses,
    Branches,
    Calls,
}

pub struct Explanation<'p> {
    pub basis: Basis,
    pub whole: u64,
    /// The parts of that in which no thread ran: while one wanted a CPU, and while all were blocked.
    pub runnable: u64,
    pub blocked: u64,
    /// The part that `--heap` itself took.
    pub in_recorder: u64,
    /// With the causes that are too small to be listed. The costliest first, as in the next.
    pub kinds: Vec<(Kind, u64)>,
    pub causes: Vec<Cause<'p>>,
    pub lacks: Vec<Lack>,
}

/// `None` if the recording has no samples, or only those of bursts.
pub fn explain<'p>(
    profile: &'p Profile,
    selection: &Selection,
) -> Result<Option<(Explanation<'p>, Tally)>, Error> {
    let Some((basis, events)) = Basis::of(profile) else { return Ok(None) };
    // The rules read whichever events they need.
    let selection =
        &Selection { events: None, accumulate: false, latency: false, ..selection.clone() };
    let costly_arguments = arguments::costly(profile, selection)?;
    let watched = Vec::from_iter(costly_arguments.iter().map(|it| it.function));
    let (mut rows, tally) = Rows::scan(profile, selection, (basis, &events), &watched)?;
    let waits = waiting::Waits::of(profile, selection, basis, &rows)?;

    let in_recorder = rows.take(|it| it.activity == Activity::Recorder).time;
    let mut causes = sharing::causes(&mut rows, selection)?;
    let mut locks = threads::locks(&mut rows, &waits);
    causes.push(threads::unblocked(&mut rows));
    causes.extend(activity::causes(&mut rows));
    causes.extend(memory::causes(&mut rows, selection, &events)?);
    causes.extend(arguments::divisions(&mut rows, selection)?);
    let history = profile.has_branch_history().then(|| History::collect(profile, selection, false));
    let history = history.transpose()?;
    // Only time gathers where a mispredicted branch leads.
    if let Some(history) = history.as_ref().filter(|_| basis.is_time()) {
        causes.extend(branches::causes(&mut rows, history, selection)?);
    }
    causes.extend(arguments::causes(&mut rows, costly_arguments));
    threads::add_holding(&mut rows, &waits, &mut locks);
    causes.extend(locks);
    causes.extend(threads::serial(&mut rows, &waits));
    let lacks = lacks(profile);
    let has_both = basis.is_time() && !lacks.contains(&Lack::Accesses);
    causes.extend(compute(&mut rows, history.as_ref().filter(|_| has_both)));
    causes.extend(waits.causes());

    let mut kinds = BTreeMap::<Kind, u64>::new();
    for cause in causes.iter().filter(|it| it.time > 0) {
        let sum = kinds.entry(cause.evidence.kind()).or_default();
        *sum = sum.saturating_add(cause.time);
    }
    let mut kinds = Vec::from_iter(kinds);
    kinds.sort_by_key(|it| Reverse(it.1));
    let least = match rows.running {
        Weight { period, samples: samples @ FEWEST_SAMPLES.. } => period / samples * FEWEST_SAMPLES,
        _ if profile.timer_event().is_some() => LEAST_MEASURED_NS,
        _ => u64::MAX,
    };
    causes.retain(|it| it.time > 0 && (it.time >= least || it.evidence.kind() == Kind::Waiting));
    causes.sort_by_cached_key(|it| {
        (Reverse(it.time), it.function.clone(), it.line.clone(), format!("{:?}", it.evidence))
    });
    let explanation = Explanation {
        basis,
        whole: rows.running.period.saturating_add(waits.runnable).saturating_add(waits.blocked),
        runnable: waits.runnable,
        blocked: waits.blocked,
        in_recorder,
        kinds,
        causes,
        lacks,
    };
    Ok(Some((explanation, tally)))
}

/// Whether [`explain`] has anything to say.
pub fn suits(profile: &Profile) -> bool {
    Basis::of(profile).is_some()
}

/// `history` is given if the rules had both branches and accesses to look at.
fn compute<'p>(rows: &mut Rows<'p>, history: Option<&History<'p>>) -> Vec<Cause<'p>> {
    let claims = rows.take_by(|it| Some(((it.function, it.callee()), 1.0)));
    let was_seen = |place: &rows::Place| {
        place.sampled.zip(history).is_some_and(|((binary, at), history)| {
            let block = history.layout.block_at(Place { binary: Some(binary), position: at.0 });
            block.is_some_and(|it| it.is_seen_often() || !history.trace.is_of_bursts())
        })
    };
    let cause = |claim: Claim| {
        let seen = claim.parts.iter().filter(|it| was_seen(&it.0)).map(|it| it.1);
        let was_examined = seen.fold(0, u64::saturating_add) > claim.time / 2;
        rows.cause(&claim, Evidence::Compute { was_examined })
    };
    claims.into_values().map(cause).collect()
}

fn lacks(profile: &Profile) -> Vec<Lack> {
    // An event without samples shows that the program had nothing of the kind.
    let has_event = |is_it: fn(&Capabilities) -> bool| {
        profile.events().iter().any(|it| is_it(&it.capabilities))
    };
    let all = [
        (Lack::Stacks, profile.has_stacks()),
        (Lack::Waits, profile.has_waits()),
        (Lack::Accesses, has_event(memory::samples_accesses) || memory::has_accesses(profile)),
        (
            Lack::Branches,
            profile
                .events()
                .iter()
                .filter_map(|it| Coverage::of(&it.attr))
                .any(|it| it != Coverage::CallStack),
        ),
        (Lack::Calls, has_event(|it| it.trigger == Trigger::EmulatedCalls)),
    ];
    all.into_iter().filter(|it| !it.1).map(|it| it.0).collect()
}

/// The interval of `part`, if `whole` was divided by so many samples.
fn bounds(part: u64, whole: u64, samples: u64) -> [u64; 2] {
    let (low, high) = wilson((part as f64 / whole.max(1) as f64).min(1.0), samples.max(1) as f64);
    [((low * whole as f64) as u64).min(part), ((high * whole as f64) as u64).max(part)]
}
