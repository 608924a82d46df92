//! From runs to basic blocks, and how their conditional branches went.

use skidless_binary::disassembly::Flow;

use super::code::{Code, Edge, Place, Transfer};
use super::trace::{Run, Taken, Trace};
use crate::spread::{ByGroup, GROUPS, Share};

/// The length of a direct branch on x86, which no other architecture exceeds.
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
    pub(super) executions_by_group: ByGroup,
    pub(super) fell_through_by_group: ByGroup,
    /// The part of [`Layout::exits`] that leaves this block.
    exits: std::ops::Range<usize>,
    timed: u64,
    cycles: f64,
}

impl Block {
    /// Whether enough bursts ran it for a verdict on its branch.
    pub fn is_seen_often(&self) -> bool {
        self.executions_by_group.groups() >= super::predictions::FEWEST_GROUPS
    }

    /// The mean cycles. Hardware times whole runs, whose blocks share the cycles by their sizes.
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
    /// The taken rate with its interval. Only bursts give one.
    pub rate: Option<Share>,
}

impl Condition {
    pub fn executions(&self) -> u64 {
        self.taken + self.fell_through
    }

    pub fn taken_percent(&self) -> f64 {
        100.0 * self.taken as f64 / self.executions().max(1) as f64
    }
}

/// A taken branch that ended executions of a block. An interrupt is none.
pub(super) struct Exit {
    pub edge: Edge,
    pub transfer: Transfer,
    pub executions: u64,
    pub by_group: ByGroup,
    pub entries: Taken,
}

/// The blocks that ran. Every list is in the order of places.
#[derive(Default)]
pub struct Layout {
    pub blocks: Vec<Block>,
    /// The kind of each of the trace's edges.
    pub(super) transfers: Vec<Transfer>,
    exits: Vec<Exit>,
    conditions: Vec<Condition>,
}

/// Cycles are added up in fixed point, so that what a run adds at its start cancels at its end.
const FRACTION_BITS: u32 = 60;

impl Layout {
    pub fn of(trace: &Trace, code: Code<'_>) -> Self {
        let transfers = trace.edges.iter().map(|(edge, taken)| code.transfer(*edge, taken.kind));
        let mut layout = Self { transfers: transfers.collect(), ..Self::default() };
        let cuts = Cuts::of(trace, &layout.transfers, code);
        for (start, last) in spans(trace) {
            cuts.split(start, last, code, &mut layout.blocks);
        }
        let ended_by_edge = layout.count(trace);
        layout.find_exits(trace, &ended_by_edge);
        layout.count_by_group(trace);
        layout.conditions =
            layout.blocks.iter().filter_map(|it| layout.condition(it, code)).collect();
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
        self.conditions.iter()
    }

    pub(crate) fn condition_at(&self, place: Place) -> Option<&Condition> {
        self.conditions.binary_search_by_key(&place, |it| it.at).ok().map(|it| &self.conditions[it])
    }

    pub(super) fn exits(&self, block: &Block) -> &[Exit] {
        &self.exits[block.exits.clone()]
    }

    /// The indexes of a run's first block, of the first that it executes whole, and of its last.
    fn covered(&self, run: Run) -> Option<[usize; 3]> {
        let (first, last) = self.index_of(run.start()).zip(self.index_of(run.exit.from))?;
        // A run that resumes a block after an interrupt does not execute it anew.
        Some([first, first + usize::from(self.blocks[first].start < run.start()), last])
    }

    /// Counts each block's executions, and gives the number of runs that each edge ended. A run can
    /// cover any number of blocks, so it is noted only at its two ends, and one pass adds up.
    fn count(&mut self, trace: &Trace) -> Vec<u64> {
        let mut size_before = vec![0];
        for (index, block) in self.blocks.iter().enumerate() {
            size_before.push(size_before[index] + i128::from(block.size()));
        }
        // How each sum differs from that of the block before.
        let mut steps = vec![[0i128; 4]; self.blocks.len() + 1];
        let mut ended_by_edge = vec![0; trace.edges.len()];
        for (edges, passes) in &trace.runs {
            let Some([first, first_whole, last]) = self.covered(trace.run(edges)) else { continue };
            let size = size_before[last + 1] - size_before[first];
            let added = [
                (first_whole..last + 1, passes.count.into()),
                (first_whole..last + 1, passes.timed.into()),
                (first..last, passes.count.into()),
                (first..last + 1, (i128::from(passes.cycles) << FRACTION_BITS) / size),
            ];
            for (sum, (blocks, amount)) in added.into_iter().enumerate() {
                steps[blocks.start][sum] += amount;
                steps[blocks.end][sum] -= amount;
            }
            ended_by_edge[edges[1] as usize] += passes.count;
        }
        let mut sums = [0; 4];
        for (block, step) in self.blocks.iter_mut().zip(steps) {
            sums = std::array::from_fn(|sum| sums[sum] + step[sum]);
            let [counts @ .., cycles_per_size] = sums;
            [block.executions, block.timed, block.fell_through] = counts.map(|it| it as u64);
            block.cycles =
                (cycles_per_size as f64 / 2f64.powi(FRACTION_BITS as i32)) * block.size() as f64;
        }
        ended_by_edge
    }

