//! Every form of a recording gives the same samples.

use skidless_perfdata::{Attr, Misc, RecordType, SampleType, encode_record};
use skidless_testkit::{need, perf_6_12, tool};

use crate::made::{Made, fields};
use crate::rig::{Rig, sorted};

#[test]
fn wrappers_are_opened_whole_cut_or_piped() {
    let rig = Rig::default();
    Made::of_two_events(8000).save_as_pipe(&rig, "plain");
    let samples = rig.samples("plain");
    assert_eq!(samples.len(), 8000);
    for packer in ["gzip", "xz", "zstd"] {
        need!(tool(packer));
        rig.shell(&format!("{packer} -1 < plain > packed")).ok();
        assert!(rig.samples("packed") == samples && rig.check("packed")["complete"] == true);
        rig.shell("cat packed | skidless repair -i - -o out").says(0, &["wrote 8000 samples"]);
        let packed = rig.read("packed");
        rig.write("cut", &packed[..packed.len() * 3 / 4]);
        let start = rig.samples("cut");
        assert!(start.len() > 2000 && samples.starts_with(&start), "{packer}: {}", start.len());
        rig.shell(&format!("{packer} -d < cut > unpacked"));
        // Our xz decoder needs a few more bytes beyond a symbol than the tool's does.
        assert!(rig.samples("unpacked").len() <= start.len() + 100, "{packer}");
        assert!(rig.finding_kinds("cut").contains(&"truncated".into()));
    }
}

#[test]
fn standard_input_takes_files_and_pipes_in_either_form() {
    let (rig, made) = (Rig::default(), Made::of_two_events(50));
    made.save(&rig, "file");
    made.save_as_pipe(&rig, "pipe");
    let expected = rig.skidless("script -i file").ok().stdout;
    assert_eq!(expected.matches("faults:").count(), 25);
    for name in ["file", "pipe"] {
        assert_eq!(rig.shell(&format!("cat {name} | skidless script -i -")).ok().stdout, expected);
        assert_eq!(rig.shell(&format!("skidless script -i - < {name}")).ok().stdout, expected);
    }
}

#[test]
fn a_directory_of_threads_is_read_and_becomes_one_file() {
    for compression in ["", "-z"] {
        let rig = Rig::default();
        let perf = need!(rig.record(&format!("-e cpu-clock:u --threads {compression} -o dir")));
        let expected = sorted(rig.samples_by(&perf, "dir"));
        assert!(!expected.is_empty());
        assert_eq!(sorted(rig.samples("dir")), expected);
        rig.skidless("repair -i dir -o file").ok();
        assert_eq!(sorted(rig.samples_by(&perf, "file")), expected);
    }
}

/// A pipe from a later kernel and recorder: a longer attr, a new feature and new records.
fn from_the_future() -> Vec<u8> {
    let mut made = Made::of_program("app", [1]);
    for kind in [40, 99] {
        encode_record(RecordType(kind), Misc::default(), &mut made.records, |out| {
            out.extend([9; 32])
        });
    }
    made.sample(0, fields(2));
    let mut pipe = [*b"PERFILE2", 16u64.to_le_bytes()].concat();
    encode_record(RecordType::ATTR, Misc::default(), &mut pipe, |out| {
        out.extend(Attr { config3: 3, config4: 4, ..made.events[0].attr }.encode(200));
        *out.last_mut().unwrap() = 1;
    });
    encode_record(RecordType::FEATURE, Misc::default(), &mut pipe, |out| {
        out.extend([77, 1].map(u64::to_le_bytes).as_flattened());
    });
    [pipe, made.records].concat()
}

#[test]
fn what_is_newer_is_skipped_counted_and_converted_for_old_perf() {
    let rig = Rig::default();
    rig.write("new", from_the_future());
    let (samples, kinds) = (rig.samples("new"), rig.finding_kinds("new"));
    assert_eq!(samples.len(), 2);
    for kind in ["unknown-records", "unknown-features", "larger-attr"] {
        assert!(kinds.contains(&kind.into()), "{kinds:?}");
    }
    rig.skidless("repair -i new -o old").says(0, &["2 records", "(40, 99)"]);
    for perf in [need!(perf_6_12()), need!(tool("perf"))] {
        assert_eq!(rig.samples_by(perf, "old"), samples);
    }
}

#[test]
fn layouts_that_cannot_be_known_are_errors() {
    let rig = Rig::default();
    Made::new(&[("new", SampleType::from_bits_retain(1 << 40))]).save(&rig, "unknown");
    rig.skidless("script -i unknown").says(1, &["unknown sample_type bits"]);
    let mut made = Made::new(&[("one", SampleType::ADDR), ("other", SampleType::CPU)]);
    made.sample(0, fields(1));
    made.save(&rig, "alike");
    rig.skidless("split -i alike -o parts").says(1, &["`one` and `other`", "told apart"]);
}
