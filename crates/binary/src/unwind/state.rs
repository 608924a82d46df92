//! What is known of a frame's registers, and the ways of getting to its caller's.

use super::Cut;
use super::abi::{Abi, REGISTERS, Register};
use super::rule::Offsets;

/// No signal frame is this large, so a longer step has changed stacks.
const LARGEST_SIGNAL_FRAME: u64 = 64 << 10;
/// A frame pointer further than this from the dump is taken to be some other value.
const LARGEST_GUESSED_FRAME: u64 = 1 << 20;

#[derive(Clone)]
pub(super) struct State<'a> {
    pub abi: &'static Abi,
    values: [u64; REGISTERS],
    known: u64,
    /// [`Abi::preserved`] as a mask.
    preserved: u64,
    /// Registers that were saved beyond the end of the dump.
    out_of_reach: u64,
    dump: &'a [u8],
    dump_start: u64,
    left_dump: bool,
    /// The stack pointer, or a lower bound where that is not known.
    height: u64,
}

impl<'a> State<'a> {
    pub fn new(
        abi: &'static Abi,
        sampled: impl IntoIterator<Item = (u8, u64)>,
        dump: &'a [u8],
    ) -> Self {
        let (mut values, mut known) = ([0; REGISTERS], 0);
        for (bit, value) in sampled {
            if let Some(&register) = abi.sampled.get(usize::from(bit)) {
                values[usize::from(register)] = value;
                known |= 1 << register;
            }
        }
        let dump_start = values[usize::from(abi.stack_pointer)];
        let height = dump_start;
        let preserved = abi.preserved.iter().fold(0, |mask, register| mask | 1 << register);
        Self {
            abi,
            values,
            known,
            preserved,
            out_of_reach: 0,
            dump,
            dump_start,
            left_dump: false,
            height,
        }
    }

    #[inline]
    pub fn get(&self, register: Register) -> Result<u64, Cut> {
        if self.known & 1 << register != 0 {
            Ok(self.values[usize::from(register)])
        } else if self.out_of_reach & 1 << register != 0 {
            Err(self.beyond_dump())
        } else {
            Err(Cut::MissingRegister)
        }
    }

    #[inline]
    pub fn set(&mut self, register: Register, value: Result<u64, Cut>) {
        let bit = 1 << register;
        self.known &= !bit;
        self.out_of_reach &= !bit;
        match value {
            Ok(value) => {
                (self.values[usize::from(register)], self.known) = (value, self.known | bit)
            }
            Err(Cut::DumpTooShort | Cut::OtherStack) => self.out_of_reach |= bit,
            Err(_) => {}
        }
    }

    #[inline]
    pub fn read(&self, address: u64) -> Result<u64, Cut> {
        // With a constant size, this is a load and not a call.
        if self.abi.word == 8 { self.read_sized(address, 8) } else { self.read_sized(address, 4) }
    }

    /// `size` is at most 8.
    #[inline(always)]
    pub fn read_sized(&self, address: u64, size: usize) -> Result<u64, Cut> {
        let Some(offset) = address.checked_sub(self.dump_start) else {
            return Err(if self.left_dump { Cut::OtherStack } else { Cut::BadRule });
        };
        let bytes = usize::try_from(offset).ok().and_then(|at| self.dump.get(at..)?.get(..size));
        let mut word = [0; 8];
        word[..size].copy_from_slice(bytes.ok_or(self.beyond_dump())?);
        Ok(u64::from_le_bytes(word))
    }

    fn beyond_dump(&self) -> Cut {
        if self.left_dump { Cut::OtherStack } else { Cut::DumpTooShort }
    }

    /// The caller's value of a register that was saved at `address`.
    ///
    /// Compilers leave such a rule in force after an epilogue has popped the register. The slot
    /// is then below the stack pointer, where no dump reaches, but the register itself is right.
    #[inline]
    pub fn saved(&self, register: Register, address: u64) -> Result<u64, Cut> {
        let was_popped = address < self.dump_start && self.height == self.dump_start;
        if was_popped { self.get(register) } else { self.read(address) }
    }

    /// Forgets what a call does not preserve.
    pub fn forget_scratch_registers(&mut self) {
        self.known &= self.preserved;
        self.out_of_reach &= self.preserved;
    }

    /// Moves to the caller's stack pointer. Only a function that has made no call can have an
    /// empty frame; otherwise the stack must rise, which also ends every loop.
    pub fn rise_to(&mut self, stack_pointer: u64, may_be_empty: bool) -> Result<(), Cut> {
        if stack_pointer < self.height || (stack_pointer == self.height && !may_be_empty) {
            return Err(if self.left_dump { Cut::OtherStack } else { Cut::BadRule });
        }
        self.height = stack_pointer;
        self.set(self.abi.stack_pointer, Ok(stack_pointer));
        Ok(())
    }

