//! Records: a header of type, flags and size, then a body.

mod note;
mod side_band;
mod trailer;

pub use note::Note;
pub use side_band::{FileIdentity, Mmap, SideBand, Task};
pub use trailer::Trailer;

/// What a record holds. Open-ended, so that a newer kernel's records survive a copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct RecordType(pub u32);

macro_rules! record_types {
    ($($name:ident = $number:literal,)*) => {
        impl RecordType {
            $(pub const $name: Self = Self($number);)*

            /// `None` for a type that we do not know.
            pub fn name(self) -> Option<&'static str> {
                match self.0 {
                    $($number => Some(stringify!($name)),)*
                    _ => None,
                }
            }
        }
    };
}

record_types! {
    MMAP = 1, LOST = 2, COMM = 3, EXIT = 4, THROTTLE = 5, UNTHROTTLE = 6, FORK = 7, READ = 8,
    SAMPLE = 9, MMAP2 = 10, AUX = 11, ITRACE_START = 12, LOST_SAMPLES = 13, SWITCH = 14,
    SWITCH_CPU_WIDE = 15, NAMESPACES = 16, KSYMBOL = 17, BPF_EVENT = 18, CGROUP = 19,
    TEXT_POKE = 20, AUX_OUTPUT_HW_ID = 21, CALLCHAIN_DEFERRED = 22,

    ATTR = 64, EVENT_TYPE = 65, TRACING_DATA = 66, BUILD_ID = 67, FINISHED_ROUND = 68,
    ID_INDEX = 69, AUXTRACE_INFO = 70, AUXTRACE = 71, AUXTRACE_ERROR = 72, THREAD_MAP = 73,
    CPU_MAP = 74, STAT_CONFIG = 75, STAT = 76, STAT_ROUND = 77, EVENT_UPDATE = 78, TIME_CONV = 79,
    FEATURE = 80, COMPRESSED = 81, FINISHED_INIT = 82, COMPRESSED2 = 83, BPF_METADATA = 84,
    SCHEDSTAT_CPU = 85, SCHEDSTAT_DOMAIN = 86,

    SIMPLEPERF_KERNEL_SYMBOL = 32769, SIMPLEPERF_DSO = 32770, SIMPLEPERF_SYMBOL = 32771,
    SIMPLEPERF_SPLIT = 32772, SIMPLEPERF_SPLIT_END = 32773, SIMPLEPERF_EVENT_ID = 32774,
    SIMPLEPERF_CALLCHAIN = 32775, SIMPLEPERF_UNWINDING_RESULT = 32776,
    SIMPLEPERF_TRACING_DATA = 32777, SIMPLEPERF_DEBUG = 32778,
}

impl RecordType {
    /// Whether the kernel defines this type. Only such records end in a [`Trailer`].
    #[inline]
    pub fn is_from_kernel(self) -> bool {
        self.0 < Self::ATTR.0
    }
}

/// The privilege level at which a record was made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum CpuMode {
    #[default]
    Unknown,
    Kernel,
    User,
    Hypervisor,
    GuestKernel,
    GuestUser,
}

/// A record's flags. The upper bits mean different things for different types.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Misc(pub u16);

impl Misc {
    pub const KERNEL: Self = Self(1);
    pub const USER: Self = Self(2);
    pub const MMAP_DATA: Self = Self(1 << 13);
    pub const COMM_EXEC: Self = Self(1 << 13);
    /// A fork record that describes a thread which already existed.
    pub const FORK_SYNTHESIZED: Self = Self(1 << 13);
    pub const SWITCH_OUT: Self = Self(1 << 13);
    pub const EXACT_IP: Self = Self(1 << 14);
    pub const SWITCH_PREEMPTED: Self = Self(1 << 14);
    pub(crate) const MMAP_BUILD_ID: Self = Self(1 << 14);
    pub(crate) const BUILD_ID_SIZE: Self = Self(1 << 15);
    /// Samples that a filter dropped on purpose.
    pub const LOST_FILTERED: Self = Self(1 << 15);

    #[inline]
    pub fn has(self, flag: Self) -> bool {
        self.0 & flag.0 != 0
    }

    #[inline]
    pub fn cpu_mode(self) -> CpuMode {
        match self.0 & 7 {
            1 => CpuMode::Kernel,
            2 => CpuMode::User,
            3 => CpuMode::Hypervisor,
            4 => CpuMode::GuestKernel,
            5 => CpuMode::GuestUser,
            _ => CpuMode::Unknown,
        }
    }
}

impl std::ops::BitOr for Misc {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One whole little-endian record.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    /// Nothing else, so that a record travels in two registers.
    bytes: &'a [u8],
}

impl<'a> Record<'a> {
    pub const HEADER_SIZE: usize = 8;

    /// The record that `bytes` begins with, if it is all there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let header = u64::from_le_bytes(*bytes.first_chunk()?);
        let bytes = bytes.get(..(header >> 48) as usize)?;
        (bytes.len() >= Self::HEADER_SIZE).then_some(Self { bytes })
    }

    #[inline]
    fn header(self) -> u64 {
        self.bytes.first_chunk().map_or(0, |header| u64::from_le_bytes(*header))
    }

    #[inline]
    pub fn kind(self) -> RecordType {
        RecordType(self.header() as u32)
    }

    #[inline]
    pub fn misc(self) -> Misc {
        Misc((self.header() >> 32) as u16)
    }

    /// The record with its header.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    #[inline]
    pub fn body(self) -> &'a [u8] {
        &self.bytes[Self::HEADER_SIZE..]
    }
}

/// The records in a run of bytes, up to the first that is not whole.
#[derive(Clone, Debug)]
pub struct Records<'a>(pub &'a [u8]);

impl<'a> Iterator for Records<'a> {
    type Item = Record<'a>;

    #[inline]
    fn next(&mut self) -> Option<Record<'a>> {
        let record = Record::first(self.0)?;
        self.0 = &self.0[record.bytes.len()..];
        Some(record)
    }
}
