//! Lines and inlined calls.

use std::net::TcpListener;

use skidless_testkit::{Scratch, need, perf_6_12, perf_events, run};

use crate::rig::*;

const NESTED: &str = include_str!("programs/nested.c");

#[test]
fn inlined_calls_have_rows_but_own_no_samples_and_are_no_callers() {
    for (flags, stacks) in [(NO_FRAME_POINTERS, "--call-graph dwarf"), (FRAME_POINTERS, "-g")] {
        let scratch = need!(nested(flags));
        record(&scratch, &format!("{stacks} ./nested"));
        let inline = if stacks == "-g" { "--inline" } else { "" };
        inclusive(&scratch, inline).has("step (inlined)", 80.0).has("between (inlined)", 90.0);
        assert!(!skidless(&scratch, "report --no-inline").ok().stdout.contains("inlined"));
        for flags in ["", "-g"] {
            shares(&scratch, "sym", flags).has("spin", 90.0).lacks("step (inlined)", 0.0);
        }
        shares(&scratch, "caller,sym", "--children").has("outer inner", 90.0);
        let by_default = skidless(&scratch, "report --no-children").stdout;
        assert_eq!(by_default.contains("step (inlined)"), stacks != "-g");
        let has_inlines = |flags| skidless(&scratch, flags).ok().stdout.contains(" between+0x");
        assert_eq!(has_inlines("script"), stacks != "-g");
        assert!(has_inlines("script --inline") && !has_inlines("script --no-inline"));
        let [hot, call] = ["hot line", "call of steps"].map(|mark| line_of(NESTED, mark));
        shares(&scratch, "srcline", &format!("--children {inline}"))
            .has(&format!("nested.c:{hot}"), 80.0)
            .has(&format!("nested.c:{call}"), 90.0);
    }
}

#[test]
fn lines_and_files_agree_with_perfs() {
    let (perf, scratch) = (need!(perf_6_12()), need!(nested(NO_FRAME_POINTERS)));
    record(&scratch, "./nested");
    for key in ["srcline", "srcfile"] {
        let arguments = format!("report -i perf.data --stdio -q --sort {key}");
        let theirs = scratch.run(&perf, &arguments).ok().stdout;
        let ours = shares(&scratch, key, "");
        let rows: Vec<_> = theirs.lines().filter(|line| line.contains("nested.c")).collect();
        assert!(!rows.is_empty(), "{theirs}");
        for (percent, name) in rows.iter().filter_map(|row| row.split_once('%')) {
            let percent: f64 = percent.trim().parse().unwrap();
            assert!((ours.of(name.trim()) - percent).abs() < 0.02, "{theirs}{:?}", ours.0);
        }
    }
}

#[test]
fn the_user_line_is_found_through_inlines_and_up_the_stack() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("programs/lookups.cpp"));
    need!(scratch.build("g++", "lookups.cpp", source, NO_FRAME_POINTERS));
    record(&scratch, "--call-graph dwarf ./lookups");
    let line = format!("lookups.cpp:{}", line_of(source, "the user's line"));
    shares(&scratch, "userline", "").has(&line, 90.0);
    shares(&scratch, "srcline", "").lacks(&line, 30.0);
}

#[test]
fn a_debuginfod_server_that_fails_is_a_finding() {
    let scratch = need!(nested("-O2 -s"));
    record(&scratch, "./nested");
    let server = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || server.incoming().for_each(drop));
    let mut command = scratch.command(SKIDLESS);
    command.args(["report", "--sort", "srcline"]).env("DEBUGINFOD_URLS", &url).env("NO_PROXY", "*");
    run(&mut command).says(0, &[&url, "DEBUGINFOD_URLS"]);
}
