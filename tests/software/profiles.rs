//! The samples show what the program is known to do.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use skidless_testkit::{need, tool};

use crate::rig::*;

/// How often perf finds each kind of branch from one function to another, within the loop.
fn edges(rig: &Rig) -> Option<BTreeMap<String, f64>> {
    let mut edges = BTreeMap::new();
    for entry in rig.perf("script -F brstacksym")?.split_whitespace() {
        let parts = Vec::from_iter(entry.split('/'));
        let [from, to] = [parts[0], parts[1]].map(|place| place.split('+').next().unwrap());
        if [from, to].iter().all(|it| ["rounds", "small", "large", "work"].contains(it)) {
            assert_eq!((parts[2], parts[5]), ("-", "0"), "a prediction or cycles in {entry}");
            *edges.entry(format!("{from} {to} {}", parts[6])).or_default() += 1.0;
        }
    }
    Some(edges)
}

#[test]
fn branches_have_their_kinds_and_proportions() {
    for linking in ["-pie -fPIE", "-static"] {
        let rig = need!(Rig::known(linking));
        rig.record("record", "-j any,save_type ./known rounds 100")
            .says(0, &["software PMU", "full length"]);
        let mut edges = need!(edges(&rig));
        edges.retain(|edge, _| !edge.starts_with("rounds rounds"));
        let wanted = "large rounds RET,large work CALL,rounds large IND_CALL,rounds small CALL,\
                      small rounds RET,small work CALL,work large RET,work small RET";
        assert_eq!(Vec::from_iter(edges.keys().cloned()).join(","), wanted);
        assert_near(edges["small work CALL"] / edges["large work CALL"], 3.0, 0.2);
        let check = rig.check();
        check.assert_paths_are_possible();
        assert!(check.finding("software-pmu").is_some());
        assert!(2 * check.figure("full-bursts") > check.figure("bursts"), "{check:?}");
        let entries = need!(rig.perf("script -F brstack")).matches("/0x").count();
        assert_eq!(check.figure("branch-entries"), entries as u64);
    }
}

#[test]
fn stacks_of_a_burst_overlap_and_share_its_period() {
    let rig = need!(Rig::known(""));
    rig.skidless("record --pmu software -N -c 1000000 ./known rounds 50").ok();
    let text = need!(rig.perf("script --ns -F time,period,event,brstack"));
    let lines = text.lines().filter_map(|line| line.split_once("software-branches:"));
    let samples =
        lines.map(|(time, stack)| time.split_whitespace().chain(stack.split_whitespace()));
    let samples = Vec::from_iter(samples.map(Vec::from_iter));
    let time = |sample: &[&str]| sample[0].replace(['.', ':'], "").parse::<u64>().unwrap();
    let bursts = Vec::from_iter(samples.chunk_by(|a, b| time(a) + 1 == time(b)));
    assert_eq!(bursts.len() as u64, rig.check().figure("bursts"));
    assert_eq!(bursts.iter().map(|burst| burst.len()).max(), Some(33));
    for burst in bursts {
        let period = burst.iter().map(|sample| sample[1].parse::<f64>().unwrap()).sum();
        assert_near(period, 1e6, 33.0);
        burst.windows(2).for_each(|pair| assert_eq!(pair[0].get(2), pair[1].last()));
    }
}

#[test]
fn short_bursts_keep_their_weight_and_say_why_they_ended() {
    let rig = need!(Rig::known(""));
    rig.record("record", "./known gamble 200").says(0, &["unknown branch condition (rdtsc)"]);
    let check = rig.check();
    assert!(check.finding("software-early-end").unwrap()["message"].to_string().contains("rdtsc"));
    let rows = rig.rows("report --no-branch-stack --event software-branches --sort sym");
    assert_eq!(rows[0]["sym"], "gamble");
    let period: f64 = rows.iter().map(|row| row["period"].as_f64().unwrap()).sum();
    assert_near(period / check.figure("bursts") as f64, 1e9 / 997.0, 40.0);
}

#[test]
fn a_burst_goes_on_through_a_reading_of_the_clock() {
    let source =
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    let is_in_vdso = source.is_ok_and(|it| ["tsc", "kvm-clock"].contains(&it.trim()));
    need!(skidless_testkit::machine::given(is_in_vdso, "reading the clock takes a system call"));
    let rig = need!(Rig::known(""));
    rig.record("record", "./known clocks 100");
    let check = rig.check();
    check.assert_paths_are_possible();
    assert!(3 * check.figure("full-bursts") > 2 * check.figure("bursts"), "{check:?}");
}

