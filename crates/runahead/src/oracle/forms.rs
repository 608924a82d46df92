//! Every instruction form of 64-bit mode, with seeded random operands. `SKIDLESS_SEED` picks others.

use std::process::Command;

use iced_x86::{
    Code, DecoderOptions, EncodingKind, Instruction, InstructionInfoFactory, MandatoryPrefix,
    Register,
};
use skidless_testkit::{need, tool};

use super::cases::{Case, DATA, MAPPING};
use super::lockstep::{Claims, Difference, run_whole};
use super::tracee::Tracee;
use super::values::Random;
use super::xsave::Saved;
use crate::ops::Avx512;
use crate::parts::Flow;
use crate::{Emulator, End, State, ops};

fn is_known(instruction: &Instruction) -> bool {
    let (mut factory, flow) = (InstructionInfoFactory::new(), &mut Flow::default());
    // No two readings of the clock agree.
    let reads_clock = crate::bounds::handler(instruction, flow).is_some();
    !reads_clock && ops::translate(instruction, flow).is_some()
        || Avx512::translate(instruction, factory.info(instruction), flow).is_some()
}

/// Whether an instruction has a handler, which gave all of its results.
pub fn is_computed(instruction: &Instruction, after: &State) -> bool {
    let flow = Flow::of(instruction, InstructionInfoFactory::new().info(instruction));
    is_known(instruction)
        && after.culprit(flow.reads | flow.writes).is_none()
        && !after.culprits.contains(&instruction.mnemonic())
        && !after.extension.culprits.contains(&instruction.mnemonic())
}

fn is_avx512(code: Code) -> bool {
    code.encoding() == EncodingKind::EVEX || format!("{code:?}").starts_with("VEX_K")
}

/// Whether there is a handler, whatever the operands.
fn has_handler(code: Code) -> bool {
    if is_avx512(code) || format!("{code:?}").contains("gather") {
        let mut random = Random(0);
        return (0..8).any(|_| {
            Case::new(code, false, &mut random).is_some_and(|case| is_known(&case.instruction))
        });
    }
    let mut instruction = Instruction::default();
    instruction.set_code(code);
    (0..instruction.op_count().min(4))
        .for_each(|number| instruction.set_op_register(number, Register::RAX));
    is_known(&instruction) && !code.op_code().is_privileged()
}

#[derive(PartialEq)]
enum Verdict {
    /// The emulator knew every result, and the processor agreed.
    Computed,
    NothingWrong,
    ProcessorLacksIt,
}

struct Rig {
    tracee: Tracee,
    emulator: Emulator,
    xsave: Vec<u8>,
    random: Random,
}

impl Rig {
    fn new() -> Option<Self> {
        let mut tracee = Tracee::spawn(&mut Command::new(tool("true")?))?;
        tracee.map(MAPPING.start, MAPPING.end - MAPPING.start);
        tracee.stable = false;
        Some(Self {
            xsave: tracee.vector_state(1 << 16),
            tracee,
            emulator: Emulator::new(),
            random: Random(0),
        })
    }

    /// An instruction that makes a register or the flags unknown, and gives them another value.
    fn spoiler(&mut self, case: &Case) -> Vec<u8> {
        let mut factory = InstructionInfoFactory::new();
        let used = factory.info(&case.instruction).used_registers();
        let register = used
            .get(self.random.below(used.len() as u64 + 1) as usize)
            .map(|used| used.register().full_register());
        let number = register.map_or(0, |register| register.number() as u8 % 16);
        let is_added = |register: Register| register.is_k() || register.number() >= 16;
        match register {
            // movq r64, mm0
            Some(register) if register.is_gpr() => {
                vec![0x48 | number >> 3, 0x0f, 0x7e, 0xc0 | number & 7]
            }
            // vpconflictd zmm, zmm0
            Some(register) if is_added(register) && register.is_zmm() => {
                let prefix = 0xe2 ^ number >> 3 << 7;
                vec![0x62, prefix, 0x7d, 0x48, 0xc4, 0xc0 | (number & 7) << 3]
            }
            // vfpclassps k, zmm0, 0x55
            Some(register) if is_added(register) => {
                vec![0x62, 0xf3, 0x7d, 0x48, 0x66, 0xc0 | number << 3, 0x55]
            }
            // movq2dq xmm, mm0
            Some(_) => vec![0xf3, 0x40 | number >> 3 << 2, 0x0f, 0xd6, 0xc0 | (number & 7) << 3],
            // sahf
            None => vec![0x9e],
        }
    }

