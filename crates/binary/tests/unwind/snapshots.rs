//! Snapshots that a program takes of itself: after every instruction on x86-64, and for arm64 by
//! a timer, under qemu if need be. These need no perf events.

use std::path::PathBuf;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use skidless_binary::Machine;
use skidless_binary::unwind::{Cut, FrameKind, Outcome, Place, ReturnAddress, Unwinder};
use skidless_testkit::{Scratch, need, run, tool};

use crate::process::{HOST, Process, Snapshot, Stack};

const PROGRAM: &str = include_str!("programs/snapshots.c");
const DEEPEST: &str = "leaf compare realigned work";

struct Run {
    scratch: Scratch,
    program: PathBuf,
    machine: Machine,
    snapshots: Vec<Snapshot>,
}

fn take(machine: Machine, flags: &str, way: &str) -> Option<Run> {
    let scratch = Scratch::default();
    let compiler = if machine == HOST { "gcc" } else { "aarch64-linux-gnu-gcc" };
    let program = scratch.build(compiler, "snapshots.c", PROGRAM, &format!("-O2 {flags}"))?;
    let mut command = scratch.command(&program);
    if machine != HOST {
        command = scratch.command(tool("qemu-aarch64")?);
        command.args(["-cpu", "max,pauth-impdef=on", "-L", "/usr/aarch64-linux-gnu"]).arg(&program);
    }
    run(command.arg(way)).ok();

    let file = std::fs::read(scratch.path("stacks")).unwrap();
    let (mut rest, mut snapshots) = (&file[..], Vec::new());
    while let Some(head) = rest.split_off(..34 * 8) {
        let mut words = head.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        let registers = (0..33).zip(&mut words).collect();
        let dump = rest.split_off(..words.next().unwrap() as usize).unwrap().to_vec();
        snapshots.push(Snapshot { registers, dump });
    }
    assert!(snapshots.len() >= 300, "only {} snapshots", snapshots.len());
    Some(Run { scratch, program, machine, snapshots })
}

/// A run on the host, and one on arm64 if that is another machine.
fn on_each_machine(flags: &str, way: &str) -> impl Iterator<Item = Run> {
    let machines = [HOST].into_iter().chain((HOST != Machine::Arm64).then_some(Machine::Arm64));
    machines.filter_map(move |machine| take(machine, flags, way))
}

impl Run {
    fn process(&self) -> Process {
        let mut process = Process::default();
        let hex = |text| u64::from_str_radix(text, 16).unwrap();
        let maps = std::fs::read_to_string(self.scratch.path("maps")).unwrap();
        for fields in maps.lines().map(|line| line.split_whitespace().collect::<Vec<_>>()) {
            // qemu does not always show which mappings are executable.
            if fields[1].contains('x') || fields.get(5).is_some_and(|path| path.starts_with('/')) {
                let (start, end) = fields[0].split_once('-').unwrap();
                let path = fields.get(5).unwrap_or(&"");
                process.map(hex(start)..hex(end), hex(fields[2]), path.as_bytes());
            }
        }
        process
    }

    fn stacks(&self) -> Vec<Stack> {
        self.process().unwind(self.machine, &self.snapshots)
    }

    /// Every stack is whole, and its functions are `work`, some of its callees, and `callers`.
    fn assert_all_reach(&self, callers: &str, guessed: u32) -> Vec<Stack> {
        let (chain, stacks) = (format!("{DEEPEST} {callers}"), self.stacks());
        for stack in &stacks {
            assert_eq!(
                stack.outcome,
                Outcome { cut: None, guessed, callers_by_frame_pointers: None },
                "{stack:x?}"
            );
            let found = stack.among(&chain);
            assert!(chain.ends_with(&found) && stack.has("work"), "{stack:x?}");
        }
        assert!(stacks.iter().any(|stack| stack.has("leaf")));
        stacks
    }
}

/// From one instruction to the next, at most one return address comes or goes.
fn assert_continuous(stacks: &[Stack]) {
    for pair in stacks.windows(2) {
        let (before, after) = (&pair[0].frames[1..], &pair[1].frames[1..]);
        assert!(before == after || before == &after[1..] || &before[1..] == after, "{pair:x?}");
    }
}

