//! Call chains: addresses, innermost first, mixed with markers that say whose they are.

use crate::{CpuMode, Words};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChainEntry {
    Address(u64),
    /// The addresses that follow belong to this mode.
    Context(CpuMode),
    /// The user part comes in a later record, which has this cookie.
    Deferred(u64),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Callchain<'a>(pub Words<'a>);

impl<'a> Callchain<'a> {
    pub const KERNEL: u64 = -128i64 as u64;
    pub const USER: u64 = -512i64 as u64;
    pub const USER_DEFERRED: u64 = -640i64 as u64;
    const HYPERVISOR: u64 = -32i64 as u64;
    const GUEST_KERNEL: u64 = -2176i64 as u64;
    const GUEST_USER: u64 = -2560i64 as u64;
    const FIRST_MARKER: u64 = -4095i64 as u64;

    #[inline]
    pub fn entries(self) -> impl Iterator<Item = ChainEntry> + 'a {
        let mut words = self.0.iter();
        std::iter::from_fn(move || {
            Some(match words.next()? {
                address @ ..Self::FIRST_MARKER => ChainEntry::Address(address),
                Self::KERNEL => ChainEntry::Context(CpuMode::Kernel),
                Self::USER => ChainEntry::Context(CpuMode::User),
                Self::HYPERVISOR => ChainEntry::Context(CpuMode::Hypervisor),
                Self::GUEST_KERNEL => ChainEntry::Context(CpuMode::GuestKernel),
                Self::GUEST_USER => ChainEntry::Context(CpuMode::GuestUser),
                Self::USER_DEFERRED => ChainEntry::Deferred(words.next()?),
                _ => ChainEntry::Context(CpuMode::Unknown),
            })
        })
    }
}
