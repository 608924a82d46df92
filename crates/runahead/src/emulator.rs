//! The loop that runs a burst.

use std::ops::Range;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic, OpAccess, OpKind};

use crate::code::{Block, Code, Details};
use crate::machine::{Machine, Reason};
use crate::memory::Memory;
use crate::op::Op;
use crate::parts::VECTORS;
use crate::{Access, Branch, Burst, End, Limits, Observer, Page, Registers, Source, State};
use crate::{opaque, slot};

/// Runs bursts in one address space, and keeps its decoded code between them.
pub struct Emulator {
    code: Code,
    pub(crate) memory: Memory,
    accesses: Vec<Access>,
    factory: InstructionInfoFactory,
}

impl Default for Emulator {
    fn default() -> Self {
        Self::new()
    }
}

impl Emulator {
    pub fn new() -> Self {
        Self {
            code: Code::default(),
            memory: Memory::default(),
            accesses: Vec::new(),
            factory: InstructionInfoFactory::new(),
        }
    }

    /// Drops the code that was decoded from these addresses. Call it when their mapping changes.
    pub fn forget(&mut self, range: Range<u64>) {
        self.code.forget(range);
    }

    pub fn run<O: Observer>(
        &mut self,
        registers: &Registers,
        source: &mut impl Source,
        limits: Limits,
        observer: &mut O,
    ) -> Burst {
        self.run_from(State::new(registers), source, limits, observer)
    }

    /// A page as the thread had it, if the last burst has read it.
    pub fn original_page(&mut self, page: u64) -> Option<&Page> {
        self.memory.original(page)
    }

    pub(crate) fn run_from<O: Observer>(
        &mut self,
        state: State,
        source: &mut impl Source,
        limits: Limits,
        observer: &mut O,
    ) -> Burst {
        self.memory.start_burst(usize::MAX);
        self.run_on_pages(state, source, limits, observer).0
    }

    /// Runs on the pages that have been read already. Also gives the last instruction that read a
    /// bounded input.
    pub(crate) fn run_on_pages<O: Observer>(
        &mut self,
        state: State,
        source: &mut dyn Source,
        limits: Limits,
        observer: &mut O,
    ) -> (Burst, Option<Mnemonic>) {
        self.code.start_burst();
        let machine = Machine {
            state,
            memory: &mut self.memory,
            source,
            accesses: O::ACCESSES.then_some(&mut self.accesses),
            taken: false,
            reason: Reason::Unknown(None),
        };
        let watched = observer.watched();
        let factory = &mut self.factory;
        let mut run = Run { machine, factory, observer, watched, limits, left: limits };
        let end = run.blocks(&mut self.code).err().unwrap_or(End::FullLength);
        let instructions = limits.instructions - run.left.instructions;
        let burst = Burst { end, instructions, branches: limits.branches - run.left.branches };
        (burst, run.machine.state.bounded.and_then(|it| it.reader))
    }
}

struct Run<'a, O> {
    machine: Machine<'a>,
    factory: &'a mut InstructionInfoFactory,
    observer: &'a mut O,
    watched: Range<u64>,
    limits: Limits,
    left: Limits,
}

