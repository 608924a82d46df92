//! The aggregation against plain counting, over a recording of random stacks.

use std::collections::BTreeMap;

use skidless_engine::{EventId, Field, Options, Profile, Scan, Selection, Weight};
use skidless_perfdata::SampleFields;
use skidless_testkit::Scratch;
use skidless_testkit::made::{Made, in_kernel};

use super::*;
use crate::flame::{Level, Timeline};

const EVENTS: [EventId; 1] = [EventId(0)];

/// Each sample's process, functions from the root, and period. There are enough for many blocks.
fn samples() -> impl Iterator<Item = (i32, Vec<&'static str>, u64)> {
    let random = |seed: u64| (seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 40).pow(2) >> 20;
    (0..20_000).map(move |n| {
        let inner = (0..n % 7).map(|at| ["a", "b", "leaf"][random(n * 8 + at) as usize % 3]);
        (1 + (random(n) % 3) as i32, ["root"].into_iter().chain(inner).collect(), 1 + n % 5)
    })
}

fn profile(scratch: &Scratch, jobs: usize) -> Profile {
    let mut made = Made::new(&["cpu-clock"]);
    for (pid, stack, period) in samples() {
        made.add(0, 1, SampleFields { pid, period, ..in_kernel(&stack.join(";")) });
    }
    made.write(scratch);
    let mut options = Options { jobs: jobs.try_into().unwrap(), ..Options::default() };
    options.search_paths.kallsyms = Some(scratch.path("kallsyms"));
    Profile::open(&[scratch.path("perf.data")], options).unwrap()
}

fn sum(periods: impl IntoIterator<Item = (String, u64)>) -> BTreeMap<String, u64> {
    let mut sums = BTreeMap::new();
    periods.into_iter().for_each(|(key, period)| *sums.entry(key).or_default() += period);
    sums
}

#[test]
fn one_scan_gives_the_groups_and_the_stacks_with_any_number_of_workers() {
    for jobs in [1, 3] {
        let (scratch, selection) = (Scratch::default(), Selection::default());
        let (profile, fields) = (profile(&scratch, jobs), ["pid", "sym"].map(Field::known));
        let mut scan = Scan::new(&profile, &selection);
        let grouped = group_by::<Weight>(&mut scan, &fields);
        let stacks = StackTable::<Weight>::request(&mut scan, &fields, Depth::Whole, None);
        let tally = scan.run().unwrap();
        let (grouped, stacks) = (grouped.get(&tally), stacks.get(&tally));

        let mut labels = Labels::new(&profile, &fields);
        let spell = |keys: &[_]| format!("{} {}", profile.show(keys[0]), profile.show(keys[1]));
        let rows = grouped.rows(&EVENTS, &mut labels);
        let own = sum(samples().map(|it| (format!("{} {}", it.0, it.1.last().unwrap()), it.2)));
        assert_eq!(rows.len(), own.len());
        assert_eq!(sum(rows.iter().map(|(keys, it)| (spell(keys), it.period))), own);

        let names = Vec::from_iter(stacks.frames().map(|it| profile.show(it.function).to_string()));
        let contexts = Vec::from_iter(stacks.contexts());
        let whole = stacks.stacks(&EVENTS, |context| context).into_iter().map(|stack| {
            let path = Vec::from_iter(stack.frames.iter().rev().map(|&it| &*names[it as usize]));
            let pid = profile.show(contexts[stack.context as usize][0]);
            (format!("{pid} {path:?}"), stack.measure.period)
        });
        assert_eq!(sum(whole), sum(samples().map(|it| (format!("{} {:?}", it.0, it.1), it.2))));

        let rows = Inclusive::new(&stacks, &EVENTS, &fields, true, |_, key, _| key).rows;
        let once_each = samples().flat_map(|(pid, mut stack, period)| {
            stack.sort_unstable();
            stack.dedup();
            stack.into_iter().map(move |function| (format!("{pid} {function}"), period))
        });
        assert_eq!(sum(rows.iter().map(|it| (spell(it.0), it.1.total.period))), sum(once_each));
        let sampled = rows.iter().filter(|it| it.1.own.samples > 0);
        assert_eq!(sum(sampled.map(|it| (spell(it.0), it.1.own.period))), own);
    }
}

#[test]
fn a_pruned_timeline_keeps_the_samples_of_each_sampled_function() {
    let (scratch, selection, query) =
        (Scratch::default(), Selection::default(), Default::default());
    let profile = profile(&scratch, 2);
    let request = |scan: &mut _| Timeline::with_tables(scan, &profile, &query);
    let ((timeline, _), _) = Scan::alone(&profile, &selection, request).unwrap();
    let expected = sum(samples().map(|it| (it.1.last().unwrap().to_string(), it.2)));
    let sizes = Level::ALL.map(|level| {
        let activity = &timeline.at(level).unwrap()[0];
        let name =
            |node: u32| timeline.frames[activity.nodes[node as usize].1 as usize].name.clone();
        assert_eq!(sum(activity.cells.iter().map(|it| (name(it.0[2]), it.1.period))), expected);
        activity.nodes.len()
    });
    assert!(sizes[7] < sizes[0] / 4, "{sizes:?}");
}
