//! A random instruction of a given form, with the registers and memory that it starts from.

use std::ops::Range;

use iced_x86::{
    Code, Decoder, DecoderOptions, Encoder, EncodingKind, FlowControl, Instruction, MemorySize,
    Mnemonic, OpCodeOperandKind, OpKind, Register,
};

use super::tracee::Tracee;
use super::values::{Random, Style};
use super::xsave::Saved;
use crate::Registers;
use crate::extension::MASKS;

pub const MAPPING: Range<u64> = 0x1000_0000..0x1000_4000;
/// Operands are in these bytes, which span two pages.
pub const DATA: Range<u64> = 0x1000_2f00..0x1000_3100;
/// Where the instruction is. Whatever prepares for it comes just before.
const CODE: u64 = MAPPING.start + 0x100;

pub struct Case {
    pub instruction: Instruction,
    bytes: Vec<u8>,
    pub registers: Registers,
    style: Style,
    tame: bool,
}

impl Case {
    /// Gives `None` if the random operands cannot be encoded.
    pub fn new(code: Code, with_memory: bool, random: &mut Random) -> Option<Self> {
        let mut instruction = Instruction::default();
        instruction.set_code(code);
        let (style, tame) = (style_for(&instruction, random), random.one_in(2));
        let integers = if matches!(style, Style::Targets) {
            style
        } else {
            Style::Integers(random.pick(&[1, 2, 4, 8, 8]))
        };
        let registers = Registers {
            general: std::array::from_fn(|_| random.value(integers, false)),
            rip: CODE,
            rflags: random.next() & 0xcd5 | 0x202,
            fs_base: random.below(1 << 28),
            gs_base: random.below(1 << 28),
        };
        let mut case = Self { instruction, bytes: Vec::new(), registers, style, tame };
        case.aim_implicit_operands(random);
        for (number, &kind) in code.op_code().op_kinds().iter().enumerate() {
            case.add_operand(number as u32, kind, with_memory, random)?;
        }
        case.add_prefixes(random);
        let mut encoder = Encoder::new(64);
        encoder.encode(&case.instruction, CODE).ok()?;
        case.bytes = encoder.take_buffer();
        case.instruction = Decoder::with_ip(64, &case.bytes, CODE, DecoderOptions::NONE).decode();
        (case.instruction.code() == code).then_some(case)
    }

    fn aim_implicit_operands(&mut self, random: &mut Random) {
        use Mnemonic::*;
        let general = &mut self.registers.general;
        let mut inside = || DATA.start + 160 + random.below(192);
        if self.instruction.is_stack_instruction() {
            (general[4], general[5]) = (inside() & !7, inside());
        }
        if self.instruction.is_string_instruction() {
            (general[6], general[7]) = (inside(), inside());
            general[1] = if random.one_in(8) { 70 + random.below(30) } else { random.below(6) };
            general[6] -= if random.one_in(2) { 300 } else { 0 };
        }
        match self.instruction.mnemonic() {
            Bt | Bts | Btr | Btc | Pcmpestri | Pcmpestrm | Vpcmpestri | Vpcmpestrm
                if !random.one_in(4) =>
            {
                let reach = random.pick(&[18, 500]);
                general.fill_with(|| random.below(2 * reach).wrapping_sub(reach));
            }
            Div | Idiv if random.one_in(2) => (general[0], general[2]) = (general[0] & !0xff00, 0),
            Cmpxchg | Cmpxchg8b | Cmpxchg16b if random.one_in(2) => {
                (general[0], general[2]) = (0, 0)
            }
            _ => {}
        }
    }

    fn add_operand(
        &mut self,
        number: u32,
        kind: OpCodeOperandKind,
        with_memory: bool,
        random: &mut Random,
    ) -> Option<()> {
        let name = format!("{kind:?}");
        let kind = if name == "mem_offs" {
            self.instruction.set_memory_displ_size(8);
            self.instruction.set_memory_displacement64(DATA.start + 200 + random.below(100));
            OpKind::Memory
        } else if name.starts_with("mem") || name.ends_with("_or_mem") && with_memory {
            self.add_address(&name, random);
            OpKind::Memory
        } else if let Some(register) = register_for(&name, &self.instruction, random) {
            self.instruction.set_op_register(number, register);
            OpKind::Register
        } else {
            other_kind(&name, &self.instruction)?
        };
        self.instruction.set_op_kind(number, kind);
        if kind == OpKind::NearBranch64 {
            self.instruction.set_near_branch64(CODE + 16 + random.below(100));
        } else if name.starts_with("imm") {
            let bits = random.pick(&[8, 16, 32, 64]);
            let value = if random.one_in(2) { random.next() } else { random.integer(bits) };
            self.instruction
                .set_immediate_u64(number, if name == "imm8_const_1" { 1 } else { value });
        }
        Some(())
    }