#[test]
fn one_recording_has_stacks_for_branches_accesses_and_calls_beside_the_timer() {
    let rig = need!(Rig::known("-fomit-frame-pointer -fstack-protector-all"));
    rig.record("record", "-g -b -d -I ./known rounds 100");
    let events = "cpu-clock software-branches software-accesses software-calls software-operands";
    let listed = need!(rig.perf("evlist")).replace(":u", "");
    assert_eq!(Vec::from_iter(listed.lines().take(5)).join(" "), events);
    for event in events.split(' ').take(4) {
        let line = format!("export --to folded --event {event} --dsos known -o -");
        let folded = rig.skidless(&line).ok().stdout;
        let stacks =
            folded.lines().filter_map(|line| line.rsplit_once(' ')?.0.split_once(";main;"));
        let under_rounds =
            BTreeSet::from_iter(stacks.filter_map(|it| it.1.strip_prefix("rounds;")));
        let possible = BTreeSet::from(["large", "large;work", "small", "small;work"]);
        assert!(
            under_rounds.is_subset(&possible) && under_rounds.contains("small;work"),
            "{event}: {folded}"
        );
        assert!(
            folded.lines().filter(|it| it.contains("work")).all(|it| it.contains(";main;rounds;"))
        );
    }
    assert!(rig.check().finding("cut-stacks").is_none_or(|it| it["count"].as_u64() < Some(300)));
    assert!(need!(rig.perf("report --stdio --no-branch-stack")).contains("software-accesses"));
}

#[test]
fn filters_choose_kinds_of_branch() {
    let rig = need!(Rig::known(""));
    for (filter, wanted) in [
        ("any_call,u", "CALL IND_CALL"),
        ("call", "CALL"),
        ("ind_call,any_ret", "IND_CALL RET"),
        ("cond", "COND"),
    ] {
        rig.record("record", &format!("-j {filter},save_type ./known rounds 60"));
        let edges = need!(edges(&rig));
        let kinds = BTreeSet::from_iter(edges.keys().map(|it| it.rsplit(' ').next().unwrap()));
        assert_eq!(Vec::from_iter(kinds).join(" "), wanted);
    }
}

#[test]
fn code_that_is_replaced_is_decoded_again() {
    let rig = need!(Rig::with("gcc", "reloads.c", include_str!("programs/reloads.c"), "-O1"));
    rig.record("record", "./reloads");
    let text = need!(rig.perf("script -F ip,dso,brstack"));
    for (file, own, other) in [("first", 3, 0xb), ("second", 0xb, 3)] {
        let stacks = || text.lines().filter(|line| line.contains(&format!("/{file})")));
        let has = |end: u64| stacks().any(|it| it.contains(&format!(" {:#x}", 0x7000_0000 + end)));
        assert!(has(own) && !has(other), "{file}");
    }
}

#[test]
fn accesses_have_their_variables_and_nothing_that_takes_hardware() {
    let rig = need!(Rig::known(""));
    rig.record("mem record", "./known rounds 100");
    let rows = rig.rows("mem report --sort symbol_daddr,sym,op,weight");
    let samples = |variable: &str, function: &str, operation: &str| {
        let is_it = |row: &&Value| row["symbol_daddr"] == variable && row["sym"] == function;
        let row = rows.iter().filter(is_it).find(|row| row["op"] == operation);
        row.unwrap_or_else(|| panic!("no {variable} in {rows:?}"))["samples"].as_f64().unwrap()
    };
    assert_near(
        samples("source[0]", "small", "LOAD") / samples("sink", "work", "STORE"),
        0.75,
        0.3,
    );
    assert!(samples("source[0]", "small", "LOAD") > samples("source[2]", "large", "LOAD"));
    assert!(rows.iter().all(|row| row["symbol_daddr"] != "source[1]" && row["weight"].is_null()));
    let sources = need!(rig.perf("script -F data_src"));
    assert!(sources.lines().all(|it| it.contains("|LVL N/A") && it.contains("|SNP N/A|TLB N/A")));
    assert!(sources.contains("OP LOAD") && sources.contains("OP STORE"));
    assert!(need!(rig.perf("mem report --stdio")).contains("small"));

    rig.record("mem record -t store", "./known rounds 60");
    assert_eq!(
        Vec::from_iter(rig.rows("mem report --sort op").iter().map(|it| &it["op"])),
        ["STORE"]
    );
}

#[test]
fn false_sharing_is_told_from_true() {
    need!(skidless_testkit::machine::two_cpus());
    let rig = need!(Rig::known(""));
    rig.record("c2c record", "./known share 500");
    let describe = |line: &Value| {
        let uses = line["uses"].as_array().unwrap().iter();
        let names = BTreeSet::from_iter(uses.filter_map(|it| it["symbol_daddr"].as_str()));
        format!(
            "{} {}",
            line["line_sharing"].as_str().unwrap_or("?"),
            Vec::from_iter(names).join(" ")
        )
    };
    let lines = BTreeSet::from_iter(rig.rows("c2c report").iter().map(describe));
    assert_eq!(Vec::from_iter(lines), ["false pair.left pair.right", "true total.count"]);
}

