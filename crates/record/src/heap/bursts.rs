//! The allocations that a burst has run through. The emulator runs the preloaded library like any other
//! code, so its branches show them, although the thread has yet to log them.

use skidless_heap::Ahead;
use skidless_runahead::{BranchKind, Taken};

/// All of the library's code is this near to any of its functions.
const LIBRARY_SIZE: u64 = 24 << 10;

pub(super) struct Course {
    /// The place of each allocation among the branches.
    allocations: Vec<usize>,
    start: Ahead,
}

impl Course {
    /// See [`skidless_heap::protocol::ring::MARKERS`].
    pub fn of(branches: &[Taken], [allocation, timed]: [u64; 2]) -> Self {
        let calls = |target| (0..branches.len()).filter(move |&it| branches[it].to == target);
        let allocations = Vec::from_iter(calls(allocation));
        let is_within = |address: u64| address.abs_diff(allocation) < LIBRARY_SIZE;
        let before = branches.iter().take_while(|it| it.to != allocation);
        let returns = before
            .filter(|it| it.kind == BranchKind::Return && is_within(it.from) && is_within(it.to));
        // How deep in the logging of an allocation the tick came. At two, the call that gives that
        // allocation its time may have been missed.
        let depth = returns.count();
        let until_timed =
            calls(timed).next().map(|place| allocations.partition_point(|&it| it < place));
        let until_timed = until_timed.filter(|&count| count == 0 || depth < 2);
        Self { allocations, start: Ahead { allocations: 0, until_timed, began_within: depth > 0 } }
    }

    pub fn after(&self, branches: usize) -> Ahead {
        Ahead { allocations: self.allocations.partition_point(|&it| it < branches), ..self.start }
    }
}
