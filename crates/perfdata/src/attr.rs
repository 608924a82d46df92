//! `perf_event_attr`: what an event counts and what its records hold.

use crate::cursor::{ByteOrder, Cursor};
use crate::{AttrFlags, BranchFilter, Malformed, ReadFormat, SampleType};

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
    pub(crate) const KNOWN_SIZE: usize = 144;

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

    /// Whether this is the software event that only carries side-band records.
    pub fn is_dummy(&self) -> bool {
        self.kind == EventType::SOFTWARE && self.config == 9
    }

    /// Whether a BPF program writes its samples.
    pub fn is_bpf_output(&self) -> bool {
        self.kind == EventType::SOFTWARE && self.config == 10
    }

    /// `cpu-clock` or `task-clock`, whose periods are nanoseconds.
    pub fn is_timer(&self) -> bool {
        self.kind == EventType::SOFTWARE && self.config <= 1
    }

    /// What a watchpoint watches. One that is set on a symbol has another address in each process,
    /// and none here.
    pub fn watched_address(&self) -> Option<u64> {
        const READS_OR_WRITES: u32 = 3;
        let is_watchpoint =
            self.kind == EventType::BREAKPOINT && self.bp_type & READS_OR_WRITES != 0;
        (is_watchpoint && self.config1 != 0).then_some(self.config1)
    }

    /// What samples hold, and what the attr says for all of them.
    pub fn known_fields(&self) -> SampleType {
        self.sample_type | self.watched_address().map_or(SampleType::empty(), |_| SampleType::ADDR)
    }

    /// Whether hardware captures the sample before the interrupt comes. The kernel's own events
    /// ignore `precise_ip`, and perf leaves it set when it falls back to a timer.
    pub fn is_precise(&self) -> bool {
        let by_kernel = [EventType::SOFTWARE, EventType::TRACEPOINT, EventType::BREAKPOINT];
        self.precise_ip > 0 && !by_kernel.contains(&self.kind)
    }

    /// Reads an attr of any size: missing fields are zero and unknown ones are left out.
    pub(crate) fn decode(bytes: &[u8], order: ByteOrder) -> Result<Self, Malformed> {
        let mut padded = bytes.to_vec();
        padded.resize(Self::KNOWN_SIZE, 0);
        let mut fields = Cursor::new(&padded, order);
        let (kind, _size) = (EventType(fields.u32()?), fields.u32()?);
        let (config, sample_period) = (fields.u64()?, fields.u64()?);
        let (sample_type, read_format) = (fields.u64()?, fields.u64()?);
        let (flags, precise_ip) = match (order, fields.u64()?) {
            (ByteOrder::Little, word) => (word, word >> PRECISE_SHIFT),
            // C bit-fields run from the top of the word there.
            (ByteOrder::Big, word) => (word.reverse_bits(), word >> (62 - PRECISE_SHIFT)),
        };
        Ok(Self {
            kind,
            config,
            sample_period,
            sample_type: SampleType::from_bits_retain(sample_type),
            read_format: ReadFormat::from_bits_retain(read_format),
            flags: AttrFlags::from_bits_retain(flags & !(3 << PRECISE_SHIFT)),
            precise_ip: precise_ip as u8 & 3,
            wakeup_events: fields.u32()?,
            bp_type: fields.u32()?,
            config1: fields.u64()?,
            config2: fields.u64()?,
            branch_sample_type: BranchFilter::from_bits_retain(fields.u64()?),
            sample_regs_user: fields.u64()?,
            sample_stack_user: fields.u32()?,
            clockid: fields.i32()?,
            sample_regs_intr: fields.u64()?,
            aux_watermark: fields.u32()?,
            sample_max_stack: (fields.u16()?, fields.u16()?).0,
            aux_sample_size: fields.u32()?,
            aux_action: fields.u32()?,
            sig_data: fields.u64()?,
            config3: fields.u64()?,
            config4: fields.u64()?,
        })
    }
}