#[test]
fn arguments_are_known_by_caller() {
    let rig = need!(Rig::known(""));
    rig.record("values record", "./known rounds 100");
    let functions = rig.rows("values report --at work");
    let [len, ratio] = [0, 1].map(|index| &functions[0]["arguments"][index]);
    assert_eq!(len["distinct"], 2);
    let sixteen = len["values"].as_array().unwrap().iter().find(|it| it["value"] == 16).unwrap();
    assert_near(sixteen["calls_percent"].as_f64().unwrap(), 75.0, 5.0);
    let of_caller =
        |it: &Value| format!("{} {} {}", it["caller"], it["distinct"], it["values"][0]["value"]);
    let callers = BTreeSet::from_iter(len["callers"].as_array().unwrap().iter().map(of_caller));
    assert_eq!(Vec::from_iter(callers), ["\"large\" 1 256", "\"small\" 1 16"]);
    assert_eq!((&ratio["distinct"], &ratio["values"][0]["value"]), (&1.into(), &"0.5".into()));
    let text = need!(rig.perf("script -G -F event,ip,sym,iregs"));
    let mut calls =
        text.lines().filter(|line| line.contains("software-calls") && line.contains(" work "));
    assert!(calls.clone().count() > 0);
    assert!(calls.all(|line| line.contains(" DI:0x10 ") || line.contains(" DI:0x100 ")));
}

#[test]
fn an_unknown_register_is_absent() {
    let rig = need!(Rig::known(""));
    rig.record("values record --at stamp", "./known stamps 100");
    let rows = rig.rows("report --event calls:stamp --sort sym,arg1,arg2");
    assert_eq!(rows[0]["sym"], "stamp");
    assert_eq!((&rows[0]["arg1"], &rows[0]["arg2"]), (&"0x7".into(), &Value::Null));
    assert_eq!(rig.rows("values report").len(), 1);
}

#[test]
fn the_optimisers_read_it_through_the_systems_perf() {
    let flags = "-O2 -g -fdebug-info-for-profiling -pthread -Wl,-q";
    let rig = need!(Rig::with("clang-19", "known.c", KNOWN, flags));
    need!(tool("perf"));
    rig.record("record", "-e cycles:u -j any,u ./known rounds 100");
    let line = "--binary=known --perfdata=perf.data --format=text --output=profile";
    rig.run(need!(tool("llvm-profgen-19")), line).ok();
    let profile = std::fs::read_to_string(rig.0.path("profile")).unwrap();
    assert!(profile.contains("rounds:") && profile.contains(" large:"), "{profile}");
    let line = "--logtostderr --binary=known --gcov=gcov -gcov_version=1";
    let log = rig.run(need!(tool("create_gcov")), line).ok().stderr;
    assert!(log.lines().count() < 10, "{log}");
    assert!(rig.rows("report --sort branch_type").iter().all(|it| it["branch_type"].is_string()));
    // BOLT goes by the name that it is called by.
    std::os::unix::fs::symlink(need!(tool("perf2bolt-19")), rig.0.path("perf2bolt")).unwrap();
    let log = rig.run("./perf2bolt", "known -p perf.data -o fdata").ok().stdout;
    assert!(log.contains("traces mismatching disassembled function contents: 0"), "{log}");
    let profile = std::fs::read_to_string(rig.0.path("fdata")).unwrap();
    assert!(profile.lines().any(|it| it.starts_with("1 rounds") && it.contains(" 1 large 0 ")));
}

#[test]
fn accesses_count_by_their_periods_and_diff_by_whole_bursts() {
    let rig = need!(Rig::known(""));
    rig.record("mem record", "./known rounds 100");
    let rows = rig.rows("mem report --sort symbol_daddr");
    let number = |row: &Value, name: &str| row[name].as_f64().unwrap();
    let whole: f64 = rows.iter().map(|row| number(row, "period")).sum();
    for row in &rows {
        assert_near(number(row, "percent"), 100.0 * number(row, "period") / whole, 0.011);
    }
    rig.record("record", "-b ./known rounds 100");
    let total = &rig.rows("diff --event software-branches perf.data perf.data")[0];
    let one_deviation =
        number(total, "before_period") / (rig.check().figure("bursts") as f64).sqrt();
    assert!(number(total, "noise") > 3.0 * one_deviation, "{total}");
}
