//! The address space of a test program, and its stacks by name.

use std::ops::Range;

use skidless_binary::unwind::{Code, Frame, Outcome, Place, Unwinder};
use skidless_binary::{Binary, Finder, Machine, Position, SearchPaths};

pub const HOST: Machine =
    if cfg!(target_arch = "aarch64") { Machine::Arm64 } else { Machine::X86_64 };

struct Mapping {
    addresses: Range<u64>,
    offset: u64,
    is_anonymous: bool,
    binary: Option<Binary>,
}

#[derive(Default)]
pub struct Process {
    mappings: Vec<Mapping>,
}

/// A thread's registers, by perf's bits, and its stack.
pub struct Snapshot {
    pub registers: Vec<(u8, u64)>,
    pub dump: Vec<u8>,
}

#[derive(Debug)]
pub struct Stack {
    pub frames: Vec<Frame>,
    pub names: Vec<String>,
    pub outcome: Outcome,
}

impl Stack {
    pub fn has(&self, name: &str) -> bool {
        self.names.iter().any(|it| it == name)
    }

    /// The names that occur in `chain`, in the stack's order, so that libraries are left out.
    pub fn among(&self, chain: &str) -> String {
        let wanted = |name: &&str| chain.split(' ').any(|it| it == *name);
        self.names.iter().map(String::as_str).filter(wanted).collect::<Vec<_>>().join(" ")
    }
}

impl Process {
    pub fn map(&mut self, addresses: Range<u64>, offset: u64, path: &[u8]) {
        let binary = Finder::new(SearchPaths::default()).user(path, None, None).ok();
        let is_anonymous = matches!(path, b"" | b"//anon");
        self.mappings.push(Mapping { addresses, offset, is_anonymous, binary });
    }

    pub fn locate(&self, address: u64) -> Place<'_> {
        let Some(id) = self.mappings.iter().rposition(|it| it.addresses.contains(&address)) else {
            return Place::NotMapped;
        };
        let Mapping { addresses, offset, is_anonymous, binary } = &self.mappings[id];
        let position = Position(address - addresses.start + offset);
        match binary {
            Some(binary) => Place::Code(Code { id: id as u32, binary, position }),
            None if *is_anonymous => Place::Generated,
            None => Place::MissingBinary,
        }
    }

    pub fn code(&self, frame: Frame) -> Option<Code<'_>> {
        match self.locate(frame.instruction()) {
            Place::Code(code) => Some(code),
            _ => None,
        }
    }

    pub fn unwind(&self, machine: Machine, snapshots: &[Snapshot]) -> Vec<Stack> {
        let mut unwinder = Unwinder::default();
        let name = |&frame: &Frame| {
            let code = self.code(frame)?;
            Some(code.binary.name(code.binary.symbol_at(code.position)?).to_owned())
        };
        let stack = |Snapshot { registers, dump }: &Snapshot| {
            let (registers, mut frames) = (registers.iter().copied(), Vec::new());
            let outcome =
                unwinder.unwind(machine, registers, dump, |at| self.locate(at), &mut frames);
            let names = frames.iter().map(|frame| name(frame).unwrap_or("?".into())).collect();
            Stack { frames, names, outcome }
        };
        snapshots.iter().map(stack).collect()
    }
}
