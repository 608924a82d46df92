//! `ptrace`, as far as following programs takes it. Only the thread that seized a tracee may act
//! on it, and that thread's end lets every tracee go.

use std::io;
use std::os::unix::thread::JoinHandleExt;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use libc::{c_int, c_long, c_uint};

use super::checked;

const EVENT_STOP: c_int = 128;
const PEEK: c_int = libc::WEXITED | libc::WNOWAIT | libc::WNOHANG;
const SYSTEM_CALL_STOP: c_int = libc::SIGTRAP | 0x80;
const GET_SYSTEM_CALL: c_uint = 0x420e;
/// arm64's register set that holds the number of the system call.
const NT_ARM_SYSTEM_CALL: c_int = 0x404;
const GET_SIGNAL_MASK: c_uint = 0x420a;
const SET_SIGNAL_MASK: c_uint = 0x420b;
/// A resolver takes a few instructions, once it is scheduled.
const LONGEST_CALL: Duration = Duration::from_secs(10);
/// Clear of the red zone.
const STACK_GAP: u64 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tracee(pub i32);

/// Why a tracee is reported. Unless it has ended, it waits to be resumed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    Ended,
    Executed,
    /// It is new, or was interrupted or continued.
    Paused,
    /// By job control.
    Suspended,
    /// It has made a thread or a process, which reports itself; or it is about to exit.
    Event,
    /// It enters or leaves a system call.
    SystemCall,
    Signal(c_int),
}

/// A system call that a tracee is about to make.
pub struct SystemCall {
    pub number: u64,
    pub is_64_bit: bool,
    pub arguments: [u64; 6],
}

impl Stop {
    fn from_status(status: c_int) -> Self {
        match (status >> 8, status & 0xff) {
            (0, SYSTEM_CALL_STOP) => Self::SystemCall,
            (0, signal) => Self::Signal(signal),
            (libc::PTRACE_EVENT_EXEC, _) => Self::Executed,
            (EVENT_STOP, libc::SIGTRAP) => Self::Paused,
            (EVENT_STOP, _) => Self::Suspended,
            _ => Self::Event,
        }
    }
}

#[allow(unsafe_code)]
pub(super) fn wait(whom: Option<Tracee>, flags: c_int) -> Option<(Tracee, Stop)> {
    let (kind, id) = whom.map_or((libc::P_ALL, 0), |Tracee(tid)| (libc::P_PID, tid as u32));
    let flags = flags | libc::__WALL | libc::__WNOTHREAD;
    // SAFETY: zeros are a valid `siginfo_t`, which the call fills with the fields of SIGCHLD.
    let (tid, code, status) = unsafe {
        let mut info: libc::siginfo_t = std::mem::zeroed();
        checked(libc::waitid(kind, id, &mut info, flags)).ok()?;
        (info.si_pid(), info.si_code, info.si_status())
    };
    let stop = if code == libc::CLD_TRAPPED { Stop::from_status(status) } else { Stop::Ended };
    (tid != 0).then_some((Tracee(tid), stop))
}

/// Waits for the next report. `None` after [`wake`], or if there is no tracee.
/// The end of `child` is left for the thread that wants its exit status.
pub fn next_stop(child: Option<i32>) -> Option<(Tracee, Stop)> {
    match wait(None, libc::WEXITED | libc::WNOWAIT)? {
        (Tracee(tid), Stop::Ended) if Some(tid) == child => Some((Tracee(tid), Stop::Ended)),
        (tracee, Stop::Ended) => wait(Some(tracee), libc::WEXITED | libc::WNOHANG),
        // A thread that an exec has made its process's leader takes no request before this.
        (tracee, Stop::Executed) => wait(Some(tracee), libc::WSTOPPED | libc::WNOHANG),
        // Taking the report of a signal would discard the signal if we were killed then.
        report => Some(report),
    }
}

/// Makes [`wake`] work, and keeps the stops of tracees from sending us SIGCHLD.
#[allow(unsafe_code)]
pub fn prepare_signals() {
    extern "C" fn do_nothing(_: c_int) {}
    // SAFETY: zeros are the default action, and the handler touches nothing.
    unsafe {
        let default: libc::sigaction = std::mem::zeroed();
        let on_child = libc::sigaction { sa_flags: libc::SA_NOCLDSTOP, ..default };
        libc::sigaction(libc::SIGCHLD, &on_child, std::ptr::null_mut());
        let on_wake = libc::sigaction { sa_sigaction: do_nothing as *const () as usize, ..default };
        libc::sigaction(libc::SIGURG, &on_wake, std::ptr::null_mut());
        let mut only = std::mem::zeroed();
        libc::sigaddset(&mut only, libc::SIGURG);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, std::ptr::null_mut());
    }
}

