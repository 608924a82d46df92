//! An instruction, decoded into what its handler needs.

use iced_x86::{ConditionCode, EncodingKind, Instruction, OpKind, Register};

use crate::machine::{Machine, Outcome};
use crate::slot;

/// A handler may assume that the registers it reads are known. It changes nothing before its last
/// load, since a load of unknown bytes abandons it.
pub type Handler = fn(&mut Machine<'_>, &Op) -> Outcome;

#[derive(Clone, Copy)]
pub struct Op {
    pub run: Handler,
    /// Also a direct branch's target, or a 64-bit immediate.
    pub displacement: u64,
    pub immediate: i32,
    pub operands: [u8; 4],
    /// The first operand's size in bytes.
    pub size: u8,
    /// The size of the memory operand, or else of the last register.
    pub source_size: u8,
    pub base: u8,
    pub index: u8,
    pub scale: u8,
    pub segment: u8,
    pub condition: ConditionCode,
    pub vex: bool,
}

const _: () = assert!(size_of::<Op>() <= 32);

impl Op {
    /// An instruction of which only the inputs and outputs are known.
    pub const OPAQUE: Self = Self {
        run: |machine, _| Err(machine.unknown_result()),
        displacement: 0,
        immediate: 0,
        operands: [slot::ZERO; 4],
        size: 0,
        source_size: 0,
        base: slot::ZERO,
        index: slot::ZERO,
        scale: 1,
        segment: slot::ZERO,
        condition: ConditionCode::None,
        vex: false,
    };

    /// The operands, if all are of kinds that the emulator models.
    pub fn with_operands(instruction: &Instruction) -> Option<Self> {
        if !matches!(instruction.encoding(), EncodingKind::Legacy | EncodingKind::VEX)
            || instruction.is_vsib()
        {
            return None;
        }
        Self::with_slots(instruction, |_, register| register_slot(register))
    }

    /// The same, with a choice of slot for each numbered operand that is a register.
    pub fn with_slots(
        instruction: &Instruction,
        slot_of: fn(u8, Register) -> Option<u8>,
    ) -> Option<Self> {
        let vex = instruction.encoding() != EncodingKind::Legacy;
        let mut op = Self { condition: instruction.condition_code(), vex, ..Self::OPAQUE };
        for number in 0..instruction.op_count() {
            let (place, size) = if instruction.op_kind(number) == OpKind::Register {
                let register = instruction.op_register(number);
                (slot_of(number as u8, register)?, register.size() as u8)
            } else {
                op.add_operand(instruction, number)?
            };
            *op.operands.get_mut(number as usize)? = place;
            if number == 0 {
                op.size = size;
            }
            if place == slot::MEMORY || size != 0 && !op.operands.contains(&slot::MEMORY) {
                op.source_size = size;
            }
        }
        Some(op)
    }

    fn add_operand(&mut self, instruction: &Instruction, number: u32) -> Option<(u8, u8)> {
        let memory = (slot::MEMORY, u8::try_from(instruction.memory_size().size()).ok()?);
        match instruction.op_kind(number) {
            OpKind::Memory => return self.set_address(instruction).map(|()| memory),
            OpKind::MemorySegRSI | OpKind::MemoryESRDI => {
                return (segment_slot(instruction.segment_prefix()) == slot::ZERO)
                    .then_some(memory);
            }
            OpKind::NearBranch64 => self.displacement = instruction.near_branch64(),
            OpKind::Immediate64 => self.displacement = instruction.immediate64(),
            _ => self.immediate = instruction.try_immediate(number).ok()? as i32,
        }
        Some((slot::ZERO, 0))
    }

    fn set_address(&mut self, instruction: &Instruction) -> Option<()> {
        let address_slot = |register: Register| match register {
            Register::None | Register::RIP => Some(slot::ZERO),
            _ => register.is_gpr64().then(|| register.number() as u8),
        };
        self.base = address_slot(instruction.memory_base())?;
        if !instruction.is_vsib() {
            self.index = address_slot(instruction.memory_index())?;
        }
        self.scale = instruction.memory_index_scale() as u8;
        self.segment = segment_slot(instruction.memory_segment());
        self.displacement = instruction.memory_displacement64();
        Some(())
    }
}

pub fn segment_slot(segment: Register) -> u8 {
    match segment {
        Register::FS => slot::FS,
        Register::GS => slot::GS,
        _ => slot::ZERO,
    }
}

pub fn register_slot(register: Register) -> Option<u8> {
    let number = register.full_register().number() as u8;
    match register {
        Register::AH | Register::CH | Register::DH | Register::BH => Some(slot::AH + number),
        _ => (register.is_gpr() || register.is_xmm() || register.is_ymm()).then_some(number),
    }
}
