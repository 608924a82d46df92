//! The data that each instruction touches: its type, its member and its static variable.
//!
//! Debug information says where variables are, but optimised code mostly works on values that are in
//! no variable. So each function is analysed once, as a whole:
//!
//! 1. `disassembly` reduces each instruction to an [`effect::Effect`]. Nothing else here knows the
//!    instruction set.
//! 2. `graph` links each value to those that it is computed from.
//! 3. `inference` carries the types of `variables` along those links.
//! 4. `members` finds the member at an access's offset, and rejects a type that the access does not fit.

mod blocks;
pub(crate) mod effect;
mod graph;
mod inference;
mod layout;
mod members;
mod values;
mod variables;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use self::effect::Memory;
use self::inference::{Found, Inference};
pub use self::layout::{LaidOut, Layout};
use self::members::{Part, Reach};
use self::values::Origin;
pub use self::values::gcd;
use self::variables::{Frame, Variables};
use crate::disassembly::{self, Instruction, Instructions};
use crate::dwarf::{Purpose, TypeId, Types};
use crate::{Binary, ElfAddress, Machine, Position};

/// A member of a type.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Typed {
    /// For [`Binary::layout`].
    pub id: TypeId,
    /// For an array, that of its elements.
    pub type_name: String,
    pub size: u64,
    /// As in `items[].key`. Empty for a type without members, and for a union if it is not clear which.
    pub member: String,
    /// That of the member, with every index taken as zero.
    pub offset: u64,
    /// The bytes of the type that the access may touch.
    pub bytes: Range<u64>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum Object {
    Typed(Arc<Typed>),
    /// A push, a pop, or the return address of a call.
    StackOperation,
    /// A place in the frame that holds no variable: a spilled register, or a temporary.
    StackSlot,
    StackCanary,
    #[default]
    Unknown,
}

impl Object {
    /// Things that have no type are in parentheses, as in perf.
    pub fn type_name(&self) -> Option<&str> {
        match self {
            Self::Typed(typed) => Some(&typed.type_name),
            Self::StackOperation => Some("(stack operation)"),
            Self::StackSlot => Some("(stack slot)"),
            Self::StackCanary => Some("(stack canary)"),
            Self::Unknown => None,
        }
    }

    /// As in `struct particle +0x30 (mass)`.
    pub fn type_and_member(&self) -> Option<String> {
        match self {
            Self::Typed(it) if !it.member.is_empty() => {
                let offset = if it.offset == 0 { "0".into() } else { format!("{:#x}", it.offset) };
                Some(format!("{} +{offset} ({})", it.type_name, it.member))
            }
            _ => self.type_name().map(str::to_owned),
        }
    }
}

/// What an instruction touches, or what lies at an address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Data {
    pub object: Object,
    /// The static variable with its indices folded, as in `particles[].mass`.
    pub variable: Option<String>,
    /// Whether the address comes from a load that gives its own next address.
    pub is_chained: bool,
}

/// The accesses of one function, by their offsets in it.
#[derive(Default)]
struct Analysed {
    accesses: Vec<(u64, Data)>,
    loops: Vec<Range<u64>>,
}

/// By the starts of functions. A thread waits for another that is analysing the same function.
#[derive(Default)]
pub(crate) struct AnalysedFunctions(Mutex<HashMap<Position, Arc<OnceLock<Analysed>>>>);

impl Binary {
    /// What the instruction at `at` loads or stores. `None` if it touches no memory, or cannot be read.
    pub fn data_of(&self, at: Position) -> Option<Data> {
        self.with_function(at, |Analysed { accesses, .. }, offset| {
            Some(accesses[accesses.binary_search_by_key(&offset, |it| it.0).ok()?].1.clone())
        })
    }

    /// All that the innermost loop around `at` touches, or else its function.
    pub fn data_around(&self, at: Position) -> Vec<Data> {
        let found = self.with_function(at, |Analysed { accesses, loops }, offset| {
            let around = loops.iter().filter(|it| it.contains(&offset));
            let innermost = around.min_by_key(|it| it.end - it.start);
            let inside =
                accesses.iter().filter(|it| innermost.is_none_or(|code| code.contains(&it.0)));
            Some(inside.map(|it| it.1.clone()).collect())
        });
        found.unwrap_or_default()
    }

    /// The static data at an address. Without debug information it has only its symbol.
    pub fn data_at(&self, address: ElfAddress) -> Option<Data> {
        let described = self.with_types(|types| {
            let variable = types.static_at(address.0)?;
            let offset = (address.0 - variable.start).cast_signed();
            let part = |width| {
                members::in_variable(variable.type_, Reach { offset, stride: 0, width }, types)
            };
            let part = part(1).or_else(|| part(effect::WORD))?;
            Some(self.data_in(typed(&part, types).into(), &part, Some(address.0), types))
        });
        let symbol =
            || self.data_symbol_at(self.position_of(address).unwrap_or(Position(address.0)));
        described.or_else(|| {
            let name = self.variable_at(address).or_else(symbol)?.name;
            Some(Data { variable: Some(name), ..Data::default() })
        })
    }

    /// # Panics
    /// If the type is not of this binary.
    pub fn layout(&self, type_: TypeId) -> Option<Layout> {
        self.with_types(|types| Some(layout::of(type_, types)))
    }

