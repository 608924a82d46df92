//! Parameters are where the calling convention puts them, and data is named as the source does.

use crate::rig::{call, extent, open};
use skidless_binary::{Binary, ElfAddress, Parameter, Position, ValueType};
use skidless_testkit::{Scratch, need, run};

const PROGRAM: &str = include_str!("programs/values.c");

fn parameters(binary: &Binary, function: &str) -> Vec<Parameter> {
    binary.parameters_at(Position(extent(binary, function).start)).unwrap()
}

/// As in `count:di scale:xmm0`.
fn registers(binary: &Binary, function: &str) -> String {
    let shown = |it: &Parameter| format!("{}:{}", it.name, it.register.as_deref().unwrap_or("?"));
    parameters(binary, function).iter().map(shown).collect::<Vec<_>>().join(" ")
}

fn here(x86_64: &'static str, arm64: &'static str) -> &'static str {
    if cfg!(target_arch = "x86_64") { x86_64 } else { arm64 }
}

#[test]
fn parameters_have_their_registers_and_types() {
    for flags in ["-g -O0", "-g -O2", "-g -O2 -gsplit-dwarf", "-gdwarf-4 -O1"] {
        let scratch = Scratch::default();
        let binary = open(&need!(scratch.build("gcc", "values.c", PROGRAM, flags)));
        let expected = here(
            "count:di scale:xmm0 number:si flag:dx colour:cx text:r8 ratio:xmm1",
            "count:x0 scale:v0 number:x1 flag:x2 colour:x3 text:x4 ratio:v1",
        );
        assert_eq!(registers(&binary, "mixed"), expected, "{flags}");
        for (function, last) in [
            ("after_pair", here("last:dx", "last:x2")),
            ("after_big", here("last:di", "last:x1")),
            ("returns_big", here("last:si", "last:x0")),
            ("many", "last:?"),
        ] {
            assert!(registers(&binary, function).ends_with(last), "{function} with {flags}");
        }
        // Only an optimised build says where the parameter after a structure of floats is.
        let last = if flags.contains("-O0") { "last:?" } else { here("last:di", "last:x0") };
        assert!(registers(&binary, "after_point").ends_with(last), "{flags}");

        let names = [(0xffff_ffff, "NONE"), (0, "RED"), (200, "BLUE")];
        let types = [
            ValueType::Signed { size: 4 },
            ValueType::Float { size: 8 },
            ValueType::Unsigned { size: 2 },
            ValueType::Bool,
            ValueType::Enum {
                size: 4,
                names: names.map(|(value, name)| (value, name.into())).into(),
            },
            ValueType::Pointer,
            ValueType::Float { size: 4 },
        ];
        let found: Vec<_> =
            parameters(&binary, "mixed").into_iter().map(|it| it.value_type).collect();
        assert_eq!(found, types);
        assert_eq!(binary.parameters_at(Position(extent(&binary, "mixed").start + 4)), None);
    }
}

#[test]
fn a_clone_does_not_follow_the_convention() {
    let source =
        "static __attribute__((noinline)) int work(int unused, int used) { return used * used; }
        int main(int argc, char **argv) { return work(3, argc) + work(3, **argv); }";
    let scratch = Scratch::default();
    let binary = open(&need!(scratch.build("gcc", "clone.c", source, "-g -O2")));
    let listed = need!(call(&scratch, "nm clone"));
    let clone = listed.split_whitespace().find(|name| name.starts_with("work.")).unwrap();
    assert_eq!(registers(&binary, clone), here("unused:? used:di", "unused:? used:x0"));
}

#[test]
fn methods_and_rust_functions_have_parameters() {
    let scratch = Scratch::default();
    let binary = open(&need!(scratch.build("g++", "names.cpp", crate::rig::PROGRAM, "-g")));
    assert_eq!(
        registers(&binary, "shapes::Counter::add"),
        here("this:di key:si", "this:x0 key:x1")
    );

    let source = "static mut HITS: [(u32, u64); 4] = [(0, 0); 4];
        fn work(len: usize, up: bool) -> usize { unsafe { HITS[len].1 += 1 }; len + up as usize }
        fn main() { work(1, true); }";
    let binary = open(&need!(scratch.build("rustc", "app.rs", source, "-g")));
    assert_eq!(registers(&binary, "app::work"), here("len:di up:si", "len:x0 up:x1"));
    let hits = binary.address_of(Position(extent(&binary, "app::HITS").start + 40)).unwrap();
    assert!(binary.variable_at(hits).unwrap().to_string().starts_with("app::HITS[2]."));
}

#[test]
fn an_address_is_named_as_the_program_names_it() {
    for flags in ["-g -O2", "-gdwarf-4", "-g -O2 -gsplit-dwarf", "-g -O2 -flto"] {
        let scratch = Scratch::default();
        let program = need!(scratch.build("gcc", "values.c", PROGRAM, &format!("-no-pie {flags}")));
        let binary = open(&program);
        let printed = run(&mut scratch.command(&program)).ok().stdout;
        assert_eq!(printed.lines().count(), 6);
        for (part, address) in printed.lines().filter_map(|line| line.split_once(" 0x")) {
            let address = ElfAddress(u64::from_str_radix(address, 16).unwrap());
            assert_eq!(binary.variable_at(address).unwrap().to_string(), part, "{flags}");
        }
    }
}

#[test]
fn without_debug_information_data_has_its_symbol() {
    let scratch = Scratch::default();
    let binary = open(&need!(scratch.build("gcc", "values.c", PROGRAM, "")));
    let within = |name| binary.address_of(Position(extent(&binary, name).start + 8)).unwrap();
    assert_eq!(binary.variable_at(within("grid")).unwrap().to_string(), "grid+0x8");
    assert_eq!(binary.variable_at(within("main")), None);
}
