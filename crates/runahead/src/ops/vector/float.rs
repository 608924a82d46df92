//! Floating-point arithmetic and comparisons, rounding to nearest.

use std::cmp::Ordering;

use super::lanes::{Lane, neighbours, selector};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::state::{State, Vector};

pub trait Float: Lane + PartialOrd {
    /// The NaN that an invalid operation gives.
    const INVALID: Self;
    /// What a comparison gives for false and true.
    const MASKS: [Self; 2];

    /// The quiet form, if this is a NaN.
    fn quieted(self) -> Option<Self>;
    /// Zero, or so far from the type's limits that one operation cannot overflow or underflow.
    fn is_moderate(self) -> bool;
    fn is_subnormal(self) -> bool;
    /// Subnormal, or perhaps rounded up from there.
    fn is_tiny(self) -> bool;
}

macro_rules! float {
    ($float:ty, $moderate:expr) => {
        impl Float for $float {
            const INVALID: Self = Self::from_bits(!0 << (Self::MANTISSA_DIGITS - 2));
            const MASKS: [Self; 2] = [0.0, Self::from_bits(!0)];

            #[inline(always)]
            fn quieted(self) -> Option<Self> {
                self.is_nan()
                    .then(|| Self::from_bits(self.to_bits() | 1 << (Self::MANTISSA_DIGITS - 2)))
            }

            #[inline(always)]
            fn is_moderate(self) -> bool {
                (self == 0.0) | (self.abs() > 1.0 / $moderate) & (self.abs() < $moderate)
            }

            #[inline(always)]
            fn is_subnormal(self) -> bool {
                self.is_subnormal()
            }

            fn is_tiny(self) -> bool {
                self != 0.0 && self.abs() <= Self::MIN_POSITIVE
            }
        }
    };
}

float!(f32, 1e11);
float!(f64, 1e100);

/// Accounts for an operation on these inputs and results, and gives `None` if flushing subnormals
/// could change it. MXCSR's sticky flags stay known only while no new one can have been raised.
#[inline(always)]
pub fn account<T: Float>(state: &mut State, values: &[T]) -> Option<()> {
    let moderate = values.iter().all(|value| value.is_moderate());
    state.knows_float_status &= moderate & state.mxcsr.is_inexact();
    let may_flush = state.is_mode_assumed || state.mxcsr.flushes();
    (moderate || !may_flush || !values.iter().any(|value| value.is_tiny())).then_some(())
}

/// Like [`account`], for comparing, which no large or small number upsets.
#[inline(always)]
fn account_comparison<T: Float>(state: &mut State, a: T, b: T) -> Option<()> {
    let is_plain = |value: T| value.quieted().is_none() && !value.is_subnormal();
    if is_plain(a) && is_plain(b) { Some(()) } else { account(state, &[a, b]) }
}

/// Replaces the first `count` lanes of `rest`, and writes it to the destination.
#[inline(always)]
pub fn set_lanes<T: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    mut rest: Vector,
    count: usize,
    lane: impl Fn(&mut State, usize) -> Option<T>,
) -> Outcome {
    for index in 0..count {
        lane(&mut machine.state, index)
            .ok_or_else(|| machine.unknown_result())?
            .put(&mut rest, index);
    }
    machine.set_vector(op, rest)
}

/// The handler `$run::<T, SCALAR>(machine, op, $compute)` for the type that a suffix names.
macro_rules! typed {
    ($suffix:expr, $run:ident, $compute:expr) => {
        match $suffix {
            "ss" => |machine, op| $run::<f32, true>(machine, op, $compute),
            "sd" => |machine, op| $run::<f64, true>(machine, op, $compute),
            "ps" => |machine, op| $run::<f32, false>(machine, op, $compute),
            "pd" => |machine, op| $run::<f64, false>(machine, op, $compute),
            _ => return None,
        }
    };
}

pub fn handler(name: &str) -> Option<Handler> {
    let (stem, suffix) = name.split_at_checked(name.len().checked_sub(2)?)?;
    Some(match stem {
        "add" => typed!(suffix, arithmetic, |a, b, _| a + b),
        "sub" => typed!(suffix, arithmetic, |a, b, _| a - b),
        "mul" => typed!(suffix, arithmetic, |a, b, _| a * b),
        "div" => typed!(suffix, arithmetic, |a, b, _| a / b),
        "addsub" => {
            typed!(suffix, arithmetic, |a, b, index| if index % 2 == 0 { a - b } else { a + b })
        }
        "hadd" => typed!(suffix, horizontal, |a, b| a + b),
        "hsub" => typed!(suffix, horizontal, |a, b| a - b),
        "min" => typed!(suffix, choose, |a, b, _| if a < b { a } else { b }),
        "max" => typed!(suffix, choose, |a, b, _| if a > b { a } else { b }),
        "cmp" => typed!(suffix, choose, |a, b, op| Float::MASKS
            [usize::from(holds(op, a.partial_cmp(&b)))]),
        "sqrt" => typed!(suffix, unary, |a, _| a.sqrt()),
        "round" => typed!(suffix, unary, |a, op| match selector(op) & 7 {
            1 => a.floor(),
            2 => a.ceil(),
            3 => a.trunc(),
            _ => a.round_ties_even(),
        }),
        "comi" | "ucomi" if suffix == "ss" => compare::<f32>,
        "comi" | "ucomi" if suffix == "sd" => compare::<f64>,
        _ => {
            match stem.strip_suffix("132").or(stem.strip_suffix("213")).or(stem.strip_suffix("231"))
            {
                Some(operation) if stem.ends_with("132") => {
                    fused_handler::<0, 2, 1>(operation, suffix)?
                }
                Some(operation) if stem.ends_with("213") => {
                    fused_handler::<1, 0, 2>(operation, suffix)?
                }
                Some(operation) => fused_handler::<1, 2, 0>(operation, suffix)?,
                None => return None,
            }
        }
    })
}