fn assert_unwinds(machine: Machine, flags: &str) {
    let stacks = need!(take(machine, flags, "calls")).assert_all_reach("main _start", 0);
    if machine == Machine::X86_64 {
        assert_continuous(&stacks);
    }
}

#[test]
fn prologues_epilogues_and_lazy_binding() {
    assert_unwinds(HOST, "-fomit-frame-pointer -Wl,-z,lazy");
}

#[test]
fn lld_stubs_and_layout() {
    need!(tool("ld.lld"));
    assert_unwinds(HOST, "-fuse-ld=lld -Wl,-z,lazy");
}

#[test]
fn only_debug_frame() {
    assert_unwinds(HOST, "-g -gz -fno-asynchronous-unwind-tables -fno-unwind-tables");
}

#[test]
fn a_static_program_without_an_index() {
    assert_unwinds(HOST, "-static -Wl,--no-eh-frame-hdr");
}

#[test]
fn arm64_leaves_and_signed_return_addresses() {
    assert_unwinds(Machine::Arm64, "-fomit-frame-pointer -mbranch-protection=pac-ret+leaf");
}

#[test]
fn the_first_instructions_of_an_arm64_process_and_thread_have_no_caller() {
    const SOURCE: &str = "#include <pthread.h>
        int main(void) { pthread_t thread; return pthread_create(&thread, 0, 0, 0); }";
    const BASE: u64 = 0x40_0000;
    let (scratch, mut process) = (Scratch::default(), Process::default());
    let program = need!(scratch.build("aarch64-linux-gnu-gcc", "starts.c", SOURCE, "-static"));
    process.map(BASE..2 * BASE, 0, program.as_os_str().as_encoded_bytes());
    // The address of a function's first instruction that has this text.
    let address_in = |function: &str, text: &str| {
        let arguments = format!("--disassemble={function} starts");
        let listing = scratch.run("aarch64-linux-gnu-objdump", &arguments).ok().stdout;
        let mut lines = listing.lines().filter_map(|line| line.split_once(":\t"));
        u64::from_str_radix(lines.find(|it| it.1.contains(text)).unwrap().0.trim(), 16).unwrap()
    };
    let stack = |pc, x0, link| {
        let registers = vec![(0, x0), (29, 0), (30, link), (31, 0x7000_0000), (32, pc)];
        process.unwind(Machine::Arm64, &[Snapshot { registers, dump: vec![0; 64] }]).remove(0)
    };
    let (in_main, after_clone) = (address_in("main", "bl\t") + 4, address_in("__clone", "svc") + 4);
    for root in [
        stack(address_in("_start", ""), 0, 0),
        stack(after_clone, 0, in_main),
        stack(after_clone + 4, 0, in_main),
    ] {
        assert!(root.frames.len() == 1 && root.outcome.cut.is_none(), "{root:x?}");
    }
    // The parent has the thread's id.
    assert!(stack(after_clone, 77, in_main).has("main"));
}

#[test]
fn a_trampoline_without_tables() {
    for run in on_each_machine("", "signal") {
        for stack in run.assert_all_reach("handler interrupted main _start", 0) {
            let handler = stack.names.iter().position(|name| name == "handler").unwrap();
            let returns: Vec<_> =
                stack.frames[handler..][..4].iter().map(|it| it.is_return).collect();
            assert_eq!(returns, [true, false, false, true]);
        }
    }
}

#[test]
fn generated_code_is_left_by_its_frame_pointer_and_counted() {
    for run in on_each_machine("", "generated") {
        run.assert_all_reach("through_generated_code main _start", 1);
    }
}

#[test]
fn a_program_without_section_headers() {
    let run = need!(take(HOST, "-Wl,-z,now -fno-plt", "calls"));
    let before = run.stacks();
    let mut program = std::fs::read(&run.program).unwrap();
    // The offset of the section headers; their number and the index of their names.
    program[40..48].fill(0);
    program[60..64].fill(0);
    std::fs::write(&run.program, program).unwrap();
    for (before, after) in before.iter().zip(run.stacks()) {
        assert_eq!((&before.frames, before.outcome), (&after.frames, after.outcome));
    }
}

