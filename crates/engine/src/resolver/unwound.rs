//! The user part of a stack, from registers and a stack dump.

use skidless_binary::Machine;
use skidless_binary::unwind::{self, Cut, FrameKind, Place, Unwinder};
use skidless_perfdata::{Callchain, CpuMode, RegisterAbi, Registers};
use skidless_pmu::sample::Arch;
use skidless_pmu::software::UNKNOWN_REGISTER;

use super::frame_pointers::Role;
use super::generated::monotonic_time;
use super::stack::{Method, Stack};
use super::{Resolver, Usage};
use crate::Sample;
use crate::timeline::View;

#[derive(Default)]
pub(crate) struct Unwinding {
    pub(super) unwinder: Unwinder,
    frames: Vec<unwind::Frame>,
}

fn machine(arch: Arch, abi: RegisterAbi) -> Machine {
    match (arch, abi) {
        (Arch::X86, RegisterAbi::Bits64) => Machine::X86_64,
        (Arch::X86, RegisterAbi::Bits32) => Machine::X86,
        (Arch::Arm64, RegisterAbi::Bits64) => Machine::Arm64,
        _ => Machine::Other,
    }
}

/// The kernel lays what PEBS or IBS captured over the registers of the interrupt, and then copies
/// the stack as it is by that later time.
fn predate_dump(registers: Registers<'_>, sample: &Sample<'_>) -> bool {
    let ip = sample.input.arch.instruction_pointer().and_then(|bit| registers.get(bit as u8));
    sample.input.arch == Arch::X86
        && sample.is_precise()
        && sample.misc().cpu_mode() == CpuMode::User
        && ip == sample.ip()
}

impl<'p> Resolver<'p> {
    pub(super) fn add_unwound(&mut self, sample: &Sample<'_>, stack: &mut Stack) {
        stack.method = Method::Unwound;
        stack.verdict.cut = self.unwind(sample);
        let view = self.view(sample, CpuMode::User);
        for index in 0..self.unwound_frames().len() {
            let frame = self.unwound_frames()[index];
            let usage = if frame.is_return { Usage::Return } else { Usage::Interrupted };
            stack.frames.push(self.resolve(sample, view, frame.address, usage));
        }
        stack.verdict.culprit = self.last_binary(&stack.frames[stack.user_start..]);
    }

    /// What the last call of [`Self::unwind`] found, innermost first.
    pub(crate) fn unwound_frames(&self) -> &[unwind::Frame] {
        self.unwinding.as_ref().map_or(&[], |it| &it.frames)
    }

    /// Gives why the stack is cut, if it is.
    pub(crate) fn unwind(&mut self, sample: &Sample<'_>) -> Option<Cut> {
        self.unwinding.get_or_insert_default().frames.clear();
        // A kernel thread has no user part.
        let registers = sample.user_registers()?;
        let view = self.view(sample, CpuMode::User);
        let mut unwinding = self.unwinding.take().unwrap_or_default();
        let Unwinding { unwinder, frames } = &mut *unwinding;
        let (is_early, dump) = (predate_dump(registers, sample), sample.user_stack());
        let dump = dump.filter(|_| !is_early).unwrap_or_default();
        let has_only_top =
            dump.len() == skidless_waits::TOP_OF_STACK && skidless_waits::is_own(sample.attr());
        unwinder.has_only_top = has_only_top;
        let machine = machine(sample.input.arch, registers.abi);
        let locate = |address| self.place(sample, view, address);
        let known = registers.iter().filter(|&(_, value)| value != UNKNOWN_REGISTER);
        let outcome = unwinder.unwind(machine, known, dump, locate, frames);
        if frames.is_empty() {
            let ip = sample.input.arch.instruction_pointer();
            let address = ip.and_then(|bit| registers.get(bit as u8));
            frames.extend(address.map(|address| unwind::Frame { address, is_return: false }));
        }
        self.unwinding = Some(unwinding);
        self.tally.stacks.guessed += u64::from(outcome.guessed > 0);
        let passed = outcome.callers_by_frame_pointers.filter(|_| !is_early);
        if passed.is_some_and(|passed| self.go_on_by_frame_pointers(sample, passed)) {
            return None;
        }
        match outcome.cut {
            Some(_) if is_early => Some(Cut::EarlyRegisters),
            Some(Cut::DumpTooShort) if has_only_top => Some(Cut::WaitEnded),
            Some(Cut::DumpTooShort) if is_partial(dump, sample) => Some(Cut::DumpFailed),
            cut => cut,
        }
    }

    /// Adds the kernel's callers after the first `passed`, for as long as each is known to keep a
    /// frame pointer. Says whether they reach the root.
    fn go_on_by_frame_pointers(&mut self, sample: &Sample<'_>, passed: usize) -> bool {
        let view = self.view(sample, CpuMode::User);
        let own = self.frame(sample).and_then(|frame| frame.site);
        let added = own.is_some_and(|site| self.kernel_adds_caller(sample, site));
        let words = sample.callchain().unwrap_or_default().0.iter();
        // The marker and the interrupted address come before the callers.
        let user = words.skip_while(|&word| word != Callchain::USER);
        for address in user.skip(2 + usize::from(added) + passed) {
            let Some(site) = self.resolve(sample, view, address, Usage::Return).site else { break };
            let (role, _) = self.role(site);
            let frames = &mut self.unwinding.get_or_insert_default().frames;
            frames.extend(
                (role != Role::Astray).then_some(unwind::Frame { address, is_return: true }),
            );
            match role {
                Role::Known(FrameKind::Root) => return true,
                Role::Known(FrameKind::FramePointer | FrameKind::Unknown) => {}
                _ => break,
            }
        }
        false
    }

    fn place(&mut self, sample: &Sample<'_>, view: Option<View>, address: u64) -> Place<'p> {
        let site = view.and_then(|view| self.find_site(sample, view, address, Usage::Interrupted));
        let time = monotonic_time(sample).unwrap_or(u64::MAX);
        site.map_or(Place::NotMapped, |it| {
            self.profile.binaries.place(it.binary, it.position, time)
        })
    }
}

/// Whether the kernel copied less than it had room for.
fn is_partial(dump: &[u8], sample: &Sample<'_>) -> bool {
    let with_sizes = dump.len() + 2 * size_of::<u64>();
    with_sizes < sample.range(skidless_perfdata::Part::UserStack).len()
}
