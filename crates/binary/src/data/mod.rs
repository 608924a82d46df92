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
mod chains;
pub(crate) mod effect;
mod function;
mod graph;
mod inference;
mod layout;
mod members;
mod values;
mod variables;

use std::ops::Range;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use foldhash::HashMap;

use self::function::{Accesses, Function};
pub use self::layout::{LaidOut, Layout};
use self::members::Reach;
pub use self::values::gcd;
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
            // This is an anonymous union, of which several members fit.
            Self::Typed(it) if it.offset > 0 => {
                Some(format!("{} +{:#x} (no field)", it.type_name, it.offset))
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
}

/// What is known of one function, by offsets in it.
#[derive(Default)]
struct Results {
    accesses: OnceLock<Accesses>,
    chained: OnceLock<Vec<u64>>,
}

/// By the starts of functions. A thread waits for another that is analysing the same function.
#[derive(Default)]
pub(crate) struct AnalysedFunctions(Mutex<HashMap<Position, Arc<Results>>>);

impl Binary {
    /// What the instruction at `at` loads or stores. `None` if it touches no memory, or cannot be read.
    pub fn data_of(&self, at: Position) -> Option<Data> {
        self.with_accesses(at, |Accesses { all: accesses, .. }, offset| {
            Some(accesses[accesses.binary_search_by_key(&offset, |it| it.0).ok()?].1.clone())
        })
    }

    /// All that the innermost loop around `at` touches, or else its function.
    pub fn data_around(&self, at: Position) -> Vec<Data> {
        let found = self.with_accesses(at, |Accesses { all: accesses, loops }, offset| {
            let around = loops.iter().filter(|it| it.contains(&offset));
            let innermost = around.min_by_key(|it| it.end - it.start);
            let inside =
                accesses.iter().filter(|it| innermost.is_none_or(|code| code.contains(&it.0)));
            Some(inside.map(|it| it.1.clone()).collect())
        });
        found.unwrap_or_default()
    }

    /// Whether the address of the instruction's access comes from a load that gives its own next one.
    pub fn is_chained(&self, at: Position) -> bool {
        let found = self.with_function(at, |results, start, code| {
            let analyse = || Function::new(self, start, code).map(|it| it.chained());
            results
                .chained
                .get_or_init(|| analyse().unwrap_or_default())
                .binary_search(&(at.0 - start.0))
                .ok()
        });
        found.is_some()
    }

    /// The static data at an address. Without debug information it has only its symbol.
    pub fn data_at(&self, address: ElfAddress) -> Option<Data> {
        let described = self.with_types(|types| {
            let variable = types.static_at(address.0)?;
            let offset = (address.0 - variable.addresses.start).cast_signed();
            let part = |width| {
                members::in_variable(variable.type_, Reach { offset, stride: 0, width }, types)
            };
            let part = part(1).or_else(|| part(effect::WORD))?;
            let typed = function::typed(&part, types);
            let variable = function::variable_name(self, &variable, &part, &typed, types);
            Some(Data { object: Object::Typed(typed.into()), variable })
        });
        let symbol =
            || self.data_symbol_at(self.position_of(address).unwrap_or(Position(address.0)));
        described.or_else(|| {
            let name = self.variable_at(address).or_else(symbol)?.name;
            Some(Data { variable: Some(name), object: Object::Unknown })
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
        ask: impl FnOnce(&Results, Position, &[u8]) -> Option<T>,
    ) -> Option<T> {
        let (start, code) = self.function_code(at).filter(|_| !self.is_reused(at))?;
        let results = {
            let mut all = self.analysed.0.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(all.entry(start).or_default())
        };
        ask(&results, start, code)
    }

    /// `ask` is given the offset of `at` in its function.
    fn with_accesses<T>(
        &self,
        at: Position,
        ask: impl FnOnce(&Accesses, u64) -> Option<T>,
    ) -> Option<T> {
        self.with_function(at, |results, start, code| {
            let analyse = || Function::new(self, start, code).map(|it| it.accesses());
            ask(results.accesses.get_or_init(|| analyse().unwrap_or_default()), at.0 - start.0)
        })
    }
}
