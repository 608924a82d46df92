use serde_json::Value;
use skidless_perfdata::{Branch, BranchFlags};
use skidless_testkit::need;

use crate::rig::{Stepped, rows, skidless};

fn counted(stepped: &Stepped, kind: &str) -> Value {
    let verdict = stepped.scratch.json("check");
    rows(&verdict["findings"], "kind", kind).first().map_or(0.into(), |it| it["count"].clone())
}

#[test]
fn made_up_entries_change_no_result_and_are_counted() {
    let stepped = need!(Stepped::new("gcc", "-O1")).recorded();
    let results = || ["branches", "report"].map(|it| stepped.scratch.json(it));
    let clean = results();
    assert_eq!(counted(&stepped, "branch-duplicated"), 0, "a tight loop repeats rightly");

    let mut stacks = stepped.stacks();
    let mut duplicates = 0;
    for stack in &mut stacks {
        stack.insert(9, Branch { flags: BranchFlags(1 << 24), ..stack[20] });
        stack.extend([Branch::default(); 2]);
        if stack[0].from.abs_diff(stack[0].to) > 4096 {
            stack.insert(0, stack[0]);
            duplicates += 1;
        }
    }
    let samples = stacks.len();
    stepped.record(stacks);
    assert!(results() == clean);
    assert_eq!(counted(&stepped, "branch-zeroed"), 2 * samples);
    assert_eq!(counted(&stepped, "branch-wrong-path"), samples);
    assert_eq!(counted(&stepped, "branch-duplicated"), duplicates);
    skidless(&stepped.scratch, "report").says(0, &["all zero", "wrong path"]);
    let printed = skidless(&stepped.scratch, "script -F brstack").ok().stdout;
    assert_eq!(printed.matches("0x0/0x0/").count(), 2 * samples);
}

#[test]
fn ranges_that_cannot_have_run_are_dropped() {
    let stepped = need!(Stepped::new("gcc", "-O1"));
    let all = &stepped.branches;
    let far = *all.iter().find(|it| it.from > it.to + (1 << 20)).unwrap();
    let own = || all.iter().copied().filter(|it| it.from.max(it.to).abs_diff(far.to) < 4096);
    let (low, high) =
        (own().min_by_key(|it| it.to).unwrap(), own().max_by_key(|it| it.from).unwrap());
    let (first, last) =
        (own().min_by_key(|it| it.from).unwrap(), own().max_by_key(|it| it.to).unwrap());
    // Newest first, so each range runs from the second's target to the first's source.
    stepped.record(vec![vec![first, last], vec![far, low], vec![high, low], vec![far, far]]);
    assert_eq!(counted(&stepped, "branch-range-backward"), 1);
    assert_eq!(counted(&stepped, "branch-range-unmapped"), 1);
    assert_eq!(counted(&stepped, "branch-range-impossible"), 1);
    assert_eq!(counted(&stepped, "branch-duplicated"), 1);
    assert_eq!(stepped.scratch.json("branches")["blocks"], Value::Array(Vec::new()));
}

#[test]
fn addresses_at_the_ends_of_memory_are_harmless() {
    let stepped = need!(Stepped::new("gcc", "-O1"));
    let odd =
        [0, 1, u64::MAX, u64::MAX - 1, stepped.branches[50].to, stepped.branches[50].from + 1];
    let flags = BranchFlags(u64::MAX);
    let branches = odd.iter().flat_map(|&from| odd.map(|to| Branch { from, to, flags }));
    stepped.record(vec![branches.collect(), Vec::new()]);
    assert_eq!(stepped.scratch.json("branches")["entries"], 35);
    assert_eq!(stepped.scratch.json("report --sort comm")[0]["samples"], 35);
}
