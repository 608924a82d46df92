//! The loop that runs a burst.

use std::ops::Range;

use iced_x86::{Instruction, InstructionInfoFactory, Mnemonic};

use crate::code::{Block, Code, Details};
use crate::machine::{Machine, Reason};
use crate::memory::Memory;
use crate::op::Op;
use crate::{Access, Branch, Burst, End, Limits, Observer, Registers, Source, State, opaque};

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
        self.code.start_burst();
        self.memory.start_burst();
        let machine = Machine {
            state: State::new(registers),
            memory: &mut self.memory,
            source,
            accesses: O::ACCESSES.then_some(&mut self.accesses),
            taken: false,
            reason: Reason::Unknown(None),
        };
        let mut run = Run { machine, factory: &mut self.factory, observer, left: limits };
        let end = run.blocks(&mut self.code).err().unwrap_or(End::FullLength);
        Burst {
            end,
            instructions: limits.instructions - run.left.instructions,
            branches: limits.branches - run.left.branches,
        }
    }
}

struct Run<'a, O> {
    machine: Machine<'a>,
    factory: &'a mut InstructionInfoFactory,
    observer: &'a mut O,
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
        if O::ACCESSES || O::STEPS || !fits || block.flow.reads & machine.state.unknown != 0 {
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
        let Details { instruction, flow, avx512 } = details;
        let machine = &mut self.machine;
        if flow.reads & machine.state.unknown & machine.state.unfetched != 0 {
            machine.state.restore(machine.source.xsave());
        }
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
        opaque::run(machine, instruction, self.factory.info(instruction), flow, culprit)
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
            let (from, state) =
                (block.start.wrapping_add(block.last_offset.into()), &self.machine.state);
            self.observer
                .branch(Branch { from, to: state.rip, next: block.end(), kind: block.kind }, state);
        }
    }
}
