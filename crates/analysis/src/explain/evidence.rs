//! The kinds of cause, and what is known of each.

use skidless_engine::{Value, waits};

use crate::data::Pattern;
use crate::values::Span;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kind {
    Memory,
    MispredictedBranch,
    FalseSharing,
    TrueSharing,
    Lock,
    Waiting,
    Serial,
    Allocation,
    Kernel,
    Argument,
    Compute,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Memory => "memory",
            Self::MispredictedBranch => "mispredicted-branch",
            Self::FalseSharing => "false-sharing",
            Self::TrueSharing => "true-sharing",
            Self::Lock => "lock",
            Self::Waiting => "waiting",
            Self::Serial => "serial",
            Self::Allocation => "allocation",
            Self::Kernel => "kernel",
            Self::Argument => "argument",
            Self::Compute => "compute",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum KernelWork<Name> {
    PageFaults,
    SystemCall(Name),
    /// Interrupts, or anything if the stack does not say.
    Other,
    /// Its time was measured, but the recorder was not allowed to sample it.
    Unsampled,
}

/// Threads that ran alone in turn, and their waits for each other. A futex does not say whether such a
/// wait guards a resource, as a semaphore may, or ends a round of work, as a barrier does.
#[derive(Clone, Debug)]
pub struct Turns<'p> {
    pub threads: usize,
    pub function: Value<'p>,
    pub line: Value<'p>,
}

/// Shares are from 0 to 1.
#[derive(Clone, Debug)]
pub enum Evidence<'p> {
    Memory {
        /// The costliest first, as in `order.next` or `particles[].mass`.
        data: Vec<String>,
        /// The value of `type`.
        type_name: Option<String>,
        pattern: Option<Pattern>,
        /// Whether the code loads each address from the element before.
        is_chained: bool,
        /// The extent of the addresses, in bytes.
        span: Option<u64>,
        /// The hardware said that the accesses missed the core's own caches, or took as long.
        is_measured: bool,
        allocated_at: Value<'p>,
    },
    Branch {
        /// Of an indirect call or jump.
        targets: Option<usize>,
        taken: Option<f64>,
        missed: f64,
        is_estimate: bool,
        /// The function's other branches that are part of the cause.
        others: usize,
    },
    Sharing {
        is_false: bool,
        data: Vec<String>,
        threads: u64,
        allocated_at: Value<'p>,
    },
    Lock {
        /// Absent if several locks that one line takes share the time.
        name: Value<'p>,
        locks: usize,
        threads: usize,
        /// The nanoseconds of all those threads.
        blocked: u64,
        /// See [`crate::waits::Lock::unread`].
        unread: u64,
        /// The function in which its holders spent the most time, and their system call there.
        holder: Option<[Value<'p>; 2]>,
        /// The function with most of the time in which a thread ran while others waited.
        meanwhile: Value<'p>,
    },
    /// Time in a lock's functions, where no thread was seen to block.
    Locking,
    Waiting {
        system_call: Value<'p>,
        /// The one that has most of the time, if one has.
        object: Value<'p>,
        objects: usize,
        /// Whether it is known that no thread ran meanwhile.
        stops_all: bool,
        cause: waits::Cause,
        /// Zero if it is not known.
        count: u64,
    },
    Serial {
        /// The share of the running time in which only one thread could run.
        alone: f64,
        /// The named function's share of this cause.
        here: f64,
        most_threads: u32,
        turns: Option<Turns<'p>>,
    },
    Allocation {
        /// The first line's share of the allocator's time.
        share: f64,
        next_line: Value<'p>,
    },
    Kernel(KernelWork<Value<'p>>),
    Argument {
        name: String,
        values: Span,
        /// Of the function's time.
        share: f64,
        /// The caller with most of it.
        caller: Value<'p>,
        /// The library function that it passes the values to, if that is the evidence.
        routine: Option<&'static str>,
        /// So few calls were seen that others from the same place may have had other values.
        is_scarce: bool,
    },
    Divisor {
        value: u64,
        /// Of the executions that were seen.
        share: f64,
        /// Another function that divides by it.
        next_function: Value<'p>,
    },
    /// Time that was measured but had no samples, although the kernel could be sampled.
    Unsampled,
    Compute {
        /// Whether the recording has the branches and accesses of most of this code.
        was_examined: bool,
    },
}

impl Evidence<'_> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Memory { .. } => Kind::Memory,
            Self::Branch { .. } => Kind::MispredictedBranch,
            Self::Sharing { is_false: true, .. } => Kind::FalseSharing,
            Self::Sharing { .. } => Kind::TrueSharing,
            Self::Lock { .. } | Self::Locking => Kind::Lock,
            Self::Waiting { .. } => Kind::Waiting,
            Self::Serial { .. } => Kind::Serial,
            Self::Allocation { .. } => Kind::Allocation,
            Self::Kernel(_) => Kind::Kernel,
            Self::Argument { .. } | Self::Divisor { .. } => Kind::Argument,
            Self::Compute { .. } | Self::Unsampled => Kind::Compute,
        }
    }
}