#[test]
fn each_cut_has_its_reason() {
    let mut run = need!(take(HOST, "", "calls"));
    let all_cut = |stacks: Vec<Stack>, cut| stacks.iter().all(|it| it.outcome.cut == Some(cut));
    assert!(all_cut(run.process().unwind(Machine::X86, &run.snapshots), Cut::UnsupportedMachine));
    assert!(all_cut(Process::default().unwind(HOST, &run.snapshots), Cut::NotMapped));
    let process = run.process();
    std::fs::remove_file(&run.program).unwrap();
    assert!(all_cut(run.stacks(), Cut::MissingBinary));
    run.snapshots.iter_mut().for_each(|snapshot| snapshot.dump.truncate(64));
    assert!(all_cut(process.unwind(HOST, &run.snapshots), Cut::DumpTooShort));
    run.snapshots.iter_mut().for_each(|snapshot| snapshot.registers.clear());
    assert!(all_cut(process.unwind(HOST, &run.snapshots), Cut::MissingRegister));
}

#[test]
fn frames_tell_their_kind_and_where_they_return() {
    let cases = [("-fno-omit-frame-pointer", true), ("-fomit-frame-pointer", false)];
    for (flags, keeps_frame_pointer) in cases {
        for run in on_each_machine(flags, "calls") {
            let (process, mut unwinder) = (run.process(), Unwinder::default());
            let stacks = run.stacks();
            let stack = stacks.iter().find(|stack| stack.has("leaf")).unwrap();
            let code = |name| {
                let index = stack.names.iter().position(|it| it == name).unwrap();
                process.code(stack.frames[index]).unwrap()
            };
            let mut kind = |name| unwinder.frame_kind(Place::Code(code(name)), true);
            assert_eq!(kind("_start"), FrameKind::Root);
            assert_eq!(kind("realigned"), FrameKind::FramePointer);
            assert_eq!(kind("compare") == FrameKind::FramePointer, keeps_frame_pointer);

            let mut entry = code("compare");
            entry.position = entry.binary.symbol(entry.binary.symbols_named("compare")[0]).start;
            assert_eq!(unwinder.frame_kind(Place::Code(entry), false), FrameKind::SkipsCaller);
            let expected = match run.machine {
                Machine::Arm64 => ReturnAddress::LinkRegister,
                _ => ReturnAddress::FromStackPointer(0),
            };
            assert_eq!(unwinder.return_address(entry), Some(expected));
        }
    }
}

#[test]
fn damaged_tables_and_stacks_end_in_a_cut_and_not_a_panic() {
    let mut run = need!(take(HOST, "", "calls"));
    run.snapshots = run.snapshots.into_iter().step_by(50).collect();
    let (process, program) = (run.process(), std::fs::read(&run.program).unwrap());
    let root = process.code(*run.stacks()[0].frames.last().unwrap()).unwrap().binary;
    let tables = [".eh_frame_hdr", ".eh_frame"].map(|name| {
        let section = root.section(name).unwrap();
        (root.position_of(section.address).unwrap().0 as usize, section.bytes.len())
    });
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(5), ..Config::default() });
    let mut random = |below: usize| runner.rng().next_u64() as usize % below;
    let mut cuts = std::collections::BTreeSet::new();
    for round in 0..200 {
        let (mut damaged, (start, size)) = (program.clone(), tables[usize::from(round % 4 > 0)]);
        for _ in 0..8 {
            damaged[start + random(size)] = random(256) as u8;
        }
        std::fs::remove_file(&run.program).unwrap();
        std::fs::write(&run.program, damaged).unwrap();
        let snapshot = random(run.snapshots.len());
        let Snapshot { registers, dump } = &mut run.snapshots[snapshot];
        let byte = random(dump.len());
        dump[byte] = random(256) as u8;
        if round > 150 {
            registers[random(33)].1 = u64::MAX - random(16) as u64;
        }
        cuts.extend(run.stacks().iter().map(|stack| stack.outcome.cut));
    }
    assert!(cuts.contains(&Some(Cut::BadRule)) && cuts.contains(&Some(Cut::NotMapped)), "{cuts:?}");
}
