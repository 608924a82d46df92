//! The names that instructions get, beside what the program says lies at the addresses they touched.

use std::collections::BTreeMap;
use std::ops::Range;

use skidless_testkit::{Scratch, need, number, text};

use crate::rig::{BURSTS, recorded};

struct Known {
    addresses: Range<u64>,
    type_: String,
    member: String,
}

fn address(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

/// Each line is an address, a size, and a type and a member with a bar between them.
fn known(scratch: &Scratch) -> Vec<Known> {
    let parse = |line: &str| {
        let [start, size, name] = Vec::from_iter(line.splitn(3, ' '))[..] else { panic!("{line}") };
        let (type_, member) = name.split_once('|').unwrap();
        let addresses = address(start)..address(start) + size.parse::<u64>().unwrap();
        Known { addresses, type_: type_.into(), member: member.into() }
    };
    String::from_utf8(scratch.read("known")).unwrap().lines().map(parse).collect()
}

impl Known {
    /// The type may be within a holder such as `RcInner<T>`, and the member within the holder's.
    fn is_named_by(&self, typeoff: &str) -> bool {
        typeoff.rsplit_once(" (").is_some_and(|(type_, path)| {
            let has_member =
                path.starts_with(&self.member) || path.contains(&format!(".{}", self.member));
            type_.contains(&self.type_) && has_member
        })
    }
}

fn check(build: &str, source: &str) {
    let scratch = need!(recorded(build, source, &format!("{BURSTS} ./objects")));
    let known = known(&scratch);
    let (mut right, mut wrong, mut unnamed) =
        (0, BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    for row in scratch.rows("mem report --sort addr,typeoff,sym") {
        let (at, typeoff) = (address(&text(&row["addr"])), row["typeoff"].as_str());
        let mut there = known.iter().filter(|it| it.addresses.contains(&at)).peekable();
        let Some(Known { type_, member, .. }) = there.peek() else { continue };
        let case = format!("{type_} {member} as {typeoff:?} in {}", row["sym"]);
        *match typeoff {
            None => unnamed.entry(case).or_default(),
            Some(name) if there.any(|it| it.is_named_by(name)) => &mut right,
            Some(_) => wrong.entry(case).or_default(),
        } += number(&row["samples"]);
    }
    let [wrongs, unnameds] = [&wrong, &unnamed].map(|it| it.values().sum::<u64>());
    let outcome =
        format!("{build}: {right} right; wrong: {wrong:#?}; without a name: {unnamed:#?}");
    println!("{outcome}");
    assert!(right > 500 && wrongs * 99 <= right && unnameds * 3 <= right, "{outcome}");
}

const C: &str = include_str!("programs/objects.c");
const CPP: &str = include_str!("programs/objects.cpp");

#[test]
fn c_by_gcc() {
    check("gcc objects.c -O2 -gdwarf-5", C);
    check("gcc objects.c -O2 -gdwarf-4 -fno-pie -no-pie -fno-omit-frame-pointer", C);
}

#[test]
fn c_by_gcc_without_optimisation() {
    check("gcc objects.c -O0 -g", C);
}

#[test]
fn c_by_clang() {
    check("clang-19 objects.c -O2 -gdwarf-4", C);
    check("clang-19 objects.c -O2 -gdwarf-5 -gsplit-dwarf", C);
}

#[test]
fn cpp_by_gcc() {
    check("g++ objects.cpp -O2 -g", CPP);
}

#[test]
fn cpp_by_clang() {
    check("clang++-19 objects.cpp -O2 -g", CPP);
}

#[test]
fn rust() {
    check("rustc objects.rs --edition=2024 -O -g", include_str!("programs/objects.rs"));
}
