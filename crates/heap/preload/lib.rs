//! The library that `record --heap` preloads. It passes each call on to the next allocator, and logs
//! it in a ring that the recorder reads.
//!
//! It runs inside `malloc` in someone else's program. So it has no heap and no locks, keeps no
//! descriptor, leaves `errno` alone, and stops logging if anything goes wrong.

#![no_std]
#![allow(unsafe_op_in_unsafe_fn)]

mod cfi;
mod hooks;
mod log;
mod process;
// The recorder compiles the same file, and some of it is only for that side.
#[allow(dead_code)]
#[path = "../src/protocol.rs"]
mod protocol;
mod readable;
mod sampled;
mod stack;
mod system;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
    // SAFETY: it has no precondition.
    unsafe { system::abort() }
}