    fn add_address(&mut self, name: &str, random: &mut Random) {
        let instruction = &mut self.instruction;
        // A locked access across cache lines is slowed down or forbidden on some machines.
        let must_align = instruction.op_code().can_use_lock_prefix();
        let target = (DATA.start + 192 + random.below(128))
            & if must_align || !random.one_in(4) { !63 } else { !0 };
        let (segment, start) = match random.below(8) {
            0 => (Register::FS, self.registers.fs_base),
            1 => (Register::GS, self.registers.gs_base),
            _ => (Register::None, 0),
        };
        instruction.set_segment_prefix(segment);
        let offset = target - start;
        if random.one_in(8) && name == "mem" || random.one_in(8) && name.ends_with("_or_mem") {
            instruction.set_memory_base(random.pick(&[Register::RIP, Register::None]));
            instruction.set_memory_displ_size(8);
            return instruction.set_memory_displacement64(offset);
        }
        let (base, index, scale) =
            (random.below(16) as u32, random.below(16) as u32, random.pick(&[1, 2, 4, 8]));
        let displacement =
            random.pick(&[0, 8, -8, 127, -128, 0x1234_5678, i64::from(i32::MIN)]) as u64;
        let first = if random.one_in(16) { Register::EAX } else { Register::RAX };
        let mut rest = displacement;
        if let Some(width) = name.strip_prefix("mem_vsib").and_then(|name| name.chars().last()) {
            let index = register_for(&format!("{width}mm_reg"), instruction, random);
            instruction.set_memory_index(index.unwrap());
            instruction.set_memory_index_scale(scale.min(2));
        } else if index != base && index != 4 && random.one_in(2) {
            instruction.set_memory_index(first + index);
            instruction.set_memory_index_scale(scale);
            rest = rest
                .wrapping_add(self.registers.general[index as usize].wrapping_mul(scale.into()));
        }
        instruction.set_memory_base(first + base);
        instruction.set_memory_displ_size(u32::from(displacement != 0));
        instruction.set_memory_displacement64(displacement);
        self.registers.general[base as usize] = offset.wrapping_sub(rest);
    }

    fn add_prefixes(&mut self, random: &mut Random) {
        let (form, instruction) = (self.instruction.op_code(), &mut self.instruction);
        if form.can_use_lock_prefix() && instruction.op0_kind() == OpKind::Memory {
            instruction.set_has_lock_prefix(random.one_in(2));
        }
        match random.below(4) {
            0 | 1 if form.can_use_rep_prefix() => instruction.set_has_rep_prefix(true),
            2 if form.can_use_repne_prefix() => instruction.set_has_repne_prefix(true),
            _ => {}
        }
        if form.require_op_mask_register() || form.can_use_op_mask_register() && random.one_in(2) {
            instruction.set_op_mask(Register::K1 + random.below(7) as u32);
            instruction.set_zeroing_masking(form.can_use_zeroing_masking() && random.one_in(2));
        }
        let has_memory = instruction.op_kinds().any(|kind| kind == OpKind::Memory);
        instruction.set_is_broadcast(form.can_broadcast() && has_memory && random.one_in(3));
    }

