//! AVX-512, which glibc's string routines use wherever it exists. An instruction needs more than an
//! [`Op`] holds, so its block runs it on its own.

mod compare;
mod gather;
mod halves;
mod masks;
mod operands;
mod rearrange;

use iced_x86::{EncodingKind, Instruction, InstructionInfo, OpKind, Register, RoundingControl};

use crate::Culprit;
use crate::extension::{self, Added};
use crate::machine::{Machine, Outcome, Reason};
use crate::op::{Op, register_slot};
use crate::parts::Flow;
use crate::slot;

type Handler = fn(&mut Machine<'_>, &Avx512) -> Outcome;

pub struct Avx512 {
    run: Handler,
    /// The address, the immediate and the sizes. Vector and mask operands have staging slots.
    op: Op,
    registers: [Register; 4],
    /// The size of the largest operand.
    width: u8,
    /// The size of the result's lanes, and how many of them a mask governs.
    lane: u8,
    lanes: u8,
    mask: Register,
    zeroing: bool,
    broadcast: bool,
    /// Each lane comes from the same lane in memory, so those that the mask leaves out are not read.
    skips_idle_lanes: bool,
    /// Tells apart the instructions that share a handler.
    variant: u8,
    reads: Added,
    writes: Added,
}

impl Avx512 {
    pub fn translate(
        instruction: &Instruction,
        info: &InstructionInfo,
        flow: &mut Flow,
    ) -> Option<Box<Self>> {
        let registers: [Register; 4] = std::array::from_fn(|number| {
            let is_register = instruction.op_kind(number as u32) == OpKind::Register;
            if is_register { instruction.op_register(number as u32) } else { Register::None }
        });
        let is_evex = instruction.encoding() == EncodingKind::EVEX;
        if !is_evex && !instruction.is_vsib() && !registers.iter().any(|register| register.is_k())
            || instruction.rounding_control() != RoundingControl::None
            || instruction.suppress_all_exceptions()
        {
            return None;
        }
        let op = Op::with_slots(instruction, |number, register| {
            if register.is_gpr() { register_slot(register) } else { Some(slot::STAGED + number) }
        })?;
        let name = Culprit(instruction.mnemonic()).to_string();
        let vectors = registers.iter().filter(|register| register.is_vector_register());
        let (lane, (reads, writes)) = (lane_size(&name[1..]), extension::flow(info));
        let mut this = Self {
            run: |machine, _| Err(machine.unknown_result()),
            op,
            registers,
            width: vectors.map(|register| register.size() as u8).fold(op.source_size, u8::max),
            lane,
            lanes: op.size / lane,
            mask: instruction.op_mask(),
            zeroing: instruction.zeroing_masking(),
            broadcast: instruction.is_broadcast(),
            skips_idle_lanes: false,
            variant: 0,
            reads,
            writes,
        };
        this.run = match name.split_at(1) {
            _ if instruction.is_vsib() => gather::handler(instruction, &mut this)?,
            ("k", name) => masks::handler(name)?,
            (_, name) if registers[0].is_k() => compare::handler(name, &mut this, flow)?,
            (_, name) => rearrange::handler(name, &mut this)
                .or_else(|| halves::handler(name, &mut this, flow))?,
        };
        Some(Box::new(this))
    }

    pub fn run(&self, machine: &mut Machine<'_>) -> Outcome {
        machine.state.extension.settle();
        if let Some(culprit) = machine.state.extension.culprit(self.reads) {
            return Err(machine.abandon(Reason::Unknown(Some(culprit))));
        }
        self.run_unchecked(machine)
    }

    /// For a caller that knows which bytes of the registers matter.
    pub fn run_unchecked(&self, machine: &mut Machine<'_>) -> Outcome {
        (self.run)(machine, self)?;
        machine.state.extension.unknown &= !self.writes;
        Ok(())
    }
}

/// The size of a result's lanes, which the end of nearly every name gives.
fn lane_size(name: &str) -> u8 {
    let is_integer = name.starts_with('p') && !name.starts_with("perm") || !name.contains('s');
    let name = name.strip_suffix("2m").unwrap_or(name);
    let ends = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    match () {
        () if name.contains("32") && !name.contains("132") => 4,
        () if name.contains("64") => 8,
        () if name.starts_with("punpck") => letter_size(name.as_bytes()[7]),
        () if ends(&["2dq", "ps", "ss", "sldup", "shdup"]) => 4,
        () if ends(&["ddup"]) || ends(&["pd"]) && !name.contains("cmp") || name == "cmppd" => 8,
        () if ends(&["sd"]) && !is_integer => 8,
        () if ends(&["16"]) => 2,
        () => letter_size(name.bytes().last().unwrap_or_default()),
    }
}

fn letter_size(letter: u8) -> u8 {
    match letter {
        b'w' => 2,
        b'd' => 4,
        b'q' => 8,
        _ => 1,
    }
}
