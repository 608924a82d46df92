//! Conversions between integers and the two floating-point types.

use super::float::{Float, account, set_lanes};
use super::lanes::Lane;
use crate::machine::{Machine, Outcome, sign_extend, truncate};
use crate::op::{Handler, Op};
use crate::state::State;

pub fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "cvtsi2ss" => |machine, op| from_register(machine, op, |a| a as f32),
        "cvtsi2sd" => |machine, op| from_register(machine, op, |a| a as f64),
        "cvtusi2ss" => |machine, op| from_register(machine, op, |a| unsigned(a, op) as f32),
        "cvtusi2sd" => |machine, op| from_register(machine, op, |a| unsigned(a, op) as f64),
        "cvtss2si" => |machine, op| to_register::<f32>(machine, op, f64::round_ties_even),
        "cvtsd2si" => |machine, op| to_register::<f64>(machine, op, f64::round_ties_even),
        "cvttss2si" => |machine, op| to_register::<f32>(machine, op, f64::trunc),
        "cvttsd2si" => |machine, op| to_register::<f64>(machine, op, f64::trunc),
        "cvttss2usi" => to_unsigned_register::<f32>,
        "cvttsd2usi" => to_unsigned_register::<f64>,
        "cvtss2sd" => |machine, op| scalar(machine, op, widen),
        "cvtsd2ss" => |machine, op| scalar(machine, op, narrow),
        "cvtps2pd" => |machine, op| packed(machine, op, widen),
        "cvtpd2ps" => |machine, op| packed(machine, op, narrow),
        "cvtdq2ps" => |machine, op| packed(machine, op, |state, a: i32| rounded(state, a as f32)),
        "cvtdq2pd" => |machine, op| packed(machine, op, |_, a: i32| Some(f64::from(a))),
        "cvtudq2ps" => |machine, op| packed(machine, op, |state, a: u32| rounded(state, a as f32)),
        "cvtudq2pd" => |machine, op| packed(machine, op, |_, a: u32| Some(f64::from(a))),
        "cvtqq2pd" => |machine, op| packed(machine, op, |state, a: i64| rounded(state, a as f64)),
        "cvtuqq2pd" => |machine, op| packed(machine, op, |state, a: u64| rounded(state, a as f64)),
        "cvttpd2qq" => {
            |machine, op| packed(machine, op, |state, a: f64| to_integer(state, a, 8, f64::trunc))
        }
        "cvtps2dq" => |machine, op| to_lanes::<f32>(machine, op, f64::round_ties_even),
        "cvtpd2dq" => |machine, op| to_lanes::<f64>(machine, op, f64::round_ties_even),
        "cvttps2dq" => |machine, op| to_lanes::<f32>(machine, op, f64::trunc),
        "cvttpd2dq" => |machine, op| to_lanes::<f64>(machine, op, f64::trunc),
        _ => return None,
    })
}

/// How many more bits of fraction a double has.
const EXTRA_FRACTION: u32 = f64::MANTISSA_DIGITS - f32::MANTISSA_DIGITS;

fn unsigned(value: i64, op: &Op) -> u64 {
    truncate(value as u64, op.source_size)
}

fn rounded<T: Float>(state: &mut State, result: T) -> Option<T> {
    account::<T>(state, &[]).map(|()| result)
}

fn widen(state: &mut State, a: f32) -> Option<f64> {
    account(state, &[a])?;
    Some(a.quieted().map_or(a.into(), |nan| {
        let bits = u64::from(nan.to_bits());
        f64::from_bits(
            bits >> 31 << 63 | f64::INFINITY.to_bits() | (bits & 0x7f_ffff) << EXTRA_FRACTION,
        )
    }))
}

fn narrow(state: &mut State, a: f64) -> Option<f32> {
    let result = a.quieted().map_or(a as f32, |nan| {
        let bits = nan.to_bits();
        f32::from_bits((bits >> 63 << 31 | bits >> EXTRA_FRACTION & 0x7fff_ffff) as u32)
    });
    account(state, &[a])?;
    account(state, &[result])?;
    state.knows_float_status &= result != 0.0 || a == 0.0;
    Some(result)
}

/// What does not fit in `size` bytes becomes the most negative integer.
#[inline(always)]
fn to_integer<T: Float + Into<f64>>(
    state: &mut State,
    a: T,
    size: u8,
    round: fn(f64) -> f64,
) -> Option<i64> {
    account(state, &[a])?;
    let (whole, least) = (round(a.into()), -1_i64 << (8 * size - 1));
    let fits = (least as f64..-(least as f64)).contains(&whole);
    state.knows_float_status &= fits;
    Some(if fits { whole as i64 } else { least })
}

fn from_register<T: Float>(
    machine: &mut Machine<'_>,
    op: &Op,
    convert: impl Fn(i64) -> T,
) -> Outcome {
    let first = usize::from(op.vex);
    let (rest, value) = (machine.vector(op, first)?, machine.get(op, first + 1, op.source_size)?);
    set_lanes(machine, op, rest, 1, |state, _| {
        rounded(state, convert(sign_extend(value, op.source_size)))
    })
}

#[inline(always)]
fn to_register<T: Float + Into<f64>>(
    machine: &mut Machine<'_>,
    op: &Op,
    round: fn(f64) -> f64,
) -> Outcome {
    let value = T::of(&machine.vector(op, 1)?, 0);
    let whole = to_integer(&mut machine.state, value, op.size, round)
        .ok_or_else(|| machine.unknown_result())?;
    machine.put(op, 0, op.size, whole as u64)
}

/// What does not fit becomes the largest integer.
fn to_unsigned_register<T: Float + Into<f64>>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let value = T::of(&machine.vector(op, 1)?, 0);
    account(&mut machine.state, &[value]).ok_or_else(|| machine.unknown_result())?;
    let whole = value.into().trunc();
    let fits = (0.0..(1_u128 << (8 * op.size)) as f64).contains(&whole);
    machine.state.knows_float_status &= fits;
    machine.put(op, 0, op.size, if fits { whole as u64 } else { u64::MAX })
}

fn to_lanes<T: Float + Into<f64>>(
    machine: &mut Machine<'_>,
    op: &Op,
    round: fn(f64) -> f64,
) -> Outcome {
    packed(machine, op, |state, a: T| to_integer(state, a, 4, round).map(|whole| whole as i32))
}

fn scalar<From: Lane, To: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    convert: impl Fn(&mut State, From) -> Option<To>,
) -> Outcome {
    let (rest, source) = machine.inputs(op)?;
    set_lanes(machine, op, rest, 1, |state, _| convert(state, From::of(&source, 0)))
}

fn packed<From: Lane, To: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    convert: impl Fn(&mut State, From) -> Option<To>,
) -> Outcome {
    let source = machine.vector(op, 1)?;
    let count = (usize::from(op.size) / size_of::<To>())
        .min(usize::from(op.source_size) / size_of::<From>());
    set_lanes(machine, op, [0; 32], count, |state, index| convert(state, From::of(&source, index)))
}
