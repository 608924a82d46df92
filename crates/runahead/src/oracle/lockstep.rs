//! Emulates a burst, then has the processor run it, and compares all that the emulator claimed.

use std::ops::Range;

use iced_x86::{
    Decoder, DecoderOptions, FlowControl, Instruction, InstructionInfoFactory, Mnemonic, OpAccess,
    Register, RflagsBits,
};

use super::forms::is_computed;
use super::tracee::Tracee;
use super::xsave::Saved;
use crate::extension;
use crate::parts::{self, FLOAT_MODE, HIGH_HALVES, LOW_HALVES, X87_MODE};
use crate::{Access, Branch, BranchKind, Burst, Emulator, Limits, Observer, Registers, State};

pub enum Difference {
    /// The processor raised this signal in an instruction that the emulator completed.
    Fault(i32),
    Other(String),
}

macro_rules! same {
    ($ours:expr, $real:expr, $($what:tt)+) => {
        if $ours != $real {
            let what = format!($($what)+);
            return Err(Difference::Other(format!("{what} is {:x?}, but really {:x?}", $ours, $real)));
        }
    };
}

pub struct Step {
    pub state: State,
    pub accesses: Vec<Access>,
    pub branch: Option<Branch>,
}

#[derive(Default)]
struct Notes {
    steps: Vec<Step>,
    accesses: Vec<Access>,
    branch: Option<Branch>,
}

impl Observer for Notes {
    const STEPS: bool = true;

    fn branch(&mut self, branch: Branch, _state: &State) {
        self.branch = Some(branch);
    }

    fn access(&mut self, access: Access) {
        self.accesses.push(access);
    }

    fn step(&mut self, state: &State) {
        let accesses = std::mem::take(&mut self.accesses);
        self.steps.push(Step { state: state.clone(), accesses, branch: self.branch.take() });
    }
}

pub struct Claims {
    pub burst: Burst,
    pub steps: Vec<Step>,
    /// Known bytes at the end of the burst, by address.
    memory: Vec<(u64, Vec<u8>)>,
}

impl Claims {
    /// Besides what the burst says that it stores, the claims cover the `watched` bytes.
    pub fn of(
        emulator: &mut Emulator,
        tracee: &mut Tracee,
        instructions: u32,
        watched: Range<u64>,
    ) -> Self {
        let mut notes = Notes::default();
        let burst = emulator.run_from(
            tracee.state(),
            tracee,
            Limits { branches: u32::MAX, instructions },
            &mut notes,
        );
        let stores =
            notes.steps.iter().flat_map(|step| &step.accesses).filter(|access| access.store);
        let mut ranges: Vec<_> =
            stores.map(|store| store.address..store.address + u64::from(store.size)).collect();
        ranges.push(watched);
        let mut memory = Vec::new();
        while let Some(Range { start, end }) = ranges.pop() {
            let (mut bytes, middle) = (vec![0; (end - start) as usize], start.midpoint(end));
            match emulator.memory.read(tracee, start, &mut bytes).unwrap() {
                None => memory.push((start, bytes)),
                Some(_) if bytes.len() > 1 => ranges.extend([start..middle, middle..end]),
                Some(_) => {}
            }
        }
        Self { burst, steps: notes.steps, memory }
    }

    /// Runs the burst on the processor.
    pub fn check(&self, tracee: &Tracee) -> Result<(), Difference> {
        let (mut before, mut factory) = (tracee.registers(), InstructionInfoFactory::new());
        for step in &self.steps {
            let instruction = instruction_at(tracee, before.rip);
            let after = run_whole(tracee, &instruction).map_err(Difference::Fault)?;
            check_registers(&step.state, &after)
                .and_then(|()| check_vectors(&step.state, tracee))
                .and_then(|()| check_branch(step, &instruction, after.rip))
                .and_then(|()| check_accesses(step, &instruction, &before, &mut factory))
                .map_err(|difference| match difference {
                    Difference::Other(text) => {
                        Difference::Other(format!("after `{instruction}`, {text}"))
                    }
                    fault => fault,
                })?;
            before = after;
        }
        for (address, bytes) in &self.memory {
            let mut real = vec![0; bytes.len()];
            tracee.read(*address, &mut real);
            if *bytes != real {
                let first = bytes.iter().zip(&real).take_while(|(ours, real)| ours == real).count();
                same!(bytes[first], real[first], "the byte at {:#x}", address + first as u64);
            }
        }
        Ok(())
    }
}

