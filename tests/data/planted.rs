//! Programs whose costly data is known, in `report`, `annotate --data-type` and `mem report`.

use serde_json::Value;
use skidless_testkit::{Scratch, cells, need, text};

use crate::rig::{BURSTS, TIMER, recorded};

const SOURCE: &str = include_str!("programs/costly.c");
const BRIGHTNESS: &str = "struct star +0x30 (brightness)";

fn costly(record: &str, which: &str) -> Option<Scratch> {
    recorded("gcc costly.c -O2 -g", SOURCE, &format!("{record} ./costly {which}"))
}

/// The C library's share depends on the machine, and on whether it has debug information.
fn first(scratch: &Scratch, command: &str) -> Value {
    scratch.rows(&format!("{command} --dsos costly")).remove(0)
}

/// The size that a pattern such as `random over 128 MiB` ends in.
fn mebibytes(row: &Value, pattern: &str) -> u64 {
    let size =
        row["pattern"].as_str().and_then(|it| it.strip_prefix(pattern)?.strip_suffix(" MiB"));
    size.unwrap_or_else(|| panic!("{row}")).parse().unwrap()
}

#[test]
fn a_timer_alone_names_the_member_and_draws_its_type() {
    let scratch = need!(costly(TIMER, "heap"));
    let row = first(&scratch, "report --sort type,typeoff,variable");
    assert_eq!(cells(&row, "type,typeoff,variable"), format!("struct star {BRIGHTNESS} null"));

    let row = first(&scratch, "annotate --data-type star");
    let line = 1 + SOURCE.lines().position(|it| it.ends_with("// the brightness")).unwrap();
    let columns = "type_size,offset,member,line_bytes_used,userline,sym,pattern";
    assert_eq!(cells(&row, columns), format!("128 48 brightness 8 costly.c:{line} shine null"));
    let drawn = scratch.skidless("annotate --data-type").ok().stdout;
    let words = Vec::from_iter(drawn.split_whitespace()).join(" ");
    for part in
        ["0x1 7 (hole)", "0x8 40 place double[5]", "% 0x30 8 brightness", "uses 8 of 64 bytes"]
    {
        assert!(words.contains(part), "{part} is not in {drawn}");
    }
    assert_eq!(drawn, scratch.skidless("annotate --data-type --jobs 1").ok().stdout);
    scratch.skidless("annotate --data-type tar").says(1, &["\"tar\"", "struct star"]);
}

#[test]
fn without_debug_information_nothing_has_a_type_and_the_remedy_is_given() {
    let record = format!("{TIMER} ./costly heap");
    let scratch = need!(recorded("gcc costly.c -O2 -g1", SOURCE, &record));
    assert!(first(&scratch, "report --sort typeoff")["typeoff"].is_null());
    scratch.skidless("annotate --data-type --dsos costly").says(0, &["(-g"]);
}

#[test]
fn a_static_array_is_one_row_with_its_stride() {
    for (which, name, pattern) in [
        ("static", format!("{BRIGHTNESS} stars[].brightness"), "stride 128"),
        ("columns", "double grid[][]".into(), "stride 16384"),
    ] {
        let scratch = need!(costly(BURSTS, which));
        assert_eq!(cells(&first(&scratch, "mem report"), "typeoff,variable"), name);
        let row = first(&scratch, "annotate --data-type");
        assert!(name.ends_with(&text(&row["variable"])) && row["pattern"] == pattern, "{row}");
    }
}

#[test]
fn a_list_is_a_dependent_chain_and_a_hash_table_is_random() {
    for (which, member, pattern) in [
        ("follow", "struct ticket after", "dependent chain over "),
        ("probe", "struct bucket hits", "random over "),
    ] {
        let scratch = need!(costly(BURSTS, which));
        let row = first(&scratch, "annotate --data-type");
        assert_eq!(cells(&row, "type,member"), member);
        assert!((100..=128).contains(&mebibytes(&row, pattern)), "{row}");
    }
}

#[test]
fn a_contended_line_has_its_member_and_the_users_line() {
    // Watchpoints need no second processor, so this holds on a busy machine too.
    need!(skidless_testkit::machine::breakpoints());
    let record = "c2c record -N -c 1 -e mem:0x10000000/8:w -e mem:0x10000010/8:w ./gauges";
    let source = include_str!("programs/gauges.cpp");
    let scratch = need!(recorded("g++ gauges.cpp -O2 -g -pthread", source, record));
    let line = 1 + source.lines().position(|it| it.ends_with("// the tick")).unwrap();
    let uses = scratch.rows("c2c report").remove(0)["uses"].take();
    for it in skidless_testkit::items(&uses) {
        assert_eq!(cells(it, "typeoff,userline"), format!("Gauge +0 (ticks) gauges.cpp:{line}"));
    }
    let printed = scratch.skidless("c2c report").ok().stdout;
    assert!(
        printed.contains("Gauge +0 (ticks)") && !printed.contains("atomic_base.h"),
        "{printed}"
    );
}
