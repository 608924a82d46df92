//! Carries types through a function's data flow: forwards from variables, loads and calls, and then
//! backwards to the values that are still without one.

use std::collections::VecDeque;
use std::ops::Range;
use std::rc::Rc;

use foldhash::HashMap;

use super::effect::WORD;
use super::graph::{Access, FURTHEST, Graph, NOTHING, Node, NodeId, Users};
use super::members::{self, Part, Reach, is_scalar};
use super::values::{Amount, Origin, Slot, Target, Value, gcd};
use super::variables::{Variables, pointee};
use crate::disassembly::Instruction;
use crate::dwarf::{Static, TypeId, Types};

/// A value that has changed this often will not settle.
const MOST_CHANGES: u8 = 24;

/// Gives the static variable at an address.
pub(super) type StaticAt<'g> = &'g dyn Fn(u64) -> Option<Static>;

/// What an access touches.
#[derive(Clone)]
pub(super) struct Found<'u> {
    pub part: Rc<Part<'u>>,
    pub variable: Option<Static>,
}

pub(super) struct Inference<'g, 'u, 'a> {
    graph: &'g Graph,
    instructions: &'g [Instruction<'g>],
    variables: &'g Variables,
    static_at: StaticAt<'g>,
    types: Types<'u, 'a>,
    values: Vec<Value>,
    users: Users,
    /// What later uses show of values that have no type of their own.
    assumed: HashMap<NodeId, Value>,
    /// The flag is for what a pointer leads to, as against a variable.
    parts: HashMap<(TypeId, Reach, bool), Option<Rc<Part<'u>>>>,
}

