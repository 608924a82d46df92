//! Time that depends on a value: a size that makes some calls long, or a divisor that never changes.

use std::cmp::Reverse;

use foldhash::HashMap;
use skidless_engine::{
    Error, Field, Key, Profile, Scan, Selection, Shares, Trigger, Value, Weight,
};

use super::rows::{Instruction, Rows};
use super::{Cause, Evidence};
use crate::aggregate::group_by;
use crate::branches::{Code, Place};
use crate::values::{self, ArgumentValues, Distribution, Query, Span};

/// Smaller numbers are more likely flags or kinds than amounts of work.
const LEAST_SIZE: i128 = 64;
/// The large values must have this percentage of the function's time. They must be this many times
/// as large as the others, and their calls this many times as long.
const LEAST_PERCENT: f64 = 70.0;
const CONTRAST: u64 = 8;
/// A burst seldom sees the start of a long call, but the timer measures the time under its call site.
const FEWEST_LONG_CALLS: u64 = 2;
const FEWEST_SHORT_CALLS: u64 = 10;
/// A divisor with this percentage of at least so many executions is nearly constant.
const CONSTANT_PERCENT: f64 = 90.0;
const FEWEST_DIVISIONS: u64 = 50;

pub(super) struct Costly<'p> {
    pub function: Key,
    /// Of the function's time, from 0 to 1.
    share: f64,
    evidence: Evidence<'p>,
}

/// The large values that have most of the time, if calls with small values are far shorter.
fn large_values(all: &Distribution<'_>) -> Option<(Span, Weight)> {
    let sum = |part: &[(Span, Weight)]| part.iter().map(|it| it.1).sum::<Weight>();
    let histogram = &all.histogram;
    let has_most =
        |&start: &usize| sum(&histogram[start..]).percent_of(all.weight) >= LEAST_PERCENT;
    let start = (1..histogram.len()).rev().find(has_most)?;
    let least = histogram[start].0.low;
    let small = histogram.partition_point(|it| it.0.high * i128::from(CONTRAST) <= 2 * least);
    let (small, large) = (&histogram[..small], &histogram[start..]);
    let length = |part: &[(Span, Weight)]| {
        all.lengths.mean(Span { low: part.first()?.0.low, high: part.last()?.0.high })
    };
    let is_far_longer = length(large)? >= CONTRAST as f64 * length(small)?;
    let (small, large) = (sum(small), sum(large));
    let has_evidence = small.samples >= FEWEST_SHORT_CALLS && large.samples >= FEWEST_LONG_CALLS;
    if !has_evidence || least < LEAST_SIZE || !is_far_longer {
        return None;
    }
    let single = all.commonest.first().and_then(|(value, weight)| {
        let number = match *value {
            Value::Unsigned(it) => i128::from(it),
            Value::Signed(it) => it.into(),
            _ => return None,
        };
        let is_it = number >= least && weight.percent_of(all.weight) >= LEAST_PERCENT;
        is_it.then_some((Span { low: number, high: number }, *weight))
    });
    single.or(Some((Span { low: least, high: all.span?.high }, large)))
}

fn judge<'p>(function: Key, argument: &ArgumentValues<'p>) -> Option<Costly<'p>> {
    // Without a type, a register may be no argument at all, or an address.
    argument.type_name?;
    let (values, weight) = large_values(&argument.all)?;
    let of_large = |it: &Distribution<'_>| {
        it.histogram.iter().filter(|it| it.0.high >= values.low).map(|it| it.1).sum::<Weight>()
    };
    let caller = argument.by_caller.iter().find(|it| of_large(&it.1).period > weight.period / 2);
    let (caller, name) = (caller.map_or(Value::Absent, |it| it.0.clone()), argument.name.clone());
    let share = weight.percent_of(argument.all.weight) / 100.0;
    let evidence =
        Evidence::Argument { name, values, share, caller, is_scarce: argument.all.is_scarce };
    Some(Costly { function, share, evidence })
}

pub(super) fn costly<'p>(
    profile: &'p Profile,
    selection: &Selection,
) -> Result<Vec<Costly<'p>>, Error> {
    if !profile.capabilities().any(|it| it.trigger == Trigger::EmulatedCalls) {
        return Ok(Vec::new());
    }
    let query = Query { top: values::USUAL_TOP.get(), ..Query::default() };
    let functions = values::profile(profile, selection, &query)?.0;
    let timed = functions.iter().filter(|it| {
        let is_seen = it.time_percent.is_some() && it.seen_percent.is_none();
        it.subject.shares == Shares::Time && is_seen && !it.is_recursive
    });
    let first =
        |it: &values::FunctionValues<'p>| it.arguments.iter().find_map(|one| judge(it.key, one));
    Ok(timed.filter_map(first).collect())
}

/// `costly` are the functions that the rows were scanned for.
pub(super) fn causes<'p>(rows: &mut Rows<'p>, costly: Vec<Costly<'p>>) -> Vec<Cause<'p>> {
    let claims = rows.take_by(|place| place.under.map(|it| (it, costly[it].share)));
    let causes = claims.into_iter().map(|(number, claim)| {
        let Costly { function, evidence, .. } = &costly[number];
        let line = claim.costliest(rows.profile, |it| {
            if it.function == *function { it.line } else { Key::Absent }
        });
        let (function, line) = (rows.profile.show(*function), rows.profile.show(line));
        Cause { function, line, ..rows.cause(&claim, evidence.clone()) }
    });
    causes.collect()
}

pub(super) fn divisions<'p>(
    rows: &mut Rows<'p>,
    selection: &Selection,
) -> Result<Vec<Cause<'p>>, Error> {
    let (profile, fields) = (rows.profile, [Field::position(), Field::known("operand")]);
    if !profile.inputs.iter().any(fields[1].is_in) {
        return Ok(Vec::new());
    }
    let grouped = Scan::alone(profile, selection, |scan| group_by::<Weight>(scan, &fields))?.0;
    let mut operands = HashMap::<Instruction, HashMap<u64, Weight>>::default();
    for (keys, &weight) in grouped.events().flat_map(|event| grouped.unlabelled(event)) {
        if let [Key::Position(binary, at), Key::Unsigned(value)] = *keys {
            *operands.entry((binary, at)).or_default().entry(value).or_default() += weight;
        }
    }
    let constant = |(at, values): (Instruction, HashMap<u64, Weight>)| {
        let place = Place { binary: Some(at.0), position: at.1.0 };
        Code::of(profile).instruction(place).filter(|it| it.is_division())?;
        let all: Weight = values.values().copied().sum();
        let (value, own) = values.into_iter().max_by_key(|it| (it.1, Reverse(it.0)))?;
        let percent = own.percent_of(all);
        (all.samples >= FEWEST_DIVISIONS && percent >= CONSTANT_PERCENT)
            .then_some((at, (value, percent / 100.0)))
    };
    let divisors = HashMap::from_iter(operands.into_iter().filter_map(constant));
    // The places that divide by one value have one remedy, so they are one cause.
    let claims = rows.take_by(|place| {
        let &(value, share) = divisors.get(&place.cause?)?;
        Some((value, share))
    });
    let causes = claims.into_iter().map(|(value, claim)| {
        let shares = claim.parts.iter().filter_map(|it| Some(divisors.get(&it.0.cause?)?.1));
        let next = claim.ranked(profile, |it| it.function).get(1).map_or(Key::Absent, |it| it.0);
        let (share, next_function) = (shares.fold(1.0, f64::min), profile.show(next));
        rows.cause(&claim, Evidence::Divisor { value, share, next_function })
    });
    Ok(causes.collect())
}
