//! AES rounds and carry-less products, with which hash tables such as Go's choose their buckets.

use std::sync::LazyLock;

use super::lanes::{Lane, from_two, selector};
use crate::machine::{Machine, Outcome};
use crate::op::{Handler, Op};
use crate::parts;

pub fn handler(name: &str) -> Option<Handler> {
    Some(match name {
        "aesenc" => |machine, op| round(machine, op, false, [2, 3, 1, 1]),
        "aesenclast" => |machine, op| round(machine, op, false, [1, 0, 0, 0]),
        "aesdec" => |machine, op| round(machine, op, true, [14, 11, 13, 9]),
        "aesdeclast" => |machine, op| round(machine, op, true, [1, 0, 0, 0]),
        "pclmulqdq" => |machine, op| {
            from_two(machine, op, |a, b, half| {
                let (a, b) = (
                    u64::of(a, 2 * half + selector(op) % 2),
                    u64::of(b, 2 * half + selector(op) / 16 % 2),
                );
                parts::each(b).fold(0, |product, bit| product ^ u128::from(a) << bit)
            })
        },
        _ => return None,
    })
}

/// The product in AES's field.
#[inline(always)]
fn times(mut a: u8, mut b: u8) -> u8 {
    let mut product = 0;
    while b != 0 {
        product ^= a * (b & 1);
        a = (a << 1) ^ ((a >> 7) * 0x1b);
        b >>= 1;
    }
    product
}

/// The S-box and its inverse.
static SUBSTITUTIONS: LazyLock<[[u8; 256]; 2]> = LazyLock::new(|| {
    const ONE_THIRD: u8 = 0xf6;
    let (mut tables, mut byte, mut reciprocal) = ([[0x63; 256], [0; 256]], 1, 1_u8);
    // Powers of three visit every byte but zero.
    for _ in 0..255 {
        let substitute = (0..5).fold(0x63, |sum, count| sum ^ reciprocal.rotate_left(count));
        tables[0][usize::from(byte)] = substitute;
        tables[1][usize::from(substitute)] = byte;
        (byte, reciprocal) = (times(byte, 3), times(reciprocal, ONE_THIRD));
    }
    tables
});

/// `mix` is the first row of the matrix that mixes each column.
#[inline(always)]
fn round(machine: &mut Machine<'_>, op: &Op, inverse: bool, mix: [u8; 4]) -> Outcome {
    let (table, stride) = (&SUBSTITUTIONS[usize::from(inverse)], if inverse { 13 } else { 5 });
    from_two(machine, op, |state, key, column| {
        let bytes: [u8; 4] = std::array::from_fn(|row| {
            table[usize::from(state[column / 4 * 16 + (4 * column + stride * row) % 16])]
        });
        let mixed = std::array::from_fn(|row| {
            (0..4).fold(0, |sum, step| sum ^ times(bytes[(row + step) % 4], mix[step]))
        });
        u32::from_le_bytes(mixed) ^ u32::of(key, column)
    })
}
