//! Recordings from other machines, printed by both tools. Unlike the corpus's own check, this
//! compares blanks and order too.

use std::collections::BTreeSet;

use skidless_testkit::{corpus, need};

use crate::rig::{Pair, SIDE_BAND, skidless};

/// Those that perf 6.12 can read.
fn recordings() -> Option<BTreeSet<String>> {
    let corpus = corpus()?;
    let cases = std::fs::read(corpus.join("cases.json")).unwrap();
    let cases: Vec<serde_json::Value> = serde_json::from_slice(&cases).unwrap();
    let readable = cases.iter().filter(|case| case.get("digest").is_some());
    Some(
        readable
            .map(|case| format!("{}/{}", corpus.display(), case["file"].as_str().unwrap()))
            .collect(),
    )
}

#[test]
fn samples_and_side_band_print_as_in_perf() {
    let pair = need!(Pair::new());
    for file in need!(recordings()) {
        // perf reads past the end of an empty LBR call stack.
        let stacks = if file.ends_with("perf.lbr.data") { "-G" } else { "--no-inline" };
        let common = "-f --symfs /nonexistent --no-itrace -F -trace";
        pair.agree(&format!("script {common} {stacks} {SIDE_BAND} -i {file}"));
    }
}

#[test]
fn events_and_build_ids_are_listed_as_in_perf() {
    let pair = need!(Pair::new());
    // perf's lists go wrong for pipes, and for files without build ids.
    for file in need!(recordings()).iter().filter(|file| !file.contains("pipe")) {
        assert_ne!(pair.agree(&format!("evlist -f -F -i {file}")), "");
        pair.agree(&format!("evlist -f -g -i {file}"));
        let listed = skidless(&pair.scratch, &format!("buildid-list -i {file}")).ok().stdout;
        if !listed.starts_with(' ') {
            pair.agree(&format!("buildid-list -f -i {file}"));
        }
    }
}

#[test]
fn a_simpleperf_tracepoint_has_its_name_and_fields() {
    let file = need!(corpus())
        .join("GrapheneOS+platform_system_extras/perf_with_tracepoint_event_dynamic_field.data");
    let arguments = format!("script -F event,trace -i {}", file.display());
    let text = skidless(&Default::default(), &arguments).ok().stdout;
    assert!(text.lines().next().unwrap().ends_with(" name=perf.data dfd=-100"), "{text}");
    assert!(text.lines().all(|line| line.starts_with("kprobes:myopen: ")));
}
