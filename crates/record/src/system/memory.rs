//! Reading another thread's memory. That takes the permission to trace it, but does not trace it.

use std::io;
use std::os::fd::AsRawFd;

use super::checked;

/// Copies a thread's memory up to the first page that cannot be read, and gives the length.
pub fn read_memory(tid: i32, address: u64, into: &mut [u8]) -> io::Result<usize> {
    read_pieces(tid, &[address], into)
}

/// The same for equal pieces at several addresses, which together fill `into`.
#[allow(unsafe_code)]
pub fn read_pieces(tid: i32, addresses: &[u64], into: &mut [u8]) -> io::Result<usize> {
    let iov_len = into.len() / addresses.len().max(1);
    let piece = |&at: &u64| libc::iovec {
        iov_base: std::ptr::without_provenance_mut(at as usize),
        iov_len,
    };
    let remote = Vec::from_iter(addresses.iter().map(piece));
    let local = libc::iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
    // SAFETY: the call writes at most the length of `into` there. The other addresses are not ours.
    checked(unsafe {
        libc::process_vm_readv(tid, &local, 1, remote.as_ptr(), remote.len() as _, 0)
    })
    .map(|it| it as usize)
}

/// Copies at most a page of our own memory through a pipe, which also works for what a driver maps.
#[allow(unsafe_code)]
pub fn read_own(address: u64, into: &mut [u8]) -> io::Result<()> {
    let (mut reader, writer) = io::pipe()?;
    let from = std::ptr::without_provenance(address as usize);
    // SAFETY: the kernel only reads there, and fails where nothing is mapped.
    checked(unsafe { libc::write(writer.as_raw_fd(), from, into.len()) })?;
    drop(writer);
    io::Read::read_exact(&mut reader, into)
}

/// The address that a thread has registered as the head of its list of robust futexes.
#[allow(unsafe_code)]
pub fn robust_list(tid: i32) -> io::Result<u64> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: the call writes one word to each.
    checked(unsafe {
        libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length)
    })?;
    Ok(head as u64)
}
