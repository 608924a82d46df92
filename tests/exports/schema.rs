//! Users' stored files must stay readable beside new ones. Lines may be added to `schema.txt`; one
//! that changes or goes needs a new schema version.

use std::collections::BTreeSet;

use serde_json::json;
use skidless_engine::FIELDS;
use skidless_perfdata::{
    Attr, EventType, Features, Misc, SampleFields, SampleType, SideBand, Task,
};
use skidless_testkit::made::Made;
use skidless_testkit::need;

use crate::rig::{Rig, items, recording, text};

/// Exports recordings that have every field between them.
fn every_column() -> Rig {
    use SampleType as S;
    let sample_type = (S::CALLCHAIN | S::BRANCH_STACK | S::REGS_INTR | S::CGROUP | S::ADDR)
        | (S::PHYS_ADDR | S::DATA_PAGE_SIZE | S::CODE_PAGE_SIZE | S::DATA_SRC | S::WEIGHT_STRUCT);
    let attr = recording(sample_type | S::RAW | S::TIME | S::TRANSACTION);
    let attr = Attr { kind: EventType(11), sample_regs_intr: u64::MAX, ..attr };
    let samples = [1, 2].map(|period| SampleFields { period, ..SampleFields::default() });
    let rig = Rig::default();
    for (arch, pmu) in [("x86_64", "ibs_op"), ("x86_64", "ibs_fetch"), ("aarch64", "other")] {
        let features = Features {
            arch: Some(arch.into()),
            cpu_id: Some("AuthenticAMD,25,17,1".into()),
            pmu_types: vec![(attr.kind.0, pmu.into())],
            ..Features::default()
        };
        let source = Rig::made_on(&features, &[pmu], attr, b"all", &samples);
        // A filter stores accumulated periods.
        source
            .strict_shell("$0 filter -o - --where period==2 | $0 export --to parquet -i - -o out")
            .ok();
        rig.0.write(&format!("{pmu}.parquet"), source.read("out"));
    }
    let mut made = Made::new(&["offcpu-time"]);
    let attr = &mut made.events[0].attr;
    (attr.config, attr.config1, attr.config2) = (0x736b, u64::from_le_bytes(*b"skidless"), 6);
    made.side_band(0, Misc::default(), SideBand::Fork(Task::default()));
    made.switch(Misc::default(), 1);
    made.note("cmdline", "1 0 sleep 1");
    made.write(&rig);
    rig.skidless("export --to parquet -o waits.parquet").ok();
    let mut made = Made::new(&["software-operands"]);
    let attr = &mut made.events[0].attr;
    (attr.config, attr.config1, attr.config2) = (0x736c, u64::from_le_bytes(*b"skidless"), 7);
    made.write(&rig);
    rig.skidless("export --to parquet -o operands.parquet").ok();
    let mut made = Made::new(&["door:knock"]);
    made.as_tracepoints(&[""]);
    made.write(&rig);
    rig.skidless("export --to parquet -o tracepoints.parquet").ok();
    rig
}

#[test]
fn is_pinned_and_has_a_column_for_each_field() {
    let rig = every_column();
    let pinned = include_str!("schema.txt");
    let names = Vec::from_iter(pinned.lines().filter_map(|line| line.split(' ').next()));
    let answers = need!(rig.sql(&[
        "DESCRIBE samples",
        "SELECT DISTINCT decode(value) FROM parquet_kv_metadata('*.parquet') WHERE key = 'skidless.schema'",
        &format!("SELECT {} FROM samples LIMIT 0", names.join(", ")),
    ]));
    let line = |row: &serde_json::Value| format!("{} {}", text(&row[0]), text(&row[1]));
    let found = BTreeSet::from_iter(items(&answers[0]).iter().map(line));
    let expected = BTreeSet::from_iter(pinned.lines().map(str::to_owned));
    assert_eq!(Vec::from_iter(found.symmetric_difference(&expected)), [""; 0]);
    assert_eq!(answers[1], json!([["1"]]));

    let words = BTreeSet::from_iter(pinned.split([' ', '(', '"', '\n']));
    let mut columns = FIELDS.iter().map(|field| field.name.replace('.', "_"));
    assert_eq!(columns.find(|name| !words.contains(&**name)), None);
}

#[test]
fn a_file_of_the_first_release_reads_as_one_table_with_a_new_one() {
    let rig = Rig::default();
    let stored = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/stored/9d301f0");
    std::fs::copy(format!("{stored}/export.parquet"), rig.path("old.parquet")).unwrap();
    rig.skidless(&format!("export --to parquet -i '{stored}/archive.tar.zst' -o new.parquet")).ok();
    let old_columns = need!(rig.sql(&["DESCRIBE FROM 'old.parquet'"])).remove(0);
    let names = Vec::from_iter(items(&old_columns).iter().map(|row| row[0].to_string())).join(", ");
    // That release showed nothing where a caller was skipped, and took the next for `caller`.
    let compared = names.replace("\"caller\", ", "");
    let without_gaps = ["stack", "stack_dso", "stack_ip"].map(|list| {
        format!("list_filter({list}, lambda it, place: stack[place] != '[gap]') AS {list}")
    });
    let new = format!("(SELECT * REPLACE ({}) FROM 'new.parquet')", without_gaps.join(", "));
    let answers = need!(rig.sql(&[
        &format!("DESCRIBE SELECT {names} FROM samples"),
        &format!("SELECT {compared} FROM 'old.parquet' EXCEPT ALL SELECT {compared} FROM {new}"),
        "SELECT count(*) FROM samples",
    ]));
    assert_eq!(answers, [old_columns, json!([]), json!([[2 * 39]])]);
}
