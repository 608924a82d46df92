//! From runs to basic blocks, and how their conditional branches went.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use skidless_binary::disassembly::Flow;

use super::{Code, Edge, Place, Run, Taken, Trace, Transfer};

/// Of a direct branch on x86, which no other architecture exceeds.
const LONGEST_BRANCH: u64 = 6;

/// Code that was seen to be entered only at its start, and that holds no branch before its end.
#[derive(Clone, Debug)]
pub struct Block {
    /// Without the instructions, a block that was only fallen into starts one byte into the
    /// branch before it.
    pub start: Place,
    /// The position after it.
    pub end: u64,
    /// The position of its last instruction, if that is known.
    pub last: Option<u64>,
    pub instructions: Option<u64>,
    pub executions: u64,
    /// Executions that went on into the next block without a taken branch.
    pub(crate) fell_through: u64,
    /// Executions that ended with each taken branch. Interrupts are not among them.
    pub exits: BTreeMap<Edge, u64>,
    timed: u64,
    cycles: f64,
}

impl Block {
    /// The mean. Hardware times whole runs, whose blocks share the cycles by their sizes.
    pub fn cycles(&self) -> Option<f64> {
        (self.timed > 0).then(|| self.cycles / self.timed as f64)
    }

    fn size(&self) -> u64 {
        self.instructions.unwrap_or(self.end - self.start.position).max(1)
    }
}

/// A conditional branch. Both outcomes are counted from runs, so that neither is favoured.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    pub at: Place,
    pub taken: u64,
    pub(crate) fell_through: u64,
    /// All its entries, also those that end no run.
    pub entries: Taken,
}

impl Condition {
    pub fn executions(&self) -> u64 {
        self.taken + self.fell_through
    }

    pub fn taken_percent(&self) -> f64 {
        100.0 * self.taken as f64 / self.executions().max(1) as f64
    }
}

/// The blocks that ran, in the order of their places.
pub struct Layout {
    pub blocks: Vec<Block>,
    pub(super) transfers: BTreeMap<Edge, Transfer>,
    conditions: BTreeMap<Place, Condition>,
}

impl Layout {
    pub fn of(trace: &Trace, code: Code<'_>) -> Self {
        let transfers = trace.edges.iter().map(|(&it, taken)| (it, code.transfer(it, taken)));
        let mut layout = Self {
            blocks: Vec::new(),
            transfers: transfers.collect(),
            conditions: BTreeMap::new(),
        };
        let cuts = Cuts::of(trace, &layout.transfers, code);
        for (start, last) in spans(trace) {
            cuts.split(start, last, code, &mut layout.blocks);
        }
        layout.count(trace);
        layout.find_conditions(trace, code);
        layout
    }

    /// The index of the block that holds `place`.
    pub(super) fn index_of(&self, place: Place) -> Option<usize> {
        let index = self.blocks.partition_point(|block| block.start <= place).checked_sub(1)?;
        (place < self.blocks[index].start.at(self.blocks[index].end)).then_some(index)
    }

    pub fn block_at(&self, place: Place) -> Option<&Block> {
        self.index_of(place).map(|index| &self.blocks[index])
    }

    pub fn conditions(&self) -> impl Iterator<Item = &Condition> {
        self.conditions.values()
    }

    pub(crate) fn condition_at(&self, place: Place) -> Option<&Condition> {
        self.conditions.get(&place)
    }

    fn covered_by(&self, run: &Run) -> Option<Range<usize>> {
        Some(self.index_of(run.start())?..self.index_of(run.exit.from)? + 1)
    }

    fn count(&mut self, trace: &Trace) {
        for (run, passes) in &trace.runs {
            let Some(covered) = self.covered_by(run) else { continue };
            let blocks = &mut self.blocks[covered];
            let size: u64 = blocks.iter().map(Block::size).sum();
            // The rest of an interrupted block is in the run that resumes it.
            let is_interrupted = self.transfers[&run.exit] == Transfer::Exception;
            let resumes = blocks[0].start < run.start();
            let last = blocks.len() - 1;
            for (index, block) in blocks.iter_mut().enumerate() {
                if index > 0 || !resumes {
                    block.executions += passes.count;
                    block.timed += passes.timed;
                }
                block.cycles += passes.cycles as f64 * block.size() as f64 / size as f64;
                if index < last {
                    block.fell_through += passes.count;
                } else if !is_interrupted {
                    *block.exits.entry(run.exit).or_default() += passes.count;
                }
            }
        }
    }