impl<'g, 'u, 'a> Inference<'g, 'u, 'a> {
    pub fn run(
        graph: &'g Graph,
        instructions: &'g [Instruction<'g>],
        variables: &'g Variables,
        static_at: StaticAt<'g>,
        types: Types<'u, 'a>,
    ) -> Self {
        let all = 0..graph.nodes.len();
        let users = graph.users();
        let (values, (assumed, parts)) = (vec![Value::Pending; all.len()], Default::default());
        let mut this = Self {
            graph,
            instructions,
            variables,
            static_at,
            types,
            values,
            users,
            assumed,
            parts,
        };
        this.settle(all.collect());
        let sources = this.assume();
        this.settle(sources);
        this
    }

    fn settle(&mut self, mut queue: VecDeque<NodeId>) {
        let (mut is_queued, mut changes) =
            (vec![false; self.values.len()], vec![0; self.values.len()]);
        queue.iter().for_each(|&id| is_queued[id] = true);
        while let Some(id) = queue.pop_front() {
            is_queued[id] = false;
            let value = if changes[id] < MOST_CHANGES { self.compute(id) } else { Value::Conflict };
            if value != self.values[id] {
                (self.values[id], changes[id]) = (value, changes[id] + 1);
                queue.extend(
                    self.users
                        .of(id)
                        .iter()
                        .copied()
                        .filter(|&it| !std::mem::replace(&mut is_queued[it], true)),
                );
            }
        }
    }

    fn compute(&mut self, id: NodeId) -> Value {
        let (graph, types) = (self.graph, self.types);
        let is_merge = matches!(graph.nodes[id], Node::Merge(_));
        if !is_merge && graph.inputs(id).any(|it| self.values[it] == Value::Pending) {
            return Value::Pending;
        }
        let value = match graph.nodes[id] {
            Node::Unknown => Value::Unknown,
            Node::Number(amount) => Value::Number(amount),
            Node::Address(origin) => Value::at(origin),
            Node::Sum(terms, constant) => {
                let add = |sum: Value, (term, factor): (NodeId, i64)| {
                    sum.plus(&self.values[term], factor, types)
                };
                terms.into_iter().flatten().fold(Value::Number(Amount::exactly(constant)), add)
            }
            // The index of `table[c - 'a']` is not negative, whatever was taken from it.
            Node::Narrow(input) => Value::Number(match self.values[input].amount() {
                Amount { offset: ..0, stride: 1 } => Amount::ANY,
                amount => amount,
            }),
            Node::Product(one, other) => {
                let [one, other] = [one, other].map(|it| self.values[it].amount());
                Value::Number(match (one.stride, other.stride) {
                    (0, _) => other.times(one.offset),
                    (_, 0) => one.times(other.offset),
                    _ => Amount::ANY,
                })
            }
            Node::Merge(ref inputs) => {
                let merged =
                    inputs.iter().fold(Value::Pending, |all, &it| all.or(&self.values[it], types));
                merged.counted_as(&self.values[id])
            }
            Node::Described(input, target) => self.values[input].with(target, types),
            Node::Load(access, _) if graph.accesses[access].operand.width != WORD => {
                Value::Number(Amount::ANY)
            }
            Node::Load(access, stored) => {
                let stored = stored.map_or(Value::Unknown, |it| self.values[it].clone());
                match self.find(&graph.accesses[access]).and_then(|it| it.part.pointee()) {
                    Some(pointee) => stored.with(pointee.target(0, types), types),
                    None => stored,
                }
            }
            Node::Returned(function) => {
                let is_used = !self.users.of(id).is_empty() || self.users.is_address[id];
                let result = is_used.then(|| types.result_of(function)).flatten();
                let result = result.filter(|&it| types.shape(it).size == WORD);
                let target =
                    result.and_then(|it| pointee(it, 0, types)).map(|it| it.target(0, types));
                target.map_or(Value::Unknown, |it| Value::Unknown.with(it, types))
            }
        };
        match value {
            Value::Unknown => self.assumed.get(&id).cloned().unwrap_or(value),
            known => known,
        }
    }

    /// A variable often gets its location only some instructions after its value was first used, or
    /// only for a copy. Gives the nodes for which something is now assumed.
    fn assume(&mut self) -> VecDeque<NodeId> {
        let (graph, types) = (self.graph, self.types);
        let mut clues = Vec::from_iter(graph.nodes.iter().filter_map(|node| match *node {
            Node::Described(input, target) => Some((input, target)),
            _ => None,
        }));
        for access in &graph.accesses {
            if let Some(stored) = access.stored.filter(|&it| self.values[it] == Value::Unknown) {
                let pointee = self.find(access).and_then(|it| it.part.pointee());
                clues.extend(pointee.map(|it| (stored, it.target(0, types))));
            }
        }
        let mut sources = VecDeque::new();
        for clue in clues {
            let (mut left, mut seen) = (vec![clue], Vec::new());
            while let Some((id, target)) = left.pop().filter(|_| seen.len() < FURTHEST) {
                if id == NOTHING || self.values[id] != Value::Unknown || seen.contains(&id) {
                    continue;
                }
                seen.push(id);
                match graph.nodes[id] {
                    Node::Merge(ref inputs) => left.extend(inputs.iter().map(|&it| (it, target))),
                    Node::Sum([Some((input, 1)), None], constant) => {
                        let amount = target.amount.plus(Amount::exactly(constant.wrapping_neg()));
                        left.push((input, Target { amount, ..target }));
                    }
                    Node::Load(_, Some(stored)) => left.push((stored, target)),
                    _ => {}
                }
                let known = self.assumed.get(&id).unwrap_or(&Value::Unknown);
                let agrees = known.targets().iter().all(|it| self.may_be_both(*it, target));
                let value = match known {
                    Value::Conflict => continue,
                    _ if agrees => known.with(target, types),
                    _ => Value::Conflict,
                };
                if !matches!(graph.nodes[id], Node::Merge(_))
                    && self.assumed.insert(id, value).is_none()
                {
                    sources.push_back(id);
                }
            }
        }
        sources
    }

    /// Whether two objects that start at one address can be an object and its first member.
    fn may_be_both(&self, one: Target, other: Target) -> bool {
        let (Origin::Object(first), Origin::Object(second)) = (one.origin, other.origin) else {
            return false;
        };
        let types = self.types;
        let starts_with = |outer, inner| {
            let parts = [1, WORD].map(|width| {
                members::in_variable(outer, Reach { offset: 0, stride: 0, width }, types)
            });
            parts.iter().flatten().flat_map(Part::types).any(|it| types.is_same(it, inner))
        };
        one.amount.offset != other.amount.offset
            || first == second
            || types.shape(first).size.min(types.shape(second).size) == 1
            || starts_with(first, second)
            || starts_with(second, first)
    }

    fn part(&mut self, type_: TypeId, reach: Reach, is_pointee: bool) -> Option<Found<'u>> {
        let search = if is_pointee { members::behind_pointer } else { members::in_variable };
        let known = self.parts.entry((type_, reach, is_pointee));
        let part =
            known.or_insert_with(|| search(type_, reach, self.types).map(Rc::new)).clone()?;
        Some(Found { part, variable: None })
    }

    pub fn find(&mut self, access: &Access) -> Option<Found<'u>> {
        let mut best = None;
        for &Target { origin, amount } in self.values[access.address].clone().targets() {
            let reach =
                Reach { offset: amount.offset, stride: amount.stride, width: access.operand.width };
            let found = match origin {
                Origin::Object(type_) => self.part(type_, reach, true),
                Origin::Between { below, .. } if reach.offset < 0 => {
                    let size = self.types.shape(below).size;
                    self.part(below, Reach { stride: gcd(reach.stride, size), ..reach }, true)
                }
                Origin::Between { above, .. } if reach.width != WORD => {
                    self.part(above, reach, true)
                }
                Origin::Between { .. } => None,
                Origin::Static(address) => self.in_static(address, reach),
                Origin::Frame(slot) => self.in_frame(slot, reach, access),
            };
            best = self.better(best, found);
        }
        best
    }

    /// The later knowledge counts, unless the earlier is of something that holds it.
    fn better(&self, later: Option<Found<'u>>, earlier: Option<Found<'u>>) -> Option<Found<'u>> {
        let (Some(new), Some(old)) = (&later, &earlier) else { return later.or(earlier) };
        let types = self.types;
        let size = |type_| types.shape(type_).size;
        let innermost = old.part.types().next_back().map_or(0, size);
        let holds = old.part.types().any(|it| types.is_same(it, new.part.type_))
            || is_scalar(new.part.type_, types) && size(new.part.type_) <= innermost;
        if holds { earlier } else { later }
    }

    fn in_static(&mut self, base: u64, reach: Reach) -> Option<Found<'u>> {
        let address = base.wrapping_add_signed(reach.offset);
        let variable = (self.static_at)(address)?;
        let offset = address - variable.addresses.start;
        let Range { start, end } = variable.addresses;
        let reach = Reach { offset: offset.cast_signed(), ..reach };
        let found = self.part(variable.type_, reach, false)?;
        let is_own = reach.stride == 0
            || base == start
            || (base < end || base == end && address == start)
                && found.part.owns_index(reach, end - start, self.types);
        is_own.then_some(Found { variable: Some(variable), ..found })
    }

    fn in_frame(&mut self, base: Slot, reach: Reach, access: &Access) -> Option<Found<'u>> {
        let slot = Slot { offset: base.offset.wrapping_add(reach.offset), ..base };
        let instruction = &self.instructions[access.instruction];
        let code = instruction.address..instruction.end();
        let mut best = None;
        for (type_, offset) in self.variables.in_slot(slot, &code, access.operand.is_store) {
            let (reach, size) = (Reach { offset, ..reach }, self.types.shape(type_).size);
            let found = self.part(type_, reach, false);
            let found = found.filter(|it| it.part.owns_index(reach, size, self.types));
            best = self.better(best, found);
        }
        best
    }

    /// Whether the access is to one place in the frame, as against an array there.
    pub fn is_to_slot(&self, access: &Access) -> bool {
        let is_slot = |it: &Target| matches!(it.origin, Origin::Frame(_)) && it.amount.stride == 0;
        self.values[access.address].targets().iter().any(is_slot)
    }
}
