//! Generated code is named from perf maps and jitdump files.

use std::os::unix::ffi::OsStrExt;

use crate::rig::call;
use skidless_binary::{Binary, Finder, Position, SearchPaths, SymbolIndex, Unavailable};
use skidless_testkit::{Scratch, need};

fn name_at(binary: &Binary, at: u64, time: u64) -> Option<&str> {
    binary.symbol_at_time(Position(at), time).map(|index| binary.name(index))
}

#[test]
fn later_lines_of_a_map_win() {
    let map = Binary::from_perf_map(b"1000 100 old one\nnonsense\n0x1040 0x20 new\n2000 10 last");
    let names = [0xfff, 0x103f, 0x1040, 0x1060, 0x1100, 0x2000].map(|at| name_at(&map, at, 0));
    assert_eq!(names, [None, Some("old one"), Some("new"), Some("old one"), None, Some("last")]);
}

#[test]
fn lists_give_the_same_names_however_they_were_saved() {
    let forms: [fn(&str) -> String; 5] = [
        |text| text.trim_end().into(),
        |text| text.replace('\n', "\r\n"),
        |text| text.replace('\n', " \t\n\n "),
        |text| text.replace(' ', "\t"),
        |text| format!("\u{feff}{}", text.replace(' ', "  ")),
    ];
    for form in forms {
        let map = Binary::from_perf_map(form("1000 10 alpha\n1010 10 gamma\n").as_bytes());
        assert_eq!([0x1000, 0x1010].map(|at| name_at(&map, at, 0)), [Some("alpha"), Some("gamma")]);

        let scratch = Scratch::default();
        let list = form("100 T _text_end\n200 T _text\n300 t work\n900 t probe [driver]\n");
        let kallsyms = Some(scratch.write("kallsyms", list));
        let finder = Finder::new(SearchPaths { kallsyms, ..SearchPaths::default() });
        let kernel = finder.kernel(None, Some(("_text", 0x1200))).unwrap();
        assert_eq!(name_at(&kernel, 0x1308, 0), Some("work"));
        assert_eq!(name_at(&finder.module(b"[driver]", None, None).unwrap(), 8, 0), Some("probe"));
    }
}

fn record(kind: u32, time: u64, words: &[u64], tail: &[u8]) -> Vec<u8> {
    let size = (16 + 8 * words.len() + tail.len()) as u64;
    let head = [size << 32 | u64::from(kind), time];
    head.iter().chain(words).flat_map(|word| word.to_le_bytes()).chain(tail.to_vec()).collect()
}

fn made_up_dump() -> Vec<u8> {
    let header = [1 << 32 | 0x4a69_5444, 62 << 32 | 40, 0, 0, 0u64].map(u64::to_le_bytes).concat();
    let records = [
        record(2, 10, &[0x1000, 1, 0x1002, 7], b"a.js\0"),
        record(0, 10, &[0, 0, 0x1000, 4, 1], b"first\0abcd"),
        record(99, 15, &[1, 2, 3], b""),
        record(1, 20, &[0, 0, 0x1000, 0x2000, 4, 1], b""),
        record(0, 30, &[0, 0, 0x1000, 2, 2], b"second\0xy"),
    ];
    [header, records.concat()].concat()
}

#[test]
fn an_address_is_named_by_the_code_that_was_there_at_the_time() {
    let dump = Binary::from_jitdump(&made_up_dump()).unwrap();
    let at_times = |at| [9, 10, 20, 30].map(|time| name_at(&dump, at, time));
    assert_eq!(at_times(0x1000), [None, Some("first"), Some("first"), Some("second")]);
    assert_eq!(at_times(0x2003), [None, None, Some("first"), Some("first")]);
    assert_eq!(dump.bytes_at(Position(0x2001), 3), Some(&b"bcd"[..]));
    assert_eq!(dump.bytes_of(SymbolIndex(0)), Some(&b"abcd"[..]));
    let line = |at| dump.line_at(Position(at)).map(|it| format!("{}:{}", it.file, it.line));
    assert_eq!([0x2001, 0x2002].map(line), [None, Some("a.js:7".into())]);
}

#[test]
fn a_dump_that_is_cut_keeps_its_whole_records() {
    let dump = made_up_dump();
    let symbols = |size| Binary::from_jitdump(&dump[..size]).map(|it| it.symbol_count());
    let mut counts: Vec<_> = (0..=dump.len()).map(symbols).collect();
    counts.dedup();
    assert_eq!(counts, [None, Some(0), Some(1), Some(2), Some(3)]);
}

#[test]
fn the_map_and_the_dump_of_node_agree() {
    let scratch = Scratch::default();
    let script = scratch.write("hot.js", include_str!("programs/hot.js"));
    let pid =
        need!(call(&scratch, "node --allow-natives-syntax --perf-basic-prof --perf-prof hot.js"));
    let finder = Finder::new(SearchPaths::default());
    let pid = pid.trim().parse().unwrap();
    let map = finder.perf_map(pid).unwrap();
    std::fs::remove_file(map.path().unwrap()).unwrap();
    assert_eq!(finder.perf_map(pid).unwrap_err(), Unavailable::NoPerfMap);
    let dump = finder
        .jitdump(scratch.path(&format!("jit-{pid}.dump")).as_os_str().as_bytes(), None)
        .unwrap();

    let mut all = (0..dump.symbol_count() as u32).map(SymbolIndex);
    let index = all.find(|&index| dump.name(index).contains(":*hot ")).unwrap();
    let hot = dump.symbol(index);
    assert_eq!(name_at(&map, hot.start.0 + hot.size - 1, 0), Some(dump.name(index)));
    assert_eq!(dump.bytes_of(index).unwrap().len() as u64, hot.size);
    let lines = (0..hot.size).map(|offset| dump.line_at(Position(hot.start.0 + offset)).unwrap());
    let lines: Vec<_> = lines.collect();
    assert_eq!((&*lines[0].file, lines[0].line), (script.to_str().unwrap(), 1));
    assert!(lines.iter().any(|it| it.line == 4) && lines.iter().all(|it| it.line <= 6));
}
