//! A child process that runs one instruction at a time.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use libc::{c_uint, iovec, user_regs_struct};
use skidless_testkit::skip;

use super::xsave::{XSAVE_SIZE, hide, restore};
use crate::{Page, Registers, Source, State};

const NT_X86_XSTATE: usize = 0x202;

pub struct Tracee {
    child: Child,
    /// Whether code may be cached.
    pub stable: bool,
    /// `None` for all of them.
    pub known_vector_bytes: Option<usize>,
}

fn general(raw: &mut user_regs_struct) -> [&mut u64; 16] {
    let user_regs_struct {
        rax,
        rcx,
        rdx,
        rbx,
        rsp,
        rbp,
        rsi,
        rdi,
        r8,
        r9,
        r10,
        r11,
        r12,
        r13,
        r14,
        r15,
        ..
    } = raw;
    [rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15]
}

#[allow(unsafe_code)]
impl Tracee {
    /// Starts a program, stopped before its first instruction.
    pub fn spawn(command: &mut Command) -> Option<Self> {
        if !is_x86_feature_detected!("avx2") {
            return skip("this processor has no AVX2");
        }
        // SAFETY: the calls get valid pointers, and the child makes only a system call before exec.
        unsafe {
            // A step is several times cheaper if the child inherits this thread's processor.
            let mut processors = std::mem::zeroed();
            libc::CPU_SET(libc::sched_getcpu() as usize, &mut processors);
            libc::sched_setaffinity(0, size_of_val(&processors), &processors);
            command.pre_exec(|| match libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize) {
                0 => Ok(()),
                _ => Err(std::io::Error::last_os_error()),
            });
        }
        let child = match command.spawn() {
            Err(error) if error.kind() == std::io::ErrorKind::PermissionDenied => {
                return skip("ptrace is forbidden");
            }
            child => child.unwrap(),
        };
        let tracee = Self { child, stable: true, known_vector_bytes: None };
        tracee.wait();
        Some(tracee)
    }

    fn request<T>(&self, request: c_uint, address: usize, data: *mut T) {
        // SAFETY: each caller passes what its request reads or writes.
        let result = unsafe { libc::ptrace(request as _, self.child.id(), address, data) };
        assert_eq!(result, 0, "ptrace request {request}: {}", std::io::Error::last_os_error());
    }

    fn wait(&self) -> i32 {
        let mut status = 0;
        // SAFETY: `status` outlives the call.
        unsafe { libc::waitpid(self.child.id() as i32, &mut status, 0) };
        assert!(libc::WIFSTOPPED(status), "the program ended with status {status:#x}");
        libc::WSTOPSIG(status)
    }

    fn resume(&self, request: c_uint) -> i32 {
        self.request(request, 0, std::ptr::null_mut::<u8>());
        self.wait()
    }

    /// Runs one instruction, or one element of a repeated one. An error is the signal of a fault.
    pub fn step(&self) -> Result<(), i32> {
        match self.resume(libc::PTRACE_SINGLESTEP as c_uint) {
            libc::SIGTRAP => Ok(()),
            signal => Err(signal),
        }
    }

    /// Runs until the program has read from its standard input.
    pub fn run_to_input(&self) {
        loop {
            self.resume(libc::PTRACE_SYSCALL as c_uint);
            let raw = self.raw_registers();
            if raw.orig_rax == libc::SYS_read as u64 && raw.rdi == 0 && raw.rax as i64 > 0 {
                return;
            }
        }
    }

    fn raw_registers(&self) -> user_regs_struct {
        // SAFETY: the structure is all integers.
        let mut raw = unsafe { std::mem::zeroed() };
        self.request(libc::PTRACE_GETREGS as c_uint, 0, &raw mut raw);
        raw
    }

    pub fn registers(&self) -> Registers {
        let mut raw = self.raw_registers();
        let general = general(&mut raw).map(|register| *register);
        Registers {
            general,
            rip: raw.rip,
            rflags: raw.eflags,
            fs_base: raw.fs_base,
            gs_base: raw.gs_base,
        }
    }

    pub fn state(&self) -> State {
        let mut state = State::new(&self.registers());
        restore(&mut state, &self.vectors());
        self.known_vector_bytes.inspect(|&bytes| hide(&mut state, bytes));
        state
    }

    pub fn set_registers(&self, registers: &Registers) {
        let Registers { rip, rflags: eflags, fs_base, gs_base, .. } = *registers;
        let mut raw = user_regs_struct {
            rip,
            eflags,
            fs_base,
            gs_base,
            orig_rax: u64::MAX,
            ..self.raw_registers()
        };
        for (register, value) in general(&mut raw).into_iter().zip(registers.general) {
            *register = value;
        }
        self.request(libc::PTRACE_SETREGS as c_uint, 0, &raw mut raw);
    }

    /// At most `length` bytes of the XSAVE area.
    pub fn vector_state(&self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0_u8; length];
        let mut vector = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
        self.request(libc::PTRACE_GETREGSET as c_uint, NT_X86_XSTATE, &raw mut vector);
        bytes.truncate(vector.iov_len);
        bytes
    }

    pub fn vectors(&self) -> Vec<u8> {
        self.vector_state(XSAVE_SIZE)
    }

    pub fn set_vector_state(&self, bytes: &[u8]) {
        let mut vector = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        self.request(libc::PTRACE_SETREGSET as c_uint, NT_X86_XSTATE, &raw mut vector);
    }

    pub fn read(&self, address: u64, into: &mut [u8]) -> bool {
        let local = iovec { iov_base: into.as_mut_ptr().cast(), iov_len: into.len() };
        let remote = iovec { iov_base: address as _, ..local };
        // SAFETY: `local` describes `into`.
        unsafe {
            libc::process_vm_readv(self.child.id() as i32, &local, 1, &remote, 1, 0)
                == into.len() as isize
        }
    }

    pub fn write(&self, address: u64, bytes: &[u8]) -> bool {
        let local = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
        let remote = iovec { iov_base: address as _, ..local };
        // SAFETY: `local` describes `bytes`, which are only read.
        unsafe {
            libc::process_vm_writev(self.child.id() as i32, &local, 1, &remote, 1, 0)
                == bytes.len() as isize
        }
    }

    /// Has the child map memory for any use, by overwriting its next instruction.
    pub fn map(&self, address: u64, length: u64) {
        const SYSCALL: usize = 0x050f;
        let mut registers = self.registers();
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
        for (number, value) in [
            (0, libc::SYS_mmap as u64),
            (7, address),
            (6, length),
            (2, 7),
            (10, flags as u64),
            (9, 0),
        ] {
            registers.general[number] = value;
        }
        self.request(libc::PTRACE_POKETEXT as c_uint, registers.rip as usize, SYSCALL as *mut u8);
        self.set_registers(&registers);
        self.step().unwrap();
        assert_eq!(self.registers().general[0], address);
    }
}

impl Drop for Tracee {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Source for Tracee {
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool {
        self.read(page, into)
    }

    fn is_stable(&mut self, _page: u64) -> bool {
        self.stable
    }

    fn is_writable(&mut self, page: u64) -> bool {
        let mut byte = [0];
        self.read(page, &mut byte) && self.write(page, &byte)
    }
}
