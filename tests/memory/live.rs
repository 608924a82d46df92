use skidless_testkit::{Scratch, need, perf_events, run};

use crate::rig::*;

#[test]
fn page_faults_name_members_of_bss_and_have_no_latency() {
    need!(perf_events());
    let scratch = Scratch::default();
    need!(sharing(&scratch, "-pie -fPIE"));
    skidless(&scratch, "mem record -U -e page-faults -c 1 -- ./sharing").ok();
    let data = samples(&scratch, "mem report", "symbol_daddr,dso_daddr,sym,weight,mem");
    for name in ["table[20].key", "table[30].rest[7]"] {
        assert!(data.contains_key(&format!("{name} sharing main null null")), "{data:#?}");
    }
    let text = need!(scratch.perf("script -F addr"));
    assert_eq!(text.lines().count() as u64, data.values().sum::<u64>());
}

#[test]
fn recording_says_what_it_chose() {
    need!(perf_events());
    let scratch = Scratch::default();
    for command in ["mem -t load record --pmu hardware", "c2c record -u -- -W"] {
        let said = skidless(&scratch, &format!("{command} --dry-run true")).stdout;
        let choices = ["page faults instead of loads and stores, because", "with PEBS", "with IBS"];
        assert!(choices.iter().any(|choice| said.contains(choice)), "{said}");
    }
}

#[test]
fn watchpoints_tell_false_sharing_from_true() {
    need!(perf_events());
    let scratch = Scratch::default();
    let program = need!(sharing(&scratch, "-no-pie"));
    let addresses = run(scratch.command(program).arg("addresses")).ok().stdout;
    let events =
        String::from_iter(addresses.split_whitespace().map(|it| format!(" -e mem:{it}/8:w")));
    let summary = |line: &_| cells(line, "line_sharing,stores,threads,local_hitm");
    let mut lines = Vec::new();
    // A busy machine may keep one thread waiting for so long that the other has the line to itself.
    skidless_testkit::wait_until(|| {
        skidless(&scratch, &format!("c2c record -u -c 1{events} ./sharing")).ok();
        lines = scratch.rows("c2c report");
        lines.len() == 2 && lines.iter().all(|line| line["stores"] == 500)
    });
    let mut summaries = Vec::from_iter(lines.iter().map(summary));
    summaries.sort();
    assert_eq!(summaries, ["false 500 2 null", "true 500 2 null"]);
    let uses =
        lines.iter().find(|line| line["line_sharing"] == "false").unwrap()["uses"].as_array();
    let line_of = |mark| 1 + SHARING.lines().position(|line| line.ends_with(mark)).unwrap();
    let columns = "offset,symbol_daddr,sym,srcline,stores,hitm_weight_mean";
    assert_eq!(
        Vec::from_iter(uses.unwrap().iter().map(|it| cells(it, columns))),
        [
            format!("0x10 stats.hits[1].left count_left sharing.c:{} 300 null", line_of("LEFT")),
            format!("0x18 stats.hits[1].right count_right sharing.c:{} 200 null", line_of("RIGHT")),
        ]
    );
}
