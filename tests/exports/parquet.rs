use std::collections::BTreeMap;

use serde_json::{Value, json};
use skidless_perfdata::{Attr, Branch, BranchFlags, RegisterAbi, SampleFields, SampleType};
use skidless_testkit::need;

use crate::rig::{CORPUS, EVERY_FAULT, IN_TOUCH, Rig, items, number, recording, text};

fn export(rig: &Rig, flags: &str) {
    rig.skidless(&format!("export --to parquet -o out.parquet {flags}")).ok();
}

/// The report spells addresses in hexadecimal.
fn plain(value: &Value) -> String {
    let spelled = text(value);
    let address = spelled.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
    address.map_or(spelled, |it| it.to_string())
}

fn sorted(rows: impl Iterator<Item = Vec<String>>) -> Vec<Vec<String>> {
    let mut rows = Vec::from_iter(rows);
    rows.sort();
    assert!(!rows.is_empty());
    rows
}

/// Groups by all `fields` at once, in SQL and in the report.
fn assert_as_reported(rig: &Rig, fields: &str, flags: &str) -> Option<()> {
    export(rig, flags);
    let columns = format!("event,{}", fields.replace('.', "_"));
    let answer =
        rig.sql(&[&format!("SELECT {columns}, count(*), sum(period) FROM samples GROUP BY ALL")])?;
    let read = sorted(items(&answer[0]).iter().map(|row| items(row).iter().map(plain).collect()));
    let names = format!("event,{fields},samples,period");
    let rows = rig.rows(&format!("--sort {fields} {flags}"));
    let reported =
        sorted(rows.iter().map(|row| names.split(',').map(|it| plain(&row[it])).collect()));
    let difference = read.iter().zip(&reported).find(|(ours, theirs)| ours != theirs);
    assert_eq!((difference, read.len()), (None, reported.len()), "{fields}");
    Some(())
}

#[test]
fn columns_equal_the_reports_fields() {
    let more = [
        "exact",
        "caller",
        "cpu",
        "symoff",
        "addr,weight,mem,ibs.dc_miss,ibs.dc_miss_lat,ibs.brn_misp",
        "addr,weight,mem,snoop,op,dso_daddr,symbol_daddr,dcacheline",
    ];
    for (name, more) in CORPUS.into_iter().zip(more) {
        let fields = format!("host,comm,pid,tid,time,ip,dso,sym,{more}");
        need!(assert_as_reported(&need!(Rig::on(name)), &fields, ""));
    }
    let flags = "--event ibs_op:LOAD,slow --define slow=weight>100 --time 10%-60%";
    need!(assert_as_reported(&need!(Rig::on(CORPUS[4])), "ip", flags));
    let live = need!(Rig::live("-g -d --user-regs -e cpu-clock,page-faults"));
    need!(assert_as_reported(&live, "sym,srcline,srcfile,userline,caller,addr,reg.sp", ""));
}

#[test]
fn branches_equal_the_branch_report() {
    let rig = need!(Rig::on(CORPUS[0]));
    export(&rig, "");
    let fields = "addr_from,addr_to,dso_to,mispredict,cycles";
    let entries = "SELECT unnest(branches, recursive := true) FROM samples";
    let answer =
        need!(rig.sql(&[&format!("SELECT {fields}, count(*) FROM ({entries}) GROUP BY ALL")]));
    let report = rig.skidless(&format!("report -b --format json --sort {fields}")).ok().stdout;
    let report: Value = serde_json::from_str(&report).unwrap();
    let row =
        |row: &Value| fields.split(',').chain(["samples"]).map(|it| plain(&row[it])).collect();
    let read = items(&answer[0]).iter().map(|row| items(row).iter().map(plain).collect());
    assert_eq!(sorted(read), sorted(items(&report).iter().map(row)), "{report}");
}

#[test]
fn stacks_have_inlined_calls_and_say_when_they_are_cut() {
    let rig = need!(Rig::live(EVERY_FAULT));
    export(&rig, &format!("--host web-1 {IN_TOUCH}"));
    let answers = need!(rig.sql(&[
        "SELECT host, stack[1:4], stack_dso[2], stack_ip[2] = ip, stack_cut, count(*) FROM samples \
         GROUP BY ALL ORDER BY stack_cut",
        "SELECT decode(value)::JSON->>'$[*].kind' FROM parquet_kv_metadata('out.parquet') \
         WHERE key = 'skidless.findings'",
    ]));
    let stack = |root| ["touch (inlined)", "fill", "fault", root];
    let whole = json!(["web-1", stack("toucher"), "layers", true, false, 30]);
    assert_eq!(answers[0], json!([whole, ["web-1", stack("deep"), "layers", true, true, 10]]));
    assert!(items(&answers[1][0][0]).contains(&json!("cut-stacks")), "{answers:?}");
}

