//! Recordings made record by record, so that every count is known.

use skidless_perfdata::*;
use skidless_testkit::Scratch;

use crate::rig::*;

const UNKNOWN: u64 = 0x1e_0508_0021;
const L1_LOAD: u64 = 0x2_6810_0142;
const HITM_LOAD: u64 = 0x6_6880_0842;
const L1_STORE: u64 = 0x2_0508_0144;

fn access(pid: i32, address: u64, data_source: u64, weight: u64) -> SampleFields {
    let (misc, ip, period) = (Misc::USER, 0x1000, 10);
    SampleFields { misc, ip, pid, tid: pid, period, address, data_source, weight, ..<_>::default() }
}

fn made(
    maps: &[Mmap],
    samples: impl IntoIterator<Item = SampleFields>,
    features: Features,
) -> Scratch {
    use SampleType as S;
    let sample_type = S::IP | S::TID | S::PERIOD | S::ADDR | S::DATA_SRC | S::WEIGHT_STRUCT;
    let attr = Attr { kind: EventType::HARDWARE, precise_ip: 2, sample_type, ..Attr::default() };
    let (scratch, mut records) = (Scratch::default(), Vec::new());
    for &map in maps {
        SideBand::Mmap(map).encode(Misc::USER, &Trailer::default(), &attr, &mut records);
    }
    samples.into_iter().for_each(|sample| sample.encode(&attr, &mut records));
    let events = [Event { attr, ids: vec![], name: Some("accesses".into()) }];
    let file = std::fs::File::create(scratch.path("perf.data")).unwrap();
    let mut writer = Writer::file(file, &events).unwrap();
    writer.write(&records).unwrap();
    writer.finish(&events, &features).unwrap();
    scratch
}

fn of_samples(samples: impl IntoIterator<Item = SampleFields>) -> Scratch {
    made(&[], samples, Features::default())
}

#[test]
fn what_was_not_supplied_is_absent() {
    let scratch = of_samples([access(1, 0, UNKNOWN, 0), access(1, 0x1234, L1_LOAD, 7 | 9 << 32)]);
    let keys = "addr,dcacheline,page,weight,ins_lat,retire_lat,op,mem,snoop,tlb,locked,blocked";
    let known = "0x1234 0x1200 0x1000 7 9 null LOAD L1 hit None L1 or L2 hit No null";
    assert_eq!(
        samples(&scratch, "report", keys),
        counts([(known, 1), (&["null"; 12].join(" "), 1)])
    );
    let nothing = of_samples([access(1, 0, UNKNOWN, 0)]);
    skidless(&nothing, "mem report").says(1, &["mem record"]);
    skidless(&nothing, "c2c report").says(1, &["c2c record"]);
}

#[test]
fn amds_second_weight_is_no_instruction_latency() {
    let features = Features { cpu_id: Some("AuthenticAMD,25,17,1".into()), ..<_>::default() };
    let scratch = made(&[], [access(1, 8, L1_LOAD, 7 | 9 << 32)], features);
    assert_eq!(samples(&scratch, "report", "local_weight,local_ins_lat"), counts([("7 null", 1)]));
}

#[test]
fn a_store_that_another_level_served_missed_l1() {
    let (store, hit, miss, unknown) = (1 << 2, 1 << 6, 1 << 7, 1 << 5);
    let (l1, l2, ram) = (1 << 8, 1 << 10, 1 << 12);
    let levels = [l1 | hit, l1 | miss, l2 | hit, ram | hit, l2 | miss, unknown];
    let scratch = of_samples(levels.map(|level| access(1, 8, store | level, 0)));
    let totals = &scratch.rows("c2c report --stats")[0];
    assert_eq!(cells(totals, "stores,store_l1_hit,store_l1_miss"), "6 1 4");
}

#[test]
fn percentiles_are_exact() {
    let loads = (1..=200).rev().map(|cycles| access(1, 8, L1_LOAD, cycles));
    let scratch = of_samples(loads.chain([access(1, 8, L1_STORE, 0)]));
    assert_eq!(
        skidless(&scratch, "mem report --sort op --format csv").ok().stdout,
        "event,samples,period,percent,op,weight_total,weight_mean,weight_p50,weight_p90,weight_p99,weight_max\n\
         accesses,200,2000,100.00,LOAD,20100,100.50,100,180,198,200\n\
         accesses,1,10,0.00,STORE,,,,,,\n"
    );
    assert_eq!(samples(&scratch, "mem -t store report", "op"), counts([("STORE", 1)]));
}

#[test]
fn rows_that_outgrow_memory_are_all_there_for_any_number_of_jobs() {
    const ROWS: u64 = 100_000;
    let address = |row: u64| 64 * (1 + row * 7919 % ROWS);
    let scratch = of_samples((0..ROWS + 1000).map(|n| access(1, address(n), HITM_LOAD, 1 + n % 5)));
    let report = |jobs| {
        skidless(&scratch, &format!("mem report -s addr --format csv --jobs {jobs}")).ok().stdout
    };
    let text = report(1);
    assert!(text == report(3));
    let number = |line: &str, column| line.split(',').nth(column).unwrap().parse::<u64>().unwrap();
    let rows = Vec::from_iter(text.lines().skip(1).map(|line| (number(line, 5), number(line, 1))));
    assert_eq!(rows.len() as u64, ROWS);
    assert_eq!(rows.iter().filter(|row| row.1 == 2).count(), 1000);
    assert!(rows.is_sorted_by(|a, b| a >= b));
    assert!(skidless(&scratch, "c2c report").ok().stdout.contains("100000 lines under 0.1%"));
}

#[test]
fn processes_contend_only_for_shared_memory() {
    let map = |(pid, start, flags)| Mmap {
        pid,
        tid: pid,
        start,
        len: 0x1000,
        file_offset: 0,
        identity: FileIdentity::Inode { major: 0, minor: 0, inode: 0, generation: 0 },
        protection: 3,
        flags,
        path: if flags == 1 { b"/nonexistent/queue" } else { b"/nonexistent/private" },
    };
    let maps = [(1, 0x10000, 1), (2, 0x20000, 1), (1, 0x30000, 2), (2, 0x30000, 2)].map(map);
    let places = [(1, 0x10040), (2, 0x20048), (1, 0x30000), (2, 0x30000)];
    let both = |(pid, address)| [HITM_LOAD, L1_STORE].map(|source| access(pid, address, source, 0));
    let scratch = made(&maps, places.into_iter().flat_map(both), Features::default());
    let lines = scratch.rows("c2c report");
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| cells(line, "dcacheline,threads,line_sharing"))),
        ["0x10040 2 false", "0x30000 1 null", "0x30000 1 null"]
    );
    assert!(scratch.rows("c2c report -d rmt").is_empty());
}

#[test]
fn adjacent_lines_can_be_taken_as_one() {
    let scratch = of_samples([0x1000, 0x1040].map(|address| access(1, address, HITM_LOAD, 0)));
    assert_eq!(scratch.rows("c2c report").len(), 2);
    assert_eq!(cells(&scratch.rows("c2c report --double-cl")[0]["uses"][1], "offset"), "0x40");
}

#[test]
fn flags_of_perfs_that_are_lacking_are_refused_by_name() {
    let scratch = Scratch::default();
    skidless(&scratch, "mem report -D").says(2, &["--dump-raw-samples"]);
    skidless(&scratch, "c2c report -NN").says(2, &["--node-info"]);
    skidless(&scratch, "mem report -s snop").says(2, &["snoop"]);
}
