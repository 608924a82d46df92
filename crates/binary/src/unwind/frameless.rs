//! Leaving x86 code that has neither unwind tables nor a frame record.
//!
//! The frame pointer is then an outer function's, so following it would skip a caller.

use std::num::NonZeroI16;

use super::abi::Abi;
use super::frame_search::{LONGEST_CODE, call_ending_at};
use super::rule::Offsets;
use super::state::State;
use super::{Code, Cut, Place};
use crate::disassembly::{Flow, FrameEffect, Instructions};

const PUSH_FRAME_POINTER: &[u8] = &[0x55];
const RETURN: &[u8] = &[0xc3];

/// What a function has put on the stack before some instruction, without making a frame record.
#[derive(Clone, Copy, Default)]
pub(super) struct Pushes {
    /// Before its first branch.
    in_prologue: i32,
    in_all: i32,
    /// How much it had pushed once it had saved the frame pointer's register.
    with_frame_pointer: Option<i32>,
}

impl Pushes {
    /// `None` unless the function's code shows that it has no frame record here.
    pub fn of(Code { binary, position, .. }: Code<'_>, is_return: bool) -> Option<Self> {
        let start = binary.symbol(binary.symbol_at(position)?).start;
        let length = position.0.checked_sub(start.0).filter(|&it| it <= LONGEST_CODE)?;
        let bytes = binary.bytes_at(start, length as usize + usize::from(is_return))?;
        let instructions = Instructions::of_x86(binary.machine()?, bytes, 0)?;
        let (mut pushes, mut in_prologue) = (Self::default(), true);
        if !is_return && binary.bytes_at(position, 1) == Some(RETURN) {
            return Some(pushes);
        }
        for instruction in instructions {
            match instruction.frame_effect() {
                Some(FrameEffect::Reserves(more)) => {
                    pushes.in_all = pushes.in_all.checked_add(i16::try_from(more).ok()?.into())?;
                }
                Some(FrameEffect::SetsFramePointer | FrameEffect::ReservesAnyAmount) => {
                    return None;
                }
                None => {}
            }
            if instruction.bytes == PUSH_FRAME_POINTER {
                pushes.with_frame_pointer.get_or_insert(pushes.in_all);
            }
            in_prologue &= instruction.flow == Flow::Plain;
            if in_prologue {
                pushes.in_prologue = pushes.in_all;
            }
        }
        Some(pushes)
    }

    /// The rule, if the stack has a return address where these pushes would leave it.
    pub fn rule<'a>(
        self,
        state: &State<'_>,
        locate: &mut impl FnMut(u64) -> Place<'a>,
    ) -> Option<Offsets> {
        let pushed =
            [self.in_prologue, self.in_all].into_iter().find(|&pushed| {
                match caller_above(state, pushed, locate) {
                    Some(Place::Code(caller)) => call_ending_at(caller).is_some(),
                    Some(Place::Generated | Place::Described(..)) => true,
                    _ => false,
                }
            })?;
        let mut rule = Offsets::leaf(state.abi, pushed);
        if let Some(depth) = self.with_frame_pointer.filter(|&it| it <= pushed) {
            rule.saved[0] =
                NonZeroI16::new(i16::try_from(-depth - i32::from(state.abi.word)).ok()?);
        }
        Some(rule)
    }
}

/// What the word that lies `pushed` bytes above the stack pointer would return to.
fn caller_above<'a>(
    state: &State<'_>,
    pushed: i32,
    locate: &mut impl FnMut(u64) -> Place<'a>,
) -> Option<Place<'a>> {
    let slot = state.get(state.abi.stack_pointer).ok()?.checked_add_signed(pushed.into())?;
    Some(locate(state.read(slot).ok()?.checked_sub(1)?))
}

/// For generated code, which cannot be read: whether it is a leaf that compiled code has just called.
///
/// The stack must be aligned as at a function's entry. A runtime that has frames of its own leaves
/// stale return addresses there too, but then the frame pointer leads to more of its code.
pub(super) fn generated_leaf<'a>(
    state: &State<'_>,
    locate: &mut impl FnMut(u64) -> Place<'a>,
) -> Option<Offsets> {
    let Abi { stack_pointer, frame_pointer, word, .. } = *state.abi;
    let has_tables = |Code { binary, position, .. }| binary.function_bounds(position).is_some();
    state.get(stack_pointer).ok().filter(|top| top % 16 == 16 - u64::from(word))?;
    let Place::Code(caller) = caller_above(state, 0, locate)? else { return None };
    let outer = state.get(frame_pointer).and_then(|it| state.read(it.wrapping_add(word.into())));
    let is_in_runtime = match outer.map(|address| locate(address.wrapping_sub(1))) {
        Ok(Place::Generated | Place::Described(..)) => true,
        Ok(Place::Code(code)) => !has_tables(code),
        _ => false,
    };
    (!is_in_runtime && has_tables(caller) && call_ending_at(caller) == Some(None))
        .then(|| Offsets::leaf(state.abi, 0))
}

/// For the 32-bit vDSO, of which a 64-bit recorder has no copy: whether the thread is in the code
/// that makes system calls. That pushes three registers, the frame pointer last.
pub(super) fn system_call_entry<'a>(
    state: &State<'_>,
    locate: &mut impl FnMut(u64) -> Place<'a>,
) -> Option<Offsets> {
    let pushed = [12, 8, 4, 0].into_iter().find(|&pushed| {
        let caller = caller_above(state, pushed, locate);
        matches!(caller, Some(Place::Code(code)) if call_ending_at(code) == Some(None))
    })?;
    match pushed {
        12 => Offsets::saving_frame_pointer(state.abi, 12, 16),
        _ => Some(Offsets::leaf(state.abi, pushed)),
    }
}

/// For the start-up code of a stripped musl, which has no names either: the frame is small, the frame
/// pointer leads nowhere, and the caller `is_root`.
pub(super) fn below_root<'a>(
    state: &State<'_>,
    locate: &mut impl FnMut(u64) -> Place<'a>,
    mut is_root: impl FnMut(Code<'a>) -> bool,
) -> Option<Offsets> {
    const LARGEST_FRAME: i32 = 48;
    (state.frame_record() == Err(Cut::NoUnwindInfo)).then_some(())?;
    let pushed = (0..=LARGEST_FRAME).step_by(state.abi.word.into()).find(|&pushed| {
        let caller = caller_above(state, pushed, locate);
        matches!(caller, Some(Place::Code(code)) if is_root(code) && call_ending_at(code).is_some())
    })?;
    Some(Offsets::leaf(state.abi, pushed))
}
