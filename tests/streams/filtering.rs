//! What `filter` says of its work.

use skidless_testkit::made::{Made, in_process};
use skidless_testkit::{Scratch, run};

#[test]
fn each_event_has_its_own_count_of_dropped_samples() {
    let (scratch, mut made) = (Scratch::default(), Made::new(&["first", "sec\x1bond", "dummy"]));
    made.events[1].attr.config = 2;
    for (event, pid, count) in [(0, 1, 3), (0, 2, 4), (1, 1, 1), (1, 2, 9)] {
        made.add(event, count, in_process(pid, 0x1000));
    }
    made.write(&scratch);
    let mut filter = scratch.command(env!("CARGO_BIN_EXE_skidless"));
    let said = run(filter.args("filter -i perf.data -o out --pid 1".split(' '))).ok().stderr;
    assert_eq!(
        Vec::from_iter(said.lines().filter(|line| line.contains(": kept"))),
        ["first: kept 3 samples, dropped 4", "sec\\x1bond: kept 1 sample, dropped 9"]
    );
}