    /// Whether its instructions can get types from debug information that is on this machine.
    pub fn may_have_types(&self) -> bool {
        self.machine() == Some(Machine::X86_64)
            && self.image().is_some_and(|it| it.has_local_debug_info())
    }

    fn with_types<T>(&self, ask: impl FnOnce(Types<'_, '_>) -> Option<T>) -> Option<T> {
        self.image()?.debug_info(Purpose::Locations)?.with_types(ask)
    }

    fn with_function<T>(
        &self,
        at: Position,
        ask: impl FnOnce(&Analysed, u64) -> Option<T>,
    ) -> Option<T> {
        let (start, code) = self.function_code(at).filter(|_| !self.is_reused(at))?;
        let function = {
            let mut all = self.analysed.0.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(all.entry(start).or_default())
        };
        ask(function.get_or_init(|| self.analyse(start, code).unwrap_or_default()), at.0 - start.0)
    }

    fn analyse(&self, start: Position, code: &[u8]) -> Option<Analysed> {
        let (machine, linked) = (self.machine()?, self.address_of(start));
        let address = linked.map_or(start.0, |it| it.0);
        address.checked_add(code.len() as u64)?;
        let instructions = Vec::from_iter(Instructions::new(machine, code, address)?);
        let (effects, convention) = disassembly::effects(machine, &instructions)?;
        let mut data = Vec::from_iter(effects.iter().map(|effect| {
            let object = match effect.memory? {
                Memory::StackOperation => Object::StackOperation,
                Memory::Canary => Object::StackCanary,
                Memory::At(_) | Memory::Other => Object::Unknown,
            };
            Some(Data { object, ..Data::default() })
        }));

        let rules = linked.and_then(|it| self.unwind_entry(it)).map(|it| it.frame_addresses());
        let frame = &Frame { convention, rules: rules.unwrap_or_default() };
        let segments = self.image().map_or(&[][..], |it| &it.file.segments);
        let is_relocated = segments.first().is_none_or(|it| it.address == 0);
        let is_static = &|constant| {
            // The kernel's per-CPU data is linked at zero.
            !is_relocated
                && constant >= segments[0].address
                && self
                    .position_of(ElfAddress(constant))
                    .is_some_and(|it| self.symbol_at(it).is_some())
        };
        let blocks = &blocks::blocks(&instructions, &effects);
        let code = graph::Code {
            instructions: &instructions,
            effects: &effects,
            blocks,
            frame,
            is_static,
        };
        self.with_types(|types| {
            let variables = Variables::new(types.locations(linked?.0)?, frame, types);
            self.infer(&code, &variables, types, &mut data);
            Some(())
        });

        let offset = |it: &Instruction<'_>| it.address - address;
        let accesses =
            instructions.iter().zip(data).filter_map(|(it, data)| Some((offset(it), data?)));
        let loops =
            blocks::loops(&instructions).into_iter().map(|it| it.start - address..it.end - address);
        Some(Analysed { accesses: accesses.collect(), loops: loops.collect() })
    }

    /// Fills in `data`, which has an entry for each instruction.
    fn infer<'c>(
        &self,
        code: &'c graph::Code<'c>,
        variables: &'c Variables,
        types: Types<'_, '_>,
        data: &mut [Option<Data>],
    ) {
        let graph = graph::build(code, &variables.pointers);
        let mut inference = Inference::run(&graph, code.instructions, variables, types);
        // The inference keeps its parts, so their addresses identify them.
        let mut spelled = HashMap::<_, Arc<Typed>>::default();
        for (access, is_chained) in graph.accesses.iter().zip(inference::chains(&graph)) {
            let found = match inference.find(access) {
                Some(Found { part, static_address }) => {
                    let known = spelled.entry(std::rc::Rc::as_ptr(&part));
                    let typed = known.or_insert_with(|| typed(&part, types).into());
                    self.data_in(Arc::clone(typed), &part, static_address, types)
                }
                // With no variables at all, the debug information is only of lines.
                None if !variables.is_empty()
                    && inference.origins(access).any(|it| matches!(it, Origin::Frame(_))) =>
                {
                    Data { object: Object::StackSlot, ..Data::default() }
                }
                None => Data::default(),
            };
            data[access.instruction] = Some(Data { is_chained, ..found });
        }
    }

    fn data_in(
        &self,
        typed: Arc<Typed>,
        part: &Part<'_>,
        static_address: Option<u64>,
        types: Types<'_, '_>,
    ) -> Data {
        let variable = static_address.and_then(|address| {
            let name = self
                .qualified(types.name_of_static(address)?, self.position_of(ElfAddress(address))?);
            let dot = if typed.member.is_empty() { "" } else { "." };
            Some(format!("{name}{}{dot}{}", "[]".repeat(part.dimensions), typed.member))
        });
        Data { object: Object::Typed(typed), variable, is_chained: false }
    }
}

fn typed(part: &Part<'_>, types: Types<'_, '_>) -> Typed {
    let (member, offset) = part.path(types);
    Typed {
        id: part.type_,
        type_name: types.name(part.type_).into(),
        size: types.shape(part.type_).size,
        member,
        offset,
        bytes: part.bytes.clone(),
    }
}
