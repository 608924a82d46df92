//! Call stacks from a thread's registers and a dump of its stack, for x86 and arm64 on any host.
//!
//! Each frame is undone by a rule, which comes from the binary's call frame information or, for a
//! few kinds of code that never has any, from knowing that code. An [`Unwinder`] keeps the rules
//! that it has worked out, so most frames cost one look-up and a few reads.

mod abi;
mod evaluate;
mod frame_search;
mod frameless;
mod known_code;
mod rule;
mod state;
mod unwinder;

pub use self::unwinder::Unwinder;
use crate::{Binary, Position, SymbolIndex};

/// An instruction in a binary.
#[derive(Clone, Copy, Debug)]
pub struct Code<'a> {
    /// Any number that, for one [`Unwinder`], always means this binary.
    pub id: u32,
    pub binary: &'a Binary,
    pub position: Position,
}

/// What a process has at a run-time address.
#[derive(Clone, Copy, Debug)]
pub enum Place<'a> {
    Code(Code<'a>),
    /// Executable memory with no file behind it, such as a JIT compiler's.
    Generated,
    /// The same in a function of a jitdump file, which may have unwind tables.
    Described(Code<'a>, SymbolIndex),
    /// The vDSO of a 32-bit process.
    Vdso32,
    /// A file that cannot be found, or not in the recorded build.
    MissingBinary,
    NotMapped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Frame {
    /// The run-time address.
    pub address: u64,
    /// A return address, which is just past the call. Otherwise the address is exact: the first
    /// frame, one that a signal interrupted, or the trampoline to which a handler returns.
    pub is_return: bool,
}

impl Frame {
    /// An address within the instruction that the frame is executing, for names and lines.
    pub fn instruction(self) -> u64 {
        self.address.wrapping_sub(self.is_return.into())
    }
}

/// How a walk went.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    /// `None` if the last frame is the root of its thread.
    pub cut: Option<Cut>,
    /// How many frames had no unwind information and were left by the frame pointer. If such
    /// code keeps none, callers are missing.
    pub guessed: u32,
    /// If the stack is cut at a frame that a walk along frame pointers reaches too: how many callers
    /// that walk has given by then. Its next is this frame's caller.
    pub callers_by_frame_pointers: Option<usize>,
}

/// Why the caller of the last frame is not known.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Cut {
    /// A larger dump would have gone further.
    DumpTooShort,
    /// The callers are on another stack, as beneath a handler on an alternate signal stack.
    OtherStack,
    /// The code has no unwind information, and the frame pointer leads nowhere.
    NoUnwindInfo,
    MissingBinary,
    /// The sampled address, or the next return address, is in no mapping.
    NotMapped,
    /// The sample lacks a register that is needed.
    MissingRegister,
    /// The unwind information cannot be read or carried out, or does not lead up the stack.
    /// Some assembly code keeps what it needs below the stack pointer, which no dump holds.
    BadRule,
    TooDeep,
    /// The code is neither x86 nor arm64.
    UnsupportedMachine,
    // Only the sample can show the rest, so an `Unwinder` never gives them.
    /// The kernel could not read as much of the stack as it had room for.
    DumpFailed,
    /// The registers are of an earlier instruction than the dump.
    EarlyRegisters,
    /// A blocked thread ran again when only the top of its stack had been read.
    WaitEnded,
    /// The kernel's walk along frame pointers met code that keeps none.
    NoFramePointer,
    /// That walk reached the kernel's limit on depth.
    ChainFull,
}

/// Where a function's return address is while it is at some instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReturnAddress {
    /// Possibly with a pointer authentication code in its top bits.
    LinkRegister,
    /// In memory, this many bytes from the stack pointer.
    FromStackPointer(i64),
    /// In memory, this many bytes from the frame pointer.
    FromFramePointer(i64),
}

/// What a walk along frame pointers makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FrameKind {
    /// It has no caller, so a stack that ends here is whole.
    Root,
    /// The frame pointer leads to its caller.
    FramePointer,
    /// The frame pointer is still an outer frame's, so the walk skips this frame's caller.
    SkipsCaller,
    /// The frame pointer's register was saved for other use, so the walk goes astray.
    NoFramePointer,
    /// A signal's trampoline: the walk skips the interrupted function.
    Signal,
    Unknown,
}
