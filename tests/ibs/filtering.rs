use crate::made::*;
use crate::rig::sum;

/// For each kept sample, the periods on its CPU since the one before.
fn accumulated(tags: &[Tag], is_kept: impl Fn(&Tag) -> bool) -> Vec<u64> {
    let mut pending = [0; 3];
    let step = |tag: &Tag| {
        pending[tag.cpu as usize] += tag.period;
        is_kept(tag).then(|| std::mem::take(&mut pending[tag.cpu as usize]))
    };
    tags.iter().filter_map(step).collect()
}

#[test]
fn each_counter_accumulates_alone() {
    let tags = mixture(20_000);
    let (rig, misses) = (recording(ZEN4, &tags), accumulated(&tags, |it| it.has(MISS)));
    assert_eq!(rig.column("accumulated", "--where ibs.dc_miss"), misses);
    assert_eq!(rig.column("period", "--event F206 --accumulate-period --jobs 3"), misses);
    assert_eq!(rig.column("accumulated", ""), rig.column("period", ""));
    let both = rig.totals("--event F206,F202 --accumulate-period");
    assert_eq!(both["ibs_op:STORE"].1, accumulated(&tags, |it| it.has(STORE)).iter().sum::<u64>());
}

#[test]
fn kept_plus_dropped_is_the_total_through_any_number_of_filters() {
    let tags = mixture(5000);
    let (rig, all) = (recording(ZEN4, &tags), weight_of(&tags, |_| true));
    let missed_load = |it: &Tag| it.has(LOAD | MISS);
    rig.skidless("filter -o loads --event ibs_op:LOAD").ok();
    rig.skidless("filter -i loads -o misses --where ibs.dc_miss").ok();
    rig.skidless("filter -i misses -o summed --accumulate-period").ok();
    rig.skidless("filter -o some --comms odd --time 0%-50% --accumulate-period").ok();
    rig.skidless("filter -o none --where 0").ok();
    for file in ["loads", "misses", "summed", "some", "none"] {
        assert_eq!(sum([rig.total(&format!("-i {file}")), rig.dropped(file)]), all, "{file}");
    }
    assert_eq!(
        rig.totals("-i misses"),
        [("ibs_op:LOAD".into(), weight_of(&tags, missed_load))].into()
    );
    assert_eq!(rig.column("accumulated", "-i misses"), accumulated(&tags, missed_load));
    assert_eq!(rig.column("period", "-i summed"), accumulated(&tags, missed_load));
    rig.skidless("report -i summed").says(0, &["periods include those of dropped samples"]);
}

#[test]
fn each_event_that_is_written_accounts_for_the_whole_stream() {
    let tags = mixture(700);
    let (rig, all) = (recording(ZEN4, &tags), weight_of(&tags, |_| true));
    let events = "--event F201,F202 --define 'slow=weight > 200'";
    rig.skidless(&format!("filter -o out {events}")).ok();
    assert_eq!(rig.report("comm", "-i out"), rig.report("comm", events));
    assert_eq!(sum([rig.total("-i out"), rig.dropped("out")]), sum([all; 3]));
    assert_eq!(rig.total("-i out --event F202"), weight_of(&tags, |it| it.has(STORE)));
    rig.skidless("merge -o twice out out").ok();
    assert_eq!(rig.dropped("twice"), sum([rig.dropped("out"); 2]));
    rig.skidless("filter -o latency --event F219").ok();
    assert_eq!(rig.totals("-i latency"), rig.totals("--event F219"));
}

#[test]
fn a_mistake_writes_nothing() {
    let rig = recording(ZEN4, &mixture(7));
    rig.skidless("filter -o out").says(2, &["--where or --event"]);
    rig.skidless("filter -o out --event F999").says(2, &["F999"]);
    rig.skidless("filter -o perf.data --where 1").says(1, &["overwrite"]);
    assert_eq!((rig.0.folder().read_dir().unwrap().count(), rig.total("").0), (1, 7));
}
