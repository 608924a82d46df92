//! Bursts in a thread that exists only as bytes, so these run on any architecture.

use std::collections::BTreeMap;

use skidless_runahead::{
    Access, Branch, BranchKind, Burst, Emulator, Limits, Observer, PAGE_SIZE, Page, Registers,
    Source, State, Trace, UNKNOWN_BASE, Wanted,
};

const CODE: u64 = 0x1000;
const DATA: u64 = 0x2000;
const STACK_TOP: u64 = 0x3000;

const SYSCALL: &[u8] = &[0x0f, 0x05];
const RDTSC: &[u8] = &[0x0f, 0x31];
const JUMP_TO_ITSELF: &[u8] = &[0xeb, 0xfe];

const LIMITS: Limits = Limits { branches: 8, instructions: 100 };

/// RBX points at the data.
fn start() -> Registers {
    let mut registers = Registers { rip: CODE, gs_base: UNKNOWN_BASE, ..Registers::default() };
    (registers.general[3], registers.general[4]) = (DATA, STACK_TOP);
    registers
}

#[derive(Default)]
struct Thread {
    pages: BTreeMap<u64, Page>,
    writable_code: bool,
    pages_read: Vec<u64>,
}

impl Thread {
    fn running(instructions: &[&[u8]]) -> Self {
        let mut thread = Self::default();
        thread.pages.extend([CODE, DATA].map(|page| (page, [0; PAGE_SIZE])));
        thread.put(CODE, &instructions.concat());
        thread
    }

    fn put(&mut self, address: u64, bytes: &[u8]) {
        for (address, &byte) in (address..).zip(bytes) {
            self.pages.get_mut(&(address & !0xfff)).unwrap()[address as usize % PAGE_SIZE] = byte;
        }
    }

    fn burst(&mut self, emulator: &mut Emulator, observer: &mut impl Observer) -> Burst {
        emulator.run(&start(), self, LIMITS, observer)
    }

    fn trace(&mut self) -> Trace {
        let (kinds_of_access, clock) = ([true; 2], 1 << 40);
        let wanted = Wanted {
            limits: LIMITS,
            pages: usize::MAX,
            accesses: 32,
            calls: 8,
            operands: 8,
            kinds_of_access,
            function: Some(CODE),
            clock,
        };
        Emulator::new().trace(&start(), self, &wanted)
    }

    fn summary(&mut self, emulator: &mut Emulator) -> String {
        let burst = self.burst(emulator, &mut ());
        assert_eq!(
            burst,
            self.burst(emulator, &mut Notes::default()),
            "watching changed the burst"
        );
        format!("{} after {}", burst.end, burst.instructions)
    }
}

impl Source for Thread {
    fn read_page(&mut self, page: u64, into: &mut Page) -> bool {
        self.pages_read.push(page);
        self.pages.get(&page).map(|bytes| *into = *bytes).is_some()
    }

    fn is_stable(&mut self, _page: u64) -> bool {
        !self.writable_code
    }

    fn is_writable(&mut self, page: u64) -> bool {
        page != CODE || self.writable_code
    }
}

#[derive(Default)]
struct Notes {
    branches: Vec<(Branch, [Option<u64>; 6])>,
    accesses: Vec<Access>,
}

impl Observer for Notes {
    fn branch(&mut self, branch: Branch, state: &State) {
        self.branches.push((branch, state.arguments()));
    }

    fn access(&mut self, access: Access) {
        self.accesses.push(access);
    }
}

#[track_caller]
fn ends(expected: &str, instructions: &[&[u8]]) {
    assert_eq!(Thread::running(instructions).summary(&mut Emulator::new()), expected);
}

#[test]
fn a_burst_says_why_it_ended() {
    ends("full length after 8", &[JUMP_TO_ITSELF]);
    ends("full length after 100", &[&[0x90; 300]]);
    ends("system call after 1", &[&[0x90], SYSCALL]);
    ends("undecodable instruction after 1", &[&[0x90, 0x06]]);
    // mov eax, [rax]
    ends("unreadable page after 0", &[&[0x8b, 0x00]]);
    // mov [rip], eax
    ends("store to a read-only page after 0", &[&[0x89, 0x05, 0, 0, 0, 0]]);
    // div ecx
    ends("fault after 0", &[&[0xf7, 0xf1]]);
    // xrstor [rbx]
    ends("unsupported instruction (xrstor) after 0", &[&[0x0f, 0xae, 0x2b]]);
    // dec ecx; rep stosb
    ends("too much memory after 1", &[&[0xff, 0xc9], &[0xf3, 0xaa]]);
}

