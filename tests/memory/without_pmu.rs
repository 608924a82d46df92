//! Made recordings of the accesses that any machine can sample.

use skidless_perfdata::*;
use skidless_testkit::Scratch;
use skidless_testkit::made::{Made, in_kernel, in_process};

use crate::rig::*;

#[test]
fn a_watchpoint_has_the_address_in_its_attr() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["numbered", "named", "code"]));
    let leaf = in_kernel("leaf").ip - 8;
    for (event, (bp_type, config1)) in [(2, leaf), (2, 0), (4, leaf)].into_iter().enumerate() {
        let attr = &mut made.events[event].attr;
        *attr = Attr { kind: EventType::BREAKPOINT, bp_type, config1, config2: 8, ..*attr };
        made.add(event, 1 + event, in_kernel("a"));
    }
    made.write(&scratch);
    let (report, keys) = ("report --kallsyms kallsyms", "event,addr,symbol_daddr");
    let numbered = format!("numbered {leaf:#x} leaf");
    assert_eq!(
        samples(&scratch, report, keys),
        counts([(&numbered, 1), ("named null null", 2), ("code null null", 3)])
    );
    let said = skidless(&scratch, &format!("{report} --sort {keys}")).ok().stderr;
    assert!(!said.contains("not recorded"), "{said}");
    let script = "script --kallsyms kallsyms --event numbered -F symbol_daddr";
    assert!(skidless(&scratch, script).ok().stdout.contains("leaf"));
}

/// As release `9d301f0` recorded them. Two threads take turns at storing to a line at each address:
/// so many samples, with this period.
fn emulated_stores(lines: [(u64, usize, u64); 2]) -> Scratch {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["software-stores"]));
    let attr = &mut made.events[0].attr;
    (attr.config, attr.config1, attr.config2) = (0x736b, u64::from_le_bytes(*b"skidless"), 4);
    attr.sample_type |= SampleType::ADDR;
    for (address, count, period) in lines {
        // Each thread is a process too, and those share only the kernel's memory.
        for pid in [1, 2].repeat(count) {
            made.add(0, 1, SampleFields { address, period, ..in_process(pid, 0x1000) });
        }
    }
    made.write(&scratch);
    scratch
}

#[test]
fn the_software_pmus_accesses_rank_by_period() {
    let (sparse, dense) = (0xffff_8000_0000_0000, 0xffff_8000_0000_0040);
    let scratch = emulated_stores([(sparse, 10, 100), (dense, 3, 1000)]);
    let ranking = |command, columns| {
        Vec::from_iter(scratch.rows(command).iter().map(|row| cells(row, columns)))
    };
    let expected = [format!("{dense:#x} 6 75.0"), format!("{sparse:#x} 20 25.0")];
    assert_eq!(ranking("mem report --sort dcacheline", "dcacheline,samples,percent"), expected);
    assert_eq!(ranking("c2c report", "dcacheline,samples,line_percent"), expected);
    assert!(skidless(&scratch, "c2c report").ok().stdout.contains("took quick turns"));

    let absurd = emulated_stores([(sparse, 2, u64::MAX), (dense, 2, u64::MAX)]);
    assert_eq!(absurd.rows("c2c report").len(), 2);
}