fn instruction_at(tracee: &Tracee, address: u64) -> Instruction {
    let mut bytes = [0; 15];
    tracee.read(address, &mut bytes);
    Decoder::with_ip(64, &bytes, address, DecoderOptions::NONE).decode()
}

/// Repeated string instructions and gathers trap after each element.
pub fn run_whole(tracee: &Tracee, instruction: &Instruction) -> Result<Registers, i32> {
    loop {
        tracee.step()?;
        let registers = tracee.registers();
        if instruction.flow_control() != FlowControl::Next || registers.rip != instruction.ip() {
            return Ok(registers);
        }
    }
}

fn check_registers(state: &State, real: &Registers) -> Result<(), Difference> {
    same!(state.rip(), real.rip, "rip");
    for (number, &real) in real.general.iter().enumerate() {
        same!(state.general(number).unwrap_or(real), real, "register {number}");
    }
    let flags = &state.flags;
    for (ours, flag, bit) in [
        (flags.carry, RflagsBits::CF, 0),
        (flags.holds(iced_x86::ConditionCode::p), RflagsBits::PF, 2),
        (flags.carries & 16 != 0, RflagsBits::AF, 4),
        (flags.zero, RflagsBits::ZF, 6),
        (flags.sign, RflagsBits::SF, 7),
        (flags.direction, RflagsBits::DF, 10),
        (flags.overflow, RflagsBits::OF, 11),
    ] {
        if state.unknown & parts::of_flags(flag) == 0 {
            same!(ours, real.rflags >> bit & 1 != 0, "bit {bit} of rflags");
        }
    }
    Ok(())
}

fn check_vectors(state: &State, tracee: &Tracee) -> Result<(), Difference> {
    let mut added = state.extension.clone();
    added.settle();
    let real = tracee.vectors();
    for part in parts::each(!added.unknown & extension::ALL) {
        let Some(Saved { offset, words, .. }) = Saved::of(part) else { continue };
        let real = real[offset..][..8 * words.len()].as_chunks().0;
        let real: Vec<_> = real.iter().copied().map(u64::from_le_bytes).collect();
        same!(&added.registers[part][words.clone()], &real[..], "AVX-512's register {part}");
    }
    for (first, offset, start) in [(LOW_HALVES, 160, 0), (HIGH_HALVES, 576, 16)] {
        for number in parts::each(!state.unknown >> first & 0xffff) {
            let (ours, real) =
                (&state.vectors[number][start..start + 16], &real[offset + 16 * number..][..16]);
            same!(ours, real, "ymm{number} from byte {start}");
        }
    }
    for (number, &bytes) in state.partly_known.iter().enumerate() {
        for byte in parts::each(bytes) {
            let (ours, place) = match Saved::of(number) {
                _ if number < 16 && byte < 32 => {
                    (state.vectors[number][byte], [160, 576][byte / 16] + 16 * number + byte % 16)
                }
                Some(Saved { offset, words, .. }) => {
                    let ours = added.registers[number][byte / 8].to_le_bytes()[byte % 8];
                    (ours, offset + byte - 8 * words.start)
                }
                None => continue,
            };
            same!(ours, real[place], "byte {byte} of vector {number}");
        }
    }
    if state.unknown & X87_MODE == 0 {
        same!(state.x87_control, u16::from_le_bytes([real[0], real[1]]), "the x87 control word");
    }
    if state.unknown & FLOAT_MODE == 0 && state.knows_float_status {
        same!(state.mxcsr.0, u16::from_le_bytes([real[24], real[25]]), "mxcsr");
    }
    Ok(())
}

