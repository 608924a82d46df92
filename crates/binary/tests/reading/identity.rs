//! Telling functions apart that have no name, or the same name.

use std::collections::HashMap;

use skidless_binary::{Binary, Position, SymbolIndex, SymbolKind};
use skidless_testkit::{Scratch, need};

use crate::rig::{PROGRAM, call, extent, open};

#[test]
fn a_stripped_function_has_the_bounds_of_its_lost_symbol() {
    for flags in ["-O2", "-O2 -no-pie", "-O2 -g -fno-asynchronous-unwind-tables -fno-exceptions"] {
        let scratch = Scratch::default();
        let source = "int f(int x) { return x * x; } int main(int c, char **v) { return f(c); }";
        let path = need!(scratch.build("g++", "app.cpp", source, flags));
        let bounds = extent(&open(&path), "f");
        need!(call(&scratch, "strip --keep-section=.debug_frame -o bare app"));
        let bare = open(&path.with_file_name("bare"));
        assert_eq!(bare.symbol_at(Position(bounds.start)), None);
        for at in bounds.clone() {
            let expected = Position(bounds.start)..Position(bounds.end);
            assert_eq!(bare.function_bounds(Position(at)), Some(expected), "{flags}");
        }
        assert_eq!(bare.function_bounds(Position(0)), None);
    }
}

#[test]
fn namesakes_differ_by_file_or_by_parameters() {
    let scratch = Scratch::default();
    scratch.write("a.c", "static int run(void) { return 1; } int a(void) { return run(); }");
    scratch.write("b.cpp", "static int run() { return 2; } int run(int) { return run(); }");
    scratch.write("c.cpp", "int run(char, long) { return 3; } int main() {}");
    need!(call(&scratch, "gcc a.c b.cpp c.cpp -o app"));
    let binary = open(&scratch.path("app"));
    let first = binary.symbols_named("run")[0];
    let all = [first].into_iter().chain(binary.namesakes(first));
    let told =
        all.map(|it| format!("{} {:?}", binary.name_with_parameters(it), binary.symbol_file(it)));
    let expected =
        ["run Some(\"a.c\")", "run() Some(\"b.cpp\")", "run(int) None", "run(char, long) None"];
    assert_eq!(told.collect::<Vec<_>>(), expected);
}

fn assert_namesakes_are_found(binary: &Binary) {
    let mut by_name = HashMap::<_, Vec<_>>::new();
    for index in (0..binary.symbol_count() as u32).map(SymbolIndex) {
        let symbol = binary.symbol(index);
        if symbol.kind != SymbolKind::Data && binary.symbol_at(symbol.start) == Some(index) {
            let scheme = symbol.raw_name.starts_with(b"_R");
            by_name.entry((binary.name(index), scheme)).or_default().push(index);
        }
    }
    assert!(by_name.values().any(|all| all.len() > 1));
    for (&(name, scheme), all) in by_name.iter().filter(|(_, all)| all.len() > 1) {
        let mut found = binary.namesakes(all[0]);
        found.retain(|&it| binary.symbol(it).kind != SymbolKind::Data);
        found.retain(|&it| binary.symbol(it).raw_name.starts_with(b"_R") == scheme);
        let raw = |it: &SymbolIndex| String::from_utf8_lossy(binary.symbol(*it).raw_name);
        assert_eq!(found, all[1..], "{name}: {:?}", Vec::from_iter(all.iter().map(raw)));
    }
}

#[test]
fn namesakes_are_those_that_demangling_everything_finds() {
    assert_namesakes_are_found(&open(&std::env::current_exe().unwrap()));
    let scratch = Scratch::default();
    let flags = "-O2 -static";
    assert_namesakes_are_found(&open(&need!(scratch.build("g++", "names.cpp", PROGRAM, flags))));
}
