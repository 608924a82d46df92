//! What a blocked system call waits on, from its arguments.

use std::cell::Cell;
use std::os::unix::ffi::OsStringExt;

use skidless_perfdata::RegisterAbi;
use skidless_waits::{Call, Cause};

use crate::system::memory::read_memory;

/// It leaves room in a record for a whole stack.
const LONGEST_OBJECT: usize = 1024;

/// The calls whose first argument is the descriptor that they wait on, without their `64`.
const ON_DESCRIPTOR: &str = "read readv pread preadv preadv2 write writev pwrite pwritev pwritev2 \
    fsync fdatasync syncfs sync_file_range fallocate ftruncate fcntl ioctl close getdents \
    readahead fadvise fstat sendfile splice tee copy_file_range connect recv recvfrom recvmsg \
    recvmmsg send sendto sendmsg sendmmsg";
/// The calls whose first argument is a path, and those whose second is.
const ON_PATH: [&str; 2] = [
    "open creat stat lstat truncate unlink rename mkdir rmdir execve",
    "openat openat2 newfstatat fstatat statx unlinkat renameat renameat2 mkdirat",
];

/// The commands of `fcntl`. The last is `F_SETLKW64` of 32-bit programs.
const WAITING_FOR_LOCK: [i32; 3] = [libc::F_SETLKW, libc::F_OFD_SETLKW, 14];

/// What a description was read from. The later ones change sooner once the thread runs again.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Basis {
    #[default]
    Registers,
    Descriptor,
    Memory,
}

pub(super) struct SystemCall {
    task: (i32, i32),
    abi: RegisterAbi,
    number: u64,
    arguments: [u64; 6],
    basis: Cell<Basis>,
}

impl SystemCall {
    pub fn new(task: (i32, i32), abi: RegisterAbi, number: u64, arguments: [u64; 6]) -> Self {
        Self { task, abi, number, arguments, basis: Cell::default() }
    }

    /// Call it after [`Self::describe`].
    pub fn basis(&self) -> Basis {
        self.basis.get()
    }

    fn read(&self, address: u64, into: &mut [u8]) -> Option<usize> {
        self.basis.set(Basis::Memory);
        read_memory(self.task.1, address, into).ok()
    }

