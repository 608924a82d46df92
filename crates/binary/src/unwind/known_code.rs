//! Rules for code whose call frame information is missing or misleading by design.

use std::num::NonZeroI16;

use super::abi::Abi;
use super::rule::{Offsets, Rule};
use crate::disassembly::Instructions;
use crate::{Binary, ElfAddress, Machine, Position, SymbolKind};

/// `mov $15, %rax; syscall`
const X86_SIGRETURN: &[u8] = &[0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05];
/// `mov x8, #139; svc #0`
const ARM64_SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4];
/// `mov $56, %eax; syscall` and the same for 435.
const X86_CLONES: [&[u8]; 2] =
    [&[0xb8, 0x38, 0, 0, 0, 0x0f, 0x05], &[0xb8, 0xb3, 0x01, 0, 0, 0x0f, 0x05]];
/// `mov x8, #220; svc #0; cmp x0, #0`, with which glibc starts a thread.
const ARM64_CLONE: &[u8] = &[0x88, 0x1b, 0x80, 0xd2, 0x01, 0, 0, 0xd4, 0x1f, 0, 0, 0xf1];
/// `xor %ebp, %ebp; pop %rdi; call *%r9`, with which musl starts a thread.
const X86_MUSL_CLONE: &[u8] = &[0x31, 0xed, 0x5f, 0x41, 0xff, 0xd1];
/// `stp x16, x30, [sp, #-16]!`
const ARM64_PLT_PUSH: [u8; 4] = [0xf0, 0x7b, 0xbf, 0xa9];

/// How a process's first code begins, within its first two instructions: it passes the stack
/// pointer on, or clears the frame pointer. A library's entry point may be any code at all.
const ENTRY_INSTRUCTIONS: [&[u8]; 6] = [
    &[0x48, 0x89, 0xe7],
    &[0x89, 0xe0],
    &[0x31, 0xed],
    &[0x48, 0x31, 0xed],
    &[0xe0, 0x03, 0x00, 0x91],
    &[0x1d, 0x00, 0x80, 0xd2],
];
const LONGEST_ENTRY_CODE: u64 = 160;

/// An instruction at which a frame stands.
pub(super) struct Spot<'a> {
    pub abi: &'static Abi,
    pub binary: &'a Binary,
    /// For a return address, of the byte before it.
    pub position: Position,
    pub address: ElfAddress,
    pub is_return: bool,
}

