//! Instructions that rearrange, choose, widen or narrow lanes.

use super::lanes::{Lane, from_one, from_two, per_half, selector};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::slot;

pub fn handler(name: &str, op: &Op) -> Option<Handler> {
    permutation(name, op).or_else(|| choice(name)).or_else(|| resizing(name))
}

/// The two bits of the immediate that belong to a lane.
fn pick(op: &Op, index: usize) -> usize {
    selector(op) >> (index % 4 * 2) & 3
}

fn permutation(name: &str, op: &Op) -> Option<Handler> {
    let by_vector = op.operands[2] != slot::ZERO;
    Some(match name {
        "pshufb" => |machine, op| {
            from_two(machine, op, |a, b, index| {
                if b[index] < 128 { a[index & 16 | usize::from(b[index] % 16)] } else { 0 }
            })
        },
        "permilps" if by_vector => |machine, op| {
            from_two(machine, op, |a, b, index| {
                u32::of(a, index & 4 | usize::from(b[4 * index] % 4))
            })
        },
        "permilpd" if by_vector => |machine, op| {
            from_two(machine, op, |a, b, index| {
                u64::of(a, index & 2 | usize::from(b[8 * index] >> 1 & 1))
            })
        },
        "pshufd" | "permilps" => {
            |machine, op| from_one(machine, op, |a, index| u32::of(a, index & 4 | pick(op, index)))
        }
        "permilpd" => |machine, op| {
            from_one(machine, op, |a, index| u64::of(a, index & 2 | selector(op) >> index & 1))
        },
        "pshuflw" => |machine, op| shuffle_words(machine, op, 0),
        "pshufhw" => |machine, op| shuffle_words(machine, op, 4),
        "shufps" => |machine, op| {
            from_two(machine, op, |a, b, index| {
                u32::of([a, b][index / 2 % 2], index & 4 | pick(op, index))
            })
        },
        "shufpd" => |machine, op| {
            from_two(machine, op, |a, b, index| {
                u64::of([a, b][index % 2], index & 2 | selector(op) >> index & 1)
            })
        },
        "permq" | "permpd" => {
            |machine, op| from_one(machine, op, |a, index| u64::of(a, pick(op, index)))
        }
        "permd" | "permps" => {
            |machine, op| from_two(machine, op, |a, b, index| u32::of(b, a[4 * index].into()))
        }
        "perm2f128" | "perm2i128" => |machine, op| {
            from_two(machine, op, |a, b, index| match selector(op) >> (4 * index) {
                control if control & 8 != 0 => 0,
                control => u128::of([a, b][control / 2 % 2], control),
            })
        },
        "palignr" => |machine, op| {
            from_two(machine, op, |a, b, index| {
                let from = index % 16 + selector(op);
                [b, a].get(from / 16).map_or(0, |source| source[index & 16 | (from % 16)])
            })
        },
        "movddup" => |machine, op| from_one(machine, op, |a, index| u64::of(a, index & !1)),
        "movsldup" => |machine, op| from_one(machine, op, |a, index| u32::of(a, index & !1)),
        "movshdup" => |machine, op| from_one(machine, op, |a, index| u32::of(a, index | 1)),
        "punpcklbw" => interleave::<u8, false>,
        "punpckhbw" => interleave::<u8, true>,
        "punpcklwd" => interleave::<u16, false>,
        "punpckhwd" => interleave::<u16, true>,
        "punpckldq" | "unpcklps" => interleave::<u32, false>,
        "punpckhdq" | "unpckhps" => interleave::<u32, true>,
        "punpcklqdq" | "unpcklpd" => interleave::<u64, false>,
        "punpckhqdq" | "unpckhpd" => interleave::<u64, true>,
        _ => return None,
    })
}

fn choice(name: &str) -> Option<Handler> {
    Some(match name {
        "pblendw" => blend::<u16>,
        "pblendd" | "blendps" => blend::<u32>,
        "blendpd" => blend::<u64>,
        "pblendvb" => blend_by_sign::<i8>,
        "blendvps" => blend_by_sign::<i32>,
        "blendvpd" => blend_by_sign::<i64>,
        _ => return None,
    })
}

fn resizing(name: &str) -> Option<Handler> {
    Some(match name {
        "pmovzxbw" => widen::<u8, u16>,
        "pmovzxbd" => widen::<u8, u32>,
        "pmovzxbq" => widen::<u8, u64>,
        "pmovzxwd" => widen::<u16, u32>,
        "pmovzxwq" => widen::<u16, u64>,
        "pmovzxdq" => widen::<u32, u64>,
        "pmovsxbw" => widen::<i8, i16>,
        "pmovsxbd" => widen::<i8, i32>,
        "pmovsxbq" => widen::<i8, i64>,
        "pmovsxwd" => widen::<i16, i32>,
        "pmovsxwq" => widen::<i16, i64>,
        "pmovsxdq" => widen::<i32, i64>,
        "packsswb" => |machine, op| pack(machine, op, |a: i16| a.clamp(-0x80, 0x7f) as i8),
        "packuswb" => |machine, op| pack(machine, op, |a: i16| a.clamp(0, 0xff) as u8),
        "packssdw" => |machine, op| pack(machine, op, |a: i32| a.clamp(-0x8000, 0x7fff) as i16),
        "packusdw" => |machine, op| pack(machine, op, |a: i32| a.clamp(0, 0xffff) as u16),
        _ => return None,
    })
}

/// Shuffles the four words from `first` in each half.
fn shuffle_words(machine: &mut Machine<'_>, op: &Op, first: usize) -> Outcome {
    from_one(machine, op, |a, index| {
        u16::of(a, if index & 4 == first { index & !3 | pick(op, index) } else { index })
    })
}

fn interleave<T: Lane, const HIGH: bool>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let first = if HIGH { per_half::<T>() / 2 } else { 0 };
    from_two(machine, op, |a, b, index| {
        let within = index % per_half::<T>();
        T::of([a, b][index % 2], index - within + first + within / 2)
    })
}

fn blend<T: Lane>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    from_two(machine, op, |a, b, index| T::of([a, b][selector(op) >> (index % 8) & 1], index))
}

fn blend_by_sign<T: Lane + Into<i64>>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    let signs = if op.vex { machine.vector(op, 3)? } else { machine.state.vectors[0] };
    from_two(machine, op, |a, b, index| {
        T::of(if T::of(&signs, index).into() < 0 { b } else { a }, index)
    })
}

fn widen<Narrow: Lane + Into<Wide>, Wide: Lane>(machine: &mut Machine<'_>, op: &Op) -> Outcome {
    from_one::<Wide>(machine, op, |a, index| Narrow::of(a, index).into())
}

fn pack<Wide: Lane, Narrow: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    narrow: impl Fn(Wide) -> Narrow,
) -> Outcome {
    let count = per_half::<Wide>();
    from_two(machine, op, |a, b, index| {
        narrow(Wide::of([a, b][index / count % 2], index / (2 * count) * count + index % count))
    })
}
