//! The caller of a function that has no frame yet. The samples are made, of a real program.

use skidless_perfdata::{
    Attr, AttrFlags, Callchain, Event, EventType, Features, FileIdentity, Misc, Mmap, RegisterAbi,
    SampleFields, SampleType, SideBand, Trailer, Writer,
};
use skidless_pmu::sample::Arch;
use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{Scratch, need, run, skip};

use crate::rig::*;

/// Where the linker puts a program that is not position independent.
const IBS_OP: EventType = EventType(11);
const BASE: u64 = 0x40_0000;
const STACK: u64 = 0x7000_0000;

struct Program {
    scratch: Scratch,
    entry: u64,
    into_middle: u64,
    into_main: u64,
}

impl Program {
    fn new() -> Option<Self> {
        let (scratch, source) = (Scratch::default(), include_str!("programs/addresses.c"));
        let path = scratch.build("gcc", "made.c", source, "-O0 -fno-omit-frame-pointer -no-pie")?;
        let printed = run(&mut scratch.command(path)).ok().stdout;
        let numbers: Vec<u64> = printed.split(' ').map(|it| it.parse().unwrap()).collect();
        Some(Self { scratch, entry: numbers[0], into_middle: numbers[1], into_main: numbers[2] })
    }

    /// One sample at the entry, whose chain skips `middle` as the kernel's does.
    fn write(&self, more: SampleType, change: impl Fn(&mut Attr)) {
        let arch = Arch::from_name(std::env::consts::ARCH);
        let mut registers = vec![
            (arch.stack_pointer().unwrap(), STACK),
            (arch.instruction_pointer().unwrap(), self.entry),
        ];
        registers.extend(arch.link_register().map(|bit| (bit, self.into_middle)));
        registers.sort_unstable();
        let mut attr = Attr {
            kind: EventType::SOFTWARE,
            sample_type: SampleType::IP | SampleType::TID | more,
            sample_regs_user: registers.iter().map(|(bit, _)| 1 << bit).sum(),
            sample_stack_user: if more.contains(SampleType::STACK_USER) { 16 } else { 0 },
            sample_period: 1,
            ..Attr::default()
        };
        change(&mut attr);
        let in_chain = !attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER);
        let sample = SampleFields {
            misc: Misc::USER,
            ip: self.entry,
            pid: 1,
            tid: 1,
            callchain: Vec::from(
                &[Callchain::USER, self.entry, self.into_main][..3 * usize::from(in_chain)],
            ),
            user_registers: Some((RegisterAbi::Bits64, registers.iter().map(|it| it.1).collect())),
            user_stack: [self.into_middle, 0].iter().flat_map(|word| word.to_le_bytes()).collect(),
            ..SampleFields::default()
        };
        let path = self.scratch.path("made");
        let mmap = Mmap {
            pid: 1,
            tid: 1,
            start: BASE,
            len: 0x10000,
            file_offset: 0,
            identity: FileIdentity::PathOnly,
            protection: 0,
            flags: 0,
            path: path.as_os_str().as_encoded_bytes(),
        };
        let mut records = Vec::new();
        SideBand::Mmap(mmap).encode(Misc::USER, &Trailer::default(), &attr, &mut records);
        sample.encode(&attr, &mut records);
        let events = [Event { attr, ids: vec![1], name: Some("made".into()) }];
        let file = std::fs::File::create(self.scratch.path("perf.data")).unwrap();
        let mut writer = Writer::file(file, &events).unwrap();
        writer.write(&records).unwrap();
        let pmu_types = vec![(IBS_OP.0, "ibs_op".into())];
        writer.finish(&events, &Features { pmu_types, ..Features::default() }).unwrap();
    }
}

const DUMP: SampleType = SampleType::REGS_USER.union(SampleType::STACK_USER);

#[test]
fn a_small_dump_gives_the_caller_with_or_without_a_chain() {
    let program = need!(Program::new());
    for parts in [DUMP, DUMP | SampleType::CALLCHAIN] {
        program.write(parts, |_| {});
        shares(&program.scratch, "caller,sym", "").has("middle callee", 100.0);
        assert_eq!(skidless(&program.scratch, "report --sort caller").ok().stderr, "");
    }
    shares(&program.scratch, "caller,sym", "--children").has("main middle", 100.0);
}

#[test]
fn without_one_a_finding_doubts_the_caller() {
    let program = need!(Program::new());
    program.write(SampleType::CALLCHAIN, |_| {});
    for flags in ["", "--format csv"] {
        skidless(&program.scratch, &format!("report --sort caller {flags}"))
            .says(0, &["1 of 1 stack (100.0%) lack `caller`", "had no frame pointer; record"]);
    }
    shares(&program.scratch, "caller,sym", "").has("[gap] callee", 100.0);
    assert_eq!(skidless(&program.scratch, "report --sort sym --format csv").ok().stderr, "");
}

#[test]
fn a_precise_sample_whose_function_had_returned_has_its_own_doubt() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["cycles"]));
    (made.events[0].attr.kind, made.events[0].attr.precise_ip) = (EventType::HARDWARE, 2);
    made.add(0, 1, SampleFields { ip: in_kernel("leaf").ip, ..in_kernel("root;a") });
    made.write(&scratch);
    let report = skidless(&scratch, "report --kallsyms kallsyms --sort caller");
    assert!(!report.says(0, &["had returned", "not precise"]).stderr.contains("frame pointer"));
}

#[test]
fn precise_registers_are_not_unwound() {
    if !cfg!(target_arch = "x86_64") {
        need!(skip::<()>("only x86 has precise registers"));
    }
    let program = need!(Program::new());
    use skidless_perfdata::EventType;
    for (kind, precise_ip, callers) in [
        (EventType::HARDWARE, 0, "middle callee"),
        // What perf records where there is no PMU.
        (EventType::SOFTWARE, 3, "middle callee"),
        (EventType::HARDWARE, 2, "- callee"),
        (IBS_OP, 0, "- callee"),
    ] {
        program.write(DUMP | SampleType::CALLCHAIN, |attr| {
            attr.flags |= AttrFlags::EXCLUDE_CALLCHAIN_USER;
            (attr.kind, attr.precise_ip) = (kind, precise_ip);
        });
        shares(&program.scratch, "caller,sym", "").has(callers, 100.0);
    }
    skidless(&program.scratch, "report").says(0, &["are cut", "not precise"]);
}
