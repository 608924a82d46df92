//! A function's data flow: a node for each value, which says what it is computed from.
//!
//! This is static single assignment form for the registers and the words of the stack frame. What
//! the debug information says of a register is a node too, so it holds from there on.

use foldhash::HashMap;

use super::blocks::Block;
use super::effect::{Effect, LOADED, Memory, Operand, Outcome, Register, Sum, WORD};
use super::values::{Amount, Origin, Slot, Target};
use super::variables::{Frame, Pointer};
use crate::disassembly::Instruction;

pub(super) type NodeId = usize;

pub(super) enum Node {
    Unknown,
    Number(Amount),
    Address(Origin),
    /// Each term is times its factor.
    Sum([Option<(NodeId, i64)>; 2], i64),
    /// The low half, which is a number.
    Narrow(NodeId),
    Product(NodeId, NodeId),
    /// One of these, by the path that was taken.
    Merge(Vec<NodeId>),
    /// The same value, which a variable shows to lead to the target.
    Described(NodeId, Target),
    /// What the access with this number loads. For a word of the frame, also what was stored there.
    Load(usize, Option<NodeId>),
    Returned(u64),
}

pub(super) struct Access {
    pub instruction: usize,
    pub address: NodeId,
    pub operand: Operand,
    /// What a store puts there.
    pub stored: Option<NodeId>,
}

#[derive(Default)]
pub(super) struct Graph {
    pub nodes: Vec<Node>,
    pub accesses: Vec<Access>,
}

/// The nodes that each node is an input of.
pub(super) struct Users {
    /// By node, where its users start in `all`.
    starts: Vec<usize>,
    all: Vec<NodeId>,
    /// By node, whether an access goes to it.
    pub is_address: Vec<bool>,
}

impl Users {
    pub fn of(&self, id: NodeId) -> &[NodeId] {
        &self.all[self.starts[id]..self.starts[id + 1]]
    }
}

impl Graph {
    pub fn users(&self) -> Users {
        let count = self.nodes.len();
        let mut starts = vec![0; count + 1];
        (0..count).for_each(|user| self.inputs(user).for_each(|input| starts[input] += 1));
        (0..count).for_each(|id| starts[id + 1] += starts[id]);
        let mut all = vec![NOTHING; starts[count]];
        for user in (0..count).rev() {
            self.inputs(user).for_each(|input| {
                starts[input] -= 1;
                all[starts[input]] = user;
            });
        }
        let mut is_address = vec![false; count];
        self.accesses.iter().for_each(|it| is_address[it.address] = true);
        Users { starts, all, is_address }
    }

    pub fn inputs(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let (few, many): ([Option<NodeId>; 2], &[NodeId]) = match self.nodes[id] {
            Node::Sum(terms, _) => (terms.map(|it| Some(it?.0)), &[]),
            Node::Narrow(input) | Node::Described(input, _) => ([Some(input), None], &[]),
            Node::Product(one, other) => ([Some(one), Some(other)], &[]),
            Node::Load(access, stored) => ([Some(self.accesses[access].address), stored], &[]),
            Node::Merge(ref all) => ([None; 2], all),
            _ => ([None; 2], &[]),
        };
        few.into_iter().flatten().chain(many.iter().copied())
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Register(Register),
    Slot(Slot),
}

pub(super) struct Code<'c> {
    pub instructions: &'c [Instruction<'c>],
    pub effects: &'c [Effect],
    pub blocks: &'c [Block],
    pub frame: &'c Frame,
    /// Whether a constant is the address of static data, as in code that is not relocated.
    pub is_static: &'c dyn Fn(u64) -> bool,
}

