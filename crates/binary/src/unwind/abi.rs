//! The registers of each machine, in DWARF's numbering.

use crate::Machine;

/// A DWARF register number below [`REGISTERS`].
pub(super) type Register = u8;

pub(super) const REGISTERS: usize = 33;
pub(super) const MOST_PRESERVED: usize = 11;

pub(super) struct Abi {
    pub machine: Machine,
    /// The bytes in an address.
    pub word: u8,
    pub instruction_pointer: Register,
    pub stack_pointer: Register,
    pub frame_pointer: Register,
    pub link_register: Option<Register>,
    /// What a function hands back to its caller unchanged, the frame pointer first.
    pub preserved: &'static [Register],
    /// The register for each bit of perf's mask.
    pub sampled: &'static [Register],
    /// Where the kernel saves the interrupted registers, from the trampoline's stack pointer.
    pub signal_context_offset: u64,
    pub signal_context: &'static [Register],
    /// The widths that a user address may have, likeliest first. Above them, pointer
    /// authentication puts its code.
    pub address_bits: &'static [u32],
}

/// Stands for flags and segment registers, which no rule asks for.
const UNUSED: Register = 32;

/// Holds the result of a system call: `rax`, or `x0` on arm64.
pub(super) const RESULT: Register = 0;

static X86_64: Abi = Abi {
    machine: Machine::X86_64,
    word: 8,
    instruction_pointer: 16,
    stack_pointer: 7,
    frame_pointer: 6,
    link_register: None,
    preserved: &[6, 3, 12, 13, 14, 15],
    sampled: &[
        0, 3, 2, 1, 4, 5, 6, 7, 16, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, UNUSED, 8, 9,
        10, 11, 12, 13, 14, 15,
    ],
    signal_context_offset: 40,
    signal_context: &[8, 9, 10, 11, 12, 13, 14, 15, 5, 4, 6, 3, 1, 0, 2, 7, 16],
    address_bits: &[64],
};

/// Its signal trampolines are in the vDSO, and are not known by their code.
static X86: Abi = Abi {
    machine: Machine::X86,
    word: 4,
    instruction_pointer: 8,
    stack_pointer: 4,
    frame_pointer: 5,
    link_register: None,
    preserved: &[5, 3, 6, 7],
    sampled: &[0, 3, 1, 2, 6, 7, 5, 4, 8],
    // Past the signal's number and four segment registers.
    signal_context_offset: 4 + 16,
    signal_context: &[7, 6, 5, 4, 3, 2, 1, 0, UNUSED, UNUSED, 8],
    address_bits: &[32],
};

/// `x0` to `x30`, `sp` and `pc`, which DWARF, perf and the signal context all order alike.
const ARM64_ORDER: &[Register] = &[
    0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25,
    26, 27, 28, 29, 30, 31, 32,
];

static ARM64: Abi = Abi {
    machine: Machine::Arm64,
    word: 8,
    instruction_pointer: 32,
    stack_pointer: 31,
    frame_pointer: 29,
    link_register: Some(30),
    preserved: &[29, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28],
    sampled: ARM64_ORDER,
    // Past the `siginfo_t`, the head of the `ucontext_t` and the fault address.
    signal_context_offset: 128 + 176 + 8,
    signal_context: ARM64_ORDER,
    address_bits: &[48, 52, 47, 42, 39],
};

impl Abi {
    pub fn of(machine: Machine) -> Option<&'static Self> {
        [&X86_64, &ARM64, &X86].into_iter().find(|abi| abi.machine == machine)
    }
}

/// `None` for vector registers and the like.
pub(super) fn tracked(register: gimli::Register) -> Option<Register> {
    (usize::from(register.0) < REGISTERS).then_some(register.0 as Register)
}
