//! Runs the analysis on one function of a binary, and spells out what it finds.

use std::cell::RefCell;
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::blocks::{self, Block};
use super::effect::{Effect, Memory};
use super::graph::{self, Code, Graph};
use super::inference::{Found, Inference};
use super::members::Part;
use super::variables::{Frame, Pointer, Variables};
use super::{Data, Object, Typed, chains};
use crate::disassembly::{self, Instruction, Instructions};
use crate::dwarf::{Static, Types};
use crate::{Binary, ElfAddress, Position, SymbolIndex};

/// By offsets in the function.
#[derive(Default)]
pub(super) struct Accesses {
    pub all: Vec<(u64, Data)>,
    pub loops: Vec<Range<u64>>,
}

pub(super) struct Function<'b> {
    binary: &'b Binary,
    /// The linked address, or else the position.
    address: u64,
    is_linked: bool,
    instructions: Vec<Instruction<'b>>,
    effects: Vec<Effect>,
    blocks: Vec<Block>,
    frame: Frame,
}

impl<'b> Function<'b> {
    pub fn new(binary: &'b Binary, start: Position, code: &'b [u8]) -> Option<Self> {
        let (machine, linked) = (binary.machine()?, binary.address_of(start));
        let address = linked.map_or(start.0, |it| it.0);
        address.checked_add(code.len() as u64)?;
        let instructions = Vec::from_iter(Instructions::new(machine, code, address)?);
        let (effects, convention) = disassembly::effects(machine, &instructions)?;
        let rules = linked.and_then(|it| binary.unwind_entry(it)).map(|it| it.frame_addresses());
        let frame = Frame { convention, rules: rules.unwrap_or_default() };
        let blocks = blocks::blocks(&instructions, &effects);
        Some(Self {
            binary,
            address,
            is_linked: linked.is_some(),
            instructions,
            effects,
            blocks,
            frame,
        })
    }

    fn symbol_at(&self, address: u64) -> Option<(Position, SymbolIndex)> {
        let at = self.binary.position_of(ElfAddress(address))?;
        Some((at, self.binary.symbol_at(at)?))
    }

    fn graph(&self, pointers: &[Pointer]) -> Graph {
        // Code that can be loaded anywhere is linked at zero, and has no addresses as constants.
        let first = self.binary.image().and_then(|it| it.file.segments.first());
        let lowest = first.map(|it| it.address).filter(|&it| it > 0);
        let is_static = &|constant| {
            lowest.is_some_and(|it| constant >= it) && self.symbol_at(constant).is_some()
        };
        let Self { instructions, effects, blocks, frame, .. } = self;
        graph::build(&Code { instructions, effects, blocks, frame, is_static }, pointers)
    }

    fn offset(&self, instruction: usize) -> u64 {
        self.instructions[instruction].address - self.address
    }

    pub fn chained(&self) -> Vec<u64> {
        let graph = self.graph(&[]);
        let accesses = graph.accesses.iter().zip(chains::chains(&graph));
        accesses.filter(|it| it.1).map(|(it, _)| self.offset(it.instruction)).collect()
    }

    pub fn accesses(&self) -> Accesses {
        let mut data = Vec::from_iter(self.effects.iter().map(|effect| {
            let object = match effect.memory? {
                Memory::StackOperation => Object::StackOperation,
                Memory::Canary => Object::StackCanary,
                Memory::At(_) | Memory::Other => Object::Unknown,
            };
            Some(Data { object, variable: None })
        }));
        if self.is_linked {
            self.binary.with_types(|types| self.infer(types, &mut data));
        }
        let all =
            data.into_iter().enumerate().filter_map(|(index, it)| Some((self.offset(index), it?)));
        let loops = blocks::loops(&self.instructions).into_iter();
        let loops = loops.map(|it| it.start - self.address..it.end - self.address);
        Accesses { all: all.collect(), loops: loops.collect() }
    }

    /// The function's own unit nearly always has the variable, which spares reading all the others.
    fn static_at(&self, address: u64, types: Types<'_, '_>) -> Option<Static> {
        let (at, index) = self.symbol_at(address)?;
        let symbol = self.binary.symbol(index);
        let start = address.checked_sub(at.0 - symbol.start.0)?;
        let own = types.static_used_at(
            self.address,
            symbol.raw_name,
            start..start.checked_add(symbol.size)?,
        );
        // The C library has thousands of units, and is in every profile.
        own.or_else(|| (!self.binary.is_system_library()).then(|| types.static_at(address))?)
    }

    /// Fills in `data`, which has an entry for each instruction.
    fn infer(&self, types: Types<'_, '_>, data: &mut [Option<Data>]) -> Option<()> {
        let variables = Variables::new(types.locations(self.address)?, &self.frame, types);
        let (graph, statics) = (self.graph(&variables.pointers), RefCell::new(HashMap::default()));
        let static_at = |address| {
            statics
                .borrow_mut()
                .entry(address)
                .or_insert_with(|| self.static_at(address, types))
                .clone()
        };
        let mut inference =
            Inference::run(&graph, &self.instructions, &variables, &static_at, types);
        // The inference keeps its parts, so their addresses identify them.
        let mut spelled = HashMap::<_, Arc<Typed>>::default();
        // With no variables at all, the debug information may be only of lines.
        let has_variables = !variables.is_empty();
        for access in &graph.accesses {
            if let Some(Found { part, variable }) = inference.find(access) {
                let typed =
                    spelled.entry(Rc::as_ptr(&part)).or_insert_with(|| typed(&part, types).into());
                let variable =
                    variable.and_then(|it| variable_name(self.binary, &it, &part, typed, types));
                data[access.instruction] =
                    Some(Data { object: Object::Typed(Arc::clone(typed)), variable });
            } else if has_variables && inference.is_to_slot(access) {
                data[access.instruction] = Some(Data { object: Object::StackSlot, variable: None });
            }
        }
        Some(())
    }
}

pub(super) fn variable_name(
    binary: &Binary,
    variable: &Static,
    part: &Part<'_>,
    typed: &Typed,
    types: Types<'_, '_>,
) -> Option<String> {
    let at = binary.position_of(ElfAddress(variable.addresses.start))?;
    let name = binary.qualified(types.name_of_static(variable)?, at);
    let dot = if typed.member.is_empty() { "" } else { "." };
    Some(format!("{name}{}{dot}{}", "[]".repeat(part.dimensions), typed.member))
}

pub(super) fn typed(part: &Part<'_>, types: Types<'_, '_>) -> Typed {
    let ((member, offset), id) = (part.path(types), part.type_);
    Typed {
        id,
        type_name: types.name(id).into(),
        size: types.shape(id).size,
        member,
        offset,
        bytes: part.bytes.clone(),
    }
}
