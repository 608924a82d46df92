//! One look at a blocked thread. The kernel shows its system call, stack pointer and instruction
//! pointer without waking it, and its stack is read from its memory.
//!
//! A look counts only if the thread stayed blocked during it. A short wait is therefore seen more
//! often the quicker its look is, and would get the time of other calls' waits. So the part that
//! must be verified is kept short.

use std::fs::File;
use std::hash::BuildHasher;
use std::io::{self, Read};

use foldhash::HashSet;
use skidless_perfdata::RegisterAbi;
use skidless_pmu::CallGraph;
use skidless_waits::{Call, TOP_OF_STACK};

use super::call::{Basis, SystemCall};
use super::now;
use crate::system::memory::read_memory;

/// For so many nanoseconds after a thread may have woken, a descriptor's usual path is believed.
const DESCRIPTOR_LASTS: u64 = 15_000;
const MOST_KNOWN_PATHS: usize = 4096;

/// What one look leaves for the next.
#[derive(Default)]
pub(super) struct Looks {
    buffer: Vec<u8>,
    /// Hashes of a thread, a descriptor and the path that it had.
    known_paths: HashSet<u64>,
}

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

impl Looks {
    /// A thread that wakes may close a descriptor and open another in its place. One that had the same
    /// path at an earlier look has very likely kept it.
    fn is_usual(&mut self, tid: i32, descriptor: Option<u64>, path: &[u8]) -> bool {
        if self.known_paths.len() >= MOST_KNOWN_PATHS {
            self.known_paths.clear();
        }
        let hash = self.known_paths.hasher().hash_one((tid, descriptor, path));
        !path.is_empty() && !self.known_paths.insert(hash)
    }

    /// Each look has the time until which the thread must have stayed blocked. There is none if it
    /// is not blocked, and a deep stack gives a second, with the whole stack. `find_thread` gives the
    /// process and our id for an id that the thread's program uses.
    pub fn at(
        &mut self,
        task: (i32, i32),
        clock: i32,
        find_thread: impl FnMut(i32) -> Option<(i32, i32)>,
    ) -> io::Result<Vec<(u64, Look)>> {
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
            return Ok(vec![(now(clock), Look { began, ..Look::default() })]);
        }
        self.buffer.resize(CallGraph::USUAL_DUMP as usize, 0);
        let length = read_memory(task.1, sp, &mut self.buffer[..TOP_OF_STACK]).unwrap_or(0);
        let copied_at = now(clock);

        let (abi, first_argument) = (abi(task.1, sp), call.map(|it| it.1[0]));
        let call = call.map(|(number, arguments)| SystemCall::new(task, abi, number, arguments));
        let described = call.as_ref().map(|it| it.describe(find_thread)).unwrap_or_default();
        let described_at = now(clock);
        let ended = match call.map(|it| it.basis()).unwrap_or_default() {
            Basis::Registers => copied_at,
            Basis::Descriptor if self.is_usual(task.1, first_argument, &described.object) => {
                copied_at.max(described_at.saturating_sub(DESCRIPTOR_LASTS))
            }
            Basis::Descriptor | Basis::Memory => described_at,
        };
        let (top, rest) = self.buffer.split_at_mut(TOP_OF_STACK);
        let place = Some(Place { abi, ip, sp, first_argument, stack: top[..length].to_vec() });
        let mut looks = vec![(ended, Look { began, call: described, place })];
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
    fn a_path_is_usual_only_for_the_descriptor_that_had_it_before() {
        let mut looks = Looks::default();
        let turns = [(3, "a"), (3, "a"), (3, "b"), (4, "a"), (3, ""), (3, ""), (3, "a")];
        let usual = turns.map(|(number, path)| looks.is_usual(7, Some(number), path.as_bytes()));
        assert_eq!(usual, [false, true, false, false, false, false, true]);
    }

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
            looks = Looks::default().at(task, libc::CLOCK_MONOTONIC, |_| None).unwrap();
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