#[test]
fn an_unknown_value_is_followed_to_where_it_matters() {
    // jmp rax
    ends("unknown branch target (rdtsc) after 1", &[RDTSC, &[0xff, 0xe0]]);
    // mov [rax], ecx
    ends("unknown store address (rdtsc) after 1", &[RDTSC, &[0x89, 0x08]]);
    // push rax; pop rsi; mov [rbx], esi; cmp byte [rbx + 3], 0; jz
    let spill: [&[u8]; 3] = [RDTSC, &[0x50, 0x5e], &[0x89, 0x33]];
    ends(
        "unknown branch condition (rdtsc) after 5",
        &[&spill.concat(), &[0x80, 0x7b, 3, 0], &[0x74, 0]],
    );
    // The next byte is still known, and so is the first once it is overwritten.
    ends("system call after 6", &[&spill.concat(), &[0x80, 0x7b, 4, 0], &[0x74, 0], SYSCALL]);
    ends(
        "system call after 7",
        &[&spill.concat(), &[0x88, 0x0b], &[0x80, 0x3b, 0], &[0x74, 0], SYSCALL],
    );
    // xor eax, eax; jz
    ends("system call after 3", &[RDTSC, &[0x31, 0xc0], &[0x74, 0], SYSCALL]);
    // imul eax, eax leaves ZF undefined.
    ends("unknown branch condition (je) after 1", &[&[0x0f, 0xaf, 0xc0], &[0x74, 0]]);
    // Go compares short strings so: mov cl, 8; shl rdi, cl; jz
    ends("system call after 3", &[&[0xb1, 8], &[0x48, 0xd3, 0xe7], &[0x74, 0], SYSCALL]);
    // rdtsc; shl eax, cl; jz
    ends("unknown branch condition (rdtsc) after 2", &[RDTSC, &[0xd3, 0xe0], &[0x74, 0]]);
    // vpxor xmm0, xmm0, xmm0; vfpclassps k0, zmm0, 0x55; kmovd eax, k0; test eax, eax; jz
    let evex: [&[u8]; 5] = [
        &[0xc5, 0xf9, 0xef, 0xc0],
        &[0x62, 0xf3, 0x7d, 0x48, 0x66, 0xc0, 0x55],
        &[0xc5, 0xfb, 0x93, 0xc0],
        &[0x85, 0xc0],
        &[0x74, 0],
    ];
    ends("unknown branch condition (vfpclassps) after 4", &evex);
}

#[test]
fn what_no_sample_holds_starts_unknown() {
    // movq rax, xmm0; jmp rax
    ends(
        "unknown branch target (vector register) after 1",
        &[&[0x66, 0x48, 0x0f, 0x7e, 0xc0, 0xff, 0xe0]],
    );
    // mov rax, gs:[0]
    let load: &[u8] = &[0x65, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0];
    ends("unknown branch target (fs or gs) after 1", &[load, &[0xff, 0xe0]]);
    assert!(Thread::running(&[load, SYSCALL]).trace().accesses.is_empty());
    // mov gs:[rbx], eax
    ends("unknown store address (fs or gs) after 0", &[&[0x65, 0x89, 0x03]]);
}

#[test]
fn a_trace_keeps_what_holds_at_any_time() {
    // test edx, edx; jz away; mov edi, eax; mov esi, [rbx]; inc dword [rbx]; call +0; syscall
    let body: &[u8] =
        &[0x85, 0xd2, 0x74, 0x70, 0x89, 0xc7, 0x8b, 0x33, 0xff, 0x03, 0xe8, 0, 0, 0, 0];
    let trace = Thread::running(&[RDTSC, body, SYSCALL]).trace();
    assert_eq!((trace.end.to_string(), trace.accesses.len()), ("system call".into(), 4));
    let registers = trace.calls[0].value.general;
    assert_eq!((registers[7], registers[6]), (None, Some(0)));

    // jmp +0; rdtsc; test al, 1; jz +0; jmp to itself
    let gamble = [&[0xeb, 0], RDTSC, &[0xa8, 1, 0x74, 0], JUMP_TO_ITSELF];
    let trace = Thread::running(&gamble).trace();
    assert_eq!(trace.end.to_string(), "unknown branch condition (rdtsc)");
    assert_eq!(trace.branches.len(), 1);
}

#[test]
fn a_trace_can_be_cut_where_a_page_came_too_late() {
    // jmp +0; mov eax, [rbx]; jmp to itself
    let mut trace = Thread::running(&[&[0xeb, 0, 0x8b, 0x03], JUMP_TO_ITSELF]).trace();
    trace.keep_pages(2);
    assert_eq!((trace.branches.len(), trace.accesses.len()), (8, 1));
    trace.keep_pages(1);
    assert_eq!((trace.branches.len(), trace.accesses.len()), (1, 0));
}

#[test]
fn each_entry_of_the_function_is_kept_with_the_arguments_that_hold_at_any_time() {
    // inc edi; rdtsc; mov edx, eax; jmp to the start
    let trace = Thread::running(&[&[0xff, 0xc7], RDTSC, &[0x89, 0xc2], &[0xeb, 0xf8]]).trace();
    let entries = Vec::from_iter(trace.entries.iter().map(|it| (it.branches, it.value)));
    assert_eq!(entries[..2], [(0, [Some(0); 3]), (1, [Some(1), Some(0), None])]);
    assert_eq!(entries.len(), 1 + trace.branches.len());
}

