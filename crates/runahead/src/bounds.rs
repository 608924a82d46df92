//! Inputs of which only bounds are known: the time-stamp counter, and MXCSR's flags.
//!
//! Programs read them all the time, and hardly ever depend on their exact values. So a burst that
//! meets one runs twice, once near each bound, and keeps only what both runs agree on.

use iced_x86::{Instruction, Mnemonic, Register};

use crate::machine::{Machine, Outcome};
use crate::op::Handler;
use crate::parts::{self, Flow};
use crate::state::Mxcsr;
use crate::{Registers, State, slot};

/// The cycles by which the thread may resume later, and which may pass between two of its reads.
const LONGEST_DELAY: u64 = 0x8_0000;
const LONGEST_STEP: u64 = 0x8000;
/// Nearly every program has had an inexact result.
const INEXACT: u16 = 0x20;
const ALL_FLAGS_AND_FLUSHING: u16 = 0x807f;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Low,
    High,
}

#[derive(Clone, Copy, Debug)]
pub struct Bounded {
    clock: u64,
    step: u64,
    /// The bits that are inverted, so that the two runs agree on none of the low ones.
    inverted: u64,
    /// The last instruction that read such an input.
    pub reader: Option<Mnemonic>,
}

impl Bounded {
    pub fn note_use(&mut self, reader: Mnemonic) {
        self.reader = Some(reader);
    }
}

impl Bound {
    /// `clock` is the time-stamp counter when the burst begins.
    pub fn start(self, registers: &Registers, clock: u64) -> State {
        let (delay, step, inverted, flags) = match self {
            Self::Low => (0, 1, 0, INEXACT),
            Self::High => {
                (LONGEST_DELAY, LONGEST_STEP + 1, LONGEST_STEP - 1, ALL_FLAGS_AND_FLUSHING)
            }
        };
        let mut state = State::new(registers);
        state.bounded =
            Some(Bounded { clock: clock.wrapping_add(delay), step, inverted, reader: None });
        (state.mxcsr, state.knows_float_status) = (Mxcsr(Mxcsr::INITIAL.0 | flags), true);
        state
    }
}

pub fn handler(instruction: &Instruction, flow: &mut Flow) -> Option<Handler> {
    match instruction.mnemonic() {
        Mnemonic::Rdtsc => {}
        // The thread may resume on another CPU.
        Mnemonic::Rdtscp => flow.undefined |= parts::of_register(Register::RCX),
        _ => return None,
    }
    Some(|machine, _| read_clock(machine))
}

fn read_clock(machine: &mut Machine<'_>) -> Outcome {
    let Some(bounded) = &mut machine.state.bounded else { return Err(machine.unknown_result()) };
    bounded.note_use(Mnemonic::Rdtsc);
    bounded.clock = bounded.clock.wrapping_add(bounded.step);
    let clock = bounded.clock ^ bounded.inverted;
    machine.set_register(slot::RAX, 4, clock);
    machine.set_register(slot::RDX, 4, clock >> 32);
    machine.state.culprits[usize::from(slot::RCX)] = Mnemonic::Rdtscp;
    Ok(())
}
