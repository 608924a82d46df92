use std::collections::BTreeMap;

use skidless_testkit::made::{Made, in_kernel};
use skidless_testkit::{need, run, tool};

use crate::rig::{CORPUS, EVERY_FAULT, IN_TOUCH, Rig, Totals};

/// The real pprof, on `out.pb.gz`.
fn pprof(rig: &Rig, flags: &str) -> Option<String> {
    let go = tool("go")?;
    // Newer versions of Go build the tool on first use, into a cache beneath the real `HOME`.
    let mut command = std::process::Command::new(go);
    command.current_dir(rig.0.folder()).args(["tool", "pprof"]).args(flags.split_whitespace());
    Some(run(command.arg("out.pb.gz")).ok().stdout)
}

/// Each function's own and cumulative value.
fn top(rig: &Rig, flags: &str) -> Option<BTreeMap<String, (u64, u64)>> {
    let table = pprof(rig, &format!("-top -nodefraction=0 -unit=ns {flags}"))?;
    let rows = table.lines().skip_while(|line| !line.contains("flat%")).skip(1).map(|line| {
        let words = Vec::from_iter(line.split_whitespace());
        let value = |index: usize| words[index].trim_end_matches("ns").parse().expect(line);
        (words[5..].join(" "), (value(0), value(3)))
    });
    Some(rows.collect())
}

fn assert_totals(rig: &Rig, flags: &str) -> Option<()> {
    rig.skidless(&format!("export --to pprof -o out.pb.gz {flags}")).ok();
    let (expected, mut read) = (rig.totals(flags), Totals::new());
    for event in expected.keys() {
        let periods = top(rig, &format!("-noinlines -sample_index={event}"))?;
        let samples = top(rig, &format!("-noinlines -sample_index={event}_samples"))?;
        let own = samples.into_iter().filter(|(_, (own, _))| *own > 0);
        let weight = |(name, (own, _)): (String, _)| (name.clone(), (own, periods[&name].0));
        read.insert(event.clone(), own.map(weight).collect());
    }
    assert_eq!(read, expected);
    Some(())
}

#[test]
fn totals_equal_the_reports() {
    for name in CORPUS {
        need!(assert_totals(&need!(Rig::on(name)), ""));
    }
    need!(assert_totals(&need!(Rig::on(CORPUS[4])), "--event ibs_op:LOAD,ibs_op:STORE"));
    need!(assert_totals(&need!(Rig::live("-g -e cpu-clock,page-faults")), ""));
}

#[test]
fn has_inlined_calls_lines_threads_cuts_and_build_ids() {
    let rig = need!(Rig::live(EVERY_FAULT));
    rig.skidless(&format!("export --to pprof -o out.pb.gz {IN_TOUCH}")).says(0, &["are cut"]);
    let functions = need!(top(&rig, "-tagfocus=comm=toucher"));
    assert_eq!(functions["touch (inline)"], (40, 40));
    assert_eq!((functions["fill"], functions["toucher"]), ((0, 40), (0, 30)));
    assert_eq!(functions["[cut]"], (0, 10));

    let lines = need!(top(&rig, "-lines"));
    let at = |function, line| lines.keys().any(|it| it.starts_with(function) && it.contains(line));
    assert!(at("touch", "layers.c:13") && at("fill", "layers.c:16"), "{lines:?}");

    let raw = need!(pprof(&rig, "-raw"));
    let program = raw.lines().skip_while(|&line| line != "Mappings").nth(1).unwrap();
    let listed = rig.skidless("buildid-list").ok().stdout;
    let build_id = listed.lines().find(|line| line.ends_with("/layers")).unwrap().split(' ').next();
    assert!(program.contains(&format!("/layers {}", build_id.unwrap())), "{raw}");
    assert!(raw.contains("tid:[") && raw.contains("Comment: warning: 10 of 40 stacks"), "{raw}");
}

#[test]
fn an_empty_selection_gives_a_profile_that_opens() {
    let rig = need!(Rig::on(CORPUS[0]));
    rig.skidless("export --to pprof -o out.pb.gz --comms none").says(0, &["no sample matches"]);
    assert_eq!(need!(top(&rig, "")), BTreeMap::new());
}

#[test]
fn a_hybrid_cpu_opens_on_all_its_cores() {
    let rig = Rig::default();
    let mut made = Made::new(&["cpu_atom/cycles/", "faults", "cpu_core/cycles/"]);
    for (event, count) in [15, 7, 820].into_iter().enumerate() {
        made.add(event, count, in_kernel("a"));
    }
    made.write(&rig.0);
    rig.skidless("export --to pprof --kallsyms kallsyms -o out.pb.gz").ok();
    assert_eq!(need!(top(&rig, ""))["a"], (835, 835));
    assert_eq!(need!(top(&rig, "-sample_index=cpu_atom/cycles/"))["a"], (15, 15));
}