impl<O: Observer> Run<'_, O> {
    fn blocks(&mut self, code: &mut Code) -> Result<(), End> {
        if self.is_full() {
            return Ok(());
        }
        let mut index = code.find(&mut self.machine)?;
        loop {
            self.block(code, &code.blocks[index])?;
            if self.is_full() {
                return Ok(());
            }
            index = code.next(index, &mut self.machine)?;
        }
    }

    #[inline]
    fn is_full(&self) -> bool {
        self.left.branches == 0 || self.left.instructions == 0
    }

    /// Runs a block whose inputs are all known without asking again for each instruction.
    #[inline]
    fn block(&mut self, code: &Code, block: &Block) -> Result<(), End> {
        let machine = &mut self.machine;
        machine.taken = false;
        let fits = u32::from(block.op_count) <= self.left.instructions;
        let is_watched = block.start < self.watched.end && self.watched.start < block.end();
        let is_known = block.flow.reads & machine.state.unknown == 0;
        if O::ACCESSES || O::STEPS || is_watched || !fits || !is_known {
            return self.steps(code, block, 0);
        }
        machine.state.rip = block.end();
        if let Some(done) =
            code.ops[block.ops()].iter().position(|op| (op.run)(machine, op).is_err())
        {
            for details in &code.details[block.ops()][..done] {
                machine.state.unknown = details.flow.apply(machine.state.unknown);
            }
            self.left.instructions -= done as u32;
            return self.steps(code, block, done);
        }
        machine.state.unknown = block.flow.apply(machine.state.unknown);
        self.left.instructions -= u32::from(block.op_count);
        self.report_branch(block);
        Ok(())
    }

    /// Runs the rest of a block an instruction at a time.
    #[inline(never)]
    fn steps(&mut self, code: &Code, block: &Block, done: usize) -> Result<(), End> {
        let allowed = self.left.instructions as usize;
        for index in block.ops().skip(done).take(allowed) {
            let details = &code.details[index];
            if self.watched.contains(&details.instruction.ip()) {
                self.report_operand(&code.ops[index], details);
            }
            self.step(&code.ops[index], details)?;
            self.left.instructions -= 1;
            self.report_accesses(&details.instruction);
            self.report_branch(block);
            if O::STEPS {
                self.observer.step(&self.machine.state);
            }
        }
        Ok(())
    }

    #[inline]
    fn step(&mut self, op: &Op, details: &Details) -> Result<(), End> {
        let Details { instruction, flow, avx512, .. } = details;
        let machine = &mut self.machine;
        machine.state.rip = instruction.next_ip();
        machine.forget_accesses();
        let run = |machine: &mut Machine<'_>| match avx512 {
            Some(avx512) => avx512.run(machine),
            None => (op.run)(machine, op),
        };
        let culprit = if flow.reads & machine.state.unknown != 0 {
            machine.state.culprit(flow.reads)
        } else if run(machine).is_ok() {
            machine.state.unknown = flow.apply(machine.state.unknown);
            return Ok(());
        } else {
            match machine.reason {
                Reason::Unknown(culprit) => culprit,
                Reason::End(end) => return Err(end),
            }
        };
        machine.forget_accesses();
        let culprit = culprit.unwrap_or(instruction.mnemonic());
        if run_partly(machine, op, details, culprit).is_some() {
            return Ok(());
        }
        machine.forget_accesses();
        opaque::run(machine, instruction, self.factory.info(instruction), flow, culprit)
    }

    /// The input that says most about an integer instruction: a string's length, or else its last
    /// operand that is not a constant.
    #[cold]
    fn report_operand(&mut self, op: &Op, Details { instruction, flow, .. }: &Details) {
        let machine = &mut self.machine;
        let is_repeated = instruction.has_rep_prefix() || instruction.has_repne_prefix();
        let is_input = |number: &u32| {
            use OpAccess::{CondRead, Read, ReadCondWrite, ReadWrite};
            let access = self.factory.info(instruction).op_access(*number);
            op.operands.get(*number as usize).is_some_and(|&slot| slot != slot::ZERO)
                && matches!(access, Read | CondRead | ReadWrite | ReadCondWrite)
        };
        let uses_vectors = (flow.reads | flow.writes) & VECTORS != 0;
        let value = match (0..instruction.op_count()).rfind(is_input) {
            _ if uses_vectors || flow.reads & machine.state.unknown != 0 => None,
            _ if instruction.is_string_instruction() => {
                is_repeated.then(|| machine.slot(slot::RCX))
            }
            None => None,
            Some(number) => {
                let size = match instruction.op_kind(number) {
                    OpKind::Register => instruction.op_register(number).size(),
                    _ => instruction.memory_size().size(),
                };
                let is_integer = (1..=8).contains(&size);
                is_integer.then(|| machine.get(op, number as usize, size as u8).ok()).flatten()
            }
        };
        value.inspect(|&value| self.observer.operand(instruction.ip(), value));
    }

    #[inline]
    fn report_accesses(&mut self, instruction: &Instruction) {
        for access in self.machine.accesses.iter().flat_map(|accesses| accesses.iter()) {
            let locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
            self.observer.access(Access { instruction: instruction.ip(), locked, ..*access });
        }
    }

    #[inline]
    fn report_branch(&mut self, block: &Block) {
        if self.machine.taken {
            self.left.branches -= 1;
            let work = &mut self.machine.state.work;
            work.instructions = self.limits.instructions - self.left.instructions;
            work.pages = self.machine.memory.pages_read();
            let (from, state) =
                (block.start.wrapping_add(block.last_offset.into()), &self.machine.state);
            self.observer
                .branch(Branch { from, to: state.rip, next: block.end(), kind: block.kind }, state);
        }
    }
}

/// Runs an instruction whose vector inputs are unknown only where it does not look.
fn run_partly(
    machine: &mut Machine<'_>,
    op: &Op,
    details: &Details,
    culprit: Mnemonic,
) -> Option<()> {
    let Details { instruction, flow, avx512, partial } = details;
    let rule = partial.filter(|_| flow.reads & machine.state.unknown & !VECTORS == 0)?;
    let bytes = rule.result(instruction, &mut machine.state)?;
    match avx512 {
        Some(avx512) => avx512.run_unchecked(machine).ok()?,
        None => (op.run)(machine, op).ok()?,
    }
    machine.state.unknown = flow.apply(machine.state.unknown);
    let destination = instruction.op0_register();
    let is_written = flow.writes & VECTORS != 0 || avx512.is_some() && flow.writes == 0;
    if destination.is_vector_register() && is_written {
        machine.state.keep_only(destination, bytes, culprit);
    }
    Some(())
}
