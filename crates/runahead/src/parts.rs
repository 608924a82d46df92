//! Sets of the parts of the processor's state, each of which is known or unknown as a whole.

use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpAccess, Register, RflagsBits};

/// A bit for each general register, each half of a YMM register, and each flag.
pub type Parts = u64;

pub const LOW_HALVES: u32 = 16;
pub const HIGH_HALVES: u32 = 32;
/// The flags follow in iced's order: OF, SF, ZF, AF, CF, PF, DF.
const FLAGS: u32 = 48;
/// A second bit for each flag but DF says that the last instruction to write it left it undefined.
const UNDEFINED_FLAGS: u32 = 55;
const ARITHMETIC_FLAGS: u32 = 0x3f;

pub const UNDEFINED: Parts = (ARITHMETIC_FLAGS as Parts) << UNDEFINED_FLAGS;
/// Known if MXCSR rounds to nearest and masks all exceptions.
pub const FLOAT_MODE: Parts = 1 << 61;
/// Always unknown, so that whatever reads it is looked at closely.
pub const NEVER_KNOWN: Parts = 1 << 62;
/// The x87 control word. The rest of the x87 state is never known.
pub const X87_MODE: Parts = 1 << 63;
pub const VECTORS: Parts = 0xffff_ffff << LOW_HALVES;

pub fn of_register(register: Register) -> Parts {
    if register.is_gpr() {
        1 << register.full_register().number()
    } else if register.is_vector_register() && register.number() < 16 {
        let halves =
            if register.is_xmm() { 1 << LOW_HALVES } else { 1 << LOW_HALVES | 1 << HIGH_HALVES };
        halves << register.number()
    } else {
        0
    }
}

/// Both bits of each of these `RflagsBits`.
pub fn of_flags(flags: u32) -> Parts {
    Parts::from(flags & (ARITHMETIC_FLAGS | RflagsBits::DF)) << FLAGS
        | Parts::from(flags & ARITHMETIC_FLAGS) << UNDEFINED_FLAGS
}

fn modes_written(mnemonic: Mnemonic) -> Parts {
    use Mnemonic::*;
    match mnemonic {
        Ldmxcsr | Vldmxcsr => FLOAT_MODE,
        Fldcw | Fninit | Fldenv | Fnstenv | Fnsave | Frstor => X87_MODE,
        _ => 0,
    }
}

pub fn each(mut parts: Parts) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let part = (parts != 0).then(|| parts.trailing_zeros() as usize);
        parts &= parts.wrapping_sub(1);
        part
    })
}

/// What an instruction, or a run of them, needs and changes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Flow {
    pub reads: Parts,
    pub writes: Parts,
    pub undefined: Parts,
}

impl Flow {
    pub fn of(instruction: &Instruction, info: &InstructionInfo) -> Self {
        let mut flow = Self {
            reads: of_flags(instruction.rflags_read()),
            writes: of_flags(instruction.rflags_modified()) | modes_written(instruction.mnemonic()),
            undefined: of_flags(instruction.rflags_undefined()) & UNDEFINED,
        };
        for used in info.used_registers() {
            let (register, access) = (used.register(), used.access());
            let parts = of_register(register);
            // What a write may leave in place counts as read.
            if access != OpAccess::Write || register.size() < 4 {
                flow.reads |= parts;
            }
            if !matches!(access, OpAccess::Read | OpAccess::CondRead) {
                flow.writes |= parts;
            }
        }
        flow
    }

    /// What is unknown afterwards, given that all that was read was known.
    #[inline]
    pub fn apply(&self, unknown: Parts) -> Parts {
        unknown & !self.writes | self.undefined
    }

    pub fn then(self, next: Self) -> Self {
        let reads_undefined = if next.reads & self.undefined == 0 { 0 } else { NEVER_KNOWN };
        Self {
            reads: self.reads | next.reads & !self.writes | reads_undefined,
            writes: self.writes | next.writes,
            undefined: next.apply(self.undefined),
        }
    }
}
