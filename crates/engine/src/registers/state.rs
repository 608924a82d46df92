//! One machine state from a sample's two sets of registers.

use skidless_perfdata::{CpuMode, RegisterAbi, Registers};
use skidless_pmu::sample::Arch;
use skidless_pmu::software::UNKNOWN_REGISTER;

use super::Origin;
use crate::{Sample, Trigger};

const X86_FLAGS: u8 = 9;
/// Always zero in the CPU. The kernel notes "exact" and "VM86" in them.
const REUSED_FLAGS: u64 = 1 << 3 | 1 << 5;
const X86_SEGMENTS: u64 = 0x3f << 10;
const X86_XMM: u64 = 0xffff_ffff << 32;
/// `r8` to `r15`, and `xmm8` to `xmm15`.
const X86_64_ONLY: u64 = 0xff << 16 | 0xffff << 48;
/// `bx` and `r12` to `r15`, which an NMI in the kernel gives as all ones.
const X86_UNSAVED: u64 = 1 << 1 | 0xf << 20;

/// Registers are numbered by their bit in perf's masks.
#[derive(Clone, Copy)]
pub struct State<'a> {
    pub trigger: Trigger,
    pub arch: Arch,
    pub is_32_bit: bool,
    /// Of the general registers.
    pub origin: Origin,
    main: Registers<'a>,
    /// The user's set, if it describes the same moment as `main`.
    more: Option<Registers<'a>>,
}

impl<'a> State<'a> {
    #[inline]
    pub fn of(sample: &Sample<'a>) -> Option<Self> {
        let trigger = sample.capabilities().trigger;
        let in_user = matches!(sample.misc().cpu_mode(), CpuMode::User | CpuMode::GuestUser);
        let (user, origin) = (sample.user_registers(), trigger.origin());
        let (main, more, origin) = match sample.interrupt_registers() {
            Some(own) if trigger != Trigger::Hook => (own, user.filter(|_| in_user), origin),
            _ if !in_user => (user?, None, Origin::KernelEntry),
            // Only some CPUs and kernels fill this set from the PEBS record.
            _ if origin == Origin::Pebs => (user?, None, Origin::Interrupt),
            _ => (user?, None, origin),
        };
        // The ABI is the task's, even for the registers of a 64-bit kernel that runs on its behalf.
        let is_32_bit = main.abi == RegisterAbi::Bits32
            && (origin == Origin::KernelEntry || sample.ip().is_none_or(|ip| ip >> 32 == 0));
        Some(Self { trigger, arch: sample.input.arch, is_32_bit, origin, main, more })
    }

    #[inline]
    pub fn get(&self, bit: u8) -> Option<u64> {
        let value = self.main.get(bit).or_else(|| self.more?.get(bit))?;
        let is_among = |mask: u64| self.arch == Arch::X86 && mask >> bit & 1 != 0;
        let is_unsaved =
            self.origin == Origin::KernelEntry && value == u64::MAX && is_among(X86_UNSAVED);
        match value {
            UNKNOWN_REGISTER if self.origin == Origin::Emulated => None,
            _ if is_unsaved || (self.is_32_bit && is_among(X86_64_ONLY)) => None,
            _ if is_among(1 << X86_FLAGS) => Some(value & 0xffff_ffff & !REUSED_FLAGS),
            _ if self.is_32_bit && !is_among(X86_XMM) => Some(value & 0xffff_ffff),
            _ => Some(value),
        }
    }

    pub(crate) fn origin_of(&self, bit: u8) -> Option<Origin> {
        self.get(bit)?;
        let is_captured = (self.main.mask & !X86_SEGMENTS) >> bit & 1 != 0;
        Some(match self.origin {
            Origin::Pebs if !is_captured => Origin::Interrupt,
            origin => origin,
        })
    }
}
