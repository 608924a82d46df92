//! `top`, on a program that causes a known number of page faults when it is asked to.

use std::time::Duration;

use skidless_testkit::{Live, Scratch, cells, machine, need, perf_events, wait_until};

use crate::rig::{Terminal, plain};

const EACH_FAULT: &str = "-e page-faults:u -c 1 -d 0.1";

/// Also gives the program's process id.
fn phases(scratch: &Scratch) -> Option<(Live, String)> {
    perf_events()?;
    let program =
        scratch.build("gcc", "phases.c", include_str!("../programs/phases.c"), "-O0 -g")?;
    let mut program = Live::start(&mut scratch.command(program));
    let pid = program.hear();
    // The faults that load the code come before `top` counts any.
    program.ask("early 1");
    program.ask("late 1");
    Some((program, pid))
}

/// The lines up to the title of the next update.
fn next_update(top: &mut Live) -> String {
    let lines = std::iter::repeat_with(|| top.hear());
    plain(&Vec::from_iter(lines.take_while(|line| !line.contains("amples in the last"))).join("\n"))
}

/// Presses `S`, and gives the name of the new file.
fn save(terminal: &Terminal) -> String {
    let before = terminal.scratch.files("perf.data.").len();
    terminal.press("S");
    wait_until(|| terminal.scratch.files("perf.data.").len() > before);
    let name = terminal.scratch.files("perf.data.").into_iter().max().unwrap();
    terminal.shows(&["Saved", &name]);
    name
}

#[test]
fn it_fades_freezes_and_saves_what_is_shown() {
    let terminal = need!(Terminal::new(Scratch::default()));
    let (mut program, pid) = need!(phases(&terminal.scratch));
    terminal.start(&format!("skidless top {EACH_FAULT} --keep 120 -ns sym -p {pid}"));
    terminal.shows(&["live: the last", "P freeze"]);
    program.ask("early 600");
    terminal.shows(&["600 early"]);
    std::thread::sleep(Duration::from_secs(2));
    program.ask("late 599");
    let screen = terminal.shows(&["600 early", "599 late"]);
    assert!(screen.find(" late") < screen.find(" early"), "the newer must lead:\n{screen}");

    terminal.press("P").shows(&["frozen: "]);
    program.ask("late 101");
    std::thread::sleep(Duration::from_millis(500));
    terminal.shows(&["frozen: ", "599 late"]);
    let saved = save(&terminal);
    let rows = terminal.scratch.rows(&format!("report -i {saved} -s sym"));
    let rows = Vec::from_iter(rows.iter().take(2).map(|row| cells(row, "samples,sym")));
    assert_eq!(rows, ["600 early", "599 late"]);
    if let Some(perfs) = terminal.scratch.perf(&format!("report -i {saved} -s sym -n --stdio")) {
        assert!(plain(&perfs).contains("599 [.] late"), "{perfs}");
    }

    terminal.press("P").shows(&["live: ", "700 late"]);
    if machine::x86_64().is_some() {
        terminal.press("Enter").shows(&["late in phases", "memory[i * page] = 2;"]);
        terminal.press("q").shows(&["live: "]);
    }
    // The cursor stays with its function when the rows change places.
    terminal.press("Down").shows(&["row 2/"]);
    program.ask("early 5000");
    terminal.shows(&["5600 early", "row 1/"]);
    terminal.press("z").shows(&["Nothing to show"]);
    terminal.press("z").shows(&["5600 early"]);
    program.finish();
    terminal.shows(&["ended: ", "5600 early"]);
    terminal.press("q").ends_with(0);
}

