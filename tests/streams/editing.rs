//! Samples that change on their way through the rewriter.

use skidless_perfdata::{AttrFlags, Callchain, Misc, SampleFields, SampleType, SideBand, Words};
use skidless_testkit::{need, perf_6_12, run};

use crate::made::{KERNEL, Made, fields};
use crate::rig::{Rig, lines};

fn stacks_by_perf(rig: &Rig, input: &str) -> Option<String> {
    let script = run(&mut rig.call(perf_6_12()?, &format!("script -i {input} -F event,period,ip")));
    Some(lines(&script.ok().stdout).join(" ").trim().to_owned())
}

#[test]
fn deferred_call_chains_are_joined_for_perf() {
    let (rig, mut made) = (Rig::default(), Made::new(&[("clock", SampleType::CALLCHAIN)]));
    made.events[0].attr.flags |= AttrFlags::DEFER_CALLCHAIN | AttrFlags::DEFER_OUTPUT;
    for (time, cookie) in [(1, 55), (2, 55), (3, 66)] {
        let callchain = vec![Callchain::KERNEL, KERNEL, Callchain::USER_DEFERRED, cookie];
        made.sample(0, SampleFields { callchain, ..fields(time) });
    }
    let chain = [Callchain::USER, 0xa, 0xb].map(u64::to_le_bytes);
    let chain = Words::new(chain.as_flattened());
    made.add(0, Misc::USER, 4, SideBand::DeferredCallchain { cookie: 55, chain });
    made.save(&rig, "in");
    rig.skidless("repair -i in -o out").says(0, &["1 stack", "never came"]);
    let expected =
        format!("101 clock: {KERNEL:x} a b  102 clock: {KERNEL:x} a b  103 clock: {KERNEL:x}");
    assert_eq!(need!(stacks_by_perf(&rig, "out")), expected);
}

#[test]
fn a_stack_dump_that_fills_its_record_makes_room_for_the_id() {
    let (rig, mut made) = (Rig::default(), Made::new(&[("dumps", SampleType::STACK_USER)]));
    let room = skidless_perfdata::LARGEST_RECORD - 7 * 8;
    made.sample(0, SampleFields { user_stack: vec![1; room], ..fields(1) });
    made.save(&rig, "a");
    Made::of_program("app", [2]).save(&rig, "b");
    rig.skidless("merge a b -o ab").says(0, &["wrote 2 samples"]);
    assert_eq!(rig.samples_by(need!(perf_6_12()), "ab").len(), 2);
}