    fn find_conditions(&mut self, trace: &Trace, code: Code<'_>) {
        for block in &self.blocks {
            let Some(at) = block.last.map(|last| block.start.at(last)) else { continue };
            let taken = block.exits.values().sum();
            let is_conditional = match code.instruction(at) {
                Some(instruction) => instruction.flow == Flow::ConditionalJump,
                None => {
                    let is_typed = |edge| self.transfers[edge] == Transfer::Conditional;
                    block.exits.keys().any(is_typed) || (taken > 0 && block.fell_through > 0)
                }
            };
            if is_conditional && taken + block.fell_through > 0 {
                let mut entries = Taken::default();
                block.exits.keys().for_each(|edge| entries += trace.edges[edge]);
                let fell_through = block.fell_through;
                self.conditions.insert(at, Condition { at, taken, fell_through, entries });
            }
        }
    }
}

/// The stretches that overlapping runs cover, each as its start and its last instruction.
fn spans(trace: &Trace) -> Vec<(Place, u64)> {
    let runs: BTreeSet<_> = trace.runs.keys().map(|run| (run.start(), run.last())).collect();
    let mut spans: Vec<(Place, u64)> = Vec::new();
    for (start, last) in runs {
        match spans.last_mut() {
            Some((open, end)) if start <= open.at(*end) => *end = last.max(*end),
            _ => spans.push((start, last)),
        }
    }
    spans
}

/// Where branches were seen to arrive and to leave.
struct Cuts {
    targets: BTreeSet<Place>,
    sources: BTreeSet<Place>,
}

impl Cuts {
    fn of(trace: &Trace, transfers: &BTreeMap<Edge, Transfer>, code: Code<'_>) -> Self {
        let mut cuts = Self { targets: BTreeSet::new(), sources: BTreeSet::new() };
        for edge in trace.edges.keys() {
            // An interrupt does not end the block of user code that it lands in.
            let counts = |end| transfers[edge] != Transfer::Exception || code.is_in_kernel(end);
            cuts.sources.extend(counts(edge.from).then_some(edge.from));
            cuts.targets.extend(counts(edge.to).then_some(edge.to));
        }
        cuts
    }

    /// Adds the blocks from `start` to the instruction at `last`.
    fn split(&self, mut start: Place, last: u64, code: Code<'_>, blocks: &mut Vec<Block>) {
        while start.position <= last.min(u64::MAX - 1) {
            let block = self.block(start, last, code);
            start.position = block.end;
            blocks.push(block);
        }
    }

    fn target_after(&self, place: Place) -> Option<u64> {
        let next = self.targets.range(place.at(place.position.checked_add(1)?)..).next()?;
        (next.binary == place.binary).then_some(next.position)
    }

    fn block(&self, start: Place, limit: u64, code: Code<'_>) -> Block {
        let source = self.sources.range(start..=start.at(limit)).next();
        let limit = source.map_or(limit, |source| source.position);
        let target = self.target_after(start).filter(|&target| target <= limit);
        let (mut count, mut closing) = (0, None);
        for instruction in code.instructions(start).take_while(|it| it.end() > it.address) {
            (count, closing) = (count + 1, Some(instruction));
            let is_cut =
                instruction.end() > limit || target.is_some_and(|it| instruction.end() >= it);
            if is_cut || instruction.flow == Flow::ConditionalJump {
                break;
            }
        }
        let (end, last) = match (closing, target) {
            (Some(it), _) => (it.end().min(target.unwrap_or(u64::MAX)), Some(it.address)),
            (None, Some(target)) => (target, None),
            (None, None) => (self.after_branch(start.at(limit)), Some(limit)),
        };
        Block {
            start,
            end,
            last,
            instructions: closing.map(|_| count),
            executions: 0,
            fell_through: 0,
            exits: BTreeMap::new(),
            timed: 0,
            cycles: 0.0,
        }
    }

    /// A guess at where a branch of unknown length ends: at a target close behind it.
    fn after_branch(&self, branch: Place) -> u64 {
        let next_byte = branch.position.saturating_add(1);
        let is_adjacent = |&target: &u64| {
            let mut between = self.sources.range(branch.at(next_byte)..branch.at(target));
            target - branch.position <= LONGEST_BRANCH && between.next().is_none()
        };
        self.target_after(branch).filter(is_adjacent).unwrap_or(next_byte)
    }
}
