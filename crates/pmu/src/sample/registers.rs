//! Which register each bit of a sample's register mask stands for.

/// The instruction set of a recording, as far as it decides the register numbering.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Arch {
    /// Both the 32-bit and the 64-bit ABI.
    X86,
    Arm64,
    Arm,
    Other,
}

#[rustfmt::skip]
const X86_NAMES: [&str; 24] = [
    "AX", "BX", "CX", "DX", "SI", "DI", "BP", "SP", "IP", "FLAGS", "CS", "SS", "DS", "ES", "FS",
    "GS", "R8", "R9", "R10", "R11", "R12", "R13", "R14", "R15",
];

const FIRST_XMM_BIT: u32 = 32;

#[rustfmt::skip]
const XMM_NAMES: [&str; 16] = [
    "XMM0", "XMM1", "XMM2", "XMM3", "XMM4", "XMM5", "XMM6", "XMM7", "XMM8", "XMM9", "XMM10",
    "XMM11", "XMM12", "XMM13", "XMM14", "XMM15",
];

#[rustfmt::skip]
const ARM64_NAMES: [&str; 33] = [
    "x0", "x1", "x2", "x3", "x4", "x5", "x6", "x7", "x8", "x9", "x10", "x11", "x12", "x13", "x14",
    "x15", "x16", "x17", "x18", "x19", "x20", "x21", "x22", "x23", "x24", "x25", "x26", "x27",
    "x28", "x29", "lr", "sp", "pc",
];

/// The length of an SVE vector, in 64-bit granules.
const ARM64_VG_BIT: u32 = 46;

#[rustfmt::skip]
const ARM_NAMES: [&str; 16] = [
    "r0", "r1", "r2", "r3", "r4", "r5", "r6", "r7", "r8", "r9", "r10", "fp", "ip", "sp", "lr", "pc",
];

impl Arch {
    /// From the machine name that `uname -m` gave where the recording was made.
    pub fn from_name(machine: &str) -> Self {
        match machine {
            "x86_64" | "amd64" | "x86" | "i386" | "i486" | "i586" | "i686" => Self::X86,
            _ if machine.starts_with("aarch64") || machine.starts_with("arm64") => Self::Arm64,
            _ if machine.starts_with("arm") => Self::Arm,
            _ => Self::Other,
        }
    }

    /// The name in `perf script -F iregs`, which prints `unknown` for `None`.
    /// An XMM register has two bits, the low half first, and both have its name.
    pub fn register_name(self, bit: u32) -> Option<&'static str> {
        let (names, index): (&[&str], u32) = match self {
            Self::X86 if bit >= FIRST_XMM_BIT => (&XMM_NAMES, (bit - FIRST_XMM_BIT) / 2),
            Self::X86 => (&X86_NAMES, bit),
            Self::Arm64 if bit == ARM64_VG_BIT => return Some("vg"),
            Self::Arm64 => (&ARM64_NAMES, bit),
            Self::Arm => (&ARM_NAMES, bit),
            Self::Other => return None,
        };
        names.get(index as usize).copied()
    }

    /// The bit of the register with that name, in any case. For an XMM register, its low half.
    pub fn register_bit(self, name: &str) -> Option<u32> {
        (0..u64::BITS).find(|&bit| {
            self.register_name(bit).is_some_and(|known| known.eq_ignore_ascii_case(name))
        })
    }

    pub fn instruction_pointer(self) -> Option<u32> {
        self.choose(8, 32, 15)
    }

    pub fn stack_pointer(self) -> Option<u32> {
        self.choose(7, 31, 13)
    }

    pub fn frame_pointer(self) -> Option<u32> {
        self.choose(6, 29, 11)
    }

    /// The register in which a call leaves its return address.
    pub fn link_register(self) -> Option<u32> {
        self.choose(None, Some(30), Some(14)).flatten()
    }

    /// The registers that carry a function's first integer arguments, in order.
    /// On x86 this holds for the 64-bit ABI only: the 32-bit one passes them on the stack.
    pub fn argument_registers(self) -> &'static [u32] {
        self.choose::<&[u32]>(&[5, 4, 3, 2, 16, 17], &[0, 1, 2, 3, 4, 5, 6, 7], &[0, 1, 2, 3])
            .unwrap_or_default()
    }

    fn choose<T>(self, x86: T, arm64: T, arm: T) -> Option<T> {
        match self {
            Self::X86 => Some(x86),
            Self::Arm64 => Some(arm64),
            Self::Arm => Some(arm),
            Self::Other => None,
        }
    }
}
