use proptest::prelude::*;
use skidless_perfdata::Note;
use skidless_testkit::seeded;

use crate::made::*;

#[test]
fn events_are_chosen_by_name_number_and_pattern() {
    let tags = mixture(300);
    let rig = recording(ZEN4, &tags);
    let totals = rig.totals("--event ibs_op:load,F202 --event IBS_OP_DC_LOAD_LAT,0xf201,ibs_op");
    let waited = tags.iter().filter_map(|tag| Some(tag.period * tag.latency()?)).sum();
    let expected = [
        ("ibs_op//", weight_of(&tags, |_| true)),
        ("ibs_op:DC_LOAD_LAT", (weight_of(&tags, |it| it.latency().is_some()).0, waited)),
        ("ibs_op:LOAD", weight_of(&tags, |it| it.has(LOAD))),
        ("ibs_op:STORE", weight_of(&tags, |it| it.has(STORE))),
    ];
    assert_eq!(totals, expected.map(|(name, weight)| (name.into(), weight)).into());
    let picked = rig.totals("--define a=ibs.ld_op --define b=ibs.st_op --event b");
    assert_eq!(picked, [("b".into(), expected[3].1)].into());
    assert_eq!(rig.json("check --event 'ibs_op:*'")["samples"], 300);

    rig.skidless("report --event ibs_op:LAOD").says(2, &["did you mean `ibs_op:LOAD`"]);
    rig.skidless("report --event cycles").says(2, &["no event \"cycles\"", "ibs_op//"]);
    rig.skidless("report --define ibs_op:LOAD=1").says(2, &["already called"]);
    rig.skidless("report --define a=1 --define a=2").says(2, &["twice"]);
}

#[test]
fn a_recording_shows_the_pseudo_events_that_it_was_made_for() {
    let (key, value) = (Note::PSEUDO_EVENTS.into(), "ibs_op:LOAD,ibs_op:STORE".into());
    let rig = recording_with(ZEN4, &mixture(70), &[Note { event_id: 1, key, value }]);
    let expected = rig.totals("--event F201,F202");
    assert_eq!((rig.totals(""), expected["ibs_op:LOAD"].0), (expected.clone(), 40));
    assert_eq!(rig.total("--event ibs_op").0, 70);
    assert_eq!(rig.json("check")["samples"], 70);
    assert_eq!(rig.json("ibs -s host")[0]["samples"], 70);
    for line in ["repair -o out", "filter -o out", "filter -o out --where 1"] {
        rig.skidless(line).ok();
        assert_eq!(rig.totals("-i out"), expected, "{line}");
    }
}

#[test]
fn every_view_shows_the_same_events() {
    let rig = recording(ZEN4, &mixture(20_000));
    let flags = "--event 'ibs_op:*' --define 'slow=weight > 200' --where 'cpu != 1' --comms odd";
    let flat = rig.report("ip", flags);
    assert_eq!(flat, rig.report("ip", &format!("{flags} --jobs 1")));
    assert_eq!(flat, rig.report("ip", &format!("{flags} -g --no-children")));
    let (rows, lines) = (
        rig.json(&format!("report -s comm {flags}")),
        rig.skidless(&format!("script -F event,period {flags}")),
    );
    let trees = rig.json(&format!("report -s comm -g --no-children {flags}"));
    for (row, tree) in rows.as_array().unwrap().iter().zip(trees.as_array().unwrap()) {
        let label = format!(" {}: ", row["event"].as_str().unwrap());
        let own = lines.stdout.lines().filter(|line| line.ends_with(&label));
        let period: u64 =
            own.map(|it| it.split_whitespace().next().unwrap().parse::<u64>().unwrap()).sum();
        assert_eq!(
            (&row["period"], &row["percent"]),
            (&period.into(), &tree["percent"]),
            "{label}"
        );
    }
    assert!(flat.contains_key("slow,0x1001"));
}

#[test]
fn what_the_cpu_cannot_report_is_unavailable() {
    let rig = recording(MILAN, &mixture(10));
    rig.skidless("report --event F249").says(1, &["ibs_op:NB_CACHE_MODIFIED is unavailable"]);
    let some =
        rig.skidless("report --event F249,F201").says(0, &["unavailable", "NB_CACHE_MODIFIED"]);
    assert!(some.stdout.contains("ibs_op:LOAD") && !some.stdout.contains("NB_CACHE"));
    let intel = recording("GenuineIntel,6,85,4", &mixture(10));
    intel.skidless("report --event F201").says(1, &["unavailable"]);
    intel.skidless("ibs").says(1, &["no IBS samples"]);
}

#[test]
fn invalid_samples_are_counted_and_match_nothing() {
    let rig = recording(ZEN4, &[Tag::op(16, LOAD), Tag { control: 0, ..Tag::op(32, LOAD) }]);
    assert_eq!((rig.total(""), rig.total("--event ibs_op:ALL")), ((2, 48), (1, 16)));
    let findings = rig.json("check")["findings"].clone();
    let invalid =
        findings.as_array().unwrap().iter().find(|it| it["kind"] == "invalid-ibs-samples");
    assert_eq!(invalid.unwrap()["count"], 1);
}

fn any_tag() -> impl Strategy<Value = Tag> {
    (any::<(bool, u64, [u64; 3])>(), 16..1u64 << 20).prop_map(|((is_fetch, bits, data), period)| {
        let control = bits | if is_fetch { 0b11 << 48 } else { VALID };
        Tag { is_fetch, period, cpu: 0, control, data }
    })
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn the_catalogue_adds_up(tags in prop::collection::vec(any_tag(), 500)) {
        let totals = recording(ZEN4, &tags).totals("--event 'ibs_*:*'");
        let of = |unit: &str, names: &str| {
            crate::rig::sum(names.split(' ').filter_map(|it| totals.get(&format!("{unit}:{it}")).copied()))
        };
        prop_assert_eq!(of("ibs_fetch", "ALL"), weight_of(&tags, |it| it.is_fetch));
        prop_assert_eq!(of("ibs_op", "ALL"), weight_of(&tags, |it| !it.is_fetch));
        for (unit, whole, parts) in [
            ("ibs_fetch", "ALL", "KILLED ATTEMPTED"),
            ("ibs_fetch", "ATTEMPTED", "COMPLETED ABORTED"),
            ("ibs_op", "ALL_LOAD_STORE", "DATA_HITS DATA_CACHE_MISS DCUC_MEM_ACC"),
            ("ibs_op", "L1_DTLB_HITS", "L1_DTLB_4K L1_DTLB_2M L1_DTLB_1G"),
        ] {
            prop_assert!(of(unit, whole).0 > 0);
            prop_assert_eq!(of(unit, whole), of(unit, parts), "{}", whole);
        }
    }
}
