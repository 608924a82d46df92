//! A row of call frame information, reduced to what is worth keeping.

use std::num::NonZeroI16;

use gimli::{CfaRule, RegisterRule};

use super::Cut;
use super::abi::{Abi, MOST_PRESERVED, Register, tracked};
use crate::elf::unwind_tables::Row;

/// How to get from a frame at one instruction to its caller.
#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    Offsets(Offsets),
    /// The row says more than [`Offsets`] can, and is looked up and evaluated each time.
    Evaluate {
        is_signal: bool,
        uses_frame_pointer: bool,
    },
    /// The kernel's signal frame is on top of the stack.
    SignalTrampoline,
    /// Just after the system call that starts a thread: a root in the child, a leaf in the parent.
    AfterClone,
    Root,
    NoInformation,
    Cut(Cut),
}

/// The common rule. The frame address, which is the caller's stack pointer, is a register plus a
/// constant, and all that was saved lies at constant offsets from it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Offsets {
    pub base: Register,
    pub size: i32,
    /// `None` if it is in the link register.
    pub return_address: Option<NonZeroI16>,
    /// For each of [`Abi::preserved`]; `None` if it is unchanged.
    pub saved: [Option<NonZeroI16>; MOST_PRESERVED],
}

impl Offsets {
    /// For a function that, since it was called, has done nothing but push `pushed` bytes.
    pub fn leaf(abi: &Abi, pushed: i32) -> Self {
        let on_stack = abi.link_register.is_none();
        Self {
            base: abi.stack_pointer,
            size: pushed + if on_stack { 8 } else { 0 },
            return_address: NonZeroI16::new(-8).filter(|_| on_stack),
            saved: [None; MOST_PRESERVED],
        }
    }

    fn of(abi: &Abi, row: &Row<'_>) -> Option<Self> {
        let &CfaRule::RegisterAndOffset { register, offset } = row.rules.cfa() else { return None };
        let slot = |register| match row.rules.register(register) {
            None | Some(RegisterRule::SameValue) => Some(None),
            Some(RegisterRule::Offset(offset)) => {
                NonZeroI16::new(offset.try_into().ok()?).map(Some)
            }
            _ => None,
        };
        let mut saved = [None; MOST_PRESERVED];
        for (saved, &register) in saved.iter_mut().zip(abi.preserved) {
            *saved = slot(gimli::Register(register.into()))?;
        }
        let return_address = slot(row.return_column)?;
        let in_link_register = tracked(row.return_column) == abi.link_register;
        let stack_pointer = row.rules.register(gimli::Register(abi.stack_pointer.into()));
        // Go spells out that the caller's stack pointer is the frame address.
        let is_usual = matches!(stack_pointer, None | Some(RegisterRule::ValOffset(0)))
            && (return_address.is_some() || in_link_register);
        let (base, size) = (tracked(register)?, offset.try_into().ok()?);
        is_usual.then_some(Self { base, size, return_address, saved })
    }

    /// Whether the frame pointer leads to the caller's frame pointer and the return address.
    pub fn has_frame_record(&self, abi: &Abi) -> bool {
        let (Some(frame_pointer), Some(return_address)) = (self.saved[0], self.return_address)
        else {
            return false;
        };
        // arm64 compilers go on describing the frame from the stack pointer.
        let points_there = abi.link_register.is_some() || self.base == abi.frame_pointer;
        points_there && i32::from(return_address.get()) - i32::from(frame_pointer.get()) == 8
    }
}

impl Rule {
    pub fn of(abi: &Abi, row: &Row<'_>) -> Self {
        if row.rules.register(row.return_column) == Some(RegisterRule::Undefined) {
            return Self::Root;
        }
        Offsets::of(abi, row).filter(|_| !row.is_signal).map(Self::Offsets).unwrap_or_else(|| {
            // A function that realigns its stack finds the saved frame pointer through the new one.
            let frame_pointer = row.rules.register(gimli::Register(abi.frame_pointer.into()));
            let uses_frame_pointer = matches!(frame_pointer, Some(RegisterRule::Expression(_)));
            Self::Evaluate { is_signal: row.is_signal, uses_frame_pointer }
        })
    }

    pub fn is_signal(&self) -> bool {
        matches!(self, Self::SignalTrampoline | Self::Evaluate { is_signal: true, .. })
    }
}
