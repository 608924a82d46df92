//! A function's basic blocks, and the ways between them.

use std::ops::Range;

use super::effect::Effect;
use crate::disassembly::{Flow, Instruction};

pub(super) struct Block {
    /// Numbers of instructions.
    pub instructions: Range<usize>,
    pub predecessors: Vec<usize>,
}

/// In the order of their addresses. Jump tables are not read. Instead, every indirect jump leads to
/// an empty last block, and that leads to each block that nothing else does.
pub(super) fn blocks(instructions: &[Instruction<'_>], effects: &[Effect]) -> Vec<Block> {
    let target = |it: &Instruction<'_>| {
        let address = it.target.filter(|_| it.flow != Flow::Call)?;
        instructions.binary_search_by_key(&address, |it| it.address).ok()
    };
    let goes_on = |it: &Instruction<'_>| {
        !matches!(it.flow, Flow::Jump | Flow::IndirectJump | Flow::Return | Flow::Trap)
    };
    let mut starts = vec![0, instructions.len()];
    for (index, it) in instructions.iter().enumerate() {
        starts.extend(target(it));
        starts.extend((!goes_on(it) || it.flow == Flow::ConditionalJump).then_some(index + 1));
    }
    starts.sort_unstable();
    starts.dedup();
    let block = |instructions| Block { instructions, predecessors: Vec::new() };
    let mut blocks = Vec::from_iter(starts.windows(2).map(|it| block(it[0]..it[1])));
    let dispatch = blocks.len();
    blocks.push(block(instructions.len()..instructions.len()));

    let last = |block: &Block| &instructions[block.instructions.end - 1];
    for number in 0..dispatch {
        let last = last(&blocks[number]);
        let next = target(last).and_then(|it| starts.binary_search(&it).ok());
        if let Some(next) = next.or((last.flow == Flow::IndirectJump).then_some(dispatch)) {
            blocks[next].predecessors.push(number);
        }
    }
    for number in 0..dispatch {
        let block = &mut blocks[number];
        if number > 0 && block.predecessors.is_empty() {
            if effects[block.instructions.clone()].iter().all(|it| it.is_padding) {
                continue;
            }
            block.predecessors.push(dispatch);
        }
        if goes_on(last(block)) && number + 1 < dispatch {
            blocks[number + 1].predecessors.insert(0, number);
        }
    }
    blocks
}

/// The addresses from the target of each backward jump to the jump's end.
pub(super) fn loops(instructions: &[Instruction<'_>]) -> Vec<Range<u64>> {
    let start = instructions.first().map_or(0, |it| it.address);
    let jumps = instructions.iter().filter(|it| it.flow != Flow::Call);
    jumps
        .filter_map(|it| Some(it.target.filter(|to| (start..=it.address).contains(to))?..it.end()))
        .collect()
}
