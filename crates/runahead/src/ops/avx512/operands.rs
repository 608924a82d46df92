//! Operands of up to 64 bytes, and writing under a mask.

use std::ops::Range;

use iced_x86::Register;

use super::Avx512;
use crate::extension::{MASKS, Zmm};
use crate::machine::{Machine, Outcome, truncate};
use crate::slot;

/// Indexes wrap around at the end of the register.
#[inline]
pub fn lane(vector: &Zmm, size: u8, index: usize) -> u64 {
    let offset = index * usize::from(size);
    truncate(vector[offset / 8 % 8] >> (offset % 8 * 8), size)
}

/// `count` lanes, and then zeros.
#[inline]
pub fn build(size: u8, count: u8, lane: impl Fn(usize) -> u64) -> Zmm {
    let mut vector = [0; 8];
    for index in 0..count.into() {
        let offset = index * usize::from(size);
        vector[offset / 8 % 8] |= truncate(lane(index), size) << (offset % 8 * 8);
    }
    vector
}

pub fn from_bytes(bytes: &[u8]) -> Zmm {
    let words = bytes.as_chunks().0;
    std::array::from_fn(|index| words.get(index).copied().map_or(0, u64::from_le_bytes))
}

pub fn to_bytes(vector: &Zmm) -> [u8; 64] {
    let mut bytes = [0; 64];
    bytes.copy_from_slice(vector.map(u64::to_le_bytes).as_flattened());
    bytes
}

fn place(register: Register) -> usize {
    register.number() + if register.is_k() { MASKS } else { 0 }
}

impl Avx512 {
    pub(super) fn is_memory(&self, operand: usize) -> bool {
        self.op.operands[operand] == slot::MEMORY
    }

    /// A broadcast counts as the vector that it fills.
    pub(super) fn size(&self, operand: usize) -> u8 {
        match self.registers[operand] {
            _ if self.is_memory(operand) && self.broadcast => self.width,
            _ if self.is_memory(operand) => self.op.source_size,
            register => register.size() as u8,
        }
    }

    pub(super) fn immediate(&self) -> usize {
        usize::from(self.op.immediate as u8)
    }
}

impl Machine<'_> {
    pub(super) fn whole(&self, register: Register) -> Zmm {
        let mut vector = self.state.extension.registers[place(register)];
        if let number @ 0..16 = place(register) {
            vector[..4].copy_from_slice(&from_bytes(&self.state.vectors[number])[..4]);
        }
        vector
    }

    /// A bit for each lane that is to be written.
    pub(super) fn active(&self, op: &Avx512) -> u64 {
        let all = !u64::MAX.unbounded_shl(op.lanes.into());
        if op.mask == Register::None { all } else { all & self.whole(op.mask)[0] }
    }

    /// The bytes from the first to the last of those lanes.
    fn span(&self, op: &Avx512) -> Range<usize> {
        let (active, lane) = (self.active(op), usize::from(op.lane));
        let end = (u64::BITS - active.leading_zeros()) as usize * lane;
        end.min(active.trailing_zeros() as usize * lane)..end
    }

    /// An operand of any kind, in the first of the bytes.
    pub(super) fn input(&mut self, op: &Avx512, operand: usize) -> Outcome<Zmm> {
        let register = op.registers[operand];
        if register.is_gpr() {
            return Ok([self.slot(op.op.operands[operand]), 0, 0, 0, 0, 0, 0, 0]);
        } else if !op.is_memory(operand) {
            return Ok(if register == Register::None { [0; 8] } else { self.whole(register) });
        }
        let (size, mut bytes) = (op.op.source_size, [0; 64]);
        let span = if op.skips_idle_lanes { self.span(op) } else { 0..size.into() };
        let address = self.address(&op.op).wrapping_add(span.start as u64);
        self.read(address, &mut bytes[span.clone()])?;
        if op.mask == Register::None || self.active(op) != 0 {
            self.note_access(address, span.len(), false);
        }
        let vector = from_bytes(&bytes);
        Ok(if op.broadcast { build(size, op.width / size, |_| vector[0]) } else { vector })
    }

    /// Writes the first operand, under the mask.
    pub(super) fn output(&mut self, op: &Avx512, mut value: Zmm) -> Outcome {
        let register = op.registers[0];
        if op.is_memory(0) {
            return self.store_lanes(op, &value);
        } else if register.is_gpr() {
            self.set_register(op.op.operands[0], 8, value[0]);
        } else {
            if op.mask != Register::None && !register.is_k() {
                let active = self.active(op);
                let idle = build(op.lane, op.lanes, |index| (active >> index & 1).wrapping_sub(1));
                let old = if op.zeroing { [0; 8] } else { self.whole(register) };
                value =
                    std::array::from_fn(|word| value[word] & !idle[word] | old[word] & idle[word]);
            }
            self.set_whole(register, value);
        }
        Ok(())
    }

    pub(super) fn set_whole(&mut self, register: Register, mut value: Zmm) {
        value[register.size() / 8..].fill(0);
        self.state.extension.registers[place(register)] = value;
        if let number @ 0..16 = place(register) {
            self.state.vectors[number].copy_from_slice(&to_bytes(&value)[..32]);
        }
    }

    fn store_lanes(&mut self, op: &Avx512, value: &Zmm) -> Outcome {
        let (address, bytes) = (self.address(&op.op), to_bytes(value));
        if op.mask == Register::None {
            self.note_access(address, op.op.size.into(), true);
            return self.write(address, &bytes[..op.op.size.into()]);
        }
        let (active, lane, span) = (self.active(op), usize::from(op.lane), self.span(op));
        if active != 0 {
            self.note_access(address.wrapping_add(span.start as u64), span.len(), true);
        }
        crate::parts::each(active).try_for_each(|index| {
            self.write(address.wrapping_add((index * lane) as u64), &bytes[index * lane..][..lane])
        })
    }
}
