use crate::made::*;
use crate::rig::{Rig, sum};

type Predicate = fn(u64, &Tag) -> bool;

#[test]
fn expressions_keep_what_the_same_test_in_rust_keeps() {
    let tags = mixture(700);
    let rig = recording(ZEN4, &tags);
    let cases: &[(&str, Predicate)] = &[
        ("ibs.dc_miss_lat > 200", |_, it| it.latency() > Some(200)),
        ("weight <= 0xc8", |_, it| it.latency().is_some_and(|it| it <= 200)),
        ("ibs.dc_miss_lat != 37", |_, it| it.latency().is_some_and(|it| it != 37)),
        ("!(ibs.dc_miss_lat == 37)", |_, it| it.latency() != Some(37)),
        ("!has(ibs.dc_miss)", |_, it| !it.has(LOAD) && !it.has(STORE)),
        ("ibs.ld_op || ibs.st_op && cpu == 1", |_, it| {
            it.has(LOAD) || it.has(STORE) && it.cpu == 1
        }),
        ("(ibs.ld_op || ibs.st_op) && cpu == 1", |_, it| it.data[2] & 3 != 0 && it.cpu == 1),
        ("ibs.op_data3 & 0x81 == 0b1000_0001", |_, it| it.has(0x81)),
        ("ibs.op_data3 >> 32 & 1", |_, it| it.has(1 << 32)),
        ("time - 1 in {3, 10..20, 1 << 6..=70}", |n, _| matches!(n, 3 | 10..20 | 64..=70)),
        ("time in 5..9", |n, _| (4..8).contains(&n)),
        ("period / 16 - 100 == 2 * 3 + cpu", |n, it| n % 11 == 6 + u64::from(it.cpu)),
        ("100 / cpu >= 50", |_, it| it.cpu > 0),
        ("signed(time * 0x0100_0000_0000_0000) < 0", |n, _| (n + 1) & 0x80 != 0),
        ("time < 2.5 && pid > -1", |n, _| n < 2),
        (r#"comm == "odd""#, |n, _| n % 2 == 1),
        (r#"comm ~ "e?e*" && comm !~ "*d""#, |n, _| n % 2 == 0),
        (r#"comm in {"odd", "other"} && event != comm"#, |n, _| n % 2 == 1),
        (r#"host != "any" || time == 1"#, |n, _| n == 0),
        ("ibs_op:LOAD && F206", |_, it| it.has(LOAD | MISS)),
        ("match(32, 0x83, 0x82)", |_, it| it.has(STORE | MISS)),
        ("any_set(32, 0x82)", |_, it| it.has(STORE) || it.has(MISS)),
    ];
    let defines = cases.iter().enumerate().map(|(n, case)| format!("--define 'e{n}={}' ", case.0));
    let totals = rig.totals(&String::from_iter(defines));
    for (number, (expression, holds)) in cases.iter().enumerate() {
        let kept = (0..).zip(&tags).filter(|(n, tag)| holds(*n, tag));
        let expected = sum(kept.map(|(_, tag)| (1, tag.period)));
        assert_eq!(totals.get(&format!("e{number}")), Some(&expected), "{expression}");
    }
    assert_eq!(totals["ibs_op//"], weight_of(&tags, |_| true));
}

#[test]
fn percentages_are_of_the_samples_that_match() {
    let rig = recording(ZEN4, &mixture(100));
    let flags = "--where 'time <= 3' --where 'pid > 1 || 1'";
    let rows = rig.json(&format!("report --sort comm {flags}"));
    assert_eq!((&rows[0]["samples"], &rows[0]["percent"]), (&2.into(), &66.67.into()));
    assert_eq!(rig.column("period", flags), [1600, 1616, 1632]);
    assert_eq!(rig.json(&format!("check {flags}"))["samples"], 3);
    // Only the recording tells that this is no tracepoint's field.
    rig.skidless("report --where 'comm == bash'").says(2, &["put it in quotes", "        ^^^^\n"]);
}

#[test]
fn a_mistake_is_pointed_at_before_any_file_is_read() {
    for (expression, spot, phrase) in [
        ("cpu == 1 && ibs.dc_mis_lat > 3", "ibs.dc_mis_lat", "did you mean `ibs.dc_miss_lat`?"),
        ("ibs_op:LAOD", "ibs_op:LAOD", "did you mean `ibs_op:LOAD`?"),
        ("cpu = 1", "=", "write =="),
        ("cpu == 1 and pid", "and", "&&"),
        ("comm > 3", "comm", "is text"),
        ("cpu == \"é\"", "\"é\"", "remove the quotes"),
        ("comm == \"open", "\"open", "no closing quote"),
        ("1 < cpu <= 3", "<=", "do not chain"),
        ("ip == -1", "-1", "signed(ip)"),
        ("time in 7..7", "7..7", "empty"),
        ("time > 18446744073709551616", "18446744073709551616", "64 bits"),
        ("cpu > 1 / 0", "1 / 0", "divides by zero"),
        ("match(0, 256, 0)", "256", "8 bits"),
        ("accumulated > 1", "accumulated", "use `period`"),
        ("cpu)", ")", "has no `(`"),
    ] {
        let indent = " ".repeat(expression.find(spot).unwrap());
        let pointer =
            format!("    {expression}\n    {indent}{}\n", "^".repeat(spot.chars().count()));
        Rig::default()
            .skidless(&format!("report --where '{expression}'"))
            .says(2, &[phrase, &pointer]);
    }
    Rig::default().skidless("script --where '(cpu'").says(2, &["ends where `)` is needed"]);
    Rig::default().skidless("check --define 'cpu == 1'").says(2, &["NAME=EXPR"]);
}

#[test]
fn long_expressions_work_and_deep_ones_are_refused() {
    let rig = recording(ZEN4, &mixture(10));
    for opening in ["(", "!", "-", "signed("] {
        rig.skidless(&format!("report --where '{}1'", opening.repeat(9000))).says(2, &["nested"]);
    }
    let long = format!("{}time{} == 3", "0||".repeat(9000), "+0*cpu".repeat(9000));
    assert_eq!(rig.total(&format!("--where '{long}'")).0, 1);
    assert_eq!(rig.total(&format!("--where 'comm ~ \"{}n\"'", "*".repeat(9000))).0, 5);
}

#[test]
fn a_field_that_the_recording_cannot_have_is_named() {
    let rig = recording(MILAN, &mixture(10));
    rig.skidless("report --where 'reg.di == 1'").says(0, &["`reg.di` was not recorded"]);
    rig.skidless("report --where ibs.cache_hit_owned")
        .says(0, &["cache_hit_owned` is unavailable"]);
    rig.skidless("report --sort ibs.strm_st").says(0, &["`ibs.strm_st` is unavailable"]);
}
