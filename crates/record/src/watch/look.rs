//! One look at a blocked thread. The kernel shows its system call, stack pointer and instruction
//! pointer without waking it, and its stack is read from its memory.
//!
//! A look counts only if the thread stayed blocked during it. A short wait is therefore seen more
//! often the quicker its look is, and would get the time of other calls' waits. So the part that
//! must be verified is kept short, and about the same for all.

use std::fs::File;
use std::io::{self, Read};

use skidless_perfdata::RegisterAbi;
use skidless_pmu::CallGraph;
use skidless_waits::Call;

use super::call::SystemCall;
use super::now;
use crate::system::memory::read_memory;

/// The bytes of a stack that are read first, in a few microseconds.
const TOP_OF_STACK: usize = 16 << 10;
/// A thread that wakes can change its memory at once, but hardly reuses a descriptor within so many
/// nanoseconds.
const DESCRIPTOR_LASTS: u64 = 15_000;

/// The default is a look that was forbidden.
#[derive(Clone, Debug, Default)]
pub(crate) struct Look {
    /// When the first read began.
    pub began: u64,
    pub call: Call<Vec<u8>>,
    pub place: Option<Place>,
}

#[derive(Clone, Debug)]
pub(crate) struct Place {
    pub abi: RegisterAbi,
    pub ip: u64,
    pub sp: u64,
    /// glibc's `vfork` keeps its return address there.
    pub first_argument: Option<u64>,
    pub stack: Vec<u8>,
}

fn thread_file((pid, tid): (i32, i32), name: &str) -> io::Result<File> {
    File::open(format!("/proc/{pid}/task/{tid}/{name}"))
}

/// The numbers in a small file, up to the first word that is none.
fn numbers(mut file: &File) -> io::Result<Vec<u64>> {
    let mut bytes = [0; 256];
    let length = file.read(&mut bytes)?;
    let number = |word: &str| match word.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => word.parse().ok().map(i64::cast_unsigned),
    };
    Ok(String::from_utf8_lossy(&bytes[..length]).split_whitespace().map_while(number).collect())
}

/// The nanoseconds that a thread has waited for a CPU. A kernel that does not count gives zeros.
pub(super) fn run_delay(task: (i32, i32)) -> Option<u64> {
    match numbers(&thread_file(task, "schedstat").ok()?).ok()?[..] {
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
    /// Each look has the time until which the thread must have stayed blocked. There is none if it
    /// is not blocked, and a deep stack gives a second, with the whole stack. `find_thread` gives the
    /// process and our id for an id that the thread's program uses.
    pub(super) fn at(
        task: (i32, i32),
        clock: i32,
        find_thread: impl FnMut(i32) -> Option<(i32, i32)>,
        buffer: &mut Vec<u8>,
    ) -> io::Result<Vec<(u64, Self)>> {
        let file = thread_file(task, "syscall")?;
        let began = now(clock);
        let (call, sp, ip) = match numbers(&file)?[..] {
            [number, a, b, c, d, e, f, sp, ip] => (Some((number, [a, b, c, d, e, f])), sp, ip),
            // It is in a page fault, or stopped.
            [_, sp, ip] => (None, sp, ip),
            _ => return Ok(Vec::new()),
        };
        // A kernel thread has no user part.
        if ip == 0 {
            return Ok(vec![(now(clock), Self { began, ..Self::default() })]);
        }
        buffer.resize(CallGraph::USUAL_DUMP as usize, 0);
        let (top, rest) = buffer.split_at_mut(TOP_OF_STACK);
        let length = read_memory(task.1, sp, top).unwrap_or(0);
        let mut ended = now(clock);

        let (abi, first_argument) = (abi(task.1, sp), call.map(|it| it.1[0]));
        let call = call.map(|(number, arguments)| SystemCall::new(task, abi, number, arguments));
        let described = call.as_ref().map(|it| it.describe(find_thread)).unwrap_or_default();
        let described_at = now(clock);
        if call.is_some_and(|it| it.has_read_memory()) || described_at > ended + DESCRIPTOR_LASTS {
            ended = described_at;
        }
        let place = Some(Place { abi, ip, sp, first_argument, stack: top[..length].to_vec() });
        let mut looks = vec![(ended, Self { began, call: described, place })];
        if length == TOP_OF_STACK
            && let Ok(more) = read_memory(task.1, sp + TOP_OF_STACK as u64, rest)
        {
            let (ended, mut whole) = (now(clock), looks[0].1.clone());
            whole.place.iter_mut().for_each(|it| it.stack.extend(&rest[..more]));
            looks.push((ended, whole));
        }
        Ok(looks)
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;

    use skidless_testkit::{machine, need, wait_until};

    use super::*;

    #[test]
    fn a_deep_stack_is_read_in_two_parts_so_that_a_short_wait_keeps_the_first() {
        const MARK: u8 = 0xa5;
        need!(machine::ptrace());
        let ((mut reader, writer), (sender, receiver)) =
            (io::pipe().unwrap(), std::sync::mpsc::channel());
        let thread = std::thread::spawn(move || {
            let padding = [MARK; 2 * TOP_OF_STACK];
            black_box(&padding);
            sender.send(rustix::thread::gettid().as_raw_pid()).unwrap();
            reader.read(&mut [0]).unwrap()
        });
        let (task, mut looks) = ((std::process::id() as i32, receiver.recv().unwrap()), Vec::new());
        wait_until(|| {
            looks = Look::at(task, libc::CLOCK_MONOTONIC, |_| None, &mut Vec::new()).unwrap();
            looks.first().is_some_and(|it| it.1.call.object.starts_with(b"pipe:"))
        });
        drop(writer);
        thread.join().unwrap();

        let [(first, top), (second, whole)] = &looks[..] else { panic!("{} looks", looks.len()) };
        assert!(top.began < *first && first < second && top.call == whole.call);
        let [top, whole] = [top, whole].map(|it| &it.place.as_ref().unwrap().stack);
        assert!(top.len() == TOP_OF_STACK && whole.starts_with(top));
        assert!(whole.iter().filter(|&&byte| byte == MARK).count() >= 2 * TOP_OF_STACK);
    }
}
