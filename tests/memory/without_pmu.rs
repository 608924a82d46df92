//! Made recordings of the accesses that any machine can sample.

use skidless_perfdata::*;
use skidless_testkit::Scratch;
use skidless_testkit::made::{Made, in_kernel};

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
