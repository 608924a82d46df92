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
use crate::values::{self, ArgumentValues, Distribution, FunctionValues, Query, Span};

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

/// The C library's functions whose time grows with their third argument, once that is this large.
const BYTE_ROUTINES: [&str; 4] = ["memcpy", "memmove", "memset", "memcmp"];
const LEAST_BYTES: i128 = 1024;

fn sum(part: &[(Span, Weight)]) -> Weight {
    part.iter().map(|it| it.1).sum()
}

/// Whether calls with values from `least` up are far longer than those with small ones.
fn are_far_longer(all: &Distribution<'_>, least: i128) -> bool {
    let histogram = &all.histogram;
    let large = &histogram[histogram.partition_point(|it| it.0.high < least)..];
    let least = large.first().map_or(least, |it| it.0.low);
    let small =
        &histogram[..histogram.partition_point(|it| it.0.high * i128::from(CONTRAST) <= 2 * least)];
    let length = |part: &[(Span, Weight)]| {
        all.lengths.mean(Span { low: part.first()?.0.low, high: part.last()?.0.high })
    };
    sum(small).samples >= FEWEST_SHORT_CALLS
        && length(large).zip(length(small)).is_some_and(|it| it.0 >= CONTRAST as f64 * it.1)
}

/// The largest values that have most of the time.
fn large_values(all: &Distribution<'_>) -> Option<(Span, Weight)> {
    let histogram = &all.histogram;
    let has_most =
        |&start: &usize| sum(&histogram[start..]).percent_of(all.weight) >= LEAST_PERCENT;
    let start = (0..histogram.len()).rev().find(has_most)?;
    let (least, large) = (histogram[start].0.low, sum(&histogram[start..]));
    if large.samples < FEWEST_LONG_CALLS || least < LEAST_SIZE {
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

/// The routine that has most of the function's time, with the same lengths. This is evidence where a
/// burst sees only calls of one size, and so cannot compare them.
fn routine_given(
    values: Span,
    function: &FunctionValues<'_>,
    all: &[FunctionValues<'_>],
    profile: &Profile,
) -> Option<&'static str> {
    let least = function.time_percent? * LEAST_PERCENT / 100.0;
    let costly =
        all.iter().filter(|it| it.time_percent >= Some(least) && values.low >= LEAST_BYTES);
    let caller = profile.show(function.key);
    let mut alike = costly.filter(|it| {
        let own = it.arguments.get(2).and_then(|it| it.by_caller.iter().find(|it| it.0 == caller));
        own.and_then(|lengths| large_values(&lengths.1)).is_some_and(|it| it.0 == values)
    });
    alike.find_map(|it| {
        let name = profile.show(it.key).to_string();
        BYTE_ROUTINES.into_iter().find(|routine| name.trim_start_matches('_').starts_with(routine))
    })
}

fn judge<'p>(
    function: Key,
    argument: &ArgumentValues<'p>,
    routine_given: impl Fn(Span) -> Option<&'static str>,
) -> Option<Costly<'p>> {
    // Without a type, a register may be no argument at all, or an address.
    argument.type_name?;
    let (values, weight) = large_values(&argument.all)?;
    let routine = match are_far_longer(&argument.all, values.low) {
        true => None,
        false => Some(routine_given(values)?),
    };
    let of_large = |it: &Distribution<'_>| {
        it.histogram.iter().filter(|it| it.0.high >= values.low).map(|it| it.1).sum::<Weight>()
    };
    let caller = argument.by_caller.iter().find(|it| of_large(&it.1).period > weight.period / 2);
    let (caller, name) = (caller.map_or(Value::Absent, |it| it.0.clone()), argument.name.clone());
    let share = weight.percent_of(argument.all.weight) / 100.0;
    let evidence = Evidence::Argument {
        name,
        values,
        share,
        caller,
        routine,
        is_scarce: argument.all.is_scarce,
    };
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
    let first = |it: &FunctionValues<'p>| {
        let routine = |values| routine_given(values, it, &functions, profile);
        it.arguments.iter().find_map(|one| judge(it.key, one, routine))
    };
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
