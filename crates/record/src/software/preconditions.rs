//! Refuses, with the cause, the targets that the software PMU cannot sample.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use rustix::process::geteuid;
use skidless_pmu::Refusal;

use crate::system::memory::read_memory;
use crate::system::workload::{changes_identity, find_program};
use crate::{Options, Target};

const YAMA: &str = "/proc/sys/kernel/yama/ptrace_scope";

pub(super) fn check(options: &Options, child: Option<i32>) -> Result<(), Refusal> {
    if options.per_thread || options.threads.is_some() {
        let cause = "the software PMU has a thread and a ring for each CPU, and writes one file";
        let remedy = if options.per_thread {
            "give -i instead of --per-thread"
        } else {
            "leave --threads out"
        };
        return Err(Refusal::new(cause, remedy));
    }
    match (&options.target, child) {
        (Target::Command, Some(pid)) => {
            find_program(&options.command[0]).iter().try_for_each(|path| {
                check_privileges(path).and_then(|()| check_word_size(path, &path.display()))
            })?;
            check_permission(pid, "the command")
        }
        (Target::Processes { pids: ids, .. } | Target::Threads(ids), _) => {
            ids.iter().try_for_each(|&id| {
                let name = format!("process {id}");
                check_permission(id, &name)?;
                check_word_size(format!("/proc/{id}/exe").as_ref(), &name)
            })
        }
        _ => check_system(),
    }
}

fn check_privileges(program: &Path) -> Result<(), Refusal> {
    if !changes_identity(program) {
        return Ok(());
    }
    Err(Refusal::new(
        format!(
            "{} is set-uid or set-gid, and the kernel lets nobody follow a program that changes \
             its identity",
            program.display()
        ),
        "record as its owner, or start it yourself and attach as root with -p",
    ))
}

fn check_word_size(program: &Path, name: &dyn std::fmt::Display) -> Result<(), Refusal> {
    let mut start = [0; 5];
    let is_read = program.is_file()
        && File::open(program).and_then(|mut file| file.read_exact(&mut start)).is_ok();
    if is_read && start == *b"\x7fELF\x01" {
        let cause = format!("{name} is a 32-bit program, and the software PMU knows only x86-64");
        return Err(Refusal::new(cause, "build it for 64 bits"));
    }
    Ok(())
}

/// Fails only if we may not read the thread's memory. It does not notice the question.
fn may_read(tid: i32) -> io::Result<()> {
    match read_memory(tid, 0, &mut [0]) {
        Err(error) if !matches!(error.raw_os_error(), Some(libc::EFAULT | libc::ESRCH)) => {
            Err(error)
        }
        _ => Ok(()),
    }
}

/// Whether threads can be read here at all. We may always read our own process, so Yama's setting is
/// checked too.
pub(crate) fn check_system() -> Result<(), Refusal> {
    check_permission(std::process::id() as i32, "threads")?;
    match yama_scope() {
        Some(scope @ 2..) if scope > 2 || !geteuid().is_root() => Err(Refusal::new(
            format!(
                "the software PMU reads other processes' memory, and kernel.yama.ptrace_scope is {scope}"
            ),
            "set it to 1, which takes a reboot if it is 3",
        )),
        _ => Ok(()),
    }
}

fn yama_scope() -> Option<u8> {
    fs::read_to_string(YAMA).ok()?.trim().parse().ok()
}

fn check_permission(tid: i32, name: &str) -> Result<(), Refusal> {
    let Err(error) = may_read(tid) else { return Ok(()) };
    let is_filtered = may_read(std::process::id() as i32).is_err();
    let remedy = match yama_scope() {
        _ if is_filtered => {
            "have the seccomp filter allow process_vm_readv (Docker: --cap-add SYS_PTRACE)"
        }
        Some(1) => "let skidless start it, or run `sudo sysctl kernel.yama.ptrace_scope=0`",
        Some(2) => "record as root, or run `sudo sysctl kernel.yama.ptrace_scope=1`",
        Some(3..) => "boot without kernel.yama.ptrace_scope=3, which forbids it to everyone",
        _ => "record as root or with CAP_SYS_PTRACE",
    };
    Err(Refusal::new(
        format!("the software PMU may not read the memory of {name}: {error}"),
        remedy,
    ))
}

pub(super) fn is_out_of_reach(tid: i32) -> bool {
    may_read(tid).is_err()
}
