//! What the emulator asks of the thread, which does not run meanwhile.

pub const PAGE_SIZE: usize = 4096;

/// Stands for a segment's base that is not known. No real address lies near it.
pub const UNKNOWN_BASE: u64 = 1 << 63;

pub type Page = [u8; PAGE_SIZE];

/// The thread's registers where the burst starts. Its vector registers start unknown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers {
    /// In the order of their encodings: rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8 to r15.
    pub general: [u64; 16],
    pub rip: u64,
    pub rflags: u64,
    /// Either may be [`UNKNOWN_BASE`].
    pub fs_base: u64,
    pub gs_base: u64,
}

/// A thread's memory. Every `page` is the address of a page's first byte.
pub trait Source {
    /// Copies a page, or returns false if the thread could not read it.
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool;

    /// Whether the code in this page stays the same until [`Emulator::forget`] is told otherwise,
    /// as in a read-only mapping of a file. Asked only when code is decoded.
    ///
    /// [`Emulator::forget`]: crate::Emulator::forget
    fn is_stable(&mut self, page: u64) -> bool;

    /// Asked once in a burst for each page that it stores to.
    fn is_writable(&mut self, page: u64) -> bool;
}
