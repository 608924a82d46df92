//! The catalogue's identities on random registers, and each erratum on registers made for it.

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use skidless_hardware::ibs::{Caps, Cpu, Error, Event, EventSet, Field, Measure, Sample, Unit};

/// Family, model and caps.
type Machine = (u32, u32, u32);

const BARCELONA: Machine = (0x10, 0x02, 0x1f);
const BOBCAT: Machine = (0x14, 0x01, 0xff);
const BULLDOZER: Machine = (0x15, 0x01, 0xff);
const CARRIZO: Machine = (0x15, 0x60, 0x7ff);
const JAGUAR: Machine = (0x16, 0x00, 0xff);
const ZEN2: Machine = (0x17, 0x31, 0x3ff);
const MILAN: Machine = (0x19, 0x01, 0x3ff);
const ZEN4: Machine = (0x19, 0x11, 0xbff);
const ZEN5: Machine = (0x1a, 0x02, 0x8_1bff);
const ZEN6: Machine = (0x1a, 0x50, 0x9_fbff);
const MACHINES: [Machine; 10] =
    [BARCELONA, BOBCAT, BULLDOZER, CARRIZO, JAGUAR, ZEN2, MILAN, ZEN4, ZEN5, ZEN6];

const OP_VALID: u64 = 0b11 << 17;
const FETCH_VALID: u64 = 0b11 << 48;
const MISSED_LOAD: u64 = 1 | 1 << 7 | 1 << 20 | 300 << 32;
const ADDRESSES_VALID: u64 = 0b11 << 17;

fn decode(unit: Unit, (family, model, caps): Machine, registers: &[u64]) -> Result<Sample, Error> {
    Sample::from_registers(unit, Cpu::new(family, model), Caps(caps), registers)
}

fn access(machine: Machine, data2: u64, data3: u64) -> Sample {
    decode(Unit::Op, machine, &[OP_VALID, 0x1000, 0, data2, data3, 0x2000, 0x3000]).unwrap()
}

fn fetch(machine: Machine, control: u64) -> Sample {
    decode(Unit::Fetch, machine, &[FETCH_VALID | control, 0x1000, 0x2000, 9]).unwrap()
}

fn count(sample: &Sample, names: &str) -> usize {
    let event = |name| Event::all().iter().find(|e| (e.unit(), e.name()) == (sample.unit(), name));
    names.split(' ').filter(|name| sample.events().contains(event(name).unwrap())).count()
}

/// The same samples on every run.
fn random_samples(unit: Unit, machine: Machine) -> Vec<Sample> {
    let mut runner = TestRunner::new(Config { rng_seed: RngSeed::Fixed(7), ..Config::default() });
    let valid = if unit == Unit::Op { OP_VALID } else { FETCH_VALID };
    let mut sample = || {
        let mut registers: [u64; 9] = std::array::from_fn(|_| runner.rng().next_u64());
        registers[0] |= valid;
        decode(unit, machine, &registers).unwrap()
    };
    (0..2000).map(|_| sample()).collect()
}

#[test]
fn fetch_events_add_up() {
    for sample in MACHINES.iter().flat_map(|&machine| random_samples(Unit::Fetch, machine)) {
        let count = |names| count(&sample, names);
        assert_eq!(count("KILLED ATTEMPTED"), count("ALL"));
        assert_eq!(count("COMPLETED ABORTED"), count("ATTEMPTED"));
        assert!(count("ITLB_HITS L1_ITLB_MISSES_L2_ITLB_HITS L1_ITLB_MISSES_L2_ITLB_MISSES") <= 1);
        assert!(count("ICACHE_HITS ICACHE_MISSES") <= count("ATTEMPTED"));
        assert!(count("4K_PAGE 2M_PAGE 1G_PAGE") <= count("ATTEMPTED"));
    }
}

