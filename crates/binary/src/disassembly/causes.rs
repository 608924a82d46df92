//! The instruction that an imprecise sample is due to.
//!
//! An interrupt waits for the oldest instruction to retire, so it names the one after it. After a
//! mispredicted branch, it names the first instruction of the successor or, on some processors, the
//! second.

use super::{Flow, Instruction, Stall};

/// For each instruction of a function that has a cause, its address and that of the cause.
pub(crate) struct Causes(Vec<(u64, u64)>);

struct Function<'a> {
    instructions: &'a [Instruction<'a>],
    /// The target and the source of each jump, in order.
    jumps: Vec<(usize, usize)>,
}

impl Causes {
    pub fn of(instructions: &[Instruction<'_>]) -> Self {
        let index_of = |address| instructions.binary_search_by_key(&address, |it| it.address).ok();
        let jumps = instructions.iter().zip(0..).filter_map(|(it, source)| {
            let is_jump = matches!(it.flow, Flow::Jump | Flow::ConditionalJump);
            Some((index_of(it.target.filter(|_| is_jump)?)?, source))
        });
        let mut function = Function { instructions, jumps: jumps.collect() };
        function.jumps.sort_unstable();
        let pair = |(index, it): (usize, &Instruction<'_>)| {
            Some((it.address, instructions[function.cause(index)?].address))
        };
        Self(instructions.iter().enumerate().filter_map(pair).collect())
    }

    pub fn get(&self, sampled: u64) -> Option<u64> {
        Some(self.0[self.0.binary_search_by_key(&sampled, |it| it.0).ok()?].1)
    }
}

/// The value that all of them have.
fn agreed(mut all: impl Iterator<Item = usize>) -> Option<usize> {
    let first = all.next()?;
    all.all(|other| other == first).then_some(first)
}

impl Function<'_> {
    fn sources(&self, target: usize) -> impl Iterator<Item = usize> + Clone {
        let from = &self.jumps[self.jumps.partition_point(|it| it.0 < target)..];
        from.iter().take_while(move |it| it.0 == target).map(|it| it.1)
    }

    fn is_loop_head(&self, index: usize) -> bool {
        self.sources(index).any(|source| source >= index)
    }

    /// What may retire just before this instruction. A loop's head is nearly always reached from the
    /// loop's end. `None` stands for an instruction of another function.
    fn predecessors(&self, index: usize) -> impl Iterator<Item = Option<usize>> + Clone {
        let is_head = self.is_loop_head(index);
        let above = match index.checked_sub(1).map(|it| (it, self.instructions[it].flow)) {
            _ if is_head => None,
            Some((above, Flow::Plain | Flow::ConditionalJump | Flow::SystemCall)) => {
                Some(Some(above))
            }
            None | Some((_, Flow::Call | Flow::IndirectCall)) => Some(None),
            Some(_) => None,
        };
        self.sources(index).filter(move |&it| !is_head || it >= index).map(Some).chain(above)
    }

    /// The conditional jump that is the only way to this instruction, or to the trivial one before it.
    fn branch_before(&self, index: usize, looks_further: bool) -> Option<usize> {
        let branch = |before: Option<usize>| {
            let before = before.filter(|_| !self.is_loop_head(index))?;
            match self.instructions[before] {
                it if it.flow == Flow::ConditionalJump => Some(before),
                it if looks_further && it.stall() == Stall::Nothing => {
                    self.branch_before(before, false)
                }
                _ => None,
            }
        };
        let branches = self.predecessors(index).map(branch);
        branches.clone().all(|it| it.is_some()).then(|| agreed(branches.flatten()))?
    }

    /// A comparison that loads does the waiting of the jump that it is fused with.
    fn fused(&self, index: usize) -> usize {
        let is_jump = self.instructions[index].flow == Flow::ConditionalJump;
        index
            .checked_sub(1)
            .filter(|&it| is_jump && self.instructions[it].loads_for_jump())
            .unwrap_or(index)
    }

    /// `None` where several instructions may be to blame, or only one that cannot stall.
    fn cause(&self, sampled: usize) -> Option<usize> {
        let own = self.instructions[sampled].stall();
        if own == Stall::Repeats {
            return Some(sampled);
        }
        let mut before = self.predecessors(sampled);
        let suspects =
            before.clone().flatten().filter_map(|it| match self.instructions[it].stall() {
                Stall::Nothing => self.branch_before(it, true),
                _ => Some(it),
            });
        match suspects.clone().next() {
            _ if before.any(|it| it.is_none()) => None,
            None => (own == Stall::Long).then_some(sampled),
            Some(_) => agreed(suspects).map(|it| self.fused(it)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Machine;
    use crate::disassembly::Instructions;

    /// For each instruction, the number of its cause.
    fn causes(code: &[&[u8]]) -> Vec<Option<usize>> {
        let code = code.concat();
        let all = Vec::from_iter(Instructions::new(Machine::X86_64, &code, 0).unwrap());
        let causes = Causes::of(&all);
        let number = |address| all.iter().position(|it| it.address == address).unwrap();
        all.iter().map(|it| causes.get(it.address).map(number)).collect()
    }

    const DIVIDE: &[u8] = &[0x48, 0xf7, 0xfe];
    const LOAD: &[u8] = &[0x48, 0x8b, 0x07];
    const ADD: &[u8] = &[0x48, 0x01, 0xc1];
    const RETURN: &[u8] = &[0xc3];

    #[test]
    fn a_load_after_a_division_has_its_own_samples_and_a_trivial_instruction_none() {
        let cqto: &[u8] = &[0x48, 0x99];
        let found = causes(&[ADD, cqto, DIVIDE, LOAD, ADD, RETURN]);
        assert_eq!(found, [None, None, Some(2), Some(2), Some(3), None]);
    }

    #[test]
    fn the_start_of_either_successor_is_due_to_the_branch() {
        let skip_one: &[u8] = &[0x79, 3];
        let found = causes(&[ADD, skip_one, ADD, ADD, ADD, RETURN]);
        assert_eq!(found, [None, None, Some(1), Some(1), Some(1), None]);
    }

    #[test]
    fn where_two_paths_that_can_stall_meet_or_a_call_returns_there_is_no_cause() {
        assert_eq!(causes(&[ADD, &[0x79, 3], LOAD, RETURN])[3], None);
        assert_eq!(causes(&[LOAD, &[0xff, 0xd0], ADD])[2], None);
    }

    #[test]
    fn a_comparison_with_memory_waits_for_its_jump() {
        let (compare, back): (&[u8], &[u8]) = (&[0x48, 0x39, 0x07], &[0x75, 0xf8]);
        assert_eq!(causes(&[ADD, ADD, compare, back, RETURN])[1], Some(2));
    }
}