#[test]
fn the_operand_at_the_start_is_kept_for_each_execution() {
    // div dword [rbx]; xor edx, edx; jmp to the start
    let mut thread = Thread::running(&[&[0xf7, 0x33, 0x31, 0xd2, 0xeb, 0xfa]]);
    thread.put(DATA, &[7]);
    let operands = thread.trace().operands;
    assert!(operands.iter().map(|it| (it.value.instruction, it.value.value)).eq([(CODE, 7); 8]));
}

#[test]
fn a_masked_access_covers_only_its_chosen_lanes() {
    let mut thread = Thread::running(&[
        // mov eax, 0b1100; kmovw k1, eax
        &[0xb8, 0b1100, 0, 0, 0],
        &[0xc5, 0xf8, 0x92, 0xc8],
        // vmovdqu32 ymm16{k1}{z}, [rbx + 0xff0], whose upper half is on no page
        &[0x62, 0xe1, 0x7e, 0xa9, 0x6f, 0x83, 0xf0, 0x0f, 0, 0],
        // vmovdqu32 [rbx]{k1}, ymm16
        &[0x62, 0xe1, 0x7e, 0x29, 0x7f, 0x03],
        SYSCALL,
    ]);
    let mut notes = Notes::default();
    assert_eq!(thread.burst(&mut Emulator::new(), &mut notes).instructions, 4);
    let accesses = Vec::from_iter(notes.accesses.iter().map(|it| (it.address, it.size, it.store)));
    assert_eq!(accesses, [(DATA + 0xff8, 8, false), (DATA + 8, 8, true)]);
}

#[test]
fn a_call_shows_its_arguments_and_its_store() {
    // mov edi, 7; rdtsc; call +2; syscall; lock inc dword [rbx]; ret
    let mut thread = Thread::running(&[
        &[0xbf, 7, 0, 0, 0],
        RDTSC,
        &[0xe8, 2, 0, 0, 0],
        SYSCALL,
        &[0xf0, 0xff, 0x03, 0xc3],
    ]);
    let mut notes = Notes::default();
    assert_eq!(thread.burst(&mut Emulator::new(), &mut notes).branches, 2);
    let call = Branch { from: CODE + 7, to: CODE + 14, next: CODE + 12, kind: BranchKind::Call };
    assert_eq!(notes.branches[0], (call, [Some(7), Some(0), None, Some(0), Some(0), Some(0)]));
    let access = |offset, address, size, store, locked| Access {
        instruction: CODE + offset,
        address,
        size,
        store,
        locked,
    };
    let expected = [
        access(7, STACK_TOP - 8, 8, true, false),
        access(14, DATA, 4, false, true),
        access(14, DATA, 4, true, true),
        access(17, STACK_TOP - 8, 8, false, false),
    ];
    assert_eq!(notes.accesses, expected);
}

#[test]
fn stable_code_is_read_once_until_it_is_forgotten() {
    let (mut thread, mut emulator) = (Thread::running(&[JUMP_TO_ITSELF]), Emulator::new());
    thread.summary(&mut emulator);
    thread.put(CODE, SYSCALL);
    emulator.forget(DATA..STACK_TOP);
    assert_eq!(thread.summary(&mut emulator), "full length after 8");
    assert_eq!(thread.pages_read, [CODE]);
    emulator.forget(CODE..DATA);
    assert_eq!(thread.summary(&mut emulator), "system call after 0");
}

#[test]
fn writable_code_may_change_between_bursts_and_within_one() {
    let mut emulator = Emulator::new();
    let mut thread = Thread { writable_code: true, ..Thread::running(&[JUMP_TO_ITSELF]) };
    assert_eq!(thread.summary(&mut emulator), "full length after 8");
    // mov word [rip], syscall; jmp to itself
    thread.put(CODE, &[&[0x66, 0xc7, 0x05, 0, 0, 0, 0], SYSCALL, JUMP_TO_ITSELF].concat());
    assert_eq!(thread.summary(&mut emulator), "system call after 1");
}

#[test]
fn an_instruction_may_cross_a_page() {
    // jmp to mov eax, 1 in the page's last two bytes
    let mut thread = Thread::running(&[&[0xe9, 0xf9, 0x0f, 0, 0]]);
    thread.put(DATA - 2, &[&[0xb8, 1, 0, 0, 0], SYSCALL].concat());
    assert_eq!(thread.summary(&mut Emulator::new()), "system call after 2");
    thread.pages.remove(&DATA);
    assert_eq!(thread.summary(&mut Emulator::new()), "unreadable page after 1");
}

proptest::proptest! {
    #![proptest_config(skidless_testkit::seeded(500))]

    #[test]
    fn any_bytes_give_a_burst_within_its_limits(code in proptest::collection::vec(0..=255_u8, 64), writable_code: bool) {
        let mut thread = Thread { writable_code, ..Thread::running(&[&code]) };
        let mut notes = Notes::default();
        let burst = thread.burst(&mut Emulator::new(), &mut notes);
        assert_eq!(burst, thread.burst(&mut Emulator::new(), &mut ()));
        assert!(burst.instructions <= 100 && burst.branches <= 8 && notes.branches.len() == burst.branches as usize);
    }
}