#[test]
fn op_events_add_up() {
    for sample in MACHINES.iter().flat_map(|&machine| random_samples(Unit::Op, machine)) {
        let count = |names| count(&sample, names);
        assert_eq!(count("DATA_HITS DATA_CACHE_MISS DCUC_MEM_ACC"), count("ALL_LOAD_STORE"));
        assert_eq!(count("LOAD STORE").min(1), count("ALL_LOAD_STORE"));
        assert_eq!(
            count("MISPREDICTED_BRANCH TAKEN_BRANCH") / 2,
            count("MISPREDICTED_BRANCH_TAKEN")
        );
        assert!(count("TAKEN_BRANCH").max(count("RETURNS")) <= count("BRANCH_RETIRED"));
        let translations = count("L1_DTLB_HITS L1_DTLB_MISS_L2_DTLB_HIT L1_L2_DTLB_MISS");
        assert!(translations <= count("ALL_LOAD_STORE"));
        assert!(count("L1_DTLB_4K L1_DTLB_2M L1_DTLB_1G") <= count("L1_DTLB_HITS"));
        assert!(count("L2_DTLB_4K L2_DTLB_2M L2_DTLB_1G") <= count("L1_DTLB_MISS_L2_DTLB_HIT"));
        let local = count("NB_LOCAL_L3 NB_LOCAL_CACHE NB_LOCAL_DRAM NB_LOCAL_OTHER");
        assert!(local <= count("NB_LOCAL_ONLY"));
        assert!(count("NB_REMOTE_CACHE NB_REMOTE_DRAM NB_REMOTE_OTHER") <= count("NB_REMOTE_ONLY"));
        assert!(count("NB_LOCAL_ONLY NB_REMOTE_ONLY LD_L2_HIT") <= count("LOAD"));
        assert!(count("NB_LOCAL_CACHE_LAT NB_REMOTE_CACHE_LAT") <= count("DC_LOAD_LAT"));
    }
}

#[test]
fn what_is_available_occurs_and_nothing_else_does() {
    for machine in MACHINES {
        let (cpu, caps) = (Cpu::new(machine.0, machine.1), Caps(machine.2));
        let samples = [Unit::Op, Unit::Fetch].map(|unit| random_samples(unit, machine)).concat();
        let seen: EventSet = samples.iter().flat_map(|sample| sample.events().iter()).collect();
        for event in Event::all() {
            assert_eq!(seen.contains(event), event.is_available(cpu, caps), "{event} {machine:x?}");
        }
        for field in Field::all() {
            let seen = samples.iter().any(|sample| field.read(sample).is_some());
            assert_eq!(seen, field.is_available(cpu, caps), "{} {machine:x?}", field.name());
        }
    }
}

#[test]
fn the_whole_catalogue_at_once_is_each_event_in_turn() {
    for sample in [Unit::Op, Unit::Fetch].map(|unit| random_samples(unit, ZEN5)).concat() {
        let one_by_one = Event::all().iter().filter(|event| event.evaluate(&sample).is_some());
        assert_eq!(sample.events(), one_by_one.collect());
    }
}

#[test]
fn every_name_finds_its_own_entry() {
    for event in Event::all() {
        assert_eq!(Event::find(&event.to_string()), Some(event));
        if let Some(number) = event.number() {
            assert_eq!(Event::find(&format!("{number:X}")), Some(event));
        }
    }
    for field in Field::all() {
        assert!(std::ptr::eq(Field::find(field.name()).unwrap(), field));
    }
    assert_eq!(["F00D", "ibs_op:", "ibs_o\u{e9}", "0"].map(Event::find), [None; 4]);
}

#[test]
fn sums_take_their_field() {
    let latency = Event::find("IBS_OP_DC_LOAD_LAT").unwrap();
    assert_eq!(latency.measure(), Measure::Sum);
    assert_eq!(latency.evaluate(&access(ZEN4, 3, MISSED_LOAD)), Some(300));
    assert_eq!(latency.evaluate(&access(ZEN4, 3, MISSED_LOAD ^ 0b11)), None);
}

#[test]
fn milan_errata_are_honoured() {
    assert_eq!(fetch(MILAN, 1 << 51).ic_miss(), None);
    let size_code_1 = 1 << 52 | 1 << 53;
    assert_eq!(fetch(MILAN, size_code_1).fetch_page_size(), Some(16 << 10));
    assert_eq!(fetch(ZEN4, size_code_1).fetch_page_size(), Some(2 << 20));
    assert_eq!(decode(Unit::Fetch, MILAN, &[FETCH_VALID, 0, 0]), Err(Error::Spurious));
    for spoiler in [1 << 16, 1 << 21] {
        let sample = access(MILAN, 3, MISSED_LOAD | spoiler);
        assert_eq!(
            (sample.data_src(), sample.l2_miss(), sample.open_mem_reqs()),
            (None, None, None)
        );
        assert_eq!(access(ZEN2, 3, MISSED_LOAD | spoiler).data_src(), Some(3));
    }
    assert_eq!(access(MILAN, 2, MISSED_LOAD).cache_hit_owned(), None);
}

