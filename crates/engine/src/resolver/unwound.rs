//! The user part of a stack, from registers and a stack dump.

use skidless_binary::Machine;
use skidless_binary::unwind::{self, Cut, Place, Unwinder};
use skidless_perfdata::{CpuMode, RegisterAbi, Registers};
use skidless_pmu::sample::Arch;

use super::stack::{Method, Stack};
use super::{Resolver, Usage};
use crate::Sample;
use crate::timeline::View;

#[derive(Default)]
pub(super) struct Unwinding {
    pub unwinder: Unwinder,
    frames: Vec<unwind::Frame>,
}

fn machine(arch: Arch, abi: RegisterAbi) -> Machine {
    match (arch, abi) {
        (Arch::X86, RegisterAbi::Bits64) => Machine::X86_64,
        (Arch::Arm64, RegisterAbi::Bits64) => Machine::Arm64,
        _ => Machine::Other,
    }
}

/// The kernel lays what PEBS or IBS captured over the registers of the interrupt, and then copies
/// the stack as it is by that later time.
fn predate_dump(registers: Registers<'_>, sample: &Sample<'_>) -> bool {
    let ip = sample.input.arch.instruction_pointer().and_then(|bit| registers.get(bit as u8));
    sample.input.arch == Arch::X86
        && sample.attr().is_precise()
        && sample.misc().cpu_mode() == CpuMode::User
        && ip == sample.ip()
}

impl<'p> Resolver<'p> {
    pub(super) fn add_unwound(&mut self, sample: &Sample<'_>, stack: &mut Stack) {
        stack.method = Method::Unwound;
        // A kernel thread has no user part.
        let Some(registers) = sample.user_registers() else { return };
        let view = self.view(sample, CpuMode::User);
        let mut unwinding = self.unwinding.take().unwrap_or_default();
        let Unwinding { unwinder, frames } = &mut *unwinding;
        let (is_early, dump) = (predate_dump(registers, sample), sample.user_stack());
        let dump = dump.filter(|_| !is_early).unwrap_or_default();
        let machine = machine(sample.input.arch, registers.abi);
        let locate = |address| self.place(sample, view, address);
        let outcome = unwinder.unwind(machine, registers.iter(), dump, locate, frames);
        if frames.is_empty() {
            let ip = sample.input.arch.instruction_pointer();
            let address = ip.and_then(|bit| registers.get(bit as u8));
            frames.extend(address.map(|address| unwind::Frame { address, is_return: false }));
        }
        stack.frames.extend(frames.iter().map(|frame| {
            let usage = if frame.is_return { Usage::Return } else { Usage::Interrupted };
            self.resolve(sample, view, frame.address, usage)
        }));
        self.unwinding = Some(unwinding);
        stack.verdict.cut = match outcome.cut {
            Some(_) if is_early => Some(Cut::EarlyRegisters),
            Some(Cut::DumpTooShort) if is_partial(dump, sample) => Some(Cut::DumpFailed),
            cut => cut,
        };
        stack.verdict.culprit = self.last_binary(&stack.frames[stack.user_start..]);
        self.tally.stacks.guessed += u64::from(outcome.guessed > 0);
    }

    fn place(&mut self, sample: &Sample<'_>, view: Option<View>, address: u64) -> Place<'p> {
        let site = view.and_then(|view| self.find_site(sample, view, address, Usage::Interrupted));
        site.map_or(Place::NotMapped, |it| self.profile.binaries.place(it.binary, it.position))
    }
}

/// Whether the kernel copied less than it had room for.
fn is_partial(dump: &[u8], sample: &Sample<'_>) -> bool {
    let with_sizes = dump.len() + 2 * size_of::<u64>();
    with_sizes < sample.range(skidless_perfdata::Part::UserStack).len()
}
