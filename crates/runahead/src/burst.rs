//! How long a burst may be, and how it ended.

use std::fmt;

use iced_x86::Mnemonic;

/// A burst has its full length when it reaches either.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// Taken branches.
    pub branches: u32,
    pub instructions: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Burst {
    pub end: End,
    /// Completed instructions. A repeated string instruction counts once.
    pub instructions: u32,
    /// Taken branches.
    pub branches: u32,
}

/// The instruction that is to blame, which prints as its mnemonic. For an unknown value, it is the
/// first one that gave an unknown result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Culprit(pub(crate) Mnemonic);

impl Culprit {
    /// These were unknown from the start, and borrow the instructions that would have told them.
    pub(crate) const VECTOR_REGISTER: Self = Self(Mnemonic::Xsaves);
    pub(crate) const SEGMENT_BASE: Self = Self(Mnemonic::Rdfsbase);
}

impl fmt::Display for Culprit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::VECTOR_REGISTER => formatter.pad("vector register"),
            Self::SEGMENT_BASE => formatter.pad("fs or gs"),
            Self(mnemonic) => formatter.pad(&format!("{mnemonic:?}").to_lowercase()),
        }
    }
}

/// Why a burst ended. The instruction at which it ended early is no part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum End {
    FullLength,
    SystemCall,
    UnknownCondition(Culprit),
    UnknownTarget(Culprit),
    UnknownStoreAddress(Culprit),
    /// An instruction whose effects cannot even be bounded, such as `xrstor`.
    Unsupported(Culprit),
    UnreadablePage,
    ReadOnlyPage,
    /// Going on would keep the thread waiting for too long, as in a copy of megabytes.
    TooMuchMemory,
    /// A divide error, a misaligned vector, a breakpoint or the like.
    Fault,
    Undecodable,
    /// The thread ran again before all of its memory had been read.
    Released,
}

impl End {
    pub fn culprit(self) -> Option<Culprit> {
        match self {
            Self::UnknownCondition(culprit)
            | Self::UnknownTarget(culprit)
            | Self::UnknownStoreAddress(culprit)
            | Self::Unsupported(culprit) => Some(culprit),
            _ => None,
        }
    }
}

impl fmt::Display for End {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::FullLength => "full length",
            Self::SystemCall => "system call",
            Self::UnknownCondition(_) => "unknown branch condition",
            Self::UnknownTarget(_) => "unknown branch target",
            Self::UnknownStoreAddress(_) => "unknown store address",
            Self::Unsupported(_) => "unsupported instruction",
            Self::UnreadablePage => "unreadable page",
            Self::ReadOnlyPage => "store to a read-only page",
            Self::TooMuchMemory => "too much memory",
            Self::Fault => "fault",
            Self::Undecodable => "undecodable instruction",
            Self::Released => "the thread ran again",
        })?;
        self.culprit().map_or(Ok(()), |culprit| write!(formatter, " ({culprit})"))
    }
}
