//! The call stack at each point of a burst: the tick's, and then what the burst's branches make of it.

use skidless_binary::unwind::{Cut, Frame};
use skidless_runahead::{BranchKind, Taken};

/// A jump that moves the stack pointer by more has gone to another stack.
const LARGEST_FRAMES: u64 = 1 << 20;

#[derive(Clone, Copy)]
struct Caller {
    frame: Frame,
    /// Where its address lies on the stack.
    slot: u64,
}

#[derive(Clone)]
pub(super) struct CallStack<'a> {
    /// The outermost first.
    callers: Vec<Caller>,
    pub cut: Option<Cut>,
    stack_pointer: u64,
    branches: &'a [Taken],
    /// Of `branches`, those that have been followed.
    done: usize,
}

impl<'a> CallStack<'a> {
    /// `frames` were unwound from `dump`, which begins at `stack_pointer`.
    pub fn new(
        (frames, cut): (Vec<Frame>, Option<Cut>),
        (stack_pointer, dump): (u64, &[u8]),
        branches: &'a [Taken],
    ) -> Self {
        let mut words = (stack_pointer..).step_by(8).zip(dump.as_chunks().0);
        let mut callers = Vec::from_iter(frames.into_iter().skip(1).map(|frame| {
            let slot = words.find(|(_, word)| u64::from_le_bytes(**word) == frame.address);
            Caller { frame, slot: slot.map_or(u64::MAX, |(slot, _)| slot) }
        }));
        callers.reverse();
        Self { callers, cut, stack_pointer, branches, done: 0 }
    }

    /// The frames at `address` after this many branches, innermost first. The number must not fall.
    pub fn frames(&mut self, branches: usize, address: u64) -> Vec<Frame> {
        for taken in &self.branches[self.done..branches] {
            self.follow(taken);
        }
        self.done = branches;
        let callers = self.callers.iter().rev().map(|caller| caller.frame);
        [Frame { address, is_return: false }].into_iter().chain(callers).collect()
    }

    fn follow(&mut self, taken: &Taken) {
        let before = std::mem::replace(&mut self.stack_pointer, taken.stack_pointer);
        match taken.kind {
            _ if taken.is_call() => {
                let frame = Frame { address: taken.next(), is_return: true };
                self.callers.push(Caller { frame, slot: taken.stack_pointer });
            }
            BranchKind::Return => {
                match self.callers.iter().rposition(|it| it.frame.address == taken.to) {
                    Some(place) => self.callers.truncate(place),
                    None => self.lose_track(),
                }
            }
            BranchKind::IndirectJump if before.abs_diff(taken.stack_pointer) > LARGEST_FRAMES => {
                self.lose_track()
            }
            // `longjmp` and exceptions leave frames without returning.
            BranchKind::IndirectJump => {
                while self.callers.pop_if(|it| it.slot < taken.stack_pointer).is_some() {}
            }
            _ => {}
        }
    }

    fn lose_track(&mut self) {
        self.callers.clear();
        self.cut.get_or_insert(Cut::OtherStack);
    }
}
