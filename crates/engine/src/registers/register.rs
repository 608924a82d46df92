//! A register, by a name that users type.

use skidless_pmu::sample::Arch;

/// A register's bit in the sample's mask, on each architecture that has one of its name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register {
    x86: Option<u8>,
    arm64: Option<u8>,
}

impl Register {
    /// A vector register has two bits, and `xmm0.high` names the second.
    pub(crate) fn named(name: &str) -> Option<Self> {
        let (name, half) = match name.strip_suffix(".high") {
            Some(vector) if vector.starts_with("xmm") => (vector, 1),
            _ => (name, 0),
        };
        let bit = |arch: Arch| arch.register_bit(name).map(|bit| bit as u8 + half);
        let (x86, arm64) = (bit(Arch::X86), bit(Arch::Arm64));
        x86.or(arm64).map(|_| Self { x86, arm64 })
    }

    #[inline]
    pub(crate) fn bit(self, arch: Arch) -> Option<u8> {
        match arch {
            Arch::X86 => self.x86,
            Arch::Arm64 => self.arm64,
            Arch::Arm | Arch::Other => None,
        }
    }

    pub fn is_in(self, mask: u64, arch: Arch) -> bool {
        self.bit(arch).is_some_and(|bit| mask >> bit & 1 != 0)
    }

    /// Whether it is one of x86's `cs`, `ss`, `ds`, `es`, `fs` and `gs`.
    pub fn is_segment(self) -> bool {
        matches!(self.x86, Some(10..=15))
    }
}