    /// Prepares the child to run `before` and then the instruction. `xsave` is its first vector state.
    pub fn load(&self, tracee: &Tracee, before: &[u8], xsave: &[u8], random: &mut Random) {
        // Harmless, should a hypervisor that emulates the instruction lose the trap after it.
        const JUMP_TO_ITSELF: [u8; 2] = [0xeb, 0xfe];
        let rip = CODE - before.len() as u64;
        assert!(tracee.write(rip, &[before, &self.bytes, &JUMP_TO_ITSELF].concat()));
        tracee.set_registers(&Registers { rip, ..self.registers });
        let (mut xsave, mut data) = (xsave.to_vec(), [0; (DATA.end - DATA.start) as usize]);
        let pool: [u64; 24] = std::array::from_fn(|_| {
            // Small indexes keep every lane's address near the operand's.
            let [low, high] = [(); 2].map(|()| random.below(100).wrapping_sub(50));
            match self.instruction.vsib() {
                Some(true) => low,
                Some(false) => high << 32 | u64::from(low as u32),
                None => random.value(self.style, self.tame),
            }
        });
        let (low, high) = xsave.split_at_mut(576);
        for bytes in [&mut data[..], &mut low[160..416], &mut high[..256]] {
            bytes.as_chunks_mut().0.fill_with(|| random.pick(&pool).to_le_bytes());
        }
        for part in 0..MASKS + 8 {
            let Some(Saved { offset, words, component }) = Saved::of(part) else { continue };
            xsave[512] |= component;
            xsave[offset..][..8 * words.len()].as_chunks_mut().0.fill_with(|| {
                if part < MASKS { random.pick(&pool) } else { random.integer(64) }.to_le_bytes()
            });
        }
        match self.instruction.mnemonic() {
            Mnemonic::Ldmxcsr | Mnemonic::Vldmxcsr if !random.one_in(8) => {
                data.as_chunks_mut().0.fill(mxcsr(random).to_le_bytes());
            }
            Mnemonic::Fldcw if random.one_in(2) => {
                data.as_chunks_mut().0.fill([0x7f, random.below(16) as u8])
            }
            Mnemonic::Cmpxchg | Mnemonic::Cmpxchg8b | Mnemonic::Cmpxchg16b if random.one_in(2) => {
                data.fill(0)
            }

            _ => {}
        }
        xsave[24..28].copy_from_slice(&mxcsr(random).to_le_bytes());
        xsave[1] = random.pick(&[0x03, 0x0f]);
        xsave[512] |= 7;
        tracee.set_vector_state(&xsave);
        assert!(tracee.write(DATA.start, &data));
    }
}

/// Mostly the default, with or without "inexact"; sometimes flushing, or rounding otherwise.
fn mxcsr(random: &mut Random) -> u32 {
    0x1f80 | random.pick(&[0, 0x20, 0x20, 0x20, 0x20, 0x20, 0x8060, 0x8020, 0x60, 0x2020, 0x6000])
}

fn style_for(instruction: &Instruction, random: &mut Random) -> Style {
    let element = instruction.memory_size().element_type();
    match element {
        _ if instruction.flow_control() != FlowControl::Next
            && instruction.is_stack_instruction() =>
        {
            Style::Targets
        }
        _ if instruction.flow_control() == FlowControl::IndirectBranch => Style::Targets,
        _ if random.one_in(4) => random.style(),
        _ if instruction.is_string_instruction()
            || format!("{:?}", instruction.mnemonic()).contains("str") =>
        {
            Style::Text
        }
        MemorySize::Float32 => Style::Singles,
        MemorySize::Float64 => Style::Doubles,
        _ if [1, 2, 4, 8].contains(&element.size()) => Style::Integers(element.size() as u32),
        _ => random.style(),
    }
}

fn register_for(name: &str, instruction: &Instruction, random: &mut Random) -> Option<Register> {
    let vectors = if instruction.encoding() == EncodingKind::EVEX { 32 } else { 16 };
    let (first, count) = match name.split('_').next()? {
        "r8" => (Register::AL, 20),
        "r16" => (Register::AX, 16),
        "r32" => (Register::EAX, 16),
        "r64" => (Register::RAX, 16),
        "xmm" => (Register::XMM0, vectors),
        "ymm" => (Register::YMM0, vectors),
        "zmm" => (Register::ZMM0, 32),
        "mm" => (Register::MM0, 8),
        "k" => (Register::K0, 8),
        "sti" => (Register::ST0, 8),
        "seg" if name == "seg_reg" => (Register::ES, 6),
        "al" | "ax" | "eax" | "rax" | "cl" | "dx" | "st0" | "fs" | "gs" => {
            return Register::values()
                .find(|register| format!("{register:?}").eq_ignore_ascii_case(name));
        }
        _ => return None,
    };
    // Few registers make operands coincide.
    let count = if random.one_in(4) { 3 } else { count };
    Some(first + random.below(count) as u32)
}

fn other_kind(name: &str, instruction: &Instruction) -> Option<OpKind> {
    Some(match name {
        "imm8" if instruction.mnemonic() == Mnemonic::Enter => OpKind::Immediate8_2nd,
        "imm8" | "imm8_const_1" => OpKind::Immediate8,
        "imm8sex16" => OpKind::Immediate8to16,
        "imm8sex32" => OpKind::Immediate8to32,
        "imm8sex64" => OpKind::Immediate8to64,
        "imm16" => OpKind::Immediate16,
        "imm32" => OpKind::Immediate32,
        "imm32sex64" => OpKind::Immediate32to64,
        "imm64" => OpKind::Immediate64,
        "br64_1" | "br64_4" => OpKind::NearBranch64,
        "seg_rSI" => OpKind::MemorySegRSI,
        "seg_rDI" => OpKind::MemorySegRDI,
        "es_rDI" => OpKind::MemoryESRDI,
        _ => return None,
    })
}
