//! Every sample bit, alone and in combination, written and then read.

use proptest::collection::vec;
use proptest::prelude::*;
use skidless_perfdata::*;
use skidless_testkit::seeded;

const USER_MASK: u64 = 0b1011;
const INTERRUPT_MASK: u64 = 1 | 1 << 40;

fn attr(sample_type: u64, read_format: u64, branch_options: u64) -> Attr {
    Attr {
        sample_type: SampleType::from_bits_retain(sample_type),
        read_format: ReadFormat::from_bits_retain(read_format),
        branch_sample_type: BranchFilter::from_bits_retain(branch_options),
        sample_regs_user: USER_MASK,
        sample_regs_intr: INTERRUPT_MASK,
        flags: AttrFlags::FREQ | AttrFlags::SAMPLE_ID_ALL,
        ..Attr::default()
    }
}

/// No two values are equal, so a field read from the wrong place shows.
fn fields(lengths: &[usize]) -> SampleFields {
    let mut last = 0x0101_0101_0101_0101u64;
    let mut word = || {
        last += 0x0001_0203_0405_0607;
        last
    };
    let bytes = |len: usize| (0..len).map(|index| index as u8 | 1).collect::<Vec<u8>>();
    SampleFields {
        misc: Misc::USER,
        id: word(),
        ip: word(),
        pid: word() as i32,
        tid: word() as i32,
        time: word(),
        address: word(),
        stream_id: word(),
        cpu: word() as u32,
        period: word(),
        time_enabled: word(),
        time_running: word(),
        counters: (0..=lengths[0])
            .map(|_| Counter { value: word(), id: Some(word()), lost: Some(word()) })
            .collect(),
        callchain: (0..lengths[1]).map(|_| word()).collect(),
        raw: bytes(4 + 8 * lengths[2]),
        branch_index: word(),
        branches: (0..lengths[3])
            .map(|_| Branch { from: word(), to: word(), flags: BranchFlags(word()) })
            .collect(),
        branch_counters: (0..lengths[3]).map(|_| word()).collect(),
        user_registers: (lengths[4] > 0)
            .then(|| (RegisterAbi::Bits64, vec![word(), word(), word()])),
        user_stack: bytes(5 * lengths[5]),
        weight: word(),
        data_source: word(),
        transaction: word(),
        interrupt_registers: (lengths[6] > 0).then(|| (RegisterAbi::Bits32, vec![word(), word()])),
        physical_address: word(),
        cgroup: word(),
        data_page_size: word(),
        code_page_size: word(),
        aux: bytes(8 * lengths[7]),
    }
}

fn check_words(sample: &Sample, written: &SampleFields) {
    for (part, word) in [
        (Part::Identifier, written.id),
        (Part::Ip, written.ip),
        (Part::Task, task_word((written.pid, written.tid))),
        (Part::Time, written.time),
        (Part::Address, written.address),
        (Part::Id, written.id),
        (Part::StreamId, written.stream_id),
        (Part::Cpu, written.cpu.into()),
        (Part::Period, written.period),
        (Part::Weight, written.weight),
        (Part::DataSource, written.data_source),
        (Part::Transaction, written.transaction),
        (Part::PhysicalAddress, written.physical_address),
        (Part::Cgroup, written.cgroup),
        (Part::DataPageSize, written.data_page_size),
        (Part::CodePageSize, written.code_page_size),
    ] {
        let expected = part.is_in(sample.attr().sample_type).then_some(word);
        assert_eq!(sample.word(part), expected, "{part:?}");
    }
}