#[test]
fn newer_cpus_need_a_translated_address() {
    let huge_page_in_l2 = 1 | 1 << 2 | 2 << 4;
    assert_eq!(count(&access(ZEN5, 0, huge_page_in_l2 | ADDRESSES_VALID), "L2_DTLB_1G"), 1);
    assert_eq!(access(ZEN5, 0, huge_page_in_l2 | 1 << 17).dc_l1_tlb_miss(), None);
    assert_eq!(access(ZEN4, 0, huge_page_in_l2 | 1 << 17).dc_l1_tlb_miss(), Some(true));
    assert_eq!([ZEN5, ZEN6].map(|machine| fetch(machine, 5 << 32).fetch_lat()), [Some(5), None]);
}

#[test]
fn data_sources_follow_the_generation() {
    // The level number, the remote flag, the hops, and whether the snoop hit a modified line.
    let served = |machine, data2, data3| {
        let word = access(machine, data2, data3).memory().unwrap().data_source;
        (word >> 33 & 15, word >> 37 & 1, word >> 43 & 7, word >> 23 & 1)
    };
    assert_eq!(served(ZEN4, 3, 1), (1, 0, 0, 0));
    assert_eq!(served(ZEN4, 3, 1 | 1 << 7), (2, 0, 0, 0));
    assert_eq!(served(ZEN4, 1, MISSED_LOAD), (3, 0, 0, 1));
    assert_eq!(served(ZEN4, 2 | 1 << 5, MISSED_LOAD), (11, 1, 1, 0));
    assert_eq!(served(ZEN4, 5, MISSED_LOAD), (11, 1, 2, 1));
    assert_eq!(served(ZEN4, 3 | 1 << 4, MISSED_LOAD), (13, 1, 2, 0));
    assert_eq!(served(ZEN4, 1 << 6, MISSED_LOAD), (9, 0, 0, 0));
    assert_eq!(served(ZEN4, 3, MISSED_LOAD | 1 << 14), (8, 0, 0, 0));
    assert_eq!(served(ZEN4, 7, 1 | 1 << 14), (10, 0, 0, 0));
    // Linux gives no level for a store that missed L2.
    assert_eq!(served(ZEN4, 3, MISSED_LOAD ^ 0b11), (2, 0, 0, 0));
    let store = access(ZEN4, 3, MISSED_LOAD ^ 0b11).memory().unwrap().data_source;
    assert_eq!(store >> 6 & 0b11, 0b10, "a miss and not a hit");
    assert_eq!(served(ZEN2, 2, MISSED_LOAD), (11, 0, 1, 1));
    assert_eq!(served(ZEN2, 4, MISSED_LOAD), (11, 1, 2, 0));
    assert_eq!(served(MILAN, 3, MISSED_LOAD | 1 << 16), (12, 0, 0, 0));
    // Linux calls this an L2 hit, for want of an L2 miss bit.
    assert_eq!(served(BARCELONA, 3, 1 | 1 << 7), (13, 0, 0, 0));
}

#[test]
fn a_branch_has_both_ends_if_they_are_valid() {
    let branch = |data: u64, target| {
        decode(Unit::Op, ZEN4, &[OP_VALID, 0x10, data << 32, 0, 0, 0, 0, target]).unwrap().branch()
    };
    let taken = branch(0b10_1000, 0x20).unwrap();
    assert_eq!((taken.from, taken.to, taken.taken), (Some(0x10), Some(0x20), true));
    let vague = branch(0b111_0000, 0).unwrap();
    assert_eq!((vague.from, vague.to, vague.mispredicted), (None, None, true));
    assert_eq!(branch(0b1_1100, 0x20), None);
}

#[test]
fn classic_rules_index_the_registers() {
    let sample = access(ZEN4, 3, MISSED_LOAD);
    assert!(sample.masked_match(32, 0x83, 0x81) && !sample.masked_match(32, 0x83, 0x82));
    assert!(sample.any_set(33, 1 << 12) && !sample.any_set(33, 1 << 11));
    assert!(!sample.masked_match(56, 0, 0) && !sample.any_set(usize::MAX, u16::MAX));
}

#[test]
fn what_is_not_a_sample_is_refused() {
    assert_eq!(decode(Unit::Op, ZEN4, &[OP_VALID; 6]), Err(Error::TooShort));
    assert_eq!(decode(Unit::Op, ZEN4, &[1 << 17; 8]), Err(Error::NotValid));
    assert_eq!(Sample::parse(Unit::Fetch, Cpu::new(0, 0), &[1, 2]), Err(Error::TooShort));
}
