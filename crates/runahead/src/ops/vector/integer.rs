//! Packed integer arithmetic, logic, comparisons and shifts.

use super::lanes::{Lane, from_one, from_two, neighbours, selector};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::slot;

/// Each lane of the result comes from the same lanes of the inputs.
macro_rules! each {
    ($lane:ty, $compute:expr) => {
        |machine, op| {
            let compute: fn($lane, $lane) -> $lane = $compute;
            from_two(machine, op, |a, b, index| compute(Lane::of(a, index), Lane::of(b, index)))
        }
    };
}

pub fn handler(name: &str) -> Option<Handler> {
    arithmetic(name)
        .or_else(|| multiplication(name))
        .or_else(|| logic(name))
        .or_else(|| shift(name))
}

fn arithmetic(name: &str) -> Option<Handler> {
    Some(match name {
        "paddb" => each!(u8, u8::wrapping_add),
        "paddw" => each!(u16, u16::wrapping_add),
        "paddd" => each!(u32, u32::wrapping_add),
        "paddq" => each!(u64, u64::wrapping_add),
        "psubb" => each!(u8, u8::wrapping_sub),
        "psubw" => each!(u16, u16::wrapping_sub),
        "psubd" => each!(u32, u32::wrapping_sub),
        "psubq" => each!(u64, u64::wrapping_sub),
        "paddsb" => each!(i8, i8::saturating_add),
        "paddsw" => each!(i16, i16::saturating_add),
        "paddusb" => each!(u8, u8::saturating_add),
        "paddusw" => each!(u16, u16::saturating_add),
        "psubsb" => each!(i8, i8::saturating_sub),
        "psubsw" => each!(i16, i16::saturating_sub),
        "psubusb" => each!(u8, u8::saturating_sub),
        "psubusw" => each!(u16, u16::saturating_sub),
        "pminub" => each!(u8, Ord::min),
        "pminuw" => each!(u16, Ord::min),
        "pminud" => each!(u32, Ord::min),
        "pminsb" => each!(i8, Ord::min),
        "pminsw" => each!(i16, Ord::min),
        "pminsd" => each!(i32, Ord::min),
        "pminuq" => each!(u64, Ord::min),
        "pminsq" => each!(i64, Ord::min),
        "pmaxuq" => each!(u64, Ord::max),
        "pmaxsq" => each!(i64, Ord::max),
        "pmaxub" => each!(u8, Ord::max),
        "pmaxuw" => each!(u16, Ord::max),
        "pmaxud" => each!(u32, Ord::max),
        "pmaxsb" => each!(i8, Ord::max),
        "pmaxsw" => each!(i16, Ord::max),
        "pmaxsd" => each!(i32, Ord::max),
        "pavgb" => each!(u8, |a, b| (a | b) - ((a ^ b) >> 1)),
        "pavgw" => each!(u16, |a, b| (a | b) - ((a ^ b) >> 1)),
        "psignb" => each!(i8, |a, b| a.wrapping_mul(b.signum())),
        "psignw" => each!(i16, |a, b| a.wrapping_mul(b.signum())),
        "psignd" => each!(i32, |a, b| a.wrapping_mul(b.signum())),
        "pabsb" => |machine, op| from_one(machine, op, |a, index| i8::of(a, index).wrapping_abs()),
        "pabsw" => |machine, op| from_one(machine, op, |a, index| i16::of(a, index).wrapping_abs()),
        "pabsd" => |machine, op| from_one(machine, op, |a, index| i32::of(a, index).wrapping_abs()),
        "pabsq" => |machine, op| from_one(machine, op, |a, index| i64::of(a, index).wrapping_abs()),
        "phaddw" => |machine, op| horizontal(machine, op, u16::wrapping_add),
        "phaddd" => |machine, op| horizontal(machine, op, u32::wrapping_add),
        "phsubw" => |machine, op| horizontal(machine, op, u16::wrapping_sub),
        "phsubd" => |machine, op| horizontal(machine, op, u32::wrapping_sub),
        "psadbw" => each!(u64, |a, b| {
            a.to_le_bytes()
                .into_iter()
                .zip(b.to_le_bytes())
                .map(|(a, b)| u64::from(a.abs_diff(b)))
                .sum()
        }),
        _ => return None,
    })
}

fn multiplication(name: &str) -> Option<Handler> {
    Some(match name {
        "pmullw" => each!(u16, u16::wrapping_mul),
        "pmulld" => each!(u32, u32::wrapping_mul),
        "pmullq" => each!(u64, u64::wrapping_mul),
        "pmulhw" => each!(i16, |a, b| ((i32::from(a) * i32::from(b)) >> 16) as i16),
        "pmulhuw" => each!(u16, |a, b| ((u32::from(a) * u32::from(b)) >> 16) as u16),
        "pmulhrsw" => each!(i16, |a, b| ((i32::from(a) * i32::from(b) + 0x4000) >> 15) as i16),
        "pmuludq" => each!(u64, |a, b| u64::from(a as u32) * u64::from(b as u32)),
        "pmuldq" => each!(i64, |a, b| i64::from(a as i32) * i64::from(b as i32)),
        "pmaddwd" => each!(i32, |a, b| (i32::from(a as i16) * i32::from(b as i16))
            .wrapping_add((a >> 16) * (b >> 16))),
        "pmaddubsw" => {
            each!(i16, |a, b| ((a & 0xff) * i16::from(b as i8))
                .saturating_add((a >> 8 & 0xff) * (b >> 8)))
        }
        _ => return None,
    })
}

