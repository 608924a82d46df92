//! Vector registers of which only some bytes are known.
//!
//! A burst starts without the vector registers. Scalar arithmetic and masked loads keep the rest of
//! their destination, which no later instruction looks at, so their results must not count as unknown.

use iced_x86::{Instruction, InstructionInfo, Mnemonic, OpAccess, Register};

use crate::extension::{self, MASKS};
use crate::parts::{self, HIGH_HALVES, LOW_HALVES};
use crate::{Culprit, State};

/// A bit for each byte of a vector register.
pub type Bytes = u64;

fn low(count: usize) -> Bytes {
    u64::MAX.checked_shr(64 - count as u32).unwrap_or(0)
}

#[derive(Clone, Copy)]
enum Lanes {
    /// It needs the first so many bytes of its inputs, and gives so many.
    First { needs: u8, gives: u8 },
    /// Each byte of the result comes from the same byte of the inputs.
    Same,
    /// It needs and gives the lanes that its mask chooses.
    Masked,
}

/// Which bytes of an instruction's inputs matter.
#[derive(Clone, Copy)]
pub struct Rule {
    lanes: Lanes,
    /// A bit for each operand that is a vector register and is read for more than its other lanes.
    inputs: u8,
}

fn scalar_size(suffix: &str) -> Option<u8> {
    [("ss", 4), ("sd", 8)].into_iter().find(|it| suffix.ends_with(it.0)).map(|it| it.1)
}

impl Rule {
    pub fn of(instruction: &Instruction, info: &InstructionInfo) -> Option<Self> {
        let is_vector = |number: &u32| instruction.op_register(*number).is_vector_register();
        let vectors = (0..instruction.op_count()).filter(is_vector);
        vectors.clone().next()?;
        let name = Culprit(instruction.mnemonic()).to_string();
        let (has_prefix, name) = (name.starts_with('v'), name.trim_start_matches('v'));
        let first = |needs, gives| Lanes::First { needs, gives };
        let is_short = instruction.op0_register().is_xmm();
        // The second says whether the first input only fills the other lanes.
        let (lanes, merges) = match name {
            _ if instruction.has_op_mask() && name.starts_with("movdq") => (Lanes::Masked, true),
            _ if instruction.has_op_mask() && name.starts_with("pcmp") => (Lanes::Masked, false),
            _ if instruction.has_op_mask() => return None,
            "movaps" | "movapd" | "movups" | "movupd" | "movdqa" | "movdqu" | "andps" | "andpd"
            | "andnps" | "andnpd" | "orps" | "orpd" | "xorps" | "xorpd" | "pand" | "pandn"
            | "por" | "pxor"
                if is_vector(&0) =>
            {
                (Lanes::Same, false)
            }
            "unpcklpd" | "punpcklqdq" | "movlhps" | "movddup" if is_short => (first(8, 64), false),
            "broadcastsd" | "movq" => (first(8, 64), false),
            "broadcastss" | "movd" => (first(4, 64), false),
            "movlps" | "movlpd" => (first(8, 8), is_vector(&0)),
            "cvtss2sd" => (first(4, 8), true),
            "cvtsd2ss" => (first(8, 4), true),
            _ if name.starts_with('p') => return None,
            _ => {
                let size = scalar_size(name.trim_end_matches("2si"))?;
                let is_unary =
                    ["cvtsi2", "sqrt", "round", "mov"].iter().any(|it| name.starts_with(it));
                (first(size, size), is_unary && is_vector(&0))
            }
        };
        let merged = u32::from(has_prefix && instruction.op_count() > 2);
        let is_input = |number: &u32| {
            info.op_access(*number) != OpAccess::Write && !(merges && *number == merged)
        };
        Some(Self { lanes, inputs: vectors.filter(is_input).fold(0, |all, it| all | 1 << it) })
    }

    /// The bytes of its result that will be right. `None` if it needs one that is unknown.
    pub fn result(self, instruction: &Instruction, state: &mut State) -> Option<Bytes> {
        state.extension.settle();
        let inputs = parts::each(self.inputs.into()).map(|it| instruction.op_register(it as u32));
        let known =
            inputs.fold(u64::MAX, |all, register| all & state.known_bytes(register.number()));
        let (needs, gives) = match self.lanes {
            Lanes::First { needs, gives } => (low(needs.into()), low(gives.into())),
            Lanes::Same => (0, known),
            Lanes::Masked => {
                let part = MASKS + instruction.op_mask().number();
                let mask = (state.extension.unknown >> part & 1 == 0)
                    .then(|| state.extension.registers[part][0])?;
                let size = instruction.memory_size().element_size();
                let lanes = parts::each(mask).take_while(|lane| lane * size < 64);
                let chosen = lanes.fold(0, |bytes, lane| bytes | low(size) << (lane * size));
                (chosen, chosen)
            }
        };
        (known & needs == needs).then_some(gives)
    }
}

impl State {
    pub(crate) fn known_bytes(&self, number: usize) -> Bytes {
        let unless =
            |unknown: u64, bytes: Bytes| if unknown >> number & 1 == 0 { bytes } else { 0 };
        self.partly_known[number]
            | match number {
                0..16 => {
                    unless(self.unknown >> LOW_HALVES, low(16))
                        | unless(self.unknown >> HIGH_HALVES, low(16) << 16)
                        | unless(self.extension.unknown, !low(32))
                }
                _ => unless(self.extension.unknown, u64::MAX),
            }
    }

    /// After an instruction that has left only `bytes` of this register right.
    pub(crate) fn keep_only(&mut self, register: Register, bytes: Bytes, culprit: Mnemonic) {
        let written = low(register.size());
        if bytes & written != written {
            self.make_unknown(parts::of_register(register), culprit);
            self.extension.make_unknown(extension::of_register(register), culprit);
            self.partly_known[register.number()] = bytes & written;
        }
    }
}
