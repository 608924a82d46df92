//! docs/compatibility.md lists each of perf's flags, and skidless takes or refuses it as the page says.

use std::collections::BTreeMap;

use skidless_testkit::{Scratch, need, perf_6_12, run};

const PAGE: &str = include_str!("../docs/compatibility.md");

/// For each command, its long flags and whether the page calls them refused.
fn documented() -> BTreeMap<&'static str, BTreeMap<&'static str, bool>> {
    let section = |text: &'static str| {
        let (command, rest) = text.split_once('`').unwrap();
        let rows = rest.lines().filter_map(|line| line.strip_prefix("| ")?.split_once(" | "));
        let flags = rows.flat_map(|(flags, support)| {
            let words = flags.split(['`', ' ']).filter(|word| word.starts_with("--"));
            words.map(move |flag| (flag, support.starts_with("Refused")))
        });
        (command, flags.collect())
    };
    PAGE.split("\n## `").skip(1).map(section).collect()
}

#[test]
fn each_flag_of_perfs_is_on_the_page() {
    let (scratch, perf) = (Scratch::default(), need!(perf_6_12()));
    let commands = documented();
    assert!(commands.len() >= 10, "{commands:?}");
    for (command, flags) in commands {
        // perf lists the flags of `mem report` under `mem`.
        let words = command.strip_suffix("mem report").map_or(command, |_| "mem").split(' ');
        let listed = run(scratch.command(&perf).args(words).arg("--list-opts")).stdout;
        let missing =
            Vec::from_iter(listed.split_whitespace().filter(|it| !flags.contains_key(it)));
        assert!(listed.contains("--") && missing.is_empty(), "{command} lacks {missing:?}");
    }
}

#[test]
fn each_flag_is_taken_or_refused_as_the_page_says() {
    let scratch = Scratch::default();
    let mut wrong = Vec::new();
    for (command, flags) in documented() {
        // Nothing is recorded or read: there is no such program, and no perf.data.
        let rest = match command {
            "record" => "--dry-run ./absent",
            "stat" | "top" => "./absent",
            _ => "",
        };
        for (flag, is_refused) in flags {
            let said = |value: &str| {
                let line = format!("{command} {flag}{value} {rest}");
                let mut skidless = scratch.command(env!("CARGO_BIN_EXE_skidless"));
                let ended = run(skidless.args(line.split_whitespace()));
                let is_about_value = ended.stderr.contains("invalid value");
                let is_unsupported = ended.stderr.contains("not supported") && !is_about_value;
                ended.status == Some(2) && ended.stderr.contains(flag) && is_unsupported
            };
            if is_refused != (said("=x") || (is_refused && said(""))) {
                wrong.push(format!("{command} {flag}"));
            }
        }
    }
    assert!(wrong.is_empty(), "the page is wrong about {wrong:?}");
}

#[test]
fn each_command_and_flag_of_perfs_runs_or_gets_the_advice_on_the_page() {
    let (scratch, perf) = (Scratch::default(), need!(perf_6_12()));
    let listed = ["--list-cmds", "--list-opts"].map(|it| scratch.run(&perf, it).ok().stdout);
    for word in listed.iter().flat_map(|words| words.split_whitespace()) {
        assert!(PAGE.contains(&format!("`{word}`")), "the page lacks {word}");
        let ended = scratch.skidless(&format!("{word} --help"));
        let is_advised = ended.stderr.contains(&format!("{word}` is not supported; "))
            || ended.stderr.contains(&format!("{word} is not supported; "));
        assert!(ended.status == Some(0) || is_advised || word == "help", "{ended:?}");
    }
}

#[test]
fn each_short_flag_is_perfs_and_each_refusal_has_advice() {
    let (scratch, perf) = (Scratch::default(), need!(perf_6_12()));
    let mut wrong =
        Vec::from_iter(PAGE.lines().filter(|it| it.ends_with("| Refused |")).map(String::from));
    for section in PAGE.split("\n## `").skip(1) {
        let (command, text) = section.split_once('`').unwrap();
        let help = scratch.run(&perf, &format!("{command} -h"));
        for line in help.stderr.lines().chain(help.stdout.lines()) {
            let mut words = line.split_whitespace();
            let short = words.next().and_then(|it| it.strip_suffix(','));
            let Some((short, long)) = short.filter(|it| it.len() == 2).zip(words.next()) else {
                continue;
            };
            let both = format!("`{short} {}`", long.split(['[', '=']).next().unwrap());
            if short.starts_with('-') && !text.contains(&both) {
                wrong.push(format!("{command} lacks {both}"));
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
