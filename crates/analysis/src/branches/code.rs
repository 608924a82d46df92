//! What the binaries say about the places that branches join.

use skidless_binary::disassembly::{Flow, Instruction, Instructions};
use skidless_binary::{Binary, Position, SymbolIndex};
use skidless_engine::{BinaryId, Key, Profile, Resolver, SiteId};
use skidless_pmu::sample::branch_type_name;

const LONGEST_INSTRUCTION: usize = 15;

/// A place in the code, the same for every process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    /// `None` where nothing was mapped. The position is then the address.
    pub binary: Option<BinaryId>,
    pub position: u64,
}

/// A site, or else the address at which nothing was mapped.
pub(super) type End = Result<SiteId, u64>;

impl Place {
    #[inline]
    pub(super) fn of(end: End, resolver: &Resolver<'_>) -> Self {
        match end.map(|id| resolver.site(id)) {
            Ok(site) => Self { binary: Some(site.binary), position: site.position.0 },
            Err(address) => Self { binary: None, position: address },
        }
    }

    pub fn at(self, position: u64) -> Self {
        Self { position, ..self }
    }

    pub(crate) fn in_binary(self) -> Option<(BinaryId, Position)> {
        Some((self.binary?, Position(self.position)))
    }
}

/// A taken branch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Edge {
    pub from: Place,
    pub to: Place,
}

/// A place with its names.
#[derive(Clone, Debug)]
pub struct Location {
    pub binary: Key,
    pub function: Key,
    /// The address that the linker assigned, or the position if the binary is missing.
    pub address: u64,
    pub line: Key,
}

/// What kind of branch an entry is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Transfer {
    Conditional,
    Jump,
    IndirectJump,
    Call,
    IndirectCall,
    Return,
    /// An interrupt, a fault or a system call, or the way back from one.
    Exception,
    Unknown,
}

#[derive(Clone, Copy)]
pub struct Code<'p> {
    pub profile: &'p Profile,
    /// A file that stands for these binaries, whatever is at their recorded paths.
    pub(super) given: Option<(&'p [BinaryId], &'p Binary)>,
}

impl<'p> Code<'p> {
    pub fn of(profile: &'p Profile) -> Self {
        Self { profile, given: None }
    }

    fn binary(&self, place: Place) -> Option<&'p Binary> {
        let id = place.binary?;
        match self.given {
            Some((ids, binary)) => ids.contains(&id).then_some(binary),
            None => self.profile.binaries.load(id),
        }
    }

    pub(super) fn is_in_kernel(&self, place: Place) -> bool {
        place.binary.is_some_and(|id| self.profile.binaries.info(id).is_in_kernel())
    }

    /// Its address and target are positions. `None` without the binary, and unless it is x86 or arm64.
    pub fn instruction(&self, place: Place) -> Option<Instruction<'p>> {
        let binary = self.binary(place)?;
        let mut lengths = (1..=LONGEST_INSTRUCTION).rev();
        let bytes = lengths.find_map(|len| binary.bytes_at(Position(place.position), len))?;
        Instructions::new(binary.machine()?, bytes, place.position)?.next()
    }

    /// The instructions from `start` on.
    pub(super) fn instructions(&self, start: Place) -> impl Iterator<Item = Instruction<'p>> {
        std::iter::successors(self.instruction(start), move |it| {
            self.instruction(start.at(it.end()))
        })
    }

    /// Whether the file holds the code that ran. The kernel patches its code as it runs, and
    /// generated code is overwritten.
    pub(super) fn is_fixed(&self, place: Place) -> bool {
        self.address(place).is_some() && !self.is_in_kernel(place)
    }

    /// Whether the code cannot have run straight from `start` to the instruction at `last`.
    pub(super) fn contradicts(&self, start: Place, last: u64) -> bool {
        let mut instructions = self.instructions(start).take_while(|it| it.flow != Flow::Invalid);
        let stops = |it: &Instruction<'_>| {
            let goes_on = matches!(it.flow, Flow::Plain | Flow::ConditionalJump | Flow::SystemCall);
            // A call to the next instruction only reads the address, and hardware may omit it.
            it.address >= last || !(goes_on || it.target == Some(it.end()))
        };
        instructions.find(stops).is_some_and(|it| it.address != last)
    }

    pub(super) fn address(&self, place: Place) -> Option<u64> {
        Some(self.binary(place)?.address_of(Position(place.position))?.0)
    }

    pub(super) fn symbol(&self, place: Place) -> Option<(BinaryId, SymbolIndex)> {
        let (id, position) = (place.binary?, Position(place.position));
        let symbol = match self.given {
            Some(_) => self.binary(place)?.symbol_at(position),
            None => self.profile.binaries.symbol_at(id, position),
        };
        Some((id, symbol?))
    }

    /// Whether a branch enters another function at its start. The part of a function that the
    /// compiler set aside as cold is no function of its own.
    pub(super) fn enters_function(&self, edge: Edge) -> bool {
        let binaries = &self.profile.binaries;
        self.symbol(edge.to).is_some_and(|(id, symbol)| {
            binaries.symbol_start(id, symbol).0 == edge.to.position
                && self.symbol(edge.from) != Some((id, symbol))
                && !binaries.symbol_name(id, symbol).contains(".cold")
        })
    }

    /// Absent where neither a symbol nor the unwind tables tell.
    pub(super) fn function(&self, place: Place) -> Key {
        match place.in_binary().map(|(id, at)| self.profile.function_at(id, at)) {
            None | Some(Key::UnknownCode(_)) => Key::Absent,
            Some(function) => function,
        }
    }

    pub fn location(&self, place: Place) -> Location {
        Location {
            binary: Key::Binary(place.binary),
            function: self.function(place),
            address: self.address(place).unwrap_or(place.position),
            line: place.in_binary().map_or(Key::Absent, |(id, at)| self.profile.line_at(id, at)),
        }
    }

    /// Classifies a branch by its recorded type, or else by its instruction.
    pub(super) fn transfer(&self, edge: Edge, recorded_type: u8) -> Transfer {
        match branch_type_name(recorded_type, 0) {
            Some("COND") => Transfer::Conditional,
            Some("UNCOND") => Transfer::Jump,
            Some("IND") => Transfer::IndirectJump,
            Some("CALL" | "COND_CALL") => Transfer::Call,
            Some("IND_CALL") => Transfer::IndirectCall,
            Some("RET" | "COND_RET") => Transfer::Return,
            Some(_) => Transfer::Exception,
            None if self.is_in_kernel(edge.from) != self.is_in_kernel(edge.to) => {
                Transfer::Exception
            }
            None => {
                self.instruction(edge.from).map_or(Transfer::Unknown, |it| self.decoded(edge, &it))
            }
        }
    }

    fn decoded(&self, edge: Edge, instruction: &Instruction<'_>) -> Transfer {
        // A module is not linked yet, so the targets in its file mean nothing.
        let linked = self.address(edge.from).zip(instruction.target);
        let target =
            linked.map(|(from, it)| it.wrapping_sub(instruction.address).wrapping_add(from));
        match instruction.flow {
            _ if target.is_some() && target != self.address(edge.to) => Transfer::Exception,
            Flow::ConditionalJump => Transfer::Conditional,
            Flow::Jump => Transfer::Jump,
            Flow::IndirectJump => Transfer::IndirectJump,
            Flow::Call => Transfer::Call,
            Flow::IndirectCall => Transfer::IndirectCall,
            Flow::Return => Transfer::Return,
            Flow::Plain | Flow::SystemCall | Flow::Trap => Transfer::Exception,
            Flow::Invalid => Transfer::Unknown,
        }
    }
}