fn logic(name: &str) -> Option<Handler> {
    Some(match name {
        "pand" | "andps" | "andpd" => each!(u64, |a, b| a & b),
        "pandn" | "andnps" | "andnpd" => each!(u64, |a, b| !a & b),
        "por" | "orps" | "orpd" => each!(u64, |a, b| a | b),
        "pxor" | "xorps" | "xorpd" => each!(u64, |a, b| a ^ b),
        "pcmpeqb" => each!(i8, |a, b| -i8::from(a == b)),
        "pcmpeqw" => each!(i16, |a, b| -i16::from(a == b)),
        "pcmpeqd" => each!(i32, |a, b| -i32::from(a == b)),
        "pcmpeqq" => each!(i64, |a, b| -i64::from(a == b)),
        "pcmpgtb" => each!(i8, |a, b| -i8::from(a > b)),
        "pcmpgtw" => each!(i16, |a, b| -i16::from(a > b)),
        "pcmpgtd" => each!(i32, |a, b| -i32::from(a > b)),
        "pcmpgtq" => each!(i64, |a, b| -i64::from(a > b)),
        "popcntd" => |machine, op| from_one(machine, op, |a, index| u32::of(a, index).count_ones()),
        "popcntq" => |machine, op| {
            from_one(machine, op, |a, index| u64::from(u64::of(a, index).count_ones()))
        },
        "plzcntd" => {
            |machine, op| from_one(machine, op, |a, index| u32::of(a, index).leading_zeros())
        }
        "plzcntq" => |machine, op| {
            from_one(machine, op, |a, index| u64::from(u64::of(a, index).leading_zeros()))
        },
        "ptest" => |machine, op| test(machine, op, u64::MAX),
        "testps" => |machine, op| test(machine, op, 1 << 63 | 1 << 31),
        "testpd" => |machine, op| test(machine, op, 1 << 63),
        _ => return None,
    })
}

fn shift(name: &str) -> Option<Handler> {
    Some(match name {
        "psllw" => |machine, op| shift_all(machine, op, u16::unbounded_shl),
        "pslld" => |machine, op| shift_all(machine, op, u32::unbounded_shl),
        "psllq" => |machine, op| shift_all(machine, op, u64::unbounded_shl),
        "psrlw" => |machine, op| shift_all(machine, op, u16::unbounded_shr),
        "psrld" => |machine, op| shift_all(machine, op, u32::unbounded_shr),
        "psrlq" => |machine, op| shift_all(machine, op, u64::unbounded_shr),
        "psraw" => |machine, op| shift_all(machine, op, i16::unbounded_shr),
        "psrad" => |machine, op| shift_all(machine, op, i32::unbounded_shr),
        "psraq" => |machine, op| shift_all(machine, op, i64::unbounded_shr),
        "prold" => |machine, op| shift_all(machine, op, u32::rotate_left),
        "prolq" => |machine, op| shift_all(machine, op, u64::rotate_left),
        "prord" => |machine, op| shift_all(machine, op, u32::rotate_right),
        "prorq" => |machine, op| shift_all(machine, op, u64::rotate_right),
        "pslldq" => {
            |machine, op| shift_all(machine, op, |a: u128, count| a.unbounded_shl(8 * count))
        }
        "psrldq" => {
            |machine, op| shift_all(machine, op, |a: u128, count| a.unbounded_shr(8 * count))
        }
        "prolvd" => each!(u32, u32::rotate_left),
        "prorvd" => each!(u32, u32::rotate_right),
        "prolvq" => each!(u64, |a, count| a.rotate_left(count as u32)),
        "prorvq" => each!(u64, |a, count| a.rotate_right(count as u32)),
        "psllvd" => each!(u32, u32::unbounded_shl),
        "psrlvd" => each!(u32, u32::unbounded_shr),
        "psravd" => each!(i32, |a, count| a.unbounded_shr(count as u32)),
        "psllvq" => each!(u64, |a, count| a.unbounded_shl(count.min(64) as u32)),
        "psrlvq" => each!(u64, |a, count| a.unbounded_shr(count.min(64) as u32)),
        _ => return None,
    })
}

fn horizontal<T: Lane>(machine: &mut Machine<'_>, op: &Op, combine: impl Fn(T, T) -> T) -> Outcome {
    from_two(machine, op, |a, b, index| {
        let (first, second) = neighbours(a, b, index);
        combine(first, second)
    })
}

fn shift_all<T: Lane>(machine: &mut Machine<'_>, op: &Op, shift: impl Fn(T, u32) -> T) -> Outcome {
    let by_immediate = op.operands[usize::from(op.vex) + 1] == slot::ZERO;
    from_two(machine, op, |a, b, index| {
        shift(
            T::of(a, index),
            if by_immediate { selector(op) as u32 } else { u64::of(b, 0).min(64) as u32 },
        )
    })
}

/// Tests the given bits of every eight bytes.
fn test(machine: &mut Machine<'_>, op: &Op, bits: u64) -> Outcome {
    let (a, b) = (machine.vector(op, 0)?, machine.vector(op, 1)?);
    let none = |flip: u64| {
        (0..usize::from(op.size) / 8)
            .all(|index| (u64::of(&a, index) ^ flip) & u64::of(&b, index) & bits == 0)
    };
    machine.state.flags.set_only(none(0), false, none(u64::MAX));
    Ok(())
}