fn check_branch(step: &Step, instruction: &Instruction, to: u64) -> Result<(), Difference> {
    let (from, next) = (instruction.ip(), instruction.next_ip());
    let kind = match instruction.flow_control() {
        // Nothing shows whether a branch to the next instruction was taken.
        FlowControl::ConditionalBranch if instruction.near_branch_target() == next => return Ok(()),
        FlowControl::ConditionalBranch if to != next => Some(BranchKind::Conditional),
        FlowControl::UnconditionalBranch => Some(BranchKind::Jump),
        FlowControl::IndirectBranch => Some(BranchKind::IndirectJump),
        FlowControl::Call => Some(BranchKind::Call),
        FlowControl::IndirectCall => Some(BranchKind::IndirectCall),
        FlowControl::Return => Some(BranchKind::Return),
        _ => None,
    };
    same!(step.branch, kind.map(|kind| Branch { from, to, next, kind }), "the branch");
    Ok(())
}

/// The processor does not tell its addresses, so iced computes them from the real registers.
fn check_accesses(
    step: &Step,
    instruction: &Instruction,
    before: &Registers,
    factory: &mut InstructionInfoFactory,
) -> Result<(), Difference> {
    let value = |register: Register, _, _| match register {
        Register::FS => Some(before.fs_base),
        Register::GS => Some(before.gs_base),
        Register::AL => Some(before.general[0] & 0xff),
        _ if register.is_gpr() => Some(before.general[register.full_register().number()]),
        _ => Some(0),
    };
    let locked = instruction.has_lock_prefix() || instruction.mnemonic() == Mnemonic::Xchg;
    let mut real = Vec::new();
    for used in factory.info(instruction).used_memory() {
        let size = if instruction.is_string_instruction() {
            instruction.memory_size()
        } else {
            used.memory_size()
        }
        .size();
        let address = used
            .virtual_address(0, value)
            .unwrap()
            .wrapping_add_signed(beyond(instruction, before));
        let access = |store| Access {
            instruction: instruction.ip(),
            address,
            size: size as u32,
            store,
            locked,
        };
        real.extend(
            (!matches!(used.access(), OpAccess::Write | OpAccess::CondWrite))
                .then(|| access(false)),
        );
        real.extend(
            (!matches!(used.access(), OpAccess::Read | OpAccess::CondRead)).then(|| access(true)),
        );
    }
    let mut ours = step.accesses.clone();
    if instruction.is_vsib() {
        // Only the values show that each lane's address was right.
        return Ok(());
    } else if let ([part], [whole], true) = (&mut ours[..], &real[..], instruction.has_op_mask())
        && whole.address <= part.address
        && part.address + u64::from(part.size) <= whole.address + u64::from(whole.size)
    {
        (part.address, part.size) = (whole.address, whole.size);
    }
    // With an unknown address or under a mask, or repeated no times, an access goes unreported.
    if ours.len() < real.len()
        && (instruction.is_string_instruction()
            || instruction.has_op_mask()
            || !is_computed(instruction, &step.state)
            || step.state.unknown & 0xffff != 0)
    {
        real.retain(|access| ours.contains(access));
    }
    for accesses in [&mut ours, &mut real] {
        accesses.sort_by_key(|access| (access.store, access.address));
    }
    same!(ours, real, "the accesses");
    Ok(())
}

/// How far a bit offset in a register reaches beyond the operand.
fn beyond(instruction: &Instruction, before: &Registers) -> i64 {
    let register = instruction.op1_register();
    if !matches!(
        instruction.mnemonic(),
        Mnemonic::Bt | Mnemonic::Bts | Mnemonic::Btr | Mnemonic::Btc
    ) || !register.is_gpr()
    {
        return 0;
    }
    let size = register.size() as i64;
    crate::machine::sign_extend(before.general[register.full_register().number()], size as u8)
        .div_euclid(8 * size)
        * size
}
