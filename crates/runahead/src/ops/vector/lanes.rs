//! Vector operands, and their lanes.

use crate::End;
use crate::machine::{Machine, Outcome};
use crate::op::Op;
use crate::slot;
use crate::state::Vector;

pub trait Lane: Copy {
    /// Indexes wrap around at the end of a YMM register.
    fn of(vector: &Vector, index: usize) -> Self;
    fn put(self, vector: &mut Vector, index: usize);
}

macro_rules! lanes {
    ($($lane:ty)+) => {$(
        impl Lane for $lane {
            #[inline(always)]
            fn of(vector: &Vector, index: usize) -> Self {
                Self::from_le_bytes(vector.as_chunks().0[index % (32 / size_of::<Self>())])
            }

            #[inline(always)]
            fn put(self, vector: &mut Vector, index: usize) {
                vector.as_chunks_mut().0[index % (32 / size_of::<Self>())] = self.to_le_bytes();
            }
        }
    )+};
}

lanes!(u8 i8 u16 i16 u32 i32 u64 i64 u128 f32 f64);

/// How many lanes each 128-bit half has.
pub const fn per_half<T>() -> usize {
    16 / size_of::<T>()
}

#[inline(always)]
pub fn build<T: Lane>(mut lane: impl FnMut(usize) -> T) -> Vector {
    let mut vector = [0; 32];
    for index in 0..2 * per_half::<T>() {
        lane(index).put(&mut vector, index);
    }
    vector
}

/// Copies with a constant length where that is common.
#[inline(always)]
fn copy(to: &mut Vector, from: &Vector, size: u8) {
    match size {
        8 => to[..8].copy_from_slice(&from[..8]),
        4 => to[..4].copy_from_slice(&from[..4]),
        16 => to[..16].copy_from_slice(&from[..16]),
        32 => *to = *from,
        _ => to[..size.into()].copy_from_slice(&from[..size.into()]),
    }
}

impl Machine<'_> {
    #[inline(always)]
    pub fn require_alignment(&mut self, op: &Op) -> Outcome {
        let misaligned = op.operands.contains(&slot::MEMORY)
            && self.address(op) & (u64::from(op.source_size) - 1) != 0;
        if misaligned { Err(self.end(End::Fault)) } else { Ok(()) }
    }

    /// A whole register, or memory followed by zeros. Without VEX, 16 bytes must be aligned.
    #[inline(always)]
    pub fn vector(&mut self, op: &Op, operand: usize) -> Outcome<Vector> {
        if op.operands[operand] == slot::MEMORY && !op.vex && op.source_size == 16 {
            self.require_alignment(op)?;
        }
        self.unaligned_vector(op, operand)
    }

    #[inline(always)]
    pub fn unaligned_vector(&mut self, op: &Op, operand: usize) -> Outcome<Vector> {
        match op.operands[operand] {
            slot::MEMORY => {
                let mut vector = [0; 32];
                self.load_vector(op, &mut vector).map(|()| vector)
            }
            register => Ok(self.state.vectors[usize::from(register % 32)]),
        }
    }

    fn load_vector(&mut self, op: &Op, into: &mut Vector) -> Outcome {
        let address = self.address(op);
        self.note_access(address, op.source_size.into(), false);
        let Some(bytes) = self.memory.cached(address, false) else {
            return self.read(address, &mut into[..op.source_size.into()]);
        };
        copy(into, bytes, op.source_size);
        Ok(())
    }

    /// The two inputs, of which the first is also the destination unless there is a VEX prefix.
    #[inline(always)]
    pub fn inputs(&mut self, op: &Op) -> Outcome<(Vector, Vector)> {
        let first = usize::from(op.vex);
        Ok((self.state.vectors[usize::from(op.operands[first] % 32)], self.vector(op, first + 1)?))
    }

    /// Writes the first operand. An XMM register's upper half is kept without VEX, and cleared with.
    #[inline(always)]
    pub fn set_vector(&mut self, op: &Op, value: Vector) -> Outcome {
        if op.operands[0] == slot::MEMORY {
            return self.store_vector(op, &value);
        }
        let register = &mut self.state.vectors[usize::from(op.operands[0] % 32)];
        register[..16].copy_from_slice(&value[..16]);
        if op.vex {
            (if op.size == 32 { u128::of(&value, 1) } else { 0 }).put(register, 1);
            self.state.extension.cleared |= 1 << (op.operands[0] % 32);
        }
        Ok(())
    }

    fn store_vector(&mut self, op: &Op, value: &Vector) -> Outcome {
        let address = self.address(op);
        self.note_access(address, op.size.into(), true);
        let Some(bytes) = self.memory.cached(address, true) else {
            return self.write(address, &value[..op.size.into()]);
        };
        copy(bytes, value, op.size);
        Ok(())
    }
}

/// Sets each lane from its index and the second operand.
#[inline(always)]
pub fn from_one<T: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    lane: impl Fn(&Vector, usize) -> T,
) -> Outcome {
    let source = machine.vector(op, 1)?;
    machine.set_vector(op, build(|index| lane(&source, index)))
}

/// Sets each lane from its index and the two inputs.
#[inline(always)]
pub fn from_two<T: Lane>(
    machine: &mut Machine<'_>,
    op: &Op,
    lane: impl Fn(&Vector, &Vector, usize) -> T,
) -> Outcome {
    let (a, b) = machine.inputs(op)?;
    machine.set_vector(op, build(|index| lane(&a, &b, index)))
}

/// For results whose every half takes its first lanes from pairs of `a`, and the rest from `b`.
#[inline(always)]
pub fn neighbours<T: Lane>(a: &Vector, b: &Vector, index: usize) -> (T, T) {
    let (count, within) = (per_half::<T>(), index % per_half::<T>());
    let (source, first) =
        (if within < count / 2 { a } else { b }, index - within + 2 * within % count);
    (T::of(source, first), T::of(source, first + 1))
}

/// The immediate, as the unsigned byte that it is in every vector instruction.
pub fn selector(op: &Op) -> usize {
    usize::from(op.immediate as u8)
}