struct Builder<'c> {
    code: &'c Code<'c>,
    graph: Graph,
    /// By block: each holder's value so far, and so at last its value at the block's end.
    held: HashMap<(usize, Holder), NodeId>,
    /// Values at the starts of blocks, whose inputs are still to be found.
    open: Vec<(NodeId, usize, Holder)>,
    /// By register: what is said of it here, and whether its node does not say that yet.
    described: [(Vec<&'c Pointer>, bool); LOADED as usize],
    block: usize,
    address: u64,
    loaded: NodeId,
}

/// How many steps a search backwards takes, so that the time stays linear.
pub(super) const FURTHEST: usize = 48;
/// How many links between blocks a function may have for each instruction. Many slots that live
/// through many blocks would else need the product of the two.
const MOST_LINKS: usize = 32;
/// A value of which nothing is known, and nothing is ever assumed.
pub(super) const NOTHING: NodeId = 0;

pub(super) fn build<'c>(code: &'c Code<'c>, pointers: &'c [Pointer]) -> Graph {
    let mut builder = Builder {
        code,
        graph: Graph { nodes: vec![Node::Unknown], ..Graph::default() },
        held: HashMap::default(),
        open: Vec::new(),
        described: Default::default(),
        block: 0,
        address: 0,
        loaded: NOTHING,
    };
    let mut pointers = pointers.iter().peekable();
    for (number, block) in code.blocks.iter().enumerate() {
        builder.block = number;
        builder.described.iter_mut().for_each(|it| it.1 = true);
        let mut changed = 0u32;
        for index in block.instructions.clone() {
            builder.address = code.instructions[index].address;
            while let Some(pointer) = pointers.next_if(|it| it.code.start <= builder.address) {
                // At a label, an empty range may be about the end of the block above.
                let is_unclear = index > 0 && index == block.instructions.start;
                if !(pointer.code.is_empty() && is_unclear) {
                    builder.described[usize::from(pointer.register)].0.push(pointer);
                    changed |= 1 << pointer.register;
                }
            }
            for register in registers(changed) {
                builder.describe(register);
            }
            changed = builder.run(index);
        }
    }
    builder.close()
}

fn registers(mut bits: u32) -> impl Iterator<Item = Register> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then(|| bits.trailing_zeros() as Register);
        bits &= bits.wrapping_sub(1);
        lowest
    })
}