#[cfg(target_arch = "x86_64")]
#[test]
fn arguments_are_numbers_with_their_names_apart() {
    let rig = need!(Rig::live("-I -e mem:typed:x"));
    export(&rig, "");
    let answer =
        need!(rig.sql(&["SELECT arg, arg_text, arg['delta'] < 0 FROM samples ORDER BY time"]));
    let first = json!([{"delta": -3, "size": u64::MAX, "mode": 5}, {"mode": "FAST"}, true]);
    assert_eq!(answer[0], json!([first, [{"delta": 4, "size": 16, "mode": 2}, null, false]]));
}

#[test]
fn extreme_numbers_broken_names_and_repeated_events_survive() {
    let attr = Attr { sample_regs_intr: 1, ..recording(SampleType::REGS_INTR | SampleType::ADDR) };
    let sample = |value, address| SampleFields {
        ip: value,
        period: value,
        address,
        interrupt_registers: Some((RegisterAbi::Bits64, vec![value])),
        ..SampleFields::default()
    };
    let samples = [sample(u64::MAX, 1 << 63), sample(1, 0)];
    let rig = Rig::made(&["twice", "twice"], attr, b"a'\xe2\x82", &samples);
    export(&rig, "");
    let answers = need!(rig.sql(&[
        "SELECT comm, ip, period, reg_ax, addr, time, host FROM samples WHERE event = 'twice'",
        "SELECT event, sum(period)::TEXT FROM samples WHERE ip > 5 OR ip = 1 GROUP BY ALL ORDER BY ALL",
    ]));
    let row = |value: u64, address: Value| {
        json!(["a'\u{fffd}", value, value, value, address, null, null])
    };
    assert_eq!(answers[0], json!([row(u64::MAX, json!(1u64 << 63)), row(1, Value::Null)]));
    let sum = (1u128 << 64).to_string();
    assert_eq!(answers[1], json!([["twice", sum], ["twice#2", sum]]));
}

#[test]
fn files_of_different_kinds_are_one_table() {
    let (rig, mut expected) = (Rig::default(), BTreeMap::new());
    for (host, name) in CORPUS.into_iter().enumerate() {
        let source = need!(Rig::on(name));
        export(&source, &format!("--host {host}"));
        rig.0.write(&format!("{host}.parquet"), source.read("out.parquet"));
        let rows = source.rows("--sort host");
        expected
            .insert(host.to_string(), rows.iter().map(|it| number(&it["samples"])).sum::<u64>());
    }
    let answer = need!(rig.sql(&["SELECT host, count(*) FROM samples GROUP BY ALL ORDER BY ALL"]));
    assert_eq!(answer[0], json!(Vec::from_iter(expected)));
}

#[test]
fn several_row_groups_keep_the_order_and_ignore_jobs() {
    let sample = |time: u64| {
        let branch = |from| Branch { from, to: time, flags: BranchFlags(0) };
        let branches = Vec::from_iter((1..=time % 64).map(branch));
        SampleFields { time, period: 1, branches, ..SampleFields::default() }
    };
    let attr = recording(SampleType::TIME | SampleType::BRANCH_STACK);
    let rig = Rig::made(&["one"], attr, b"jumpy", &Vec::from_iter((1..=6400).map(sample)));
    export(&rig, "--jobs 1");
    let alone = rig.read("out.parquet");
    export(&rig, "--jobs 3");
    assert!(alone == rig.read("out.parquet"));
    let answers = need!(rig.sql(&[
        "SELECT num_row_groups > 1, num_rows FROM parquet_file_metadata('out.parquet')",
        "SELECT count(*) FROM read_parquet('out.parquet', file_row_number = true) \
         WHERE time = file_row_number + 1 AND coalesce(len(branches), 0) = time % 64 \
         AND coalesce(branches[-1].addr_to, time) = time",
    ]));
    assert_eq!(answers, [json!([[true, 6400]]), json!([[6400]])]);
}
