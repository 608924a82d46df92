//! Annotated source, on a program whose hot lines are known.

use serde_json::Value;
use skidless_testkit::{Scratch, need, perf_events, skip};

use crate::rig::{REPORT, Terminal, made_recording, skidless};

#[test]
fn enter_leads_to_the_hot_line() {
    need!(perf_events());
    need!(
        cfg!(target_arch = "x86_64")
            .then_some(())
            .or_else(|| skip("it looks for x86 instructions"))
    );
    let (scratch, source) = (Scratch::default(), include_str!("../programs/faults.c"));
    need!(scratch.build("gcc", "faults.c", source, "-O0 -g -fno-omit-frame-pointer"));
    let record = "record -e page-faults:u -c 1 -g -- ./faults 900 300";
    skidless(&scratch, &Vec::from_iter(record.split(' ')));
    let lines = skidless(&scratch, &["annotate", "first", "--format", "json"]).stdout;
    let lines: Vec<Value> = serde_json::from_str(&lines).unwrap();
    let hottest = lines.iter().max_by_key(|line| line["samples"].as_u64()).unwrap();
    let address = hottest["address"].as_str().unwrap().trim_start_matches("0x");
    let percent = hottest["percent"].as_f64().unwrap();

    let terminal = need!(Terminal::new(scratch));
    terminal.start("skidless report --no-children").shows(&["first", "second"]);
    let title = "first in faults: 90";
    let (hot, source) = (format!("{percent:.2}% {address}"), "faults.c:14 void first(long count)");
    terminal.press("Enter").shows(&[title, "hot line 1/", &hot, source]);
    terminal.press("Home").shows(&[title, "!hot line"]);
    terminal.press("H t").shows(&["hot line 1/", &format!("{} {address}", hottest["samples"])]);
    terminal.press("s").shows(&["hot line 1/", &format!("!{source}")]);
    terminal.press("t t l").shows(&[&format!("% {source}"), &format!("!{address}")]);
    terminal.press("/").enter("nowhere").shows(&["no line has \"nowhere\""]);
    terminal.press("q Down a").shows(&["second in faults: 30"]);
    terminal.press("q q").ends_with(0);
}

#[test]
fn a_row_of_a_source_line_opens_at_that_line() {
    need!(perf_events());
    need!(
        cfg!(target_arch = "x86_64")
            .then_some(())
            .or_else(|| skip("it looks for x86 instructions"))
    );
    let terminal = need!(Terminal::new(Scratch::default()));
    // Without line tables, a row is a place in the code.
    for flags in ["-O0 -g", "-O0"] {
        let source = include_str!("../programs/two_lines.c");
        need!(terminal.scratch.build("gcc", "lines.c", source, flags));
        skidless(&terminal.scratch, &["record", "-e", "page-faults:u", "-c", "1", "./lines"]);
        for keys in ["srcline", "sym,srcline"] {
            terminal.start(&format!("skidless report --sort {keys}")).shows(&["row 1/"]);
            terminal.press("Enter").shows(&["main in lines", "hot line 1/"]);
            terminal.press("q Down Enter").shows(&["main in lines", "hot line 2/"]);
            terminal.press("q q").ends_with(0);
        }
    }
}

#[test]
fn a_narrow_title_shortens_only_the_name() {
    let scratch = made_recording();
    let symbols = std::fs::read_to_string(scratch.path("kallsyms")).unwrap();
    scratch.write("kallsyms", symbols.replace("leaf", &"leaf".repeat(20)));
    let terminal = need!(Terminal::new(scratch));
    terminal.tmux(&["resize-window", "-x", "90"]);
    terminal.start(&format!("{REPORT} --no-children")).shows(&["row 1/"]);
    let title = "leaf in [kernel.kallsyms]: 60 samples, 60.00% of all hot line 1/1\n";
    terminal.press("Enter").shows(&["…", title]);
}

#[test]
fn the_program_may_be_overwritten_while_the_browser_is_open() {
    need!(perf_events());
    let (scratch, source) = (Scratch::default(), include_str!("../programs/faults.c"));
    need!(scratch.build("gcc", "faults.c", source, "-O0 -g -static"));
    skidless(&scratch, &Vec::from_iter("record -e page-faults:u -c 1 ./faults 900 300".split(' ')));
    let terminal = need!(Terminal::new(scratch));
    terminal.start("skidless report").shows(&["first", "second"]);
    terminal.scratch.write("faults", "");
    terminal.press("a").shows(&["first in faults", "code or lines of faults are missing"]);
    terminal.press("q q").ends_with(0);
}

#[test]
fn annotate_opens_the_listing_alone_in_the_syntax_that_was_asked_for() {
    let (scratch, ()) =
        (skidless_testkit::Scratch::default(), need!(skidless_testkit::perf_events()));
    need!(skidless_testkit::machine::given(
        cfg!(target_arch = "x86_64"),
        "it looks for x86 instructions"
    ));
    need!(scratch.build("gcc", "app.c", include_str!("../programs/seventy_thirty.c"), "-O1 -g"));
    scratch.skidless("record -e cpu-clock:u ./app").ok();
    let terminal = need!(Terminal::new(scratch));
    terminal.start("skidless annotate --tui thirty").shows(&["SPIN(3 * unit)", "imul %r"]);
    terminal.press("q").ends_with(0);
    terminal.start("skidless annotate --tui -M intel").shows(&["SPIN(7 * unit)", "imul r"]);
    terminal.press("q").shows(&["Another function?"]);
    terminal.press("Down Enter").shows(&["SPIN(3 * unit)"]);
    terminal.press("q").shows(&["Another function?"]);
    terminal.press("Escape").ends_with(0);
    terminal.start("skidless report -M intel").shows(&["seventy"]);
    terminal.press("a").shows(&["imul r"]);
}