#[test]
fn zeroing_shows_each_selected_sample_once() {
    let scratch = Scratch::default();
    let (mut program, pid) = need!(phases(&scratch));
    let line = format!("top {EACH_FAULT} --stdio -z -n -E 1 -s sym -p {pid} --where");
    let mut top = Live::start(scratch.skidless_command(&line).arg(r#"sym == "late""#));
    next_update(&mut top);
    program.ask("early 900");
    let mut seen = 0;
    for asked in [300, 600] {
        program.ask("late 300");
        while seen < asked {
            let update = next_update(&mut top);
            assert!(!update.contains("early"), "{update}");
            let count = |line: &str| {
                line.strip_prefix("100.00% ")?.strip_suffix(" late")?.parse::<u64>().ok()
            };
            seen += update.lines().filter_map(count).sum::<u64>();
        }
        assert_eq!(seen, asked);
    }
    program.finish();
    top.wait().ok();
}

#[test]
fn names_and_stacks_outlast_the_samples_that_are_dropped() {
    let scratch = Scratch::default();
    let (mut program, pid) = need!(phases(&scratch));
    let line = format!("top {EACH_FAULT} --keep 0.6 -g -s comm,sym -p {pid}");
    let mut top = Live::start(&mut scratch.skidless_command(&line));
    for (name, other) in [("early", "late"), ("late", "early")] {
        wait_until(|| {
            program.ask(format!("{name} 5"));
            let update = next_update(&mut top);
            update.contains("100.00% 0.00% phases main")
                && update.contains(&format!("100.00% 100.00% phases {name}"))
                && !update.contains(other)
        });
    }
}

#[test]
fn processes_that_have_ended_are_forgotten() {
    need!(perf_events());
    let terminal = need!(Terminal::new(Scratch::default()));
    let script = "cp /bin/sh transient\nwhile [ ! -e enough ]; do ./transient -c :; sleep 0.05; done\n\
                  while sleep 0.05; do :; done";
    terminal.scratch.write("churn", script);
    terminal.start(&format!("skidless top {EACH_FAULT} --keep 0.6 -s comm -- sh churn"));
    terminal.shows(&["transient"]);
    terminal.scratch.write("enough", "");
    terminal.shows(&["sleep", "!transient"]);
    wait_until(|| {
        let saved = terminal.scratch.read(&save(&terminal));
        !String::from_utf8_lossy(&saved).contains("transient")
    });
    terminal.press("q").ends_with(0);
}

#[test]
fn the_command_keeps_off_the_screen_and_every_exit_restores_it() {
    need!(perf_events());
    let terminal = need!(Terminal::new(Scratch::default()));
    terminal.scratch.write("talk", "echo $PPID > pid; cat; echo complaint >&2; exit 3");
    terminal.start("skidless top -- sh talk").shows(&["ended: ", "!complaint"]);
    assert!(terminal.press("q").ends_with(3).contains("complaint"));
    // A signal ends it both after the recorder has ended and before.
    terminal.start("skidless top -- sh talk").shows(&["ended: "]);
    terminal.scratch.shell("kill $(cat pid)").ok();
    terminal.ends_with(143);
    terminal.scratch.write("stay", "echo $PPID > pid; echo $$ > child; exec sleep 500");
    terminal.start("skidless top -- sh stay").shows(&["live: "]);
    terminal.press("?").shows(&["Freeze the view"]);
    terminal.scratch.shell("until [ -s child ]; do sleep 0.1; done; kill $(cat pid)").ok();
    terminal.ends_with(0);
    terminal.scratch.shell("! kill -0 $(cat child)").ok();
    assert!(terminal.start("skidless top ./absent").ends_with(1).contains("cannot run"));
}

#[test]
fn off_cpu_shows_a_process_that_only_waits() {
    let scratch = Scratch::default();
    let (_program, pid) = need!(phases(&scratch));
    let line = format!("top --off-cpu -d 0.1 -s comm,state -p {pid}");
    let mut top = Live::start(&mut scratch.skidless_command(&line));
    wait_until(|| {
        let update = next_update(&mut top);
        update.contains("offcpu-time") && update.contains("% phases blocked")
    });
}

#[test]
fn it_says_when_processes_end_before_the_timer_samples_them() {
    need!(perf_events());
    let scratch = Scratch::default();
    scratch.write("churn", "for turn in $(seq 40); do /bin/true; done");
    let line = "top -e cpu-clock -F 20 --keep 600 -- sh churn";
    scratch.skidless(line).says(0, &["short-lived threads are undercounted"]);
    let calm = scratch.skidless("top -e cpu-clock -F 20 -- sh -c :").ok();
    assert!(!calm.stderr.contains("short-lived"), "{calm:?}");
}
