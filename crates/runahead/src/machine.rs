//! What handlers work on: registers, memory and operands.

use iced_x86::Mnemonic;

use crate::memory::{Memory, has_unknown_base};
use crate::op::Op;
use crate::slot;
use crate::{Access, End, Source, State};

/// A handler gave up. [`Machine::reason`] says why, so that results fit in registers.
pub struct Abandoned(());

pub type Outcome<T = ()> = Result<T, Abandoned>;

#[derive(Clone, Copy)]
pub enum Reason {
    /// The instruction completes with unknown results, by its own fault unless another is named.
    Unknown(Option<Mnemonic>),
    End(End),
}

pub struct Machine<'a> {
    pub state: State,
    pub memory: &'a mut Memory,
    pub source: &'a mut dyn Source,
    /// The current instruction's accesses, if anyone wants them.
    pub accesses: Option<&'a mut Vec<Access>>,
    /// The last instruction was a taken branch.
    pub taken: bool,
    pub reason: Reason,
}

/// The low `size` bytes.
#[inline(always)]
pub fn truncate(value: u64, size: u8) -> u64 {
    value & u64::MAX >> (64 - 8 * size)
}

#[inline(always)]
pub fn sign_extend(value: u64, size: u8) -> i64 {
    (value << (64 - 8 * size)) as i64 >> (64 - 8 * size)
}

impl Machine<'_> {
    #[cold]
    pub fn abandon(&mut self, reason: Reason) -> Abandoned {
        self.reason = reason;
        Abandoned(())
    }

    pub fn end(&mut self, end: End) -> Abandoned {
        self.abandon(Reason::End(end))
    }

    pub fn unknown_result(&mut self) -> Abandoned {
        self.abandon(Reason::Unknown(None))
    }

    #[inline(always)]
    pub fn slot(&self, slot: u8) -> u64 {
        self.state.slots[usize::from(slot % 32)]
    }

    /// Writes a general register as the processor does: four bytes clear the rest, and fewer keep it.
    #[inline(always)]
    pub fn set_register(&mut self, slot: u8, size: u8, value: u64) {
        let register = &mut self.state.slots[usize::from(slot % 32)];
        let kept = if size < 4 { *register & !truncate(u64::MAX, size) } else { 0 };
        *register = kept | truncate(value, size);
    }

    /// The memory operand's address within its segment.
    #[inline(always)]
    pub fn offset(&self, op: &Op) -> u64 {
        let scaled = self.slot(op.index).wrapping_mul(op.scale.into());
        self.slot(op.base).wrapping_add(scaled).wrapping_add(op.displacement)
    }

    #[inline(always)]
    pub fn address(&self, op: &Op) -> u64 {
        self.offset(op).wrapping_add(self.slot(op.segment))
    }

    /// An integer operand of any kind, zero-extended.
    pub fn get(&mut self, op: &Op, operand: usize, size: u8) -> Outcome<u64> {
        Ok(match op.operands[operand] {
            slot::MEMORY => self.load(self.address(op), size)?,
            slot::ZERO => truncate(i64::from(op.immediate) as u64, size),
            high @ slot::AH.. => self.slot(high - slot::AH) >> 8 & 0xff,
            register => truncate(self.slot(register), size),
        })
    }

    pub fn put(&mut self, op: &Op, operand: usize, size: u8, value: u64) -> Outcome {
        match op.operands[operand] {
            slot::MEMORY => self.store(self.address(op), size, value)?,
            high @ slot::AH.. => {
                let register = high - slot::AH;
                self.set_register(register, 2, value << 8 | self.slot(register) & 0xff);
            }
            register => self.set_register(register, size, value),
        }
        Ok(())
    }

    #[inline(always)]
    pub fn note_access(&mut self, address: u64, size: usize, store: bool) {
        if let Some(accesses) = &mut self.accesses {
            note(accesses, address, size, store);
        }
    }

    #[inline]
    pub fn forget_accesses(&mut self) {
        if let Some(accesses) = &mut self.accesses {
            accesses.clear();
        }
    }

    #[inline(always)]
    pub fn load(&mut self, address: u64, size: u8) -> Outcome<u64> {
        self.note_access(address, size.into(), false);
        match self.memory.cached(address, false) {
            Some(bytes) => Ok(truncate(u64::from_le_bytes(*bytes), size)),
            None => self.load_uncached(address, size),
        }
    }

    #[cold]
    fn load_uncached(&mut self, address: u64, size: u8) -> Outcome<u64> {
        let mut bytes = [0; 8];
        self.read(address, &mut bytes[..size.into()])?;
        Ok(u64::from_le_bytes(bytes))
    }

    #[inline(always)]
    pub fn store(&mut self, address: u64, size: u8, value: u64) -> Outcome {
        self.note_access(address, size.into(), true);
        let Some(bytes) = self.memory.cached::<8>(address, true) else {
            return self.write(address, &value.to_le_bytes()[..size.into()]);
        };
        bytes[..size.into()].copy_from_slice(&value.to_le_bytes()[..size.into()]);
        Ok(())
    }

    /// Reads without reporting an access.
    #[inline(never)]
    pub fn read(&mut self, address: u64, into: &mut [u8]) -> Outcome {
        self.reason = match self.memory.read(self.source, address, into) {
            Ok(None) => return Ok(()),
            Ok(culprit) => Reason::Unknown(culprit),
            Err(end) => Reason::End(end),
        };
        Err(Abandoned(()))
    }

    /// Writes without reporting an access.
    #[inline(never)]
    pub fn write(&mut self, address: u64, bytes: &[u8]) -> Outcome {
        self.memory.write(self.source, address, bytes).map_err(|end| self.end(end))
    }
}

#[inline(never)]
fn note(accesses: &mut Vec<Access>, address: u64, size: usize, store: bool) {
    if !has_unknown_base(address) {
        accesses.push(Access { instruction: 0, address, size: size as u32, store, locked: false });
    }
}
