//! PEBS buffers built word by word from the documented layouts.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use skidless_hardware::pebs::{
    Abi, DebugStore, Drain, Error, Format, Origin, Owner, Record, Register, Registers, Report,
};

const BASE: u64 = 0xffff_8000_0000_0000;

fn format(number: u8) -> Format {
    Format::new(number).unwrap()
}

fn bytes(words: &[u64]) -> Vec<u8> {
    words.iter().flat_map(|word| word.to_le_bytes()).collect()
}

/// A fixed record in which every word but the status holds its own offset, plus 1000.
fn fixed(number: u8, status: u64) -> Vec<u8> {
    let offsets = (0..[144, 176, 192, 200][usize::from(number)]).step_by(8);
    bytes(&offsets.map(|at| if at == 144 { status } else { 1000 + at }).collect::<Vec<_>>())
}

/// An adaptive record for counter 0, whose groups hold their own offsets, plus 1000.
fn adaptive(groups: u64, size: u64) -> Vec<u8> {
    let basic = [size << 48 | groups, 0x40_1000, 1, 777];
    bytes(&basic.into_iter().chain((1032..1000 + size).step_by(8)).collect::<Vec<_>>())
}

fn drained(mut drain: Drain<'_>) -> (Vec<Owner>, Report) {
    (drain.by_ref().map(|(_, owner)| owner).collect(), drain.report())
}

fn general(record: &Record<'_>) -> [Option<u64>; 10] {
    use Register::*;
    let registers = record.overlay(&Registers::new(Abi::Bits64));
    [Flags, Ax, Bx, Cx, Dx, Si, Di, Bp, Sp, R15].map(|register| registers.get(register))
}

#[test]
fn each_fixed_format_adds_its_fields() {
    for number in 0..=3 {
        let bytes = fixed(number, 4);
        let record = Record::parse(format(number), &bytes).unwrap();
        let from = |first, value: u64| (number >= first).then_some(value);
        let expected = [1000, 1016, 1024, 1032, 1040, 1048, 1056, 1064, 1072, 1136];
        assert_eq!((general(&record), record.next_ip()), (expected.map(Some), Some(1008)));
        assert_eq!(record.status(), from(1, 4));
        assert_eq!(record.memory().and_then(|memory| memory.address), from(1, 1152));
        assert_eq!(record.memory().and_then(|memory| memory.latency).map(u64::from), from(1, 1168));
        assert_eq!(record.eventing_ip(), from(2, 1176));
        assert_eq!(record.transaction().map(|tsx| tsx.cycles.into()), from(2, 1184));
        assert_eq!((record.tsc(), record.xmm(0)), (from(3, 1192), None));
        assert_eq!(Record::parse(format(number), &bytes[1..]), Err(Error::Truncated));
    }
}

#[test]
fn adaptive_groups_are_found_in_every_combination() {
    for groups in 0..16 {
        let mut end = 32;
        let place = |(bit, size): (u64, u64)| {
            let first_word = 1000 + end;
            (groups & bit != 0).then_some(first_word).inspect(|_| end += size)
        };
        let [memory, registers, xmm, branches] = [(1, 32), (2, 144), (4, 256), (8, 72)].map(place);
        let bytes = adaptive(groups | 2 << 24 | 9 << 32, end);
        let record = Record::parse(format(4), &bytes).unwrap();
        assert_eq!((record.eventing_ip(), record.tsc()), (Some(0x40_1000), Some(777)));
        assert_eq!(record.retire_latency(), Some(9));
        assert_eq!(record.memory().and_then(|memory| memory.address), memory);
        let offsets = [0, 16, 40, 24, 32, 64, 72, 56, 48, 136];
        assert_eq!(general(&record), offsets.map(|offset| Some(registers? + offset)));
        assert_eq!(record.xmm(15).map(|value| (value >> 64) as u64), xmm.map(|at| at + 248));
        assert_eq!(record.xmm(16), None);
        assert_eq!(record.branches().last().map(|branch| branch.to), branches.map(|at| at + 56));
    }
}

#[test]
fn format_6_steps_over_unknown_groups() {
    let buffer = [adaptive(0b1_0001, 96), adaptive(0, 32)].concat();
    let records: Vec<_> = Drain::new(format(6), &buffer, 1).map(|(record, _)| record).collect();
    assert_eq!(records.iter().map(|r| r.unknown_groups().len()).collect::<Vec<_>>(), [32, 0]);
    assert_eq!(records[0].memory().unwrap().address, Some(1032));
    assert_eq!(Record::parse(format(5), &buffer), Err(Error::BadSize));
    assert_eq!(Format::new(7), None);
}

#[test]
fn a_split_latency_and_a_load_source_are_decoded() {
    let bytes = bytes(&[64 << 48 | 1, 1, 1, 1, 0x5000, 0x27, 70 << 32 | 75, 0]);
    let memory = Record::parse(format(4), &bytes).unwrap().memory().unwrap();
    assert_eq!((memory.latency, memory.instruction_latency), (Some(70), Some(75)));
    // A locked load that found its line modified in another core, as Linux writes it.
    assert_eq!(memory.load_data_source(), 0x6_6a80_0842);
}