    /// Moves to the stack pointer of interrupted code, which may be anywhere.
    pub fn jump_to(&mut self, stack_pointer: u64) {
        self.left_dump |= stack_pointer.wrapping_sub(self.height) > LARGEST_SIGNAL_FRAME;
        self.height = stack_pointer;
        self.set(self.abi.stack_pointer, Ok(stack_pointer));
    }

    /// Each `leave_*` turns this into the caller's state and gives the address to go on at.
    pub fn leave_by_offsets(&mut self, rule: &Offsets, is_exact: bool) -> Result<u64, Cut> {
        let frame_address = self.frame_address(rule)?;
        let slot = |offset: i16| frame_address.wrapping_add_signed(offset.into());
        let return_address = match (rule.return_address, self.abi.link_register) {
            (Some(offset), Some(link)) => self.saved(link, slot(offset.get()))?,
            (Some(offset), None) => self.read(slot(offset.get()))?,
            (None, Some(link)) if is_exact => self.get(link)?,
            (None, _) => return Err(Cut::BadRule),
        };
        for (&register, offset) in self.abi.preserved.iter().zip(rule.saved) {
            if let Some(offset) = offset {
                self.set(register, self.saved(register, slot(offset.get())));
            }
        }
        self.forget_scratch_registers();
        self.rise_to(frame_address, is_exact)?;
        Ok(return_address)
    }

    fn frame_address(&self, rule: &Offsets) -> Result<u64, Cut> {
        match (self.get(rule.base), rule.saved[0]) {
            (Ok(base), _) => Ok(base.wrapping_add_signed(rule.size.into())),
            // The callee was left by its frame pointer, which on arm64 does not tell the stack
            // pointer. This frame's own points at the slot where it saved its caller's.
            (Err(_), Some(slot)) if rule.base == self.abi.stack_pointer => {
                Ok(self.get(self.abi.frame_pointer)?.wrapping_add_signed(-i64::from(slot.get())))
            }
            (Err(cut), _) => Err(cut),
        }
    }

    pub fn leave_signal_trampoline(&mut self) -> Result<u64, Cut> {
        /// Two pointers, the `siginfo_t` and the head of the `ucontext_t` of a 32-bit process.
        const INFORMATION: u64 = 8 + 128 + 20;
        let (top, word) = (self.get(self.abi.stack_pointer)?, u64::from(self.abi.word));
        // There, only a handler that asked for them has them, and then its second argument shows it.
        let has_information = word == 4 && self.read(top.wrapping_add(4))? == top.wrapping_add(12);
        let offset = self.abi.signal_context_offset + if has_information { INFORMATION } else { 0 };
        let context = top.wrapping_add(offset);
        for (index, &register) in (0..).zip(self.abi.signal_context) {
            self.set(register, self.read(context.wrapping_add(word * index)));
        }
        self.jump_to(self.get(self.abi.stack_pointer)?);
        self.get(self.abi.instruction_pointer)
    }

    /// How many frame records lie before `record` on the way from the sampled frame pointer, `first`.
    /// `None` unless the dump shows that the way leads there.
    pub fn records_before(&self, first: u64, record: u64) -> Option<usize> {
        let next = |&at: &u64| self.read(at).ok().filter(|&outer| outer > at || outer == record);
        std::iter::successors(Some(first), next).position(|at| at == record)
    }

    /// The frame pointer, if it can be the address of a frame record.
    pub fn frame_record(&self) -> Result<u64, Cut> {
        let record = self.get(self.abi.frame_pointer)?;
        let (distance, word) = (record.checked_sub(self.height), self.abi.word.into());
        if !record.is_multiple_of(word) || distance.is_none_or(|it| it > LARGEST_GUESSED_FRAME) {
            return Err(Cut::NoUnwindInfo);
        }
        Ok(record)
    }

    pub fn leave_by_frame_pointer(&mut self) -> Result<u64, Cut> {
        let (record, word) = (self.frame_record()?, u64::from(self.abi.word));
        let (frame_pointer, return_address) =
            (self.read(record)?, self.read(record.wrapping_add(word))?);
        (self.known, self.out_of_reach) = (0, 0);
        self.set(self.abi.frame_pointer, Ok(frame_pointer));
        self.rise_to(record.wrapping_add(2 * word), false)?;
        if self.abi.link_register.is_some() {
            self.set(self.abi.stack_pointer, Err(Cut::MissingRegister));
        }
        Ok(return_address)
    }
}