    /// Splits the counts of blocks and exits by the group of bursts. As in [`Self::count`], a run
    /// is noted only at its two ends.
    fn count_by_group(&mut self, trace: &Trace) {
        // The block from which on a group's executions and fall-throughs change, and by how much.
        let mut steps = Vec::new();
        for runs in trace.grouped.runs.chunk_by(|a, b| a.0.0 == b.0.0) {
            let run = trace.run(&runs[0].0.0);
            let Some([first, first_whole, last]) = self.covered(run) else { continue };
            let exit = self.exits.binary_search_by_key(&run.exit, |it| it.edge).ok();
            for &((_, group), count) in runs {
                if let Some(exit) = exit {
                    self.exits[exit].by_group.add(group, count);
                }
                let count = count as i64;
                steps.extend([(first_whole, 0, group, count), (last + 1, 0, group, -count)]);
                steps.extend([(first, 1, group, count), (last, 1, group, -count)]);
            }
        }
        if steps.is_empty() {
            return;
        }
        steps.sort_unstable_by_key(|step| step.0);
        let (mut steps, mut sums) = (steps.into_iter().peekable(), [[0; GROUPS]; 2]);
        for (index, block) in self.blocks.iter_mut().enumerate() {
            while let Some((_, sum, group, change)) = steps.next_if(|step| step.0 == index) {
                sums[sum][usize::from(group)] += change;
            }
            [block.executions_by_group, block.fell_through_by_group] =
                sums.map(|counts| (0..).zip(counts.map(|it| it as u64)).collect());
        }
    }

    /// Edges are sorted by their sources, so those of one block come together.
    fn find_exits(&mut self, trace: &Trace, ended_by_edge: &[u64]) {
        for (index, &(edge, entries)) in trace.edges.iter().enumerate() {
            let (transfer, executions) = (self.transfers[index], ended_by_edge[index]);
            let is_exit = executions > 0 && transfer != Transfer::Exception;
            if is_exit && let Some(block) = self.index_of(edge.from) {
                let by_group = ByGroup::default();
                self.exits.push(Exit { edge, transfer, executions, by_group, entries });
                let own = &mut self.blocks[block].exits;
                *own = self.exits.len() - 1 - own.len()..self.exits.len();
            }
        }
    }

    fn condition(&self, block: &Block, code: Code<'_>) -> Option<Condition> {
        let (at, exits) = (block.start.at(block.last?), self.exits(block));
        let (taken, fell_through) =
            (exits.iter().map(|it| it.executions).sum(), block.fell_through);
        let is_conditional = match code.instruction(at) {
            Some(instruction) => instruction.flow == Flow::ConditionalJump,
            None if taken > 0 && fell_through > 0 => true,
            None => exits.iter().any(|it| it.transfer == Transfer::Conditional),
        };
        let mut entries = Taken::default();
        exits.iter().for_each(|exit| entries += exit.entries);
        (is_conditional && taken + fell_through > 0).then(|| {
            let part: ByGroup = exits.iter().map(|it| &it.by_group).sum();
            let rate = part.share_of(&[&part, &block.fell_through_by_group].into_iter().sum());
            Condition { at, taken, fell_through, entries, rate }
        })
    }
}

/// The stretches that overlapping runs cover, each as its start and its last instruction.
fn spans(trace: &Trace) -> Vec<(Place, u64)> {
    let runs = trace.runs.iter().map(|(edges, _)| trace.run(edges));
    let mut spans = Vec::from_iter(runs.map(|run| (run.start(), run.last())));
    spans.sort_unstable();
    spans.dedup_by(|(start, last), (open, end)| {
        (*start <= open.at(*end)).then(|| *end = (*end).max(*last)).is_some()
    });
    spans
}

/// Where branches were seen to arrive and to leave, sorted.
#[derive(Default)]
struct Cuts {
    targets: Vec<Place>,
    sources: Vec<Place>,
}

/// The position of the first of `places` that is at or after `from`, in the same binary.
fn first_from(places: &[Place], from: Place) -> Option<u64> {
    let found = places.get(places.partition_point(|&it| it < from))?;
    (found.binary == from.binary).then_some(found.position)
}

impl Cuts {
    fn of(trace: &Trace, transfers: &[Transfer], code: Code<'_>) -> Self {
        let mut cuts = Self::default();
        for ((edge, _), &transfer) in trace.edges.iter().zip(transfers) {
            // An interrupt does not end the block of user code that it lands in.
            let counts = |end| transfer != Transfer::Exception || code.is_in_kernel(end);
            cuts.sources.extend(counts(edge.from).then_some(edge.from));
            cuts.targets.extend(counts(edge.to).then_some(edge.to));
        }
        cuts.targets.sort_unstable();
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
        first_from(&self.targets, place.at(place.position.checked_add(1)?))
    }

    fn block(&self, start: Place, limit: u64, code: Code<'_>) -> Block {
        let limit = first_from(&self.sources, start).map_or(limit, |source| source.min(limit));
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
            executions_by_group: ByGroup::default(),
            fell_through_by_group: ByGroup::default(),
            exits: 0..0,
            timed: 0,
            cycles: 0.0,
        }
    }

    /// A guess at where a branch of unknown length ends: at a target close behind it.
    fn after_branch(&self, branch: Place) -> u64 {
        let next_byte = branch.position.saturating_add(1);
        let is_adjacent = |&target: &u64| {
            let next_source = first_from(&self.sources, branch.at(next_byte));
            target - branch.position <= LONGEST_BRANCH && next_source.is_none_or(|it| it >= target)
        };
        self.target_after(branch).filter(is_adjacent).unwrap_or(next_byte)
    }
}
