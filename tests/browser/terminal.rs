//! When the browser opens, and what it leaves behind.

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Error, Options, Profile, Selection, Stage};
use skidless_findings::Finding;
use skidless_output::views::report::Question;
use skidless_testkit::{need, run};
use skidless_tui::Settings;

use crate::rig::{REPORT, Terminal, made_recording};

const OPEN: &[&str] = &["1 Report", "cpu-clock: 100 samples"];

#[test]
fn it_opens_only_for_a_person_at_a_terminal() {
    let terminal = need!(Terminal::new(made_recording()));
    for (command, printed) in [
        (format!("{REPORT} --stdio -g none"), "# faults"),
        (format!("{REPORT} -g none | cat"), "# faults"),
        (format!("TERM=dumb {REPORT} -g none"), "# faults"),
        (format!("{REPORT} --format text -g none"), "# faults"),
        (format!("{REPORT} --format csv"), "event,samples"),
    ] {
        assert!(terminal.start(&command).ends_with(0).contains(printed), "{command}");
    }
    let refusal = terminal.start(&format!("{REPORT} --tui | cat")).ends_with(0);
    assert!(refusal.contains("standard output is not a terminal"));
    terminal.start(&format!("{REPORT} -i missing")).ends_with(1);
    terminal.start(&format!("cat perf.data | {REPORT} -i -")).shows(OPEN);
    terminal.press("Tab").shows(&["faults: 7 samples"]);
    terminal.press("q").ends_with(0);
}

fn signal(terminal: &Terminal, name: &str) {
    run(terminal.scratch.command("sh").args(["-c", &format!("kill -{name} $(cat pid)")])).ok();
}

#[test]
fn every_exit_restores_the_terminal() {
    let terminal = need!(Terminal::new(made_recording()));
    let command = format!("sh -c 'echo $$ > pid; exec {REPORT}'");
    terminal.start(&command).shows(OPEN);
    terminal.press("w").shows(&["Where:"]);
    terminal.press("C-c").ends_with(0);
    for (name, number) in [("TERM", 15), ("HUP", 1), ("INT", 2), ("ALRM", 14)] {
        terminal.start(&command).shows(OPEN);
        signal(&terminal, name);
        terminal.ends_with(128 + number);
    }
}

#[test]
fn it_gives_the_terminal_back_while_it_is_stopped() {
    let terminal = need!(Terminal::new(made_recording()));
    terminal.enter(REPORT).shows(OPEN);
    terminal.press("C-z").shows(&["Stopped"]);
    terminal.is_restored();
    terminal.enter("fg").shows(OPEN);
    terminal.press("Tab").shows(&["faults: 7 samples"]);
    terminal.press("q").is_restored();
}

#[test]
fn any_size_works() {
    let terminal = need!(Terminal::new(made_recording()));
    terminal.start(&format!("{REPORT} --sort sym")).shows(OPEN);
    let resize = |(x, y): (&str, &str)| terminal.tmux(&["resize-window", "-x", x, "-y", y]);
    for size in [("1", "1"), ("2", "9"), ("12", "3"), ("300", "2")] {
        resize(size);
        terminal.press("E End PageUp m Down q ? Down q f q w s y Enter C-u Enter C Home");
    }
    resize(("30", "5"));
    terminal.press("End").shows(&["5.00% 5.00% [libx.so]", "!1 Report"]);
    resize(("110", "40"));
    terminal.shows(&["row 5/5", "95.00% 0.00% root"]);
    terminal.press("q").ends_with(0);
}

#[test]
fn no_color_leaves_only_attributes() {
    let terminal = need!(Terminal::new(made_recording()));
    for (setting, has_colour) in [("NO_COLOR=", true), ("NO_COLOR=1", false)] {
        terminal.start(&format!("{setting} {REPORT}")).shows(&["1 Report", "? keys"]);
        let screen = terminal.tmux(&["capture-pane", "-p", "-e"]);
        let codes = screen.split("\x1b[").skip(1).flat_map(|it| it.split('m').next());
        let codes = Vec::from_iter(codes.flat_map(|it| it.split(';')));
        let is_colour = |code: &&str| matches!(code.parse(), Ok(30..=38 | 40..=48 | 90..));
        assert_eq!((codes.iter().any(is_colour), codes.contains(&"7")), (has_colour, true));
        terminal.press("q").ends_with(0);
    }
}

/// Counts nothing at first. Then it panics if a filter is given, and otherwise scans without end.
fn troubled_count<'p>(
    question: &Question,
    profile: &'p Profile,
) -> Result<(Vec<Table<'p>>, Vec<Finding>), Error> {
    assert!(question.selection.filter.is_none(), "a panic on purpose");
    while let Some(report) = profile.options.progress.as_ref().filter(|_| question.query.children) {
        report(Stage::Scanning, 420, 1000);
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    Ok(Default::default())
}

/// The test runs itself in tmux, as a program with the browser and [`troubled_count`].
#[test]
fn slow_scans_can_be_stopped_and_a_panic_can_be_read() {
    const NAME: &str = "terminal::slow_scans_can_be_stopped_and_a_panic_can_be_read";
    if std::env::var_os("SKIDLESS_TEST_TROUBLED").is_some() {
        let mut profile = Profile::open(&["perf.data"], Options::default()).unwrap();
        let (selection, query) = (Selection::default(), Query::default());
        let question = Question { selection, query, counts_branches: false, wants_stacks: false };
        let settings = Settings {
            count: troubled_count,
            sample_query: Query::default(),
            show_samples: false,
            show_period: false,
            quiet: false,
            tree: Default::default(),
        };
        return skidless_tui::browse(&mut profile, question, settings).unwrap();
    }
    let terminal = need!(Terminal::new(made_recording()));
    let program = std::env::current_exe().unwrap();
    let command =
        format!("RUST_BACKTRACE=0 SKIDLESS_TEST_TROUBLED=1 {program:?} --nocapture {NAME}");
    terminal.start(&command).shows(&["Nothing to show"]);
    terminal.press("x").shows(&["Counting 42%"]);
    terminal.press("Escape").shows(&["stopped"]);
    terminal.press("x").shows(&["Counting 42%"]);
    terminal.press("C-c").ends_with(0);

    terminal.start(&command).shows(&["Nothing to show"]);
    assert!(terminal.press("w").enter("tid").ends_with(101).contains("a panic on purpose"));
}