    fn try_case(&mut self, case: &Case) -> Result<Verdict, String> {
        const NOP: u8 = 0x90;
        let spoiled = self.random.one_in(5);
        let hides = spoiled && self.random.one_in(2);
        self.tracee.known_vector_bytes = hides.then(|| self.random.pick(&[0, 4, 8]));
        let before = if spoiled && !hides { self.spoiler(case) } else { vec![NOP] };
        case.load(&self.tracee, &before, &self.xsave, &mut self.random);
        let claims = Claims::of(&mut self.emulator, &mut self.tracee, 2, DATA);
        let exact = !spoiled && is_known(&case.instruction);
        let computed = exact
            && claims.steps.len() == 2
            && is_computed(&case.instruction, &claims.steps[1].state);
        // An instruction that ends the burst may have stored half of its bytes.
        if claims.steps.len() < 2 {
            let faults =
                matches!(claims.burst.end, End::Fault | End::UnreadablePage | End::ReadOnlyPage);
            let ran = exact
                && faults
                && self
                    .tracee
                    .step()
                    .and_then(|()| run_whole(&self.tracee, &case.instruction))
                    .is_ok();
            return if ran {
                Err(format!("{} is no fault", claims.burst.end))
            } else {
                Ok(Verdict::NothingWrong)
            };
        }
        match claims.check(&self.tracee) {
            Ok(()) if computed => Ok(Verdict::Computed),
            Err(Difference::Fault(libc::SIGILL)) => Ok(Verdict::ProcessorLacksIt),
            Err(Difference::Fault(signal)) if computed && !leaves_address_space(&claims) => {
                Err(format!("signal {signal} was missed"))
            }
            Ok(()) | Err(Difference::Fault(_)) => Ok(Verdict::NothingWrong),
            Err(Difference::Other(text)) => Err(text),
        }
    }

    fn try_form(&mut self, code: Code, with_memory: bool, count: u32) -> Result<Tally, String> {
        let seed: u64 = std::env::var("SKIDLESS_SEED").map_or(0, |seed| seed.parse().unwrap());
        self.random = Random(seed << 32 | (code as u64) << 1 | u64::from(with_memory));
        let mut tally = Tally::default();
        for _ in 0..count {
            let Some(case) = Case::new(code, with_memory, &mut self.random) else { continue };
            tally.encoded += 1;
            tally.known += u32::from(is_known(&case.instruction));
            match self
                .try_case(&case)
                .map_err(|text| format!("{code:?}, `{}`: {text}", case.instruction))?
            {
                Verdict::Computed => tally.computed += 1,
                Verdict::NothingWrong => {}
                Verdict::ProcessorLacksIt => return Ok(Tally { lacking: true, ..tally }),
            }
        }
        Ok(tally)
    }
}

/// Processors differ in whether such a branch or its target faults.
fn leaves_address_space(claims: &Claims) -> bool {
    claims.steps[1].state.rip() >> 47 != 0
}

#[derive(Default)]
struct Tally {
    encoded: u32,
    known: u32,
    computed: u32,
    lacking: bool,
}

/// Each form that iced decodes by default, and whether it is to have its memory operand.
fn forms() -> impl Iterator<Item = (Code, bool)> {
    let codes = Code::values().filter(|code| {
        let form = code.op_code();
        form.is_instruction()
            && form.mode64()
            && form.intel_decoder64()
            && form.decoder_option() == DecoderOptions::NONE
    });
    codes.flat_map(|code| {
        let either =
            code.op_code().op_kinds().iter().any(|kind| format!("{kind:?}").ends_with("_or_mem"));
        [Some((code, false)), either.then_some((code, true))].into_iter().flatten()
    })
}

/// Forms whose immediate chooses among many behaviours get more cases.
fn case_count(code: Code) -> u32 {
    let name = format!("{code:?}").to_lowercase();
    match () {
        () if name.contains("stri") || name.contains("strm") => 200,
        () if name.contains("mm_imm8") || name.contains("cmpp") || name.contains("cmps") => 48,
        () => 16,
    }
}

fn try_known_forms(with_memory: bool) {
    let mut rig = need!(Rig::new());
    let (mut failures, mut checked, mut cases) = (Vec::new(), 0, 0);
    // Without its registers, a scatter ends the burst before the processor can refuse it.
    let can_run = forms().filter(|&(code, _)| !is_avx512(code) || Saved::of(0).is_some());
    for (code, _) in can_run.filter(|&(code, memory)| memory == with_memory && has_handler(code)) {
        let mut tally = rig.try_form(code, with_memory, case_count(code));
        if tally.as_ref().is_ok_and(|tally| tally.computed < 4 && !tally.lacking) {
            tally = rig.try_form(code, with_memory, 100);
        }
        match tally {
            Err(text) => failures.push(text),
            Ok(Tally { encoded: 0, .. }) => failures.push(format!("{code:?} was never encoded")),
            Ok(Tally { known: 0, .. } | Tally { lacking: true, .. }) => {}
            Ok(Tally { computed: 0, .. }) => failures.push(format!("{code:?} was never computed")),
            Ok(Tally { computed, .. }) => (checked, cases) = (checked + 1, cases + computed),
        }
    }
    println!("{checked} forms agreed in {cases} cases");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    assert!(checked > 400, "only {checked} forms were checked");
}

#[test]
fn known_forms_agree_with_the_processor() {
    try_known_forms(false);
}

#[test]
fn known_forms_with_memory_agree_with_the_processor() {
    try_known_forms(true);
}

/// In the system groups, a processor that lacks an instruction may ignore its prefix and run another.
fn may_mean_something_else(code: Code) -> bool {
    let form = code.op_code();
    let prefixed = !matches!(form.mandatory_prefix(), MandatoryPrefix::None | MandatoryPrefix::PNP);
    prefixed
        && form.encoding() == EncodingKind::Legacy
        && (form.is_group() || form.op_code_len() == 2)
}

#[test]
fn nothing_wrong_is_claimed_of_unknown_forms() {
    let mut rig = need!(Rig::new());
    let unknown = forms().filter(|&(code, _)| !has_handler(code) && !may_mean_something_else(code));
    let results = unknown.map(|(code, with_memory)| rig.try_form(code, with_memory, 4));
    let failures: Vec<_> = results.filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