    fn name(&self) -> Option<&'static str> {
        let number = usize::try_from(self.number).ok()?;
        match self.abi {
            RegisterAbi::Bits32 => syscalls::x86::Sysno::new(number)
                .filter(|_| cfg!(target_arch = "x86_64"))
                .map(|it| it.name()),
            _ => syscalls::Sysno::new(number).map(|it| it.name()),
        }
    }

    pub fn describe(&self, find_thread: impl FnMut(i32) -> Option<(i32, i32)>) -> Call<Vec<u8>> {
        let name = self.name().map_or_else(|| format!("syscall_{}", self.number), String::from);
        let plain = name.trim_end_matches("_time64").trim_end_matches("64");
        let [first, second, ..] = self.arguments;
        let is_among = |names: &str| names.split(' ').any(|it| it == plain);
        let fixed = |cause, object: &str| (cause, object.into());
        let (cause, mut object) = match plain {
            "futex" => return Call { name: name.into(), ..self.futex(find_thread) },
            "nanosleep" | "clock_nanosleep" => fixed(Cause::Timer, "timer"),
            "select" | "_newselect" | "pselect6" if first == 0 => fixed(Cause::Timer, "timer"),
            "poll" | "ppoll" if second == 0 => fixed(Cause::Timer, "timer"),
            "poll" | "ppoll" if second == 1 => {
                self.words(first).map(|[it]| self.descriptor(it.into())).unwrap_or_default()
            }
            "select" | "_newselect" | "pselect6" | "poll" | "ppoll" => {
                fixed(Cause::Event, "descriptors")
            }
            "epoll_wait" | "epoll_pwait" | "epoll_pwait2" => fixed(Cause::Event, "epoll"),
            "accept" | "accept4" => (Cause::Event, self.descriptor(first).1),
            "pause" | "rt_sigsuspend" | "rt_sigtimedwait" => fixed(Cause::Event, "signal"),
            "wait4" | "waitid" | "waitpid" | "vfork" | "clone" | "clone3" => {
                fixed(Cause::Child, "child")
            }
            "flock" => (Cause::Lock, self.descriptor(first).1),
            "fcntl" if WAITING_FOR_LOCK.contains(&(second as i32)) => {
                (Cause::Lock, self.descriptor(first).1)
            }
            _ if is_among(ON_DESCRIPTOR) => self.descriptor(first),
            _ if is_among(ON_PATH[0]) => (Cause::File, self.path(first)),
            _ if is_among(ON_PATH[1]) => (Cause::File, self.path(second)),
            _ => Default::default(),
        };
        object.truncate(LONGEST_OBJECT);
        Call { name: name.into(), cause, object, ..Call::default() }
    }

    fn words<const N: usize>(&self, address: u64) -> Option<[u32; N]> {
        let mut words = [[0; 4]; N];
        let length = self.read(address, words.as_flattened_mut())?;
        (length == 4 * N).then(|| words.map(u32::from_ne_bytes))
    }

    fn path(&self, address: u64) -> Vec<u8> {
        let mut bytes = [0; LONGEST_OBJECT];
        self.read(address, &mut bytes);
        bytes.into_iter().take_while(|&byte| byte != 0).collect()
    }

    fn descriptor(&self, number: u64) -> (Cause, Vec<u8>) {
        self.basis.update(|it| it.max(Basis::Descriptor));
        let link = std::fs::read_link(format!("/proc/{}/fd/{}", self.task.1, number as i32));
        let path = link.unwrap_or_default().into_os_string().into_vec();
        let starts = |starts: &[&str]| starts.iter().any(|it| path.starts_with(it.as_bytes()));
        let cause = match () {
            () if starts(&["pipe:", "socket:", "/dev/pts/", "/dev/tty"]) => Cause::Channel,
            () if starts(&["anon_inode:[timerfd]"]) => Cause::Timer,
            () if starts(&["anon_inode:"]) => Cause::Event,
            () if starts(&["/"]) => Cause::File,
            () => Cause::Other,
        };
        (cause, path)
    }

    fn futex(&self, mut find_thread: impl FnMut(i32) -> Option<(i32, i32)>) -> Call<Vec<u8>> {
        const CONTENDED: u32 = 2;
        const HAS_WAITERS: u32 = 1 << 31;
        const THREAD_ID: u32 = (1 << 30) - 1;
        let [address, operation, expected, ..] = self.arguments;
        let (expected, is_private) =
            (expected as u32, operation as i32 & libc::FUTEX_PRIVATE_FLAG != 0);
        let operation = operation as i32 & libc::FUTEX_CMD_MASK;
        // `pthread_join` waits for the kernel to clear a word that holds the thread's id.
        if !is_private
            && expected > CONTENDED
            && find_thread(expected as i32).is_some_and(|it| it.0 == self.task.0)
        {
            return Call { cause: Cause::Child, object: b"thread".into(), ..Call::default() };
        }
        let inherits_priority = matches!(operation, libc::FUTEX_LOCK_PI | libc::FUTEX_LOCK_PI2);
        // glibc's mutex has the futex, a depth of recursion, its owner and a count of users. One that
        // is robust or inherits priority has its owner in the futex itself.
        let holder = self.words(address).and_then(|[word, _, owner, users]| match expected {
            _ if inherits_priority => Some(word & THREAD_ID),
            CONTENDED => Some(owner).filter(|_| word != 0 && users != 0),
            _ => Some(owner).filter(|_| word & HAS_WAITERS != 0 && word & THREAD_ID == owner),
        });
        let is_other =
            |&(pid, tid): &(i32, i32)| tid != self.task.1 && (pid == self.task.0 || !is_private);
        let holder = holder.and_then(|id| find_thread(id as i32)).filter(is_other).map(|it| it.1);
        let is_lock = inherits_priority
            || holder.is_some()
            || operation == libc::FUTEX_WAIT && expected == CONTENDED;
        let cause = if is_lock { Cause::Lock } else { Cause::Condition };
        Call { cause, futex: Some(address), holder, ..Call::default() }
    }
}
