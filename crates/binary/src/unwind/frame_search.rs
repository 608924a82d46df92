//! Finding an x86 frame whose frame pointer is not known, as for a thread that is seen in `/proc`.
//!
//! The function's prologue says how far above the stack pointer its frame record is at least. A
//! stack is full of stale return addresses, so one that lies elsewhere needs evidence.

use super::state::State;
use super::{Code, Place};
use crate::disassembly::{Flow, FrameEffect, Instructions};
use crate::{Binary, ElfAddress, Position};

/// The most of a function that is decoded.
pub(super) const LONGEST_CODE: u64 = 64 << 10;
/// Pushed arguments move the stack pointer by less than this.
const NEAR: u64 = 128;

/// What a function's code, up to some instruction, says of its frame.
#[derive(Clone, Copy)]
pub(super) struct Shape {
    start: Position,
    /// The bytes that the prologue reserves below the frame pointer.
    size: u64,
    /// False if the frame may be much larger.
    pub is_fixed: bool,
}

impl Shape {
    pub fn of(Code { binary, position, .. }: Code<'_>) -> Option<Self> {
        let start = binary.function_bounds(position)?.start;
        let length = position.0.checked_sub(start.0)?;
        let bytes = binary.bytes_at(start, length.min(LONGEST_CODE) as usize)?;
        let (mut size, mut in_prologue, mut is_fixed) = (None::<u64>, true, length <= LONGEST_CODE);
        for instruction in Instructions::of_x86(binary.machine()?, bytes, 0)? {
            match (instruction.frame_effect(), &mut size) {
                (Some(FrameEffect::SetsFramePointer), None) => size = Some(0),
                (Some(FrameEffect::Reserves(more)), Some(size)) if in_prologue => {
                    *size = size.saturating_add(more);
                }
                (Some(FrameEffect::Reserves(more)), Some(_)) => is_fixed &= more < NEAR,
                (Some(FrameEffect::ReservesAnyAmount), Some(_)) => is_fixed = false,
                _ => {}
            }
            // A large frame is reserved in a loop that touches each page.
            let loops = instruction.target.is_some_and(|it| it < instruction.address);
            is_fixed &= !(in_prologue && size.is_some() && instruction.flow != Flow::Call && loops);
            in_prologue &= size.is_none() || instruction.flow == Flow::Plain;
        }
        Some(Self { start, size: size.unwrap_or(0), is_fixed: is_fixed && size.is_some() })
    }

    /// The value of the frame pointer in the frame that `state` is at.
    pub fn find_record<'a>(
        self,
        code: Code<'_>,
        state: &State<'_>,
        locate: &mut impl FnMut(u64) -> Place<'a>,
    ) -> Option<u64> {
        let word = u64::from(state.abi.word);
        let lowest = state.get(state.abi.stack_pointer).ok()?.checked_add(self.size)?;
        let mut records = (0..)
            .step_by(word as usize)
            .map_while(|distance| {
                let record = lowest.checked_add(distance)?;
                let returns_to = state.read(record.checked_add(word)?).ok()?;
                let is_expected = self.is_fixed && distance == 0;
                let is_record = match locate(returns_to.wrapping_sub(1)) {
                    Place::Code(_) | Place::Generated | Place::Described(..) if is_expected => true,
                    Place::Code(caller) => {
                        call_ending_at(caller).is_some_and(|target| match target {
                            Some(target) => self.is_called(code, caller, target),
                            None => self.is_fixed && distance < NEAR,
                        })
                    }
                    _ => false,
                };
                Some(is_record.then_some(record))
            })
            .flatten();
        // In a frame of any size, the first may be left over from an earlier call of this function.
        records.next().filter(|_| self.is_fixed || records.next().is_none())
    }

    /// Whether `target`, in the caller's binary, is the function, its stub or its hot part.
    fn is_called(self, own: Code<'_>, caller: Code<'_>, target: Position) -> bool {
        fn name(binary: &Binary, at: Position) -> Option<&[u8]> {
            binary.symbol(binary.symbol_at(at)?).raw_name.split(|it| b"@.".contains(it)).next()
        }
        own.id == caller.id && target == self.start
            || name(own.binary, self.start)
                .is_some_and(|it| Some(it) == name(caller.binary, target))
    }
}

/// If a call has its last byte here: its target, unless it is indirect.
pub(super) fn call_ending_at(Code { binary, position, .. }: Code<'_>) -> Option<Option<Position>> {
    let last = binary.address_of(position)?.0;
    [5, 2, 3, 6, 7, 4].into_iter().find_map(|length| {
        let bytes =
            binary.bytes_at(Position(position.0.checked_sub(length - 1)?), length as usize)?;
        let first = Instructions::of_x86(binary.machine()?, bytes, last.wrapping_sub(length - 1))?
            .next()?;
        let is_call = matches!(first.flow, Flow::Call | Flow::IndirectCall) && first.bytes == bytes;
        is_call.then(|| binary.position_of(ElfAddress(first.target?)))
    })
}