/// Ends the thread's wait in [`next_stop`], if it is there.
#[allow(unsafe_code)]
pub fn wake(thread: &JoinHandle<()>) {
    // SAFETY: a thread's id is valid until it is joined, which takes the handle.
    unsafe { libc::pthread_kill(thread.as_pthread_t() as _, libc::SIGURG) };
}

#[allow(unsafe_code)]
impl Tracee {
    /// For the requests that take numbers.
    pub(super) fn request(self, request: c_uint, address: u64, data: c_long) -> io::Result<()> {
        // SAFETY: none of these requests touches our memory.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
            .map(drop)
    }

    /// For the requests that read or write a block of at most `N` words.
    fn transfer<const N: usize>(
        self,
        request: c_uint,
        address: u64,
        words: &mut [u64; N],
    ) -> io::Result<()> {
        let data = words.as_mut_ptr();
        // SAFETY: each caller passes as many words as its request takes.
        checked(unsafe { libc::syscall(libc::SYS_ptrace, request, self.0, address, data) })
            .map(drop)
    }

    /// Reads or writes a register set, and gives its size.
    pub(super) fn register_set(
        self,
        request: c_uint,
        set: c_int,
        bytes: &mut [u8],
    ) -> io::Result<usize> {
        let mut vector = [bytes.as_mut_ptr().expose_provenance() as u64, bytes.len() as u64];
        self.transfer(request, set as u64, &mut vector).map(|()| vector[1] as usize)
    }

    /// It runs on. With `descendants`, its later threads and children are seized too.
    pub fn seize(self, descendants: bool) -> io::Result<()> {
        let births =
            libc::PTRACE_O_TRACECLONE | libc::PTRACE_O_TRACEFORK | libc::PTRACE_O_TRACEVFORK;
        let options = libc::PTRACE_O_TRACEEXEC
            | libc::PTRACE_O_TRACESYSGOOD
            | if descendants { births } else { 0 };
        self.request(libc::PTRACE_SEIZE as _, 0, options.into())
    }

    pub fn interrupt(self) -> io::Result<()> {
        self.request(libc::PTRACE_INTERRUPT as _, 0, 0)
    }

    /// Lets it go on as if nobody had seen `stop`. One that was killed meanwhile reports again.
    pub fn resume(self, stop: Stop) {
        self.restart(libc::PTRACE_CONT as _, stop);
    }

    /// As [`Self::resume`], but it also stops when it enters or leaves a system call.
    pub fn resume_to_system_call(self, stop: Stop) {
        self.restart(libc::PTRACE_SYSCALL as _, stop);
    }

    /// Detaching acts like a signal, so at the entry of a call it may need [`Self::put_off`] first.
    pub fn detach(self, stop: Stop) {
        self.restart(libc::PTRACE_DETACH as _, stop);
    }

    fn restart(self, request: c_uint, stop: Stop) {
        let _ = match stop {
            Stop::Ended => Ok(()),
            Stop::Suspended if request != libc::PTRACE_DETACH as c_uint => {
                self.request(libc::PTRACE_LISTEN as _, 0, 0)
            }
            Stop::Signal(signal) => self.request(request, 0, signal.into()),
            _ => self.request(request, 0, 0),
        };
    }

    /// The thread or process whose birth it reports.
    pub fn newborn(self) -> Option<i32> {
        let mut tid = [0];
        self.transfer(libc::PTRACE_GETEVENTMSG as _, 0, &mut tid).ok().map(|()| tid[0] as i32)
    }

    /// `None` unless it has stopped at the entry of a system call.
    pub fn system_call(self) -> Option<SystemCall> {
        const ENTRY: u8 = 1;
        let mut info = [0; 10];
        self.transfer(GET_SYSTEM_CALL, size_of_val(&info) as u64, &mut info).ok()?;
        let [kind, _ip, _sp, number, arguments @ ..] = info;
        (kind as u8 == ENTRY).then_some(SystemCall {
            number,
            is_64_bit: kind >> 63 == 1,
            arguments,
        })
    }

    /// Skips the call at whose entry it has stopped, and moves it back to the instruction that
    /// made the call. So it returns to user mode, takes its signals, and then calls afresh.
    pub fn put_off(self, call: &SystemCall) -> io::Result<()> {
        let mut registers = vec![0; 1024];
        let size =
            self.register_set(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers)?;
        registers.truncate(size);
        let abi = Abi::with_register_set_of(size).ok_or(io::ErrorKind::Unsupported)?;
        let ip = abi.get(&registers, abi.ip);
        if cfg!(target_arch = "aarch64") {
            self.register_set(libc::PTRACE_SETREGSET as _, NT_ARM_SYSTEM_CALL, &mut [0xff; 4])?;
            abi.set(&mut registers, abi.ip, ip.wrapping_sub(4));
        } else {
            let changes = [(abi.ip, ip.wrapping_sub(2)), (abi.result, call.number)];
            for &(register, value) in changes.iter().chain(abi.presets) {
                abi.set(&mut registers, register, value);
            }
        }
        self.register_set(libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers).map(drop)
    }

