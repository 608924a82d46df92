//! `perf_event_attr`: what an event counts and what its records hold.

use crate::{AttrFlags, BranchFilter, ReadFormat, SampleType};

/// The PMU that an event belongs to. Numbers above these are assigned at boot.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct EventType(pub u32);

impl EventType {
    pub const HARDWARE: Self = Self(0);
    pub const SOFTWARE: Self = Self(1);
    pub const TRACEPOINT: Self = Self(2);
    pub const HW_CACHE: Self = Self(3);
    pub const RAW: Self = Self(4);
    pub const BREAKPOINT: Self = Self(5);
}

/// An event's attributes, under the kernel's names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Attr {
    pub kind: EventType,
    pub config: u64,
    /// A frequency if `flags` has `FREQ`.
    pub sample_period: u64,
    pub sample_type: SampleType,
    pub read_format: ReadFormat,
    pub flags: AttrFlags,
    pub precise_ip: u8,
    /// Bytes if `flags` has `WATERMARK`.
    pub wakeup_events: u32,
    pub bp_type: u32,
    /// Also a breakpoint's address and a uprobe's path.
    pub config1: u64,
    /// Also a breakpoint's length and a uprobe's offset.
    pub config2: u64,
    pub branch_sample_type: BranchFilter,
    pub sample_regs_user: u64,
    pub sample_stack_user: u32,
    pub clockid: i32,
    pub sample_regs_intr: u64,
    pub aux_watermark: u32,
    pub sample_max_stack: u16,
    pub aux_sample_size: u32,
    pub aux_action: u32,
    pub sig_data: u64,
    pub config3: u64,
    pub config4: u64,
}

const PRECISE_SHIFT: u32 = 15;

/// The sizes that kernels have published.
const SIZES: [usize; 10] = [64, 72, 80, 96, 104, 112, 120, 128, 136, 144];

impl Attr {
    /// The size of the newest attr that we know.
    pub const KNOWN_SIZE: usize = 144;

    /// The smallest published size that holds every field that is set.
    pub fn smallest_size(&self) -> usize {
        let bytes = self.encode(Self::KNOWN_SIZE);
        let used = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        SIZES.into_iter().find(|&size| size >= used).unwrap_or(Self::KNOWN_SIZE)
    }

    /// The little-endian form, `size` bytes long, as files hold it and `perf_event_open` takes it.
    pub fn encode(&self, size: usize) -> Vec<u8> {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let words = [
            pair(self.kind.0, size as u32),
            self.config,
            self.sample_period,
            self.sample_type.bits(),
            self.read_format.bits(),
            self.flags.bits() | u64::from(self.precise_ip & 3) << PRECISE_SHIFT,
            pair(self.wakeup_events, self.bp_type),
            self.config1,
            self.config2,
            self.branch_sample_type.bits(),
            self.sample_regs_user,
            pair(self.sample_stack_user, self.clockid as u32),
            self.sample_regs_intr,
            pair(self.aux_watermark, self.sample_max_stack.into()),
            pair(self.aux_sample_size, self.aux_action),
            self.sig_data,
            self.config3,
            self.config4,
        ];
        let mut bytes: Vec<u8> = words.into_iter().flat_map(u64::to_le_bytes).collect();
        bytes.resize(size, 0);
        bytes
    }
}
