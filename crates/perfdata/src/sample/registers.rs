//! A sample's registers, numbered by their bit in the event's mask.

use crate::Words;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterAbi {
    Bits32 = 1,
    Bits64 = 2,
}

#[derive(Clone, Copy, Debug)]
pub struct Registers<'a> {
    pub abi: RegisterAbi,
    pub mask: u64,
    values: Words<'a>,
}

impl<'a> Registers<'a> {
    /// `None` if the kernel had no registers to give, as for the user state of a kernel thread.
    pub(super) fn new(part: &'a [u8], mask: u64) -> Option<Self> {
        let (abi, values) = part.split_first_chunk()?;
        let abi = match u64::from_le_bytes(*abi) {
            1 => RegisterAbi::Bits32,
            2 => RegisterAbi::Bits64,
            _ => return None,
        };
        Some(Self { abi, mask, values: Words::new(values) })
    }

    #[inline]
    pub fn get(&self, bit: u8) -> Option<u64> {
        let flag = 1u64.checked_shl(bit.into()).filter(|flag| self.mask & flag != 0)?;
        self.values.get((self.mask & (flag - 1)).count_ones() as usize)
    }

    /// Each register's bit and value.
    pub fn iter(&self) -> impl Iterator<Item = (u8, u64)> + use<'a> {
        let mask = self.mask;
        (0..64).filter(move |bit| mask >> bit & 1 != 0).zip(self.values.iter())
    }
}
