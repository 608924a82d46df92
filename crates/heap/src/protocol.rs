//! The memory that the recorder shares with the preloaded library, which compiles this file too.
//!
//! It is a header, followed by a ring for each thread that allocates. Places are indices of 64-bit
//! words. Both sides come from one build, so nothing here is a stable format.

/// The variable that holds the path of the memory, and the start of what that path links to.
pub const VARIABLE: &core::ffi::CStr = c"SKIDLESS_HEAP";
pub const MEMORY_NAME: &str = "skidless-heap-log";

pub mod header {
    pub const BYTES: usize = 128 << 10;
    pub const CLOCK: usize = 0;
    /// How many rings there is room for, and how many have ever been taken.
    pub const CAPACITY: usize = 1;
    pub const USED: usize = 2;
    /// It grows while the recorder runs, and is zero once the recording is over.
    pub const HEARTBEAT: usize = 3;
    /// The inode of the recorder's pid namespace.
    pub const PID_NAMESPACE: usize = 4;
    /// How many processes have reported an [`super::Obstacle`], and the latest reports. Each is a
    /// pid above a byte for the obstacle.
    pub const REPORTED: usize = 5;
    pub const REPORTS: usize = 1024;
    pub const MOST_REPORTS: usize = 1024;
    /// How often a thread has taken a ring.
    pub const ADOPTIONS: usize = 6;
    /// It is zero unless the software PMU needs [`super::ring::COUNT`].
    pub const HAS_BURSTS: usize = 7;
    /// For each ring, the pid of its process or zero.
    pub const OWNERS: usize = 2048;
    /// For each ring, the number of its last adoption above 32 bits for that thread's id. After an
    /// exec a thread has two rings, and writes to the later one.
    pub const WRITERS: usize = OWNERS + MOST_RINGS;
    pub const MOST_RINGS: usize = 4096;
}

pub mod ring {
    pub const BYTES: usize = 8 * (DATA + DATA_WORDS);
    /// How many words have been written, and how many read.
    pub const HEAD: usize = 0;
    pub const TAIL: usize = 16;
    /// On x86-64, how many allocations have been logged, and the address of the function that counts
    /// them with its first instruction. That is given the block, its size and its site, for the software
    /// PMU's bursts to see.
    pub const COUNT: usize = 1;
    pub const COUNTING_FUNCTION: usize = 2;
    /// A hash table, filled by the recorder, of return addresses in the user's own code. The search
    /// for an allocation's site ends at one of these.
    pub const SITES: usize = 4096;
    pub const DATA: usize = 8192;
    pub const DATA_WORDS: usize = 1 << 18;

    pub fn place_of_site(address: u64) -> usize {
        SITES + (address.wrapping_mul(super::MIX) >> 52) as usize
    }
}

/// An entry's first word has a tag above 48 bits of payload, which is an address unless it says
/// otherwise. A site is a return address or, with [`HASHED`] set, the id of a stack.
pub mod tag {
    pub const SHIFT: u32 = 48;
    /// A lower tag is the size of an allocation, whose site follows. Its end is not logged.
    pub const LARGE: u64 = 0xff00;
    /// The time of the next entry follows.
    pub const TIME: u64 = 0xff11;
    /// The payload is the id of the thread that writes from here on.
    pub const THREAD: u64 = 0xff12;
    /// The payload is the number of frames. The stack's id and the frames follow.
    pub const STACK: u64 = 0xff13;
    /// An allocation. Its site, size, period, [`super::End`], number of frames and frames follow.
    pub const SAMPLED: u64 = 0xff14;
    /// The end of a sampled allocation.
    pub const FREE: u64 = 0xff15;
    /// The size follows.
    pub const UNMAP: u64 = 0xff16;
    /// The size, the new address and the new size follow.
    pub const REMAP: u64 = 0xff17;
}

pub const HASHED: u64 = 1 << 63;
pub const MIX: u64 = 0x9e37_79b9_7f4a_7c15;

/// How a walk up a stack ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum End {
    Root,
    NoRule,
    TooDeep,
}

/// Why a process is not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Obstacle {
    OwnMalloc = 1,
    OwnNew,
    PidNamespace,
    NoRing,
    RecorderStalled,
}
