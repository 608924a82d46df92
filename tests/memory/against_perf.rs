use std::collections::BTreeMap;

use skidless_testkit::{Scratch, need};

use crate::rig::*;

const CONTENDED: &str = "made/pebs-contended.data";
const REAL: &str = "google+perf_data_converter/perf.data.weight_struct";

#[test]
fn samples_and_shares_agree_for_every_part_of_the_source() {
    for name in [CONTENDED, REAL] {
        let scratch = need!(Scratch::with_recording(name));
        for keys in ["mem,snoop", "tlb,locked", "local_weight"] {
            let text = need!(scratch.perf(&format!("mem report --stdio --sort {keys}")));
            let lines = text.lines().filter(|line| line.contains('%') && !line.starts_with('#'));
            let words = |line: &str| Vec::from_iter(line.split_whitespace()).join(" ");
            let mut theirs = Vec::from_iter(lines.map(words));
            let absent = if keys == "local_weight" { "0" } else { "N/A" };
            let ours = scratch.rows(&format!("mem report --sort {keys}")).into_iter().map(|row| {
                let values = cells(&row, &format!("samples,{keys}")).replace("null", absent);
                format!("{:.2}% {values}", row["percent"].as_f64().unwrap())
            });
            let mut ours = Vec::from_iter(ours);
            ours.sort();
            theirs.sort();
            assert_eq!(ours, theirs, "{keys}");
        }
    }
}

#[test]
fn totals_agree() {
    for name in [CONTENDED, REAL] {
        let scratch = need!(Scratch::with_recording(name));
        let text = need!(scratch.perf("c2c report --stats"));
        let entries = text.lines().filter_map(|line| line.split_once(':'));
        let theirs = BTreeMap::from_iter(entries.map(|(name, value)| (name.trim(), value.trim())));
        let ours = &scratch.rows("c2c report --stats")[0];
        for (column, name) in [
            ("samples", "Total records"),
            ("locked", "Locked Load/Store Operations"),
            ("loads", "Load Operations"),
            ("fill_buffer_hit", "Load Fill Buffer Hit"),
            ("l1_hit", "Load L1D hit"),
            ("l2_hit", "Load L2D hit"),
            ("local_hitm", "Load Local HITM"),
            ("remote_hitm", "Load Remote HITM"),
            ("local_dram", "Load Local DRAM"),
            ("stores", "Store Operations"),
            ("store_l1_hit", "Store L1D Hit"),
            ("store_l1_miss", "Store L1D Miss"),
            ("shared_lines", "Total Shared Cache Lines"),
        ] {
            assert_eq!(cells(ours, column), theirs[name], "{name}");
        }
    }
}

/// The figures are those of perf's report, which lies beside the recording.
#[test]
fn the_contended_lines_are_perfs_and_fit_120_columns() {
    let scratch = need!(Scratch::with_recording(CONTENDED));
    let lines = scratch.rows("c2c report -c iaddr");
    let columns = "dcacheline,line_percent,local_hitm,samples,loads,stores,llc_hit,line_sharing";
    assert_eq!(
        Vec::from_iter(lines.iter().map(|line| cells(line, columns))),
        [
            "0x643765f2a280 98.66 295 3704 2065 1639 116 both",
            "0x643765f2a380 1.34 4 271 207 64 11 true"
        ]
    );
    let first = &lines[0]["uses"][0];
    assert_eq!(
        cells(first, "offset,ip,samples,local_hitm,sharing"),
        "0x0 0x643765f2435c 54 39 false"
    );
    assert_eq!(first["hitm_weight_mean"].as_f64().unwrap().round(), 133.0);
    let text = skidless(&scratch, "c2c report --stdio").ok().stdout;
    assert!(text.contains("299 HITM loads"), "{text}");
    assert!(text.lines().all(|line| line.chars().count() <= 120), "{text}");
}

#[test]
fn raw_ibs_registers_fill_the_same_fields() {
    let scratch = need!(Scratch::with_recording("made/ibs-two-phases.data"));
    let of_ibs = |keys| Vec::from_iter(samples(&scratch, "report", keys).into_values());
    assert_eq!(of_ibs("weight"), of_ibs("ibs.dc_miss_lat"));
    assert!(of_ibs("weight").len() > 1);
    assert_eq!(samples(&scratch, "report", "ins_lat"), counts([("null", 20_000)]));
    skidless(&scratch, "mem report").says(0, &["without a memory access"]);
}
