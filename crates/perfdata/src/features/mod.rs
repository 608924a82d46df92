//! Header features: what a recording says about the machine and the run.

mod decode;
mod encode;
pub mod topology;

use std::collections::BTreeMap;

pub(crate) use decode::{build_id, event_names};

pub(crate) mod number {
    pub const TRACING_DATA: u8 = 1;
    pub const BUILD_ID: u8 = 2;
    pub const HOSTNAME: u8 = 3;
    pub const OS_RELEASE: u8 = 4;
    pub const VERSION: u8 = 5;
    pub const ARCH: u8 = 6;
    pub const CPU_COUNT: u8 = 7;
    pub const CPU_DESCRIPTION: u8 = 8;
    pub const CPU_ID: u8 = 9;
    pub const TOTAL_MEMORY: u8 = 10;
    pub const COMMAND_LINE: u8 = 11;
    pub const EVENT_DESCRIPTIONS: u8 = 12;
    pub const CPU_TOPOLOGY: u8 = 13;
    pub const NUMA_TOPOLOGY: u8 = 14;
    pub const BRANCH_STACK: u8 = 15;
    pub const PMU_TYPES: u8 = 16;
    pub const GROUPS: u8 = 17;
    pub const AUXTRACE_INDEX: u8 = 18;
    pub const CACHES: u8 = 20;
    pub const SAMPLE_TIME: u8 = 21;
    pub const CLOCK_RESOLUTION: u8 = 23;
    pub const DIRECTORY: u8 = 24;
    pub const COMPRESSION: u8 = 27;
    pub const CPU_PMU_CAPS: u8 = 28;
    pub const CLOCK_DATA: u8 = 29;
    pub const HYBRID_TOPOLOGY: u8 = 30;
    pub const PMU_CAPS: u8 = 31;
    /// The first that perf 6.12 does not know. In a pipe it ends the features.
    pub const END: u8 = 32;
    pub const SIMPLEPERF_META: u8 = 129;
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct BuildId {
    pub in_kernel: bool,
    /// Old recorders pad a short one to 20 bytes with zeros.
    pub id: Vec<u8>,
    pub path: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CpuCount {
    pub available: u32,
    pub online: u32,
}

/// Consecutive events that were scheduled together.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Group {
    pub name: String,
    pub leader: u32,
    /// With the leader.
    pub members: u32,
}

/// The files in a PMU's `caps` folder, by name.
pub type PmuCaps = Vec<(String, String)>;

/// The same moment on the wall clock and on the samples' clock, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClockData {
    pub clock_id: u32,
    pub wall_time: u64,
    pub clock_time: u64,
}

/// Says that the data holds zstd records.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Compression {
    pub level: u32,
    pub ratio: u32,
    /// The most that one compressed record expands to. perf allocates this much for each.
    pub(crate) buffer_size: u32,
}

/// An absent or empty feature is not written.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Features {
    pub tracing_data: Option<Vec<u8>>,
    pub build_ids: Vec<BuildId>,
    pub hostname: Option<String>,
    pub os_release: Option<String>,
    /// Of the recorder.
    pub version: Option<String>,
    pub arch: Option<String>,
    pub cpu_count: Option<CpuCount>,
    pub cpu_description: Option<String>,
    /// On x86: vendor, family, model and stepping, with commas between.
    pub cpu_id: Option<String>,
    pub total_memory_kib: Option<u64>,
    pub command_line: Vec<String>,
    /// The `attr.type` of each PMU, with its name.
    pub pmu_types: Vec<(u32, String)>,
    pub groups: Vec<Group>,
    /// Of the first and the last sample.
    pub sample_time: Option<(u64, u64)>,
    pub clock_resolution: Option<u64>,
    /// 1 if more records lie in `data.N` files beside this one.
    pub directory_version: Option<u64>,
    pub compression: Option<Compression>,
    pub cpu_pmu_caps: PmuCaps,
    pub clock_data: Option<ClockData>,
    /// Each core type's PMU, with its list of CPUs.
    pub hybrid_topology: Vec<(String, String)>,
    pub pmu_caps: Vec<(String, PmuCaps)>,
    /// perf's other features, such as the topology, by number and undecoded.
    pub opaque: BTreeMap<u8, Vec<u8>>,
}