fn check_counters(counters: Counters, written: &SampleFields, format: ReadFormat) {
    let enabled = format.contains(ReadFormat::TOTAL_TIME_ENABLED).then_some(written.time_enabled);
    let running = format.contains(ReadFormat::TOTAL_TIME_RUNNING).then_some(written.time_running);
    assert_eq!((counters.time_enabled, counters.time_running), (enabled, running));
    let members = if format.contains(ReadFormat::GROUP) { usize::MAX } else { 1 };
    let expected = written.counters.iter().take(members).map(|counter| Counter {
        value: counter.value,
        id: counter.id.filter(|_| format.contains(ReadFormat::ID)),
        lost: counter.lost.filter(|_| format.contains(ReadFormat::LOST)),
    });
    assert_eq!(counters.iter().collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

fn round_trip(attr: &Attr, written: &SampleFields) {
    let (mut bytes, layout) = (Vec::new(), Layout::new(attr));
    written.encode(attr, &mut bytes);
    let sample = Sample::parse(Record::first(&bytes).unwrap(), &layout).unwrap();
    let has = |part: Part| part.is_in(attr.sample_type);
    check_words(&sample, written);
    assert_eq!(sample.counters().is_some(), has(Part::Read));
    if let Some(counters) = sample.counters() {
        check_counters(counters, written, attr.read_format);
    }
    let chain = sample.callchain().map(|chain| chain.0.iter().collect::<Vec<_>>());
    assert_eq!(chain.as_ref(), has(Part::Callchain).then_some(&written.callchain));
    assert_eq!(sample.raw(), has(Part::Raw).then_some(&written.raw[..]));
    assert_eq!(sample.aux(), has(Part::Aux).then_some(&written.aux[..]));
    let branches = sample.branches().map(|stack| stack.iter().collect::<Vec<_>>());
    assert_eq!(branches.as_ref(), has(Part::Branches).then_some(&written.branches));
    let dumped = has(Part::UserStack) && !written.user_stack.is_empty();
    assert_eq!(sample.user_stack(), dumped.then_some(&written.user_stack[..]));
    let listed = |read: Registers| (read.abi, read.iter().map(|(_, value)| value).collect());
    let user = written.user_registers.clone().filter(|_| has(Part::UserRegisters));
    assert_eq!(sample.user_registers().map(listed), user);
    let interrupt = written.interrupt_registers.clone().filter(|_| has(Part::InterruptRegisters));
    assert_eq!(sample.interrupt_registers().map(listed), interrupt);

    if bytes.len() > 8 && !attr.branch_sample_type.contains(BranchFilter::HW_INDEX) {
        let shorter = bytes.len() as u16 - 8;
        bytes[6..8].copy_from_slice(&shorter.to_le_bytes());
        assert!(Sample::parse(Record::first(&bytes).unwrap(), &layout).is_err());
    }
}

#[test]
fn each_bit_alone() {
    for bit in SampleType::all().iter() {
        round_trip(&attr(bit.bits(), 0, 0), &fields(&[2; 8]));
    }
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn bits_in_combination(
        sample_type in 0..1u64 << 25,
        read_format in 0..32u64,
        branch_options in 0..1u64 << 20,
        lengths in vec(0..4usize, 8),
    ) {
        round_trip(&attr(sample_type, read_format, branch_options), &fields(&lengths));
    }

    #[test]
    fn side_band_records(sample_type in 0..1u64 << 25, name in vec(1..=255u8, 0..20)) {
        let attr = attr(sample_type, 0, 0);
        let mmap = |identity, protection| SideBand::Mmap(Mmap {
            pid: 1, tid: 2, start: 3, len: 4, file_offset: 5, identity, protection, flags: protection, path: &name,
        });
        let words = Words::new(&[7; 32]);
        let trailer =
            Trailer { task: Some((1, 2)), time: Some(3), id: Some(4), stream_id: Some(5), cpu: Some(6) };
        for written in [
            mmap(FileIdentity::PathOnly, 0),
            mmap(FileIdentity::BuildId(&name), 5),
            mmap(FileIdentity::Inode { major: 6, minor: 7, inode: 8, generation: 9 }, 5),
            SideBand::Comm { pid: 1, tid: 2, name: &name },
            SideBand::Fork(Task { pid: 1, parent_pid: 2, tid: 3, parent_tid: 4, time: 5 }),
            SideBand::Lost { id: 1, count: 2 },
            SideBand::Throttle { time: 1, id: 2, stream_id: 3 },
            SideBand::Namespaces { pid: 1, tid: 2, links: words },
            SideBand::Ksymbol { address: 1, len: 2, kind: 3, flags: 4, name: &name },
            SideBand::BpfEvent { kind: 1, flags: 2, id: 3, tag: 4 },
            SideBand::Cgroup { id: 1, path: &name },
            SideBand::TextPoke { address: 1, old: &name, new: b"ab" },
            SideBand::DeferredCallchain { cookie: 1, chain: words },
        ] {
            let mut bytes = Vec::new();
            written.encode(Misc::USER, &trailer, &attr, &mut bytes);
            let (read, read_trailer) = SideBand::parse(Record::first(&bytes).unwrap(), &attr).unwrap();
            prop_assert_eq!(read, written);
            prop_assert_eq!(read_trailer.time, Part::Time.is_in(attr.sample_type).then_some(3));
            prop_assert_eq!(read_trailer.cpu, Part::Cpu.is_in(attr.sample_type).then_some(6));
        }
    }
}

#[test]
fn an_empty_branch_stack_may_lack_its_hardware_index() {
    let sample_type = (SampleType::BRANCH_STACK | SampleType::WEIGHT).bits();
    let mut bytes = Vec::new();
    SampleFields { weight: 77, ..SampleFields::default() }
        .encode(&attr(sample_type, 0, 0), &mut bytes);
    let layout = Layout::new(&attr(sample_type, 0, BranchFilter::HW_INDEX.bits()));
    let sample = Sample::parse(Record::first(&bytes).unwrap(), &layout).unwrap();
    assert_eq!(sample.word(Part::Weight), Some(77));
    assert_eq!(sample.branches().unwrap().hardware_index, None);
}