/// The constants say which operands are the factors and the addend.
fn fused_handler<const A: usize, const B: usize, const C: usize>(
    operation: &str,
    suffix: &str,
) -> Option<Handler> {
    Some(match operation {
        "fmadd" => typed!(suffix, fused, |x, _| x[A].mul_add(x[B], x[C])),
        "fmsub" => typed!(suffix, fused, |x, _| x[A].mul_add(x[B], -x[C])),
        "fnmadd" => typed!(suffix, fused, |x, _| x[A].mul_add(-x[B], x[C])),
        "fnmsub" => typed!(suffix, fused, |x, _| x[A].mul_add(-x[B], -x[C])),
        "fmaddsub" => {
            typed!(suffix, fused, |x, index| x[A].mul_add(x[B], [-x[C], x[C]][index % 2]))
        }
        "fmsubadd" => {
            typed!(suffix, fused, |x, index| x[A].mul_add(x[B], [x[C], -x[C]][index % 2]))
        }
        _ => return None,
    })
}

#[inline(always)]
fn count<T, const SCALAR: bool>(op: &Op) -> usize {
    if SCALAR { 1 } else { usize::from(op.size) / size_of::<T>() }
}

/// The result as x86 gives it: Rust leaves open which NaN comes out.
#[inline(always)]
fn settled<T: Float>(state: &mut State, a: T, b: T, result: T) -> Option<T> {
    account(state, &[a, b, result])?;
    Some(if result.quieted().is_some() {
        a.quieted().or(b.quieted()).unwrap_or(T::INVALID)
    } else {
        result
    })
}

#[inline(always)]
fn arithmetic<T: Float, const SCALAR: bool>(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl Fn(T, T, usize) -> T,
) -> Outcome {
    let (a, b) = machine.inputs(op)?;
    set_lanes(machine, op, a, count::<T, SCALAR>(op), |state, index| {
        let (a, b) = (T::of(&a, index), T::of(&b, index));
        settled(state, a, b, compute(a, b, index))
    })
}

fn horizontal<T: Float, const SCALAR: bool>(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl Fn(T, T) -> T,
) -> Outcome {
    let (a, b) = machine.inputs(op)?;
    set_lanes(machine, op, a, count::<T, SCALAR>(op), |state, index| {
        let (a, b) = neighbours::<T>(&a, &b, index);
        // Which of two NaNs wins is not documented.
        settled(state, a, b, compute(a, b)).filter(|_| a.quieted().and(b.quieted()).is_none())
    })
}

/// For results that pass NaNs on as they are.
fn choose<T: Float, const SCALAR: bool>(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl Fn(T, T, &Op) -> T,
) -> Outcome {
    let (a, b) = machine.inputs(op)?;
    set_lanes(machine, op, a, count::<T, SCALAR>(op), |state, index| {
        let (a, b) = (T::of(&a, index), T::of(&b, index));
        account_comparison(state, a, b).map(|()| compute(a, b, op))
    })
}

fn unary<T: Float, const SCALAR: bool>(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl Fn(T, &Op) -> T,
) -> Outcome {
    let (rest, source) =
        if SCALAR { machine.inputs(op)? } else { ([0; 32], machine.vector(op, 1)?) };
    set_lanes(machine, op, rest, count::<T, SCALAR>(op), |state, index| {
        let a = T::of(&source, index);
        settled(state, a, a, compute(a, op))
    })
}

#[inline(always)]
fn fused<T: Float, const SCALAR: bool>(
    machine: &mut Machine<'_>,
    op: &Op,
    compute: impl Fn([T; 3], usize) -> T,
) -> Outcome {
    let (first, (second, third)) = (machine.vector(op, 0)?, machine.inputs(op)?);
    set_lanes(machine, op, first, count::<T, SCALAR>(op), |state, index| {
        let [a, b, c] = [T::of(&first, index), T::of(&second, index), T::of(&third, index)];
        let result = compute([a, b, c], index);
        // Processors differ in which NaN comes out.
        account(state, &[a, b, c, result]).and(result.quieted().is_none().then_some(result))
    })
}

/// Whether a `cmpps` predicate holds.
fn holds(op: &Op, order: Option<Ordering>) -> bool {
    let predicate = selector(op) & if op.vex { 15 } else { 7 };
    let plain = match order {
        None => (predicate & 3 == 3) != (predicate & 8 != 0),
        Some(order) => [order.is_eq(), order.is_lt(), order.is_le(), false][predicate & 3],
    };
    plain != (predicate & 4 != 0)
}

fn compare<T: Float>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let (a, b) = (T::of(&machine.vector(op, 0)?, 0), T::of(&machine.vector(op, 1)?, 0));
    account_comparison(&mut machine.state, a, b).ok_or_else(|| machine.unknown_result())?;
    let order = a.partial_cmp(&b);
    machine.state.flags.set_only(
        order.is_none_or(Ordering::is_eq),
        order.is_none(),
        order.is_none_or(Ordering::is_lt),
    );
    Ok(())
}
