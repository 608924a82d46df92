//! The values that both flags and per-event terms take.

use skidless_perfdata::BranchFilter;

use crate::sample::Arch;
use crate::{Machine, Refusal, Vendor};

/// How often an event is sampled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples a second.
    Frequency(u64),
    /// Events between samples.
    Period(u64),
}

/// How call stacks are taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallGraph {
    None,
    /// At most this many frames; 0 is the kernel's limit.
    FramePointers(u16),
    /// A dump of this many bytes of the stack.
    Dwarf(u32),
    /// A dump of at most this many bytes, which the recorder unwinds and does not store.
    Unwound(u32),
    Lbr,
}

impl CallGraph {
    /// A record's size is 16 bits, and a multiple of 8.
    const LARGEST_DUMP: u32 = 65_528;

    /// What plain `-g` means. A record must also have room for the kernel's call chain.
    pub const USUAL_DUMP: u32 = 62 << 10;

    /// Parses `fp[,FRAMES]`, `dwarf[,BYTES]`, `lbr` or `no`.
    pub fn parse(text: &str) -> Result<Self, Refusal> {
        let parsed = match text.split_once(',').map_or((text, None), |(a, b)| (a, Some(b))) {
            ("no" | "none", None) => Some(Self::None),
            ("lbr", None) => Some(Self::Lbr),
            ("fp", frames) => frames.unwrap_or("0").parse().ok().map(Self::FramePointers),
            ("dwarf", bytes) => (bytes.unwrap_or("8192").parse::<u32>().ok())
                .filter(|bytes| (1..=Self::LARGEST_DUMP).contains(bytes))
                .map(|bytes| Self::Dwarf(bytes.next_multiple_of(8))),
            _ => None,
        };
        parsed.ok_or_else(|| {
            Refusal::mistake(
                format!("`{text}` is not a way to take stacks"),
                format!("use fp[,FRAMES], lbr or dwarf[,BYTES] up to {}", Self::LARGEST_DUMP),
            )
        })
    }
}

pub(crate) const BRANCH_LEVELS: BranchFilter =
    BranchFilter::USER.union(BranchFilter::KERNEL).union(BranchFilter::HV);

/// In the order of their bits.
const BRANCH_FILTERS: &str = "u k hv any any_call any_ret ind_call abort_tx in_tx no_tx cond \
    stack ind_jmp call no_flags no_cycles save_type hw_index priv counter";

/// The name of one filter.
pub(crate) fn branch_filter_name(filter: BranchFilter) -> &'static str {
    BRANCH_FILTERS.split(' ').nth(filter.bits().trailing_zeros() as usize).unwrap_or("?")
}

/// Parses the value of `-j`.
pub fn parse_branch_filter(text: &str) -> Result<BranchFilter, Refusal> {
    let mut filter = BranchFilter::empty();
    for name in text.split(',') {
        let bit = BRANCH_FILTERS.split(' ').position(|known| known.eq_ignore_ascii_case(name));
        let bit = bit.ok_or_else(|| {
            let cause = format!("`{name}` is not a branch filter");
            Refusal::mistake(cause, format!("choose from {BRANCH_FILTERS}"))
        })?;
        filter |= BranchFilter::from_bits_retain(1 << bit);
    }
    Ok(if BRANCH_LEVELS.contains(filter) { filter | BranchFilter::ANY } else { filter })
}

/// x86's XMM registers, which have two bits each.
pub(crate) const XMM_REGISTERS: u64 = 0xffff_ffff << 32;

/// The mask for a list of register names. An empty list means the general registers.
pub fn parse_registers(text: &str, machine: &Machine) -> Result<u64, Refusal> {
    let (arch, general, others) = match machine.cpu.vendor {
        Vendor::Arm => (Arch::Arm64, (1 << 33) - 1, 0),
        // A 64-bit kernel refuses the four data segment registers.
        _ => (Arch::X86, 0xff_0fff, XMM_REGISTERS),
    };
    if text.is_empty() {
        return Ok(general);
    }
    let bits = (0..u64::BITS).filter(|bit| (general | others) >> bit & 1 != 0);
    let known = Vec::from_iter(bits.filter_map(|bit| Some((arch.register_name(bit)?, 1 << bit))));
    text.split(',').try_fold(0, |mask, name| {
        let found = known.iter().filter(|(known, _)| known.eq_ignore_ascii_case(name));
        found.map(|(_, bit)| mask | bit).reduce(|low, high| low | high).ok_or_else(|| {
            let mut names = Vec::from_iter(known.iter().map(|(name, _)| *name));
            names.dedup();
            let cause = format!("`{name}` is not a register that can be sampled");
            Refusal::mistake(cause, format!("choose from {}", names.join(" ")))
        })
    })
}