#[test]
fn the_interrupt_fills_in_what_a_record_lacks() {
    let mut interrupt = Registers::new(Abi::Bits32);
    for register in [Register::Ax, Register::Ip, Register::Ss, Register::R8] {
        interrupt.set(register, 0xdead_0000_0005);
    }
    let (basic, full) = (adaptive(0, 32), adaptive(2, 176));
    let registers = Record::parse(format(4), &basic).unwrap().overlay(&interrupt);
    let (mask, values) = registers.to_sample();
    assert_eq!((mask, values.collect()), (0x901, vec![5, 0x40_1000, 5]));
    assert_eq!(registers.origin(Register::Ax), Some(Origin::Interrupt));
    assert_eq!(registers.origin(Register::Ip), Some(Origin::Record));

    let registers = Record::parse(format(4), &full).unwrap().overlay(&interrupt);
    assert_eq!((registers.to_sample().0, registers.get(Register::Ax)), (0xbff, Some(1048)));
    assert_eq!(registers.origin(Register::Ss), Some(Origin::Interrupt));
}

#[test]
fn the_index_decides_how_much_is_read() {
    let buffer = fixed(2, 1).repeat(12);
    let report = |filled: i64| {
        let area = bytes(&[0, 0, 0, 0, BASE, BASE.wrapping_add_signed(filled), BASE + 11 * 192]);
        drained(DebugStore::parse(&area).unwrap().drain(format(2), &buffer, 1)).1.to_string()
    };
    assert_eq!(report(0), "records: 0");
    assert_eq!(report(10 * 192), "records: 10");
    assert_eq!(report(200), "records: 1; bytes of an incomplete last record: 8");
    assert_eq!(report(11 * 192), "records: 11; the buffer was full");
    assert_eq!(report(-8), "records: 0; the index was outside the buffer");
    assert!(report(1 << 40).starts_with("records: 11; the index was outside the buffer"));
}

#[test]
fn old_formats_cannot_always_name_the_counter() {
    let buffer = |number| [0b011, 0b110, 0, 1 << 62].map(|status| fixed(number, status)).concat();
    let (owners, report) = drained(Drain::new(format(2), &buffer(2), 0b011));
    assert_eq!(owners, [Owner::Collision(3), Owner::Counters(2), Owner::Unknown, Owner::Unknown]);
    assert_eq!((report.collisions, report.unowned, report.is_clean()), (1, 2, false));
    assert_eq!(drained(Drain::new(format(2), &buffer(2), 2)).0[..3], [Owner::Counters(2); 3]);
    assert_eq!(drained(Drain::new(format(3), &buffer(3), 3)).0[0], Owner::Counters(3));
    assert_eq!(drained(Drain::new(format(0), &fixed(0, 0), u64::MAX)).0, [Owner::Counters(1)]);
}

#[test]
fn good_records_around_damage_are_kept() {
    for (number, good) in [(3, fixed(3, 1)), (5, adaptive(3, 208))] {
        let buffer = [good.clone(), vec![0; 2 * good.len()], good].concat();
        let (_, report) = drained(Drain::new(format(number), &buffer, 1));
        assert_eq!(report.to_string(), "records: 2; all-zero records skipped: 2");
    }
    let (good, mut bad) = (adaptive(3, 208), adaptive(3, 208));
    bad[6] = 200;
    // A register that looks like the header of a basic record.
    bad[80..88].copy_from_slice(&(32_u64 << 48).to_le_bytes());
    let buffer = [&good, &bad, &good, &good[..100]].concat();
    let (_, report) = drained(Drain::new(format(4), &buffer, 1));
    assert_eq!((report.records, report.unreadable_bytes, report.partial_bytes), (2, 208, 100));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(6), ..ProptestConfig::default() })]

    #[test]
    fn every_byte_is_in_a_record_or_in_the_report(
        number in 4..=6_u8,
        groups in prop::collection::vec(0..4_u64, 1..20),
        damage in prop::collection::vec((any::<usize>(), 1..=255_u8), 0..8),
        cut in 0..32_usize,
    ) {
        let record = |&groups: &u64| adaptive(groups, [32, 64, 176, 208][groups as usize]);
        let mut buffer: Vec<u8> = groups.iter().flat_map(record).collect();
        buffer.truncate(buffer.len() - cut);
        for &(at, value) in &damage {
            let at = at % buffer.len();
            buffer[at] = value;
        }
        let mut drain = Drain::new(format(number), &buffer, 1);
        let read: usize = drain.by_ref().map(|(record, _)| record.bytes().len()).sum();
        let report = drain.report();
        prop_assert_eq!(read + report.unreadable_bytes + report.partial_bytes, buffer.len());
        prop_assert!(report.records + 2 * damage.len() + 1 >= groups.len());
    }
}