    /// Has the stopped tracee call a function without arguments, and puts its state back.
    /// The function returns to address 0, and the fault stops it.
    pub fn call(self, function: u64) -> io::Result<u64> {
        let save = |set| {
            let mut bytes = vec![0; 1024];
            let size = self.register_set(libc::PTRACE_GETREGSET as _, set, &mut bytes)?;
            bytes.truncate(size);
            io::Result::Ok((set, bytes))
        };
        let (saved, mut mask) = ([save(libc::NT_PRSTATUS)?, save(libc::NT_PRFPREG)?], [0]);
        self.transfer(GET_SIGNAL_MASK, 8, &mut mask)?;
        self.transfer(SET_SIGNAL_MASK, 8, &mut [!(1 << (libc::SIGSEGV - 1))])?;
        let result = self.run_to_fault(function, saved[0].1.clone());
        for (set, mut bytes) in saved {
            self.register_set(libc::PTRACE_SETREGSET as _, set, &mut bytes)?;
        }
        self.transfer(SET_SIGNAL_MASK, 8, &mut mask).and(result)
    }

    fn run_to_fault(self, function: u64, mut registers: Vec<u8>) -> io::Result<u64> {
        let abi = Abi::with_register_set_of(registers.len()).ok_or(io::ErrorKind::Unsupported)?;
        let stack = (abi.get(&registers, abi.sp).wrapping_sub(STACK_GAP) & !15) - abi.pushed;
        self.request(libc::PTRACE_POKEDATA as _, stack, 0)?;
        for &(register, value) in [(abi.ip, function), (abi.sp, stack)].iter().chain(abi.presets) {
            abi.set(&mut registers, register, value);
        }
        if cfg!(target_arch = "aarch64") {
            // Its resolvers take the CPU's capabilities.
            abi.set(&mut registers, 0, rustix::param::linux_hwcap().0 as u64);
        }
        self.register_set(libc::PTRACE_SETREGSET as _, libc::NT_PRSTATUS, &mut registers)?;
        self.resume(Stop::Paused);
        let stop = self.await_stop()?;
        self.register_set(libc::PTRACE_GETREGSET as _, libc::NT_PRSTATUS, &mut registers)?;
        match (stop, abi.get(&registers, abi.ip)) {
            (Stop::Signal(libc::SIGSEGV), 0) => Ok(abi.get(&registers, abi.result)),
            _ => Err(io::Error::other("it did not return")),
        }
    }

    fn await_stop(self) -> io::Result<Stop> {
        let began = Instant::now();
        loop {
            match wait(Some(self), PEEK) {
                Some((_, stop)) => return Ok(stop),
                None if began.elapsed() > 2 * LONGEST_CALL => Err(io::ErrorKind::TimedOut)?,
                None if began.elapsed() > LONGEST_CALL => self.interrupt()?,
                None => {}
            }
            std::thread::sleep(Duration::from_micros(50));
        }
    }
}

/// Where registers lie in the kernel's general register set, in words.
struct Abi {
    word: usize,
    ip: usize,
    sp: usize,
    result: usize,
    /// The size of a return address on the stack.
    pushed: u64,
    /// On x86, "not in a system call", lest one be restarted. On Arm, the return address.
    presets: &'static [(usize, u64)],
}

impl Abi {
    fn with_register_set_of(size: usize) -> Option<Self> {
        Some(match (std::env::consts::ARCH, size) {
            ("x86_64", 216) => {
                Self { word: 8, ip: 16, sp: 19, result: 10, pushed: 8, presets: &[(15, u64::MAX)] }
            }
            ("x86_64", 68) => {
                Self { word: 4, ip: 12, sp: 15, result: 6, pushed: 4, presets: &[(11, u64::MAX)] }
            }
            ("aarch64", 272) => {
                Self { word: 8, ip: 32, sp: 31, result: 0, pushed: 0, presets: &[(30, 0)] }
            }
            _ => return None,
        })
    }

    fn get(&self, registers: &[u8], register: usize) -> u64 {
        let mut bytes = [0; 8];
        bytes[..self.word].copy_from_slice(&registers[register * self.word..][..self.word]);
        u64::from_le_bytes(bytes)
    }

    fn set(&self, registers: &mut [u8], register: usize, value: u64) {
        registers[register * self.word..][..self.word]
            .copy_from_slice(&value.to_le_bytes()[..self.word]);
    }
}
