//! Made recordings of PEBS and IBS with a sample at every byte of a program, so at every access.

use std::collections::BTreeSet;

use skidless_perfdata::*;
use skidless_testkit::made::{Made, in_process, page};
use skidless_testkit::{Scratch, cells, machine, need, text};

const SOURCE: &str = include_str!("programs/lookalikes.c");
/// Where in its file a small program has its code.
const CODE: u64 = 0x1000;
const PEBS: &str = "GenuineIntel,6,143,8";
const IBS: &str = "AuthenticAMD,25,17,1";

fn sampled(compiler: &str, flags: &str, cpu: &str) -> Option<Scratch> {
    machine::x86_64()?;
    let scratch = Scratch::default();
    let program = scratch.build(compiler, "lookalikes.c", SOURCE, flags)?;
    let mut made = Made::new(&["cycles:pp"]);
    let attr = &mut made.events[0].attr;
    (attr.kind, attr.precise_ip) = (EventType::HARDWARE, 2);
    made.features.cpu_id = Some(cpu.into());
    made.side_band(0, Misc::USER, SideBand::Mmap(page(1, CODE, program.to_str()?)));
    let misc = Misc::USER | Misc::EXACT_IP;
    (CODE..CODE + 0x400).for_each(|ip| made.add(0, 1, SampleFields { misc, ..in_process(1, ip) }));
    made.write(&scratch);
    Some(scratch)
}

/// Each is a function, a type with its member, and a variable.
fn names(scratch: &Scratch) -> BTreeSet<String> {
    let rows = scratch.rows("report --sort sym,typeoff,variable").into_iter();
    let named =
        rows.filter(|it| !it["typeoff"].is_null() && text(&it["typeoff"]) != "(stack operation)");
    named.map(|it| cells(&it, "sym,typeoff,variable")).collect()
}

fn check(compiler: &str, flags: &str, cpu: &str) {
    let names = names(&need!(sampled(compiler, flags, cpu)));
    let of = |function| Vec::from_iter(names.iter().filter_map(|it| it.strip_prefix(function)));
    let context = format!("{compiler} {flags}: {names:#?}");
    assert_eq!(of("counted "), ["struct flags +0x8 (count) null"], "{context}");
    assert_eq!(of("item "), ["struct stack +0x20 (items[]) null"], "{context}");
    assert_eq!(of("nth_letter "), ["long letters[]"].map(|it| long(it, compiler)), "{context}");
    assert_eq!(of("is_ready "), ["struct flags +0 (ready|dirty) null"], "{context}");
    assert_eq!(of("top "), ["struct stack null"], "{context}");
    assert!(of("letter ").iter().all(|it| it.ends_with(" letters[]")), "{context}");
    assert!(of("cost ").iter().all(|it| it.contains("(cost)")), "{context}");
    assert!(of("local ").iter().all(|it| it.starts_with("long")), "{context}");
}

/// GCC calls the type `long int`.
fn long(name: &str, compiler: &str) -> String {
    name.replace("long", if compiler == "gcc" { "long int" } else { "long" })
}

#[test]
fn a_lookalike_gets_no_wrong_name() {
    check("gcc", "-O2 -g -fno-stack-protector", PEBS);
    check("gcc", "-O2 -g -fno-stack-protector -fno-pie -no-pie", IBS);
    check("clang-19", "-O2 -g -fno-pie -no-pie", PEBS);
}

#[test]
fn bit_fields_that_are_named_together_are_drawn() {
    let scratch = need!(sampled("gcc", "-O2 -g", PEBS));
    let drawn = scratch.skidless("annotate --data-type flags").ok().stdout;
    let row = drawn.lines().find(|it| it.contains(" ready ")).expect(&drawn);
    assert!(row.contains('%') && drawn.contains("ready|dirty"), "{drawn}");
}
