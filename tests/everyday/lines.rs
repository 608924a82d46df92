use skidless_testkit::need;

use crate::rig::{shell, with_link};

#[test]
fn each_line_works_or_names_its_replacement() {
    let scratch = need!(with_link());
    shell(&scratch, "perf record -g -e cpu-clock ./app").ok();
    shell(&scratch, "perf record -e '{cpu-clock,page-faults}' -o group.data ./app").ok();
    let mut wrong = Vec::new();
    for line in include_str!("lines.txt").lines().filter(|line| !line.starts_with('#')) {
        let [status, command, phrase] = Vec::from_iter(line.split(" | "))[..] else {
            panic!("{line}")
        };
        let ended = shell(&scratch, command);
        let has_phrase = ended.stdout.contains(phrase) || ended.stderr.contains(phrase);
        if ended.status != status.parse().ok() || !has_phrase {
            wrong.push(format!("{line}\n{:.600}\n{}", ended.stdout, ended.stderr));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[test]
fn the_replacement_for_a_probe_counts_calls() {
    let scratch = need!(with_link());
    let counted = shell(&scratch, "perf record -e mem:main:x ./app 1; perf report -qF sample,sym");
    assert_eq!(counted.ok().stdout.trim(), "1  main");
}

#[test]
fn a_settled_notice_comes_once_and_check_keeps_it() {
    let scratch = need!(with_link());
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap();
    need!(skidless_testkit::machine::given(level.trim() == "2", "perf_event_paranoid is not 2"));
    let recorded = need!(scratch.as_user(61_019, "--core=0", "record ./app 50")).ok().stderr;
    let notices = Vec::from_iter(recorded.lines().filter(|line| line.contains("paranoid")));
    assert!(notices.len() == 1 && notices[0].len() <= 80, "{recorded}");
    for command in ["report", "script", "export --to folded"] {
        let said = scratch.skidless(command).ok().stderr;
        assert!(!said.contains("paranoid"), "{said}");
    }
    assert!(scratch.json("check")["findings"].to_string().contains("user-only"));
}
