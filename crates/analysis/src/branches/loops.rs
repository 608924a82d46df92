//! Loops, as the cycles among the blocks that ran.
//!
//! Each strongly connected set of blocks is a loop. Without the edges back to its head, the sets
//! that remain inside it are its inner loops. Unlike a search for backward branches, this is not
//! misled by a block that the compiler moved out of line.

use super::blocks::{Exit, Layout};
use super::code::{Code, Place, Transfer};
use crate::spread::{ByGroup, Share};

/// Each level costs a pass over its blocks, and an interpreter's dispatch can nest without end.
const DEEPEST: usize = 12;

#[derive(Clone, Debug)]
pub struct Loop {
    pub head: Place,
    /// 1 for a loop that is in no other loop of its function.
    pub depth: usize,
    pub blocks: usize,
    /// Executions of the head.
    pub iterations: u64,
    /// Times that the loop was seen to be entered or left, whichever is more.
    pub visits: u64,
    /// Visits for each iteration, which is the inverse of the trips. Only bursts give it.
    visit_rate: Option<Share>,
}

impl Loop {
    /// Iterations for each visit. `None` if the loop was never seen to begin or end.
    pub fn trips(&self) -> Option<f64> {
        (self.visits > 0).then(|| self.iterations as f64 / self.visits as f64)
    }

    /// The lower end of the interval of the trips.
    pub fn fewest_trips(&self) -> Option<f64> {
        Some(1.0 / self.visit_rate?.high)
    }

    /// The upper end. A loop that was never seen to begin or end has none.
    pub fn most_trips(&self) -> Option<f64> {
        self.visit_rate.filter(|_| self.visits > 0).map(|it| 1.0 / it.low)
    }

    /// Whether the bursts disagree on the trips.
    pub fn varies(&self) -> Option<bool> {
        self.visit_rate.map(|it| it.varies)
    }
}

/// For each block, the blocks of its function that ran next, and how often.
type Graph<'l> = Vec<Vec<(usize, u64, &'l ByGroup)>>;

fn graph<'l>(layout: &'l Layout, code: Code<'_>) -> Graph<'l> {
    let successors = |index: usize| {
        let block = &layout.blocks[index];
        let next = layout.index_of(block.start.at(block.end));
        let fall = |next| (next, block.fell_through, &block.fell_through_by_group);
        let mut successors = Vec::from_iter(next.filter(|_| block.fell_through > 0).map(fall));
        for &Exit { edge, transfer, executions, ref by_group, .. } in layout.exits(block) {
            let target = layout.index_of(edge.to);
            let successor = match transfer {
                Transfer::Call | Transfer::IndirectCall => next,
                Transfer::Return | Transfer::Exception => None,
                // Without a type, only a branch that is plainly no call or return will do.
                Transfer::Unknown if block.fell_through == 0 && target != Some(index) => None,
                _ if code.enters_function(edge) => None,
                _ => target,
            };
            successors.extend(successor.map(|it| (it, executions, by_group)));
        }
        successors
    };
    (0..layout.blocks.len()).map(successors).collect()
}

/// How far [`cycles`] has come with a block.
#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    Ordered,
    /// It has its set, or is not among the members.
    Done,
}

