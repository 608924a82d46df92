//! The records are laid out here by hand, from the offsets in Intel's manual.

use skidless_testkit::{Scratch, need, run, tool};

use crate::rig::*;

const IP: u64 = 0x40_1000;

fn record(size: usize, words: &[(usize, u64)]) -> Vec<u8> {
    let mut bytes = vec![0; size];
    for &(offset, word) in words.iter().filter(|(offset, _)| *offset < size) {
        bytes[offset..][..8].copy_from_slice(&word.to_le_bytes());
    }
    bytes
}

/// A load of a modified line, with `di` holding 77, in as much of format 3 as fits `size`.
fn fixed(size: usize, status: u64, ip: u64, address: u64) -> Vec<u8> {
    let memory = [(144, status), (152, address), (160, 7), (168, 90), (176, ip), (192, 5000)];
    record(size, &[&[(8, ip + 4), (56, 77)][..], &memory].concat())
}

/// The same with the memory and register groups, and one branch.
fn adaptive(status: u64) -> Vec<u8> {
    let basic = [(0, 232 << 48 | 0b1011), (8, IP), (16, status), (24, 5000)];
    let rest = [(32, 0x8000), (40, 7), (48, 90), (72, IP + 4), (136, 77), (208, 0x10), (216, 0x20)];
    record(232, &[&basic[..], &rest].concat())
}

fn imported(dump: Vec<u8>, flags: &str, warnings: &[&str]) -> Scratch {
    let scratch = Scratch::default();
    scratch.write("dump", dump);
    skidless(&scratch, &format!("import dump -o perf.data {flags}")).says(0, warnings);
    scratch
}

#[test]
fn perf_reads_every_format() {
    let sizes = [144, 176, 192, 200].map(|size| fixed(size, 1, IP, 0x8000));
    for (format, record) in sizes.into_iter().chain([1; 3].map(adaptive)).enumerate() {
        let scratch = imported(record.repeat(10), &format!("--pebs {format}"), &["10 samples"]);
        let text = need!(scratch.perf("script -F ip,iregs"));
        let ip = format!("{:x} ", if format < 2 { IP + 4 } else { IP });
        let is_right = |line: &&str| line.trim_start().starts_with(&ip) && line.contains("DI:0x4d");
        assert_eq!(text.lines().filter(is_right).count(), 10, "format {format}: {text}");
        if format > 0 {
            let text = need!(scratch.perf("script -F weight,data_src"));
            let is_right = |it: &&str| it.contains("L3 hit|SNP HitM") && it.contains(" 90");
            assert_eq!(text.lines().filter(is_right).count(), 10, "format {format}: {text}");
            assert_eq!(
                samples(&scratch, "mem report", "addr,snoop"),
                counts([("0x8000 HitM", 10)])
            );
        }
        if format > 3 {
            assert!(need!(scratch.perf("script -F brstack")).contains("0x10/0x20/P"));
        }
    }
}

#[test]
fn damage_is_reported_and_the_good_records_are_kept() {
    let good = |status| fixed(192, status, IP, 0x8000);
    let dump = [good(1), vec![0; 192], good(0b11), good(0b10), vec![1; 50]].concat();
    let damage =
        ["status collisions: 1", "all-zero records skipped: 1", "incomplete last record: 50"];
    let scratch = imported(dump, "--pebs 2", &damage);
    let events = counts([("pebs-counter0", 1), ("pebs-counter1", 1), ("pebs-unattributed", 1)]);
    assert_eq!(samples(&scratch, "report", "event"), events);
    skidless(&scratch, "report").says(0, &damage);
}

#[test]
fn a_record_of_two_counters_is_a_sample_of_each() {
    let scratch =
        imported(adaptive(1 << 32 | 4), "--pebs 5 --tsc-khz 2000000 --accesses stores", &[]);
    let events = counts([("pebs-counter2 2500 STORE null", 1), ("pebs-fixed0 2500 STORE null", 1)]);
    assert_eq!(samples(&scratch, "report", "event,time,op,mem"), events);
}

#[test]
fn the_debug_store_says_how_much_is_filled() {
    let scratch = Scratch::default();
    scratch.write("dump", fixed(200, 1, IP, 8).repeat(5));
    scratch.write("area", record(64, &[(32, 0x1000), (40, 0x1000 + 400), (48, 0x1000 + 1000)]));
    skidless(&scratch, "import --pebs 3 dump --debug-store area -o out")
        .says(0, &["wrote 2 samples"]);
}

#[test]
fn names_resolve_once_a_binary_is_placed() {
    let scratch = Scratch::default();
    let program = need!(sharing(&scratch, "-pie -fPIE"));
    let symbols = run(scratch.command(need!(tool("nm"))).arg(&program)).ok().stdout;
    let at = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(name)).unwrap();
        0x7000_0000 + u64::from_str_radix(line.split(' ').next().unwrap(), 16).unwrap()
    };
    scratch.write("dump", fixed(200, 1, at(" main"), at(" table") + 3 * 65536));
    scratch.write(
        "maps",
        format!("70000000-70010000 r-xp 00000000 00:00 0   {}\n", program.display()),
    );
    let import =
        |flags: &str| skidless(&scratch, &format!("import --pebs 3 dump -o perf.data {flags}"));
    import("--map sharing").says(1, &["FILE@"]);
    for flags in ["--map sharing@0x70000000", "--maps maps"] {
        import(flags).ok();
        assert_eq!(
            samples(&scratch, "mem report", "sym,symbol_daddr"),
            counts([("main table[3].key", 1)])
        );
        assert!(need!(scratch.perf("script -F ip,sym")).contains("main"));
    }
}

#[test]
fn mistakes_leave_no_output() {
    let scratch = Scratch::default();
    scratch.write("dump", [0xff; 100]);
    skidless(&scratch, "import --pebs 7 dump -o out").says(2, &["0 to 6"]);
    skidless(&scratch, "import --pebs 4 dump -o out").says(1, &["no PEBS record"]);
    skidless(&scratch, "import --pebs 4 dump -o dump").says(1, &["overwrite"]);
    skidless(&scratch, "import --pebs 4 dump -o out --maps dump").says(1, &["line 1"]);
    assert_eq!(scratch.folder().read_dir().unwrap().count(), 1);
}
