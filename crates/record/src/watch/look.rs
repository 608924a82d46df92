//! One look at a blocked thread. The kernel shows its system call, stack pointer and instruction
//! pointer without waking it, and its stack is read from its memory.

use std::fs::File;
use std::io::{self, Read};

use skidless_perfdata::RegisterAbi;
use skidless_pmu::CallGraph;
use skidless_waits::Call;

use super::call::SystemCall;
use crate::system::memory::read_memory;

/// The default is a look that was forbidden.
#[derive(Debug, Default)]
pub(crate) struct Look {
    /// When the first read began.
    pub began: u64,
    pub call: Call<Vec<u8>>,
    pub place: Option<Place>,
}

#[derive(Debug)]
pub(crate) struct Place {
    pub abi: RegisterAbi,
    pub ip: u64,
    pub sp: u64,
    /// glibc's `vfork` keeps its return address there.
    pub first_argument: Option<u64>,
    pub stack: Vec<u8>,
}

/// The numbers in a small file of a thread's, up to the first word that is none.
fn numbers((pid, tid): (i32, i32), name: &str) -> io::Result<Vec<u64>> {
    let mut bytes = [0; 256];
    let length = File::open(format!("/proc/{pid}/task/{tid}/{name}"))?.read(&mut bytes)?;
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok().map(i64::cast_unsigned),
    };
    Ok(String::from_utf8_lossy(&bytes[..length]).split_whitespace().map_while(number).collect())
}

/// The nanoseconds that a thread has waited for a CPU. A kernel that does not count gives zeros.
pub(super) fn run_delay(task: (i32, i32)) -> Option<u64> {
    match numbers(task, "schedstat").ok()?[..] {
        [_, delay, turns] if turns > 0 => Some(delay),
        _ => None,
    }
}

fn abi(tid: i32, sp: u64) -> RegisterAbi {
    const ELF_CLASS_32: &[u8; 5] = b"\x7fELF\x01";
    let mut start = [0; 5];
    let is_narrow = sp >> 32 == 0
        && File::open(format!("/proc/{tid}/exe"))
            .and_then(|mut it| it.read_exact(&mut start))
            .is_ok()
        && start == *ELF_CLASS_32;
    if is_narrow { RegisterAbi::Bits32 } else { RegisterAbi::Bits64 }
}

impl Look {
    /// `None` if the thread is not blocked. `find_thread` gives the process and our id for
    /// an id that the thread's program uses.
    pub(super) fn at(
        task: (i32, i32),
        began: u64,
        find_thread: impl FnMut(i32) -> Option<(i32, i32)>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Option<Self>> {
        let (call, sp, ip) = match numbers(task, "syscall")?[..] {
            [number, a, b, c, d, e, f, sp, ip] => (Some((number, [a, b, c, d, e, f])), sp, ip),
            // It is in a page fault, or stopped.
            [_, sp, ip] => (None, sp, ip),
            _ => return Ok(None),
        };
        // A kernel thread has no user part.
        if ip == 0 {
            return Ok(Some(Self { began, ..Self::default() }));
        }
        let abi = abi(task.1, sp);
        buffer.resize(CallGraph::USUAL_DUMP as usize, 0);
        let length = read_memory(task.1, sp, buffer).unwrap_or(0);
        let (stack, first_argument) = (buffer[..length].to_vec(), call.map(|it| it.1[0]));
        let call = call.map(|(number, arguments)| SystemCall { task, abi, number, arguments });
        let call = call.map(|it| it.describe(find_thread)).unwrap_or_default();
        Ok(Some(Self { began, call, place: Some(Place { abi, ip, sp, first_argument, stack }) }))
    }
}