impl Builder<'_> {
    fn add(&mut self, node: Node) -> NodeId {
        self.graph.nodes.push(node);
        self.graph.nodes.len() - 1
    }

    fn get(&mut self, block: usize, holder: Holder) -> NodeId {
        self.held.get(&(block, holder)).copied().unwrap_or_else(|| {
            let node = self.add(Node::Unknown);
            self.open.push((node, block, holder));
            self.held.insert((block, holder), node);
            node
        })
    }

    fn set(&mut self, holder: Holder, node: NodeId) {
        self.held.insert((self.block, holder), node);
    }

    fn describe(&mut self, register: Register) {
        let (address, (pointers, is_stale)) =
            (self.address, &mut self.described[usize::from(register)]);
        *is_stale = false;
        pointers.retain(|it| address < it.code.end || address == it.code.start);
        let mut targets = Vec::new();
        for pointer in pointers.iter().rev() {
            targets.extend(Some(pointer.target).filter(|it| !targets.contains(it)));
        }
        for target in targets.into_iter().rev() {
            let value = self.get(self.block, Holder::Register(register));
            let node = self.add(Node::Described(value, target));
            self.set(Holder::Register(register), node);
        }
    }

    fn read(&mut self, register: Register) -> NodeId {
        if register == LOADED {
            return self.loaded;
        }
        if let Some(slot) = self.code.frame.slot(register, 0, self.address) {
            return self.add(Node::Address(Origin::Frame(slot)));
        }
        if self.described[usize::from(register)].1 {
            self.describe(register);
        }
        self.get(self.block, Holder::Register(register))
    }

    /// The slot that a sum is counted from.
    fn slot_of(&self, sum: Sum) -> Option<Slot> {
        let (base, _) = sum.terms[0].filter(|&(base, factor)| base != LOADED && factor == 1)?;
        self.code.frame.slot(base, sum.constant, self.address)
    }

    fn sum(&mut self, sum: Sum) -> NodeId {
        let address = sum.constant.cast_unsigned();
        let origin = match self.slot_of(sum) {
            Some(slot) => Some((Origin::Frame(slot), [None, sum.terms[1]])),
            None => (sum.is_address || (self.code.is_static)(address))
                .then_some((Origin::Static(address), sum.terms)),
        };
        let Some((origin, terms)) = origin else { return self.plain_sum(sum.terms, sum.constant) };
        let origin = self.add(Node::Address(origin));
        if terms == [None; 2] {
            return origin;
        }
        let index = self.plain_sum(terms, 0);
        self.add(Node::Sum([Some((origin, 1)), Some((index, 1))], 0))
    }

    fn plain_sum(&mut self, terms: [Option<(Register, i64)>; 2], constant: i64) -> NodeId {
        // Compilers multiply by adding and subtracting multiples of the same value.
        let terms = terms.map(|term| {
            let (node, factor) = term.map(|(register, factor)| (self.read(register), factor))?;
            Some(match self.graph.nodes[node] {
                Node::Sum([Some((inner, times)), None], 0) => (inner, factor.wrapping_mul(times)),
                _ => (node, factor),
            })
        });
        let terms = match terms {
            [Some(one), Some(other)] if one.0 == other.0 && one.0 != NOTHING => {
                [Some((one.0, one.1.wrapping_add(other.1))), None]
            }
            [None, only] => [only, None],
            both => both,
        };
        match (terms, constant) {
            ([Some((node, 1)), None], 0) => node,
            _ => self.add(Node::Sum(terms, constant)),
        }
    }

    fn access(&mut self, instruction: usize, operand: Operand, stored: Option<Register>) {
        let (address, stored) = (self.sum(operand.address), stored.map(|it| self.read(it)));
        let slot = self.slot_of(operand.address).filter(|_| operand.address.terms[1].is_none());
        let word = slot.filter(|it| operand.width == WORD && it.offset % WORD as i64 == 0);
        self.graph.accesses.push(Access { instruction, address, operand, stored });
        if self.code.effects[instruction].outcome.is_some() {
            let earlier = word.map(|it| self.get(self.block, Holder::Slot(it)));
            self.loaded = self.add(Node::Load(self.graph.accesses.len() - 1, earlier));
        }
        match (slot.filter(|_| operand.is_store), word.and(stored)) {
            (Some(slot), Some(value)) => self.set(Holder::Slot(slot), value),
            (Some(slot), None) => self.forget(slot, operand.width),
            (None, _) => {}
        }
    }

    fn forget(&mut self, slot: Slot, width: u64) {
        let bytes = slot.offset & -(WORD as i64)..slot.offset.saturating_add_unsigned(width);
        for offset in bytes.step_by(WORD as usize) {
            self.set(Holder::Slot(Slot { offset, ..slot }), NOTHING);
        }
    }

    /// Gives the registers that have new values.
    fn run(&mut self, index: usize) -> u32 {
        let effect = &self.code.effects[index];
        self.loaded = NOTHING;
        if let Some(Memory::At(operand)) = effect.memory {
            self.access(index, operand, effect.stored);
        }
        let outcome = effect.outcome.map(|(register, outcome)| (register, self.outcome(outcome)));
        let changed = effect.clobbered & !(1 << self.code.frame.convention.stack_pointer);
        for register in registers(changed) {
            let is_result =
                changed.is_power_of_two() || register == self.code.frame.convention.result;
            let node = match outcome {
                Some((own, node)) if own == register => node,
                _ if is_result => self.add(Node::Unknown),
                _ => NOTHING,
            };
            self.set(Holder::Register(register), node);
        }
        changed
    }

    fn outcome(&mut self, outcome: Outcome) -> NodeId {
        let node = match outcome {
            Outcome::Sum(sum) => {
                // Whoever is given the address of a slot may write to it.
                self.slot_of(sum).inspect(|&slot| self.forget(slot, 1));
                return self.sum(sum);
            }
            Outcome::Narrow(sum) => Node::Narrow(self.plain_sum(sum.terms, sum.constant)),
            Outcome::Product(one, other) => Node::Product(self.read(one), self.read(other)),
            Outcome::MultipleOf(stride) => Node::Number(Amount { offset: 0, stride }),
            Outcome::Either(one, other) => Node::Merge(vec![self.read(one), self.read(other)]),
            Outcome::Returned(function) => Node::Returned(function),
        };
        self.add(node)
    }

    /// Links the values at the start of each block to those at the ends of its predecessors.
    fn close(mut self) -> Graph {
        let blocks = self.code.blocks;
        let mut budget = MOST_LINKS * self.code.instructions.len();
        // Registers matter most, so they come first, and are few enough to need no bound.
        self.open.sort_by_key(|it| matches!(it.2, Holder::Register(_)));
        while let Some((node, block, holder)) = self.open.pop() {
            if matches!(holder, Holder::Slot(_)) {
                let Some(left) = budget.checked_sub(blocks[block].predecessors.len()) else {
                    break;
                };
                budget = left;
            }
            let mut inputs = Vec::from_iter((block == 0).then(|| self.add(Node::Unknown)));
            for &predecessor in &blocks[block].predecessors {
                let mut from = predecessor;
                for _ in 0..FURTHEST {
                    match blocks[from].predecessors[..] {
                        [only] if from > 0 && !self.held.contains_key(&(from, holder)) => {
                            from = only
                        }
                        _ => break,
                    }
                }
                inputs.push(self.get(from, holder));
            }
            inputs.dedup();
            if !inputs.is_empty() {
                self.graph.nodes[node] = Node::Merge(inputs);
            }
        }
        self.graph
    }
}