/// The strongly connected sets among `members` that hold a cycle, each sorted. This is Kosaraju's
/// method, with stacks of its own because a function can have very many blocks.
fn cycles(
    members: &[usize],
    [forward, backward]: [&Graph<'_>; 2],
    marks: &mut [Mark],
) -> Vec<Vec<usize>> {
    members.iter().for_each(|&block| marks[block] = Mark::Unseen);
    let mut advance =
        |block: usize, from, to| (marks[block] == from).then(|| marks[block] = to).is_some();
    let mut visit = |block| advance(block, Mark::Unseen, Mark::Ordered);
    let mut finished = Vec::new();
    for &root in members {
        let mut stack = Vec::from_iter(visit(root).then(|| (root, forward[root].iter())));
        while let Some((block, successors)) = stack.last_mut() {
            match successors.find(|(next, ..)| visit(*next)) {
                Some(&(next, ..)) => stack.push((next, forward[next].iter())),
                None => {
                    finished.push(*block);
                    stack.pop();
                }
            }
        }
    }
    let mut claim = |block| advance(block, Mark::Ordered, Mark::Done);
    let mut sets = Vec::new();
    for &root in finished.iter().rev() {
        let (mut set, mut done) = (Vec::from_iter(claim(root).then_some(root)), 0);
        while let Some(&block) = set.get(done) {
            set.extend(backward[block].iter().map(|it| it.0).filter(|&it| claim(it)));
            done += 1;
        }
        if set.len() > 1 || (set.len() == 1 && forward[root].iter().any(|it| it.0 == root)) {
            set.sort_unstable();
            sets.push(set);
        }
    }
    sets
}

/// Finds all loops, and puts the most iterated first.
pub fn loops(layout: &Layout, code: Code<'_>) -> Vec<Loop> {
    let forward = graph(layout, code);
    let mut backward: Graph<'_> = vec![Vec::new(); forward.len()];
    for (block, successors) in forward.iter().enumerate() {
        for &(next, count, by_group) in successors {
            backward[next].push((block, count, by_group));
        }
    }
    let (mut loops, mut regions) = (Vec::new(), vec![(Vec::from_iter(0..forward.len()), 1)]);
    let mut marks = vec![Mark::Done; forward.len()];
    while let Some((region, depth)) = regions.pop() {
        for mut set in cycles(&region, [&forward, &backward], &mut marks) {
            let (head, found) = measure(&set, depth, layout, [&forward, &backward]);
            loops.extend(is_whole(&set, layout).then_some(found));
            set.retain(|&block| block != head);
            regions.extend((depth < DEEPEST).then_some((set, depth + 1)));
        }
    }
    loops.sort_by_key(|it| (std::cmp::Reverse(it.iterations), it.head));
    loops
}

/// Where branches are of unknown kinds, the graph lacks edges, and a gap in a loop may be a part of
/// it that would count as leaving.
fn is_whole(set: &[usize], layout: &Layout) -> bool {
    let mut exits = set.iter().flat_map(|&block| layout.exits(&layout.blocks[block]));
    set.windows(2).all(|pair| pair[0] + 1 == pair[1])
        || exits.all(|exit| exit.transfer != Transfer::Unknown)
}

/// Also gives the index of the head, which is the block through which the loop is most often entered.
fn measure(
    set: &[usize],
    depth: usize,
    layout: &Layout,
    [forward, backward]: [&Graph<'_>; 2],
) -> (usize, Loop) {
    let is_outside = |block: usize| set.binary_search(&block).is_err();
    let crossing = |edges: &[(usize, u64, &ByGroup)]| -> u64 {
        edges.iter().filter(|it| is_outside(it.0)).map(|it| it.1).sum()
    };
    let entries = |block: usize| crossing(&backward[block]);
    let head = set.iter().copied().rev().max_by_key(|&block| entries(block)).unwrap_or_default();
    let entered: u64 = set.iter().map(|&block| entries(block)).sum();
    let left: u64 = set.iter().map(|&block| crossing(&forward[block])).sum();
    let (start, iterations) = (layout.blocks[head].start, layout.blocks[head].executions);
    // A call into a loop at a function's start is no edge of the graph, nor is an early return.
    let (visits, graph) = if entered > left { (entered, backward) } else { (left, forward) };
    let all = &layout.blocks[head].executions_by_group;
    let visit_rate = (all.groups() > 0 && visits <= iterations).then(|| {
        let edges = set.iter().flat_map(|&block| &graph[block]).filter(|it| is_outside(it.0));
        edges.map(|it| it.2).sum::<ByGroup>().share_of(all)
    });
    let visit_rate = visit_rate.flatten();
    (head, Loop { head: start, depth, blocks: set.len(), iterations, visits, visit_rate })
}
