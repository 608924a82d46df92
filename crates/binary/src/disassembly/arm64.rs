//! What an arm64 instruction does to the flow of control and to retirement.
//!
//! Both follow from the instruction's class, which a few fixed bits give (Arm's Architecture Reference
//! Manual, "A64 instruction set encoding"). Capstone allocates and makes text for each instruction
//! that it decodes, so only the printer uses it.

use super::{Flow, Stall};

#[derive(Clone, Copy, Debug)]
pub(super) struct Word(pub u32);

/// The instructions whose bits under a mask have a value.
struct Class(u32, u32);

const BRANCH_OR_SYSTEM: Class = Class(0x1c00_0000, 0x1400_0000);
const B: Class = Class(0xfc00_0000, 0x1400_0000);
const BL: Class = Class(0xfc00_0000, 0x9400_0000);
const B_ALWAYS: Class = Class(0xff00_000e, 0x5400_000e);
const B_CONDITIONAL: Class = Class(0xff00_0000, 0x5400_0000);
const CBZ_OR_CBNZ: Class = Class(0x7e00_0000, 0x3400_0000);
const TBZ_OR_TBNZ: Class = Class(0x7e00_0000, 0x3600_0000);
// These four include the forms that authenticate a pointer.
const BR: Class = Class(0xfeff_0000, 0xd61f_0000);
const BLR: Class = Class(0xfeff_0000, 0xd63f_0000);
const RET: Class = Class(0xffff_0000, 0xd65f_0000);
const ERET: Class = Class(0xffff_0000, 0xd69f_0000);
const SVC_HVC_OR_SMC: Class = Class(0xffe0_0000, 0xd400_0000);
const EXCEPTION: Class = Class(0xff00_0000, 0xd400_0000);
const SYSTEM: Class = Class(0xff00_0000, 0xd500_0000);
const UDF: Class = Class(0xffff_0000, 0);

const ADR: Class = Class(0x9f00_0000, 0x1000_0000);
const LOAD_LITERAL: Class = Class(0x3b00_0000, 0x1800_0000);

const COPY_OR_SET_MEMORY: Class = Class(0x3b20_0c00, 0x1900_0400);
/// It is encoded among the atomic operations, but only loads.
const LDAPR: Class = Class(0x3fff_fc00, 0x38bf_c000);
const UDIV_OR_SDIV: Class = Class(0x7fe0_f800, 0x1ac0_0800);
const LONG: [Class; 5] = [
    UDIV_OR_SDIV,
    Class(0xffff_f09f, 0xd503_309f), // Barriers
    Class(0x3f20_0c00, 0x3820_0000), // Atomic operations, such as `ldadd` and `swp`
    Class(0x3fa0_7c00, 0x08a0_7c00), // `cas`
    Class(0xbfa0_7c00, 0x0820_7c00), // `casp`
];
const TRIVIAL: [Class; 10] = [
    Class(0x1c00_0000, 0x1000_0000), // Arithmetic, logic and moves with an immediate
    Class(0x1e00_0000, 0x0a00_0000), // Addition, subtraction and logic of registers
    Class(0x1fa0_0000, 0x1a00_0000), // Addition with carry, and conditional comparison
    Class(0x1fe0_0000, 0x1a80_0000), // Conditional selection
    Class(0x7fe0_f000, 0x1ac0_2000), // Shifts by a register
    Class(0xbfe0_fc00, 0x0ea0_1c00), // `mov` and `orr` of vectors
    Class(0x9ff8_0400, 0x0f00_0400), // `movi` and its kin
    Class(0xffff_ffff, 0xd503_201f), // `nop`
    Class(0xffff_ff3f, 0xd503_241f), // `bti`
    B,
];

impl Word {
    /// Instructions are little-endian even where data is not.
    pub fn first(code: &[u8]) -> Option<Self> {
        Some(Self(u32::from_le_bytes(*code.first_chunk()?)))
    }

    fn is(self, class: &Class) -> bool {
        self.0 & class.0 == class.1
    }

    /// A signed field that counts instructions, in bytes.
    fn offset(self, lowest_bit: u32, width: u32) -> i64 {
        i64::from((self.0 << (32 - lowest_bit - width)).cast_signed() >> (32 - width)) * 4
    }

    /// With the distance to the target, if it is a direct jump or call.
    pub fn flow(self) -> (Flow, i64) {
        match self {
            it if it.is(&UDF) => (Flow::Trap, 0),
            it if !it.is(&BRANCH_OR_SYSTEM) || it.is(&SYSTEM) => (Flow::Plain, 0),
            it if it.is(&B) => (Flow::Jump, it.offset(0, 26)),
            it if it.is(&BL) => (Flow::Call, it.offset(0, 26)),
            it if it.is(&B_ALWAYS) => (Flow::Jump, it.offset(5, 19)),
            it if it.is(&B_CONDITIONAL) || it.is(&CBZ_OR_CBNZ) => {
                (Flow::ConditionalJump, it.offset(5, 19))
            }
            it if it.is(&TBZ_OR_TBNZ) => (Flow::ConditionalJump, it.offset(5, 14)),
            it if it.is(&BR) => (Flow::IndirectJump, 0),
            it if it.is(&BLR) => (Flow::IndirectCall, 0),
            it if it.is(&RET) || it.is(&ERET) => (Flow::Return, 0),
            it if it.is(&SVC_HVC_OR_SMC) => (Flow::SystemCall, 0),
            it if it.is(&EXCEPTION) => (Flow::Trap, 0),
            _ => (Flow::Invalid, 0),
        }
    }

    /// The distance to the data that it names. `adrp` names only a page, and so has none.
    pub fn data_offset(self) -> Option<i64> {
        match self {
            it if it.is(&ADR) => Some(it.offset(5, 19) + i64::from(it.0 >> 29 & 3)),
            it => it.is(&LOAD_LITERAL).then(|| it.offset(5, 19)),
        }
    }

    pub fn is_division(self) -> bool {
        self.is(&UDIV_OR_SDIV)
    }

    pub fn stall(self) -> Stall {
        match self {
            it if it.is(&COPY_OR_SET_MEMORY) => Stall::Repeats,
            it if LONG.iter().any(|class| it.is(class)) && !it.is(&LDAPR) => Stall::Long,
            it if TRIVIAL.iter().any(|class| it.is(class)) => Stall::Nothing,
            _ => Stall::Wait,
        }
    }
}
