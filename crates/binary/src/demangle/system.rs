//! The system's demanglers, for names that no crate reads: C++20's constraints, very deep templates,
//! and D. Each is started when the first such name comes, and then answers a line with a line.

use std::io::{Read, Write};
use std::process::{Child, Command, Stdio};
use std::sync::{Mutex, PoisonError};

use rustix::event::{PollFd, PollFlags, Timespec, poll};

/// A name must fit into a pipe, and a small one can stand for text of any size.
const LONGEST_NAME: usize = 60 << 10;
const LONGEST_ANSWER: usize = 4 << 20;
const PATIENCE: Timespec = Timespec { tv_sec: 5, tv_nsec: 0 };
/// A name that a demangler hangs or crashes on costs a restart.
const MOST_STARTS: u32 = 4;

static CPP_NAMES: Demangler = Demangler::new(cpp_programs, &["--no-params"]);
static CPP_SIGNATURES: Demangler = Demangler::new(cpp_programs, &[]);
static D_NAMES: Demangler = Demangler::new(|| vec!["c++filt".into()], &["--format=dlang"]);

pub(super) fn cpp(mangled: &str, with_parameters: bool) -> Option<String> {
    let name = CPP_NAMES.ask(mangled)?;
    let signature = with_parameters.then(|| CPP_SIGNATURES.ask(mangled)).flatten();
    // This takes the return type off.
    signature.and_then(|it| Some(it[it.find(&format!("{name}("))?..].to_owned())).or(Some(name))
}

/// Without its parameters, as for C++.
pub(super) fn d(mangled: &str) -> Option<String> {
    let signature = D_NAMES.ask(mangled)?;
    let mut depth = 0;
    let opening = signature.rfind(|letter| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        letter == '(' && depth == 0
    });
    let is_list = |&at: &usize| {
        !signature[..at].ends_with('!')
            && !signature[signature.rfind(')').unwrap_or(at)..].contains('.')
    };
    Some(signature[..opening.filter(is_list).unwrap_or(signature.len())].to_owned())
}

/// LLVM's from the newest, since it reads the most, and then GNU's. Before version 18, LLVM's reads
/// no constraints.
fn cpp_programs() -> Vec<String> {
    let llvm = (18..=40).rev().map(|version| format!("llvm-cxxfilt-{version}"));
    llvm.chain(["llvm-cxxfilt".into(), "c++filt".into()]).collect()
}

struct Demangler {
    programs: fn() -> Vec<String>,
    flags: &'static [&'static str],
    /// The process, and how often one was started. It ends when we do, by the end of its input.
    state: Mutex<(Option<Child>, u32)>,
}

impl Demangler {
    const fn new(programs: fn() -> Vec<String>, flags: &'static [&'static str]) -> Self {
        Self { programs, flags, state: Mutex::new((None, 0)) }
    }

    fn ask(&self, name: &str) -> Option<String> {
        let is_word = name.bytes().all(|it| it.is_ascii_alphanumeric() || b"_$".contains(&it));
        (is_word && name.len() <= LONGEST_NAME).then_some(())?;
        let (child, starts) = &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if child.is_none() && *starts < MOST_STARTS {
            (*child, *starts) = (self.start(), *starts + 1);
        }
        let answer = exchange(child.as_mut()?, name);
        if let Some(failed) = child.take_if(|_| answer.is_none()) {
            stop(failed);
        }
        answer.filter(|it| it != name)
    }

    /// The first of the programs that is installed and takes the flags.
    fn start(&self) -> Option<Child> {
        (self.programs)().into_iter().find_map(|program| {
            let mut command = Command::new(program);
            command.args(self.flags).stdin(Stdio::piped()).stdout(Stdio::piped());
            let mut child = command.stderr(Stdio::null()).spawn().ok()?;
            if exchange(&mut child, "main").is_some() {
                return Some(child);
            }
            stop(child);
            None
        })
    }
}

fn stop(mut child: Child) {
    let _ = child.kill().and_then(|()| child.wait());
}

fn exchange(child: &mut Child, name: &str) -> Option<String> {
    child.stdin.as_mut()?.write_all(format!("{name}\n").as_bytes()).ok()?;
    let (output, mut answer, mut buffer) = (child.stdout.as_mut()?, Vec::new(), [0; 16 << 10]);
    while answer.pop_if(|last| *last == b'\n').is_none() {
        let is_ready = poll(&mut [PollFd::new(output, PollFlags::IN)], Some(&PATIENCE)) == Ok(1);
        (is_ready && answer.len() < LONGEST_ANSWER).then_some(())?;
        let count = output.read(&mut buffer).ok().filter(|&count| count > 0)?;
        answer.extend_from_slice(&buffer[..count]);
    }
    String::from_utf8(answer).ok()
}
