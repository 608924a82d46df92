//! The report's tables, beside `report --format csv`.

use skidless_testkit::need;

use crate::rig::{REPORT, Terminal, made_recording, plain, skidless};

/// Waits until the rows are those that the flags give for the event, in their order.
#[track_caller]
fn agrees(terminal: &Terminal, event: &str, flags: &[&str]) {
    let command = [&["report", "--kallsyms", "kallsyms", "--format", "csv"], flags].concat();
    let csv = skidless(&terminal.scratch, &command).stdout.replace('"', "");
    let rows = csv.lines().map(|line| Vec::from_iter(line.split(',')));
    let expected = rows.filter(|row| row[0] == event).map(|row| (row[3], row[row.len() - 1]));
    let expected = Vec::from_iter(expected.map(|(percent, last)| format!("{percent}% {last}")));
    assert!(!expected.is_empty());
    terminal.until(&format!("{expected:#?}"), |screen| {
        let screen = plain(screen);
        let rows = screen.lines().filter_map(|line| {
            let line = line.trim_start_matches("+ ");
            let (first, last) = (line.split(' ').next()?, line.rsplit(' ').next()?);
            first.ends_with('%').then(|| format!("{first} {last}"))
        });
        rows.eq(expected.iter().cloned())
    });
}

fn browser(flags: &str) -> Option<Terminal> {
    let terminal = Terminal::new(made_recording())?;
    terminal.start(&format!("{REPORT} {flags}")).shows(&["cpu-clock: 100 samples"]);
    Some(terminal)
}

#[test]
fn figures_are_those_of_the_report() {
    let terminal = need!(browser(""));
    agrees(&terminal, "cpu-clock", &["--children"]);
    agrees(terminal.press("Tab"), "faults", &["--children"]);
    agrees(terminal.press("BTab x"), "cpu-clock", &[]);
    terminal.press("s C-u").enter("caller,sym").shows(&["Caller Symbol"]);
    terminal.press("s C-u").enter("pid");
    agrees(&terminal, "cpu-clock", &["--sort", "pid"]);
    terminal.press("w").enter("sym != 'leaf'").shows(&["Only where sym != 'leaf'"]);
    agrees(&terminal, "cpu-clock", &["--sort", "pid", "--where", "sym != 'leaf'"]);
    agrees(terminal.press("Escape"), "cpu-clock", &["--sort", "pid"]);
    terminal.press("L").enter("10").press("n").shows(&["Samples", "70.00% 70 1", "!5.00% 5 3"]);
    terminal.press("q").ends_with(0);
}

#[test]
fn zooms_and_searches_narrow_the_rows() {
    let terminal = need!(browser("--no-children"));
    terminal.press("Down t").shows(&["Only comm two"]);
    agrees(&terminal, "cpu-clock", &["--comms", "two"]);
    agrees(terminal.press("F"), "cpu-clock", &["--comms", "two", "--percentage", "relative"]);
    agrees(terminal.press("F t"), "cpu-clock", &[]);
    agrees(terminal.press("End d"), "cpu-clock", &["--dsos", "libx.so"]);
    agrees(terminal.press("k"), "cpu-clock", &["--dsos", "[kernel.kallsyms]"]);
    terminal.press("Escape").shows(&["!Only"]);
    terminal.press("/ L E A").shows(&["row 1/1", "60.00% one"]);
    terminal.press("Enter Escape").shows(&["row 1/4"]);
    terminal.press("m").shows(&["Zoom into comm one", "Show faults"]);
    terminal.press("End Enter").shows(&["faults: 7 samples"]);
    terminal.press("Escape").shows(&["Esc again"]);
    terminal.press("Escape").ends_with(0);
}

#[test]
fn trees_show_callees_and_callers() {
    let terminal = need!(browser("--sort sym"));
    terminal.press("+").shows(&["- 95.00% 0.00% root\n├─+ 50.00% a\n└─+ 45.00% b\n60.00%"]);
    terminal.press("Down Right").shows(&["├─ 50.00% a\n│ 40.00% leaf\n└─+ 45.00% b"]);
    terminal.press("Down <").shows(&["- 60.00% 60.00% leaf\n├─+ 40.00% a\n└─+ 20.00% b\n"]);
    terminal.press("c").shows(&["!├─"]);
    terminal.press("e").shows(&["├─ 40.00% a\n│ 40.00% root\n└─ 20.00% b\n20.00% root"]);
    terminal.press("Down >").shows(&["- 50.00% 10.00% a\n└─ 40.00% leaf\n"]);
    terminal.press("E").shows(&["└─ 20.00% leaf", "!+ 95.00%"]);
    terminal.press("C").shows(&["!└─", "row 3/5"]);
}

#[test]
fn mistakes_are_shown_in_place() {
    let terminal = need!(browser(""));
    let screen = terminal.press("w").enter("tid == 1 && sim").shows(&["did you mean `sym`", "^^^"]);
    assert!(screen.contains("    tid == 1 && sim\n                ^^^\n"), "{screen}");
    terminal.press("C-w c o m Tab").shows(&[
        "Where: tid == 1 && comm",
        "the thread's name",
        "!^^^",
    ]);
    terminal.press("C-u Enter s").enter(",nothing").shows(&["there is no field `nothing`"]);
    agrees(terminal.press("Escape"), "cpu-clock", &["--children"]);
    terminal.press("b").shows(&["the recording has no branches"]);
    terminal.press("Z").shows(&["? lists the keys"]);
}

#[test]
fn names_stay_text_and_findings_can_be_read() {
    let terminal = need!(browser("--sort comm,dso"));
    terminal.shows(&["\\x1b]2;owned\\x07\\x1b[2J", "1 finding"]);
    terminal.press("End t m").shows(&["Only comm \\x1b]2;owned", "Zoom out of comm \\x1b]2;"]);
    assert!(!terminal.tmux(&["display", "-p", "#{pane_title}"]).contains("owned"));
    let warning = skidless(&terminal.scratch, &["report", "--kallsyms", "kallsyms"]).stderr;
    let message = plain(warning.trim_start_matches("warning: "));
    terminal
        .press("f")
        .until(&message, |screen| plain(screen).replace('\n', " ").contains(&message));
    terminal.press("q ?").shows(&["Zoom into the row's binary"]);
    terminal.press("q q").ends_with(0);
}

#[test]
fn an_empty_column_takes_no_room() {
    let terminal = need!(browser("--sort comm,cgroup,sym"));
    terminal.shows(&["Command Symbol", "one leaf"]);
    terminal.press("s C-u").enter("cgroup").shows(&["Self cgroup"]);
}
