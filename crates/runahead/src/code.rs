//! Decoded basic blocks, kept from burst to burst.

use std::ops::Range;

use hashbrown::{HashMap, HashSet};
use iced_x86::{
    Decoder, DecoderError, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory,
};

use crate::machine::Machine;
use crate::memory::page_of;
use crate::op::Op;
use crate::ops::Avx512;
use crate::partial::Rule;
use crate::parts::Flow;
use crate::{BranchKind, End, PAGE_SIZE, opaque, ops};

const LONGEST_BLOCK: usize = 256;
const LONGEST_INSTRUCTION: usize = 15;
/// The cache starts afresh at about 50 MB, which only a JIT's churn reaches.
const MOST_OPS: usize = 1 << 19;

/// Instructions of which only the last can branch.
#[derive(Clone, Copy)]
pub struct Block {
    pub start: u64,
    pub flow: Flow,
    first_op: u32,
    /// The blocks that last followed this one, without and with a taken branch. Only hints.
    successors: [u32; 2],
    /// For code that may change, where `Code::bytes` has what was decoded.
    bytes: Option<u32>,
    pub length: u16,
    /// Where the last instruction starts.
    pub last_offset: u16,
    pub op_count: u16,
    pub kind: BranchKind,
}

impl Block {
    #[inline]
    pub fn ops(&self) -> Range<usize> {
        self.first_op as usize..self.first_op as usize + usize::from(self.op_count)
    }

    #[inline]
    pub fn end(&self) -> u64 {
        self.start.wrapping_add(self.length.into())
    }
}

/// What is needed only when an instruction is run on its own.
pub struct Details {
    pub instruction: Instruction,
    pub flow: Flow,
    /// Runs in place of the op.
    pub avx512: Option<Box<Avx512>>,
    pub partial: Option<Rule>,
}

pub struct Code {
    pub blocks: Vec<Block>,
    pub ops: Vec<Op>,
    /// One for each op.
    pub details: Vec<Details>,
    block_at: HashMap<u64, u32>,
    stable_pages: HashSet<u64>,
    bytes: Vec<u8>,
    factory: InstructionInfoFactory,
}

impl Default for Code {
    fn default() -> Self {
        Self {
            blocks: Vec::new(),
            ops: Vec::new(),
            details: Vec::new(),
            block_at: HashMap::new(),
            stable_pages: HashSet::new(),
            bytes: Vec::new(),
            factory: InstructionInfoFactory::new(),
        }
    }
}

impl Code {
    pub fn forget(&mut self, range: Range<u64>) {
        // Mappings of code that has run seldom change, and decoding again is cheap.
        if self.stable_pages.iter().any(|page| (page_of(range.start)..range.end).contains(page)) {
            *self = Self::default();
        }
    }

    pub fn start_burst(&mut self) {
        if self.ops.len() > MOST_OPS {
            *self = Self::default();
        }
    }

    /// The block at the machine's rip, which it reached from the block `previous`.
    #[inline]
    pub fn next(&mut self, previous: usize, machine: &mut Machine<'_>) -> Result<usize, End> {
        let way = usize::from(machine.taken);
        let hint = self.blocks[previous].successors[way] as usize;
        let block = &self.blocks[hint];
        if block.start == machine.state.rip && block.bytes.is_none() {
            return Ok(hint);
        }
        let index = self.find(machine)?;
        self.blocks[previous].successors[way] = index as u32;
        Ok(index)
    }

    /// The block at the machine's rip.
    pub fn find(&mut self, machine: &mut Machine<'_>) -> Result<usize, End> {
        if let Some(&index) = self.block_at.get(&machine.state.rip)
            && self.is_current(&self.blocks[index as usize], machine)
        {
            return Ok(index as usize);
        }
        let block = self.decode(machine)?;
        self.block_at.insert(block.start, self.blocks.len() as u32);
        self.blocks.push(block);
        Ok(self.blocks.len() - 1)
    }

    fn is_current(&self, block: &Block, machine: &mut Machine<'_>) -> bool {
        block.bytes.is_none_or(|first| {
            let fresh = &mut [0; LONGEST_BLOCK][..block.length.into()];
            machine.read(block.start, fresh).is_ok()
                && self.bytes[first as usize..].starts_with(fresh)
        })
    }

    /// Decodes up to the end of the page, or else the one instruction that crosses it.
    #[cold]
    fn decode(&mut self, machine: &mut Machine<'_>) -> Result<Block, End> {
        let in_page = PAGE_SIZE - machine.state.rip as usize % PAGE_SIZE;
        match self.decode_within(machine, in_page.min(LONGEST_BLOCK)) {
            Err(End::Undecodable) if in_page < LONGEST_INSTRUCTION => {
                self.decode_within(machine, LONGEST_INSTRUCTION)
            }
            result => result,
        }
    }

    fn decode_within(&mut self, machine: &mut Machine<'_>, length: usize) -> Result<Block, End> {
        let start = machine.state.rip;
        let bytes = &mut [0; LONGEST_BLOCK][..length];
        if machine.memory.read(machine.source, start, bytes)?.is_some() {
            return Err(End::Undecodable);
        }
        let pages = [page_of(start), page_of(start.wrapping_add(length as u64 - 1))];
        let stable = pages.iter().all(|&page| machine.source.is_stable(page));
        let mut block = Block {
            start,
            flow: Flow::default(),
            first_op: self.ops.len() as u32,
            successors: [0; 2],
            bytes: (!stable).then_some(self.bytes.len() as u32),
            length: 0,
            last_offset: 0,
            op_count: 0,
            kind: BranchKind::Jump,
        };
        let mut decoder = Decoder::with_ip(64, bytes, start, DecoderOptions::NONE);
        loop {
            let instruction = decoder.decode();
            if decoder.last_error() != DecoderError::None || !self.append(&mut block, instruction) {
                break;
            }
        }
        if block.op_count == 0 {
            return Err(End::Undecodable);
        }
        if stable {
            self.stable_pages.extend(pages);
        } else {
            self.bytes.extend_from_slice(&bytes[..block.length.into()]);
        }
        Ok(block)
    }

    /// Returns whether the block goes on.
    fn append(&mut self, block: &mut Block, instruction: Instruction) -> bool {
        let info = self.factory.info(&instruction);
        let mut flow = Flow::of(&instruction, info);
        let op = ops::translate(&instruction, &mut flow);
        let avx512 = op.map_or_else(|| Avx512::translate(&instruction, info, &mut flow), |_| None);
        self.ops.push(op.unwrap_or(Op::OPAQUE));
        let partial = Rule::of(&instruction, info).filter(|_| op.is_some() || avx512.is_some());
        self.details.push(Details { instruction, flow, avx512, partial });
        block.flow = block.flow.then(flow);
        block.last_offset = block.length;
        block.length += instruction.len() as u16;
        block.op_count += 1;
        block.kind = match instruction.flow_control() {
            // Code that may change is checked as each block starts, and a store may change it.
            FlowControl::Next => {
                return block.bytes.is_none() || !info.used_memory().iter().any(opaque::is_store);
            }
            FlowControl::ConditionalBranch => BranchKind::Conditional,
            FlowControl::IndirectBranch => BranchKind::IndirectJump,
            FlowControl::Call => BranchKind::Call,
            FlowControl::IndirectCall => BranchKind::IndirectCall,
            FlowControl::Return => BranchKind::Return,
            _ => BranchKind::Jump,
        };
        false
    }
}
