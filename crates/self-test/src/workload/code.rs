//! The workloads' assembly, as Rust sees it.

#![allow(unsafe_code, reason = "no other code is the same in every build")]

use strum::EnumCount;

use super::Label;

macro_rules! assemble {
    ($loops:literal) => {
        std::arch::global_asm!(
            include_str!("begin.s"),
            include_str!($loops),
            include_str!("end.s"),
            third_argument = const super::THIRD_ARGUMENT,
            steps = const super::STEPS,
            data_distance = const super::DATA_DISTANCE,
            labels = const Label::COUNT,
        );
    };
}

#[cfg(target_arch = "x86_64")]
assemble!("x86_64.s");
#[cfg(target_arch = "aarch64")]
assemble!("aarch64.s");

// SAFETY: the functions follow the C calling convention, and write only to their own stack frames
// and to the variable, which Rust never reads. The offsets are constant, and one for each label.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
unsafe extern "C" {
    #[link_name = "skidless_self_test_split"]
    pub(super) safe fn split(rounds: u64);
    #[link_name = "skidless_self_test_calls"]
    pub(super) safe fn calls(rounds: u64);
    #[link_name = "skidless_self_test_accesses"]
    pub(super) safe fn accesses(rounds: u64);
    #[link_name = "skidless_self_test_branches"]
    pub(super) safe fn branches(rounds: u64);
    #[link_name = "skidless_self_test_steps"]
    pub(super) safe fn steps(rounds: u64);
    /// Takes seconds and nanoseconds.
    #[link_name = "skidless_self_test_sleep"]
    pub(super) safe fn sleep(time: &[i64; 2]);
    #[link_name = "skidless_self_test_variable"]
    static mut VARIABLE: u64;
    #[link_name = "skidless_self_test_offsets"]
    safe static OFFSETS: [u32; Label::COUNT];
}

/// Elsewhere the self-test is unavailable, and these only let the crate build.
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
mod absent {
    pub use self::{split as accesses, split as branches, split as calls, split as steps};
    pub fn split(_: u64) {}
    pub fn sleep(_: &[i64; 2]) {}
    pub static VARIABLE: u64 = 0;
    pub static OFFSETS: &[u32] = &[0; <super::Label as strum::EnumCount>::COUNT];
}
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
pub(super) use absent::*;

/// Those of the code's start and of the variable, in this process.
pub(super) fn addresses() -> (u64, u64) {
    ((split as *const ()).addr() as u64, (&raw const VARIABLE).addr() as u64)
}

pub(super) fn offset_of(label: Label) -> u64 {
    OFFSETS[label as usize].into()
}
