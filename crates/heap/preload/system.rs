//! The C library, the kernel and the processor.

use core::arch::{asm, global_asm};
use core::cell::Cell;
use core::ffi::{c_char, c_int, c_long, c_uint, c_void};

use crate::log::Log;

pub const RTLD_DEFAULT: isize = 0;
pub const RTLD_NEXT: isize = -1;
pub const PROT_READ: usize = 1;
pub const READ_WRITE: usize = 3;
pub const MAP_SHARED: usize = 1;
pub const MAP_PRIVATE: usize = 2;
pub const MAP_ANONYMOUS: usize = 0x20;
pub const MAP_FAILED: usize = usize::MAX;
pub const MADV_DONTFORK: usize = 10;
pub const MADV_WIPEONFORK: usize = 18;
pub const AT_FDCWD: usize = -100isize as usize;

/// System calls are made by number, since the C library's functions for some are cancellation
/// points, and others are replaced here.
#[derive(Clone, Copy)]
pub struct Call(c_long);

const fn call(x86_64: c_long, arm64: c_long) -> Call {
    Call(if cfg!(target_arch = "x86_64") { x86_64 } else { arm64 })
}

pub const CLOSE: Call = call(3, 57);
pub const MMAP: Call = call(9, 222);
pub const MPROTECT: Call = call(10, 226);
pub const MUNMAP: Call = call(11, 215);
pub const SIGPROCMASK: Call = call(14, 135);
pub const MREMAP: Call = call(25, 216);
pub const MADVISE: Call = call(28, 233);
pub const NANOSLEEP: Call = call(35, 101);
pub const GETPID: Call = call(39, 172);
pub const GETTID: Call = call(186, 178);
pub const OPENAT: Call = call(257, 56);
pub const READLINKAT: Call = call(267, 78);

impl Call {
    /// Sets `errno` if it fails.
    pub unsafe fn for_program<const N: usize>(self, arguments: [usize; N]) -> usize {
        let [a, b, c, d, e, f] = core::array::from_fn(|at| *arguments.get(at).unwrap_or(&0));
        syscall(self.0, a, b, c, d, e, f) as usize
    }

    pub unsafe fn make<const N: usize>(self, arguments: [usize; N]) -> Option<usize> {
        Some(keeping_errno(|| self.for_program(arguments))).filter(|&it| it != usize::MAX)
    }
}

/// The kernel reads the signal mask before it rejects the operation, so nothing changes.
pub unsafe fn is_readable(address: usize) -> bool {
    const EINVAL: c_int = 22;
    keeping_errno(|| {
        SIGPROCMASK.for_program([usize::MAX, address, 0, 8]) == usize::MAX
            && *__errno_location() == EINVAL
    })
}

pub unsafe fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let before = *__errno_location();
    let result = work();
    *__errno_location() = before;
    result
}

#[link(name = "dl")]
#[link(name = "pthread")]
#[link(name = "c")]
unsafe extern "C" {
    pub static environ: *const *const c_char;
    pub fn abort() -> !;
    fn __errno_location() -> *mut c_int;
    fn syscall(number: c_long, ...) -> c_long;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    pub fn dlsym(handle: isize, name: *const c_char) -> usize;
    pub fn dlerror() -> *const c_char;
    /// The second word is the start of the object.
    pub fn dladdr(address: usize, info: *mut [usize; 4]) -> c_int;
    pub fn dl_iterate_phdr(
        visit: unsafe extern "C" fn(*const Object, usize, *mut c_void) -> c_int,
        data: *mut c_void,
    ) -> c_int;
    pub fn pthread_key_create(key: *mut c_uint, end: unsafe extern "C" fn(usize)) -> c_int;
    pub fn pthread_setspecific(key: c_uint, value: usize) -> c_int;
}

/// The start of a `dl_phdr_info`.
#[repr(C)]
pub struct Object {
    pub bias: usize,
    name: *const c_char,
    pub segments: *const Segment,
    pub count: u16,
}

/// An `Elf64_Phdr`.
#[repr(C)]
pub struct Segment {
    pub kind: u32,
    flags: u32,
    offset: usize,
    pub address: usize,
    physical_address: usize,
    file_size: usize,
    pub size: usize,
    alignment: usize,
}

/// A thread's own variables. They begin as zeros.
#[repr(C)]
pub struct Local {
    pub log: Cell<*mut Log>,
    /// Above zero, calls are only passed on: they come from the allocator, from this library or from
    /// a signal handler that interrupted either, or the process is not followed.
    pub depth: Cell<u32>,
    pub has_passed_on: Cell<bool>,
    /// The thread is ending, so it must give its log back after each call.
    pub is_ending: Cell<bool>,
}

// Stable Rust has no thread-local variables without `std`.
global_asm!(
    ".pushsection .tbss,\"awT\",%nobits",
    ".balign 8",
    ".globl skidless_heap_local",
    ".hidden skidless_heap_local",
    "skidless_heap_local: .zero {size}",
    ".popsection",
    size = const size_of::<Local>(),
);

#[inline(always)]
pub unsafe fn local() -> &'static Local {
    let address: *const Local;
    #[cfg(target_arch = "x86_64")]
    asm!(
        "mov {0}, qword ptr fs:[0]",
        "add {0}, qword ptr [rip + skidless_heap_local@GOTTPOFF]",
        out(reg) address,
        options(pure, nomem, nostack),
    );
    #[cfg(target_arch = "aarch64")]
    asm!(
        "adrp {0}, :gottprel:skidless_heap_local",
        "ldr {0}, [{0}, :gottprel_lo12:skidless_heap_local]",
        "mrs {1}, tpidr_el0",
        "add {0}, {0}, {1}",
        out(reg) address,
        out(reg) _,
        options(pure, nomem, nostack),
    );
    &*address
}

/// An address in the function that this is inlined into, and its frame pointer.
#[inline(always)]
pub unsafe fn here() -> (usize, usize) {
    let (address, frame_pointer);
    #[cfg(target_arch = "x86_64")]
    asm!("lea {}, [rip]", "mov {}, rbp", out(reg) address, out(reg) frame_pointer);
    #[cfg(target_arch = "aarch64")]
    asm!("adr {}, . + 4", "mov {}, x29", out(reg) address, out(reg) frame_pointer);
    (address, frame_pointer)
}
