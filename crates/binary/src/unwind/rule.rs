//! A row of call frame information, reduced to what is worth keeping.

use std::num::NonZeroI16;

use gimli::{CfaRule, RegisterRule};

use super::abi::{Abi, MOST_PRESERVED, Register, tracked};
use super::{Cut, FrameKind};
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
    /// Its caller is on another stack.
    OtherStack {
        has_frame_record: bool,
    },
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
    /// Whether the frame pointer leads to the caller's frame pointer and the return address.
    pub has_frame_record: bool,
}

impl Offsets {
    /// For a function that, since it was called, has done nothing but push `pushed` bytes.
    pub fn leaf(abi: &Abi, pushed: i32) -> Self {
        let on_stack = abi.link_register.is_none();
        Self {
            base: abi.stack_pointer,
            size: pushed + if on_stack { abi.word.into() } else { 0 },
            return_address: NonZeroI16::new(-i16::from(abi.word)).filter(|_| on_stack),
            saved: [None; MOST_PRESERVED],
            has_frame_record: false,
        }
    }

    /// For a function that has `size` bytes on the stack, and saved the frame pointer this far below
    /// the frame address.
    pub fn saving_frame_pointer(abi: &Abi, size: i32, below: i32) -> Option<Self> {
        let mut rule = Self::leaf(abi, size);
        rule.saved[0] = NonZeroI16::new(i16::try_from(-below).ok()?);
        Some(rule)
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
        // arm64 compilers go on describing the frame from the stack pointer.
        let points_there = abi.link_register.is_some() || base == abi.frame_pointer;
        let distance = saved[0].zip(return_address).map(|it| it.1.get().wrapping_sub(it.0.get()));
        let has_frame_record = points_there && distance == Some(abi.word.into());
        is_usual.then_some(Self { base, size, return_address, saved, has_frame_record })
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

    pub fn frame_kind(&self) -> FrameKind {
        match self {
            Self::Root => FrameKind::Root,
            rule if rule.is_signal() => FrameKind::Signal,
            Self::Offsets(Offsets { has_frame_record: true, .. })
            | Self::OtherStack { has_frame_record: true }
            | Self::Evaluate { uses_frame_pointer: true, .. } => FrameKind::FramePointer,
            Self::Offsets(Offsets { saved: [None, ..], .. }) | Self::OtherStack { .. } => {
                FrameKind::SkipsCaller
            }
            Self::Offsets(_) => FrameKind::NoFramePointer,
            _ => FrameKind::Unknown,
        }
    }

    pub fn is_signal(&self) -> bool {
        matches!(self, Self::SignalTrampoline | Self::Evaluate { is_signal: true, .. })
    }
}