impl Spot<'_> {
    /// What holds whatever the tables say.
    pub fn overriding_rule(&self) -> Option<Rule> {
        // glibc's tables for arm64 give a caller to the first instructions of a process or thread.
        if self.abi.machine == Machine::Arm64 && !self.is_return {
            if self.entry_point() == Some(self.address) {
                return Some(Rule::Root);
            }
            // At the comparison, or at the branch after it.
            if self.follows(ARM64_CLONE, 8) || self.follows(ARM64_CLONE, 12) {
                return Some(Rule::AfterClone);
            }
        }
        let (code, system_call) = self.sigreturn();
        let in_trampoline =
            self.follows(code, 0) || !self.is_return && self.follows(code, system_call);
        in_trampoline.then_some(Rule::SignalTrampoline).or_else(|| self.go_rule())
    }

    /// What holds where the tables say nothing. `has_entry` tells whether they cover an address.
    pub fn fallback_rule(&self, has_entry: impl FnMut(ElfAddress) -> bool) -> Option<Rule> {
        if self.is_in_entry_code(has_entry) {
            return Some(Rule::Root);
        }
        if self.is_return {
            return (self.starts_coroutine() || self.starts_musl_thread()).then_some(Rule::Root);
        }
        let (sigreturn, _) = self.sigreturn();
        if self.follows(sigreturn, sigreturn.len()) {
            return Some(Rule::SignalTrampoline);
        }
        if self.is_x86() && X86_CLONES.iter().any(|code| self.follows(code, code.len())) {
            return Some(Rule::AfterClone);
        }
        let pushed = self.pushed_in_plt().or_else(|| self.starts_function().then_some(0))?;
        Some(Rule::Offsets(Offsets::leaf(self.abi, pushed)))
    }

    fn is_x86(&self) -> bool {
        self.abi.machine == Machine::X86_64
    }

    /// The trampoline, and the offset of its second instruction.
    fn sigreturn(&self) -> (&'static [u8], usize) {
        if self.abi.link_register.is_none() { (X86_SIGRETURN, 7) } else { (ARM64_SIGRETURN, 4) }
    }

    /// Whether the frame's address is `distance` bytes past the start of `code`.
    fn follows(&self, code: &[u8], distance: usize) -> bool {
        let start = self.frame_position().0.checked_sub(distance as u64);
        start.and_then(|start| self.binary.bytes_at(Position(start), code.len())) == Some(code)
    }

    fn frame_position(&self) -> Position {
        Position(self.position.0.wrapping_add(self.is_return.into()))
    }

    fn name_at(&self, position: Position) -> Option<&str> {
        Some(self.binary.name(self.binary.symbol_at(position)?))
    }

    /// Go's own table is in every build, unlike its `.debug_frame`. Neither knows that some functions
    /// change stacks, or where the frame pointer is saved.
    fn go_rule(&self) -> Option<Rule> {
        let (name, size) = self.binary.image()?.go_code()?.frame_at(self.address)?;
        // These call the vDSO on the thread's own stack, and move there in mid-function.
        let clocks: [&[u8]; 4] =
            [b"time.now", b"runtime.nanotime1", b"runtime.walltime", b"runtime.walltime1"];
        if size > 8 && clocks.contains(&name) {
            return Some(Rule::OtherStack { has_frame_record: true });
        }
        match name.strip_prefix(b"runtime.").filter(|_| self.is_return) {
            Some(b"goexit" | b"mstart" | b"rt0_go" | b"mcall" | b"morestack") => {
                return Some(Rule::Root);
            }
            Some(b"systemstack" | b"asmcgocall") => {
                return Some(Rule::OtherStack { has_frame_record: size > 0 });
            }
            _ if size == 0 => return Some(Rule::Offsets(Offsets::leaf(self.abi, 0))),
            _ => {}
        }
        let size = i32::try_from(size).ok()?;
        let rule = if self.is_x86() {
            Offsets::saving_frame_pointer(self.abi, size, 16)?
        } else {
            // The link register is at the stack pointer, and the frame pointer below it.
            let return_address = NonZeroI16::new(i16::try_from(-size).ok()?);
            Offsets { return_address, ..Offsets::saving_frame_pointer(self.abi, size, size + 8)? }
        };
        Some(Rule::Offsets(Offsets { has_frame_record: true, ..rule }))
    }

    /// musl has no unwind tables, so nothing else says where its threads begin.
    fn starts_musl_thread(&self) -> bool {
        let name = self.name_at(self.position).unwrap_or_default();
        let is_musl = || !self.binary.symbols_named("__init_tp").is_empty();
        matches!(name, "libc_start_main_stage2" | "__libc_start_main" | "__clone")
            || matches!(name, "start" | "start_c11") && is_musl()
            || self.follows(X86_MUSL_CLONE, X86_MUSL_CLONE.len())
    }

    /// `makecontext` makes up a return address at the very start of this function.
    fn starts_coroutine(&self) -> bool {
        matches!(self.name_at(self.frame_position()), Some("__start_context" | "__startcontext"))
    }

    /// The dynamic loader's `_start` has no entry to say that it is a root.
    fn is_in_entry_code(&self, mut has_entry: impl FnMut(ElfAddress) -> bool) -> bool {
        let Some(start) = self.entry_point() else { return false };
        self.address.0.checked_sub(start.0).is_some_and(|distance| distance < LONGEST_ENTRY_CODE)
            && !(start.0..self.address.0).step_by(4).any(|address| has_entry(ElfAddress(address)))
            && self.name_at(self.position).is_none_or(|name| name.contains("_start"))
    }

    fn entry_point(&self) -> Option<ElfAddress> {
        const FIELD_OFFSET: u64 = 24;
        let file = &self.binary.image()?.file;
        let address = u64::from_le_bytes(*file.bytes.get(FIELD_OFFSET, 8)?.first_chunk()?);
        let address = address & u64::MAX >> (64 - 8 * self.abi.word);
        let code = file.loaded_bytes(address, 8)?;
        // The first may be a landing pad for indirect branches, of four bytes on both machines.
        let begins = |start: &&[u8]| code.starts_with(start) || code[4..].starts_with(start);
        ENTRY_INSTRUCTIONS.iter().any(begins).then_some(ElfAddress(address))
    }

    fn starts_function(&self) -> bool {
        let symbol = self.binary.symbol_at(self.position).map(|index| self.binary.symbol(index));
        let starts_section = |name| self.offset_in(name).is_some_and(|(offset, _)| offset == 0);
        symbol.is_some_and(|it| it.start == self.position && it.kind == SymbolKind::Function)
            || [".init", ".fini"].into_iter().any(starts_section)
    }

    fn offset_in(&self, section: &str) -> Option<(usize, &[u8])> {
        let section = self.binary.image()?.file.section(section)?;
        let offset = usize::try_from(self.address.0.checked_sub(section.address.0)?).ok()?;
        (offset < section.bytes.len()).then_some((offset, section.bytes))
    }

    /// The bytes that a linker's stub has put on the stack so far. lld and mold describe none of
    /// their stubs, and on arm64 no linker does.
    fn pushed_in_plt(&self) -> Option<i32> {
        let sections = [".plt", ".plt.sec", ".plt.got", ".iplt"];
        let (offset, code) = sections.into_iter().find_map(|name| self.offset_in(name))?;
        let Some(stub) = Instructions::of_x86(self.abi.machine, &code[offset & !15..offset], 0)
        else {
            let in_header = offset < 32 && code[..offset].as_chunks().0.contains(&ARM64_PLT_PUSH);
            return Some(if in_header { 16 } else { 0 });
        };
        // A header that begins by pushing from memory was reached by a stub that pushed its number.
        let before = usize::from(offset < 16 && code.starts_with(&[0xff, 0x35]));
        Some(i32::from(self.abi.word) * (before + stub.filter(|it| it.is_push()).count()) as i32)
    }
}
