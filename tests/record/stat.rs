//! `stat`, on calls whose number is known.

use rustix::process::Signal;
use skidless_testkit::need;

use crate::rig::{Rig, SKIDLESS, root};

fn columns(text: &str) -> Vec<Vec<&str>> {
    text.lines()
        .filter(|line| line.contains(';') && !line.starts_with("warning"))
        .map(|line| line.split(';').collect())
        .collect()
}

#[test]
fn counts_and_columns_are_perfs() {
    let rig = need!(Rig::new());
    for flags in ["", "-r 3", "-i", "-I 60000"] {
        let line = format!("stat -x ; {flags} -e task-clock:u,CALLS ./work awaited 1000");
        let (ours, theirs) =
            (rig.skidless(&line).ok().stderr, rig.run(&rig.perf, &line).ok().stderr);
        // Times vary, so of each number only the count of its decimals is compared.
        let shape = |row: &Vec<&str>| {
            let of_cell = |cell: &&str| {
                cell.split_once('.')
                    .map_or(cell.replace(char::is_numeric, ""), |it| it.1.len().to_string())
            };
            // perf shortens a breakpoint's name.
            let cells = row.iter().filter(|cell| !cell.starts_with("mem:"));
            Vec::from_iter(cells.map(of_cell).map(|cell| cell.replace(['K', 'M'], "")))
        };
        let (ours, theirs) = (columns(&ours), columns(&theirs));
        assert_eq!(
            Vec::from_iter(ours.iter().map(shape)),
            Vec::from_iter(theirs.iter().map(shape)),
            "{flags}"
        );
        let count = usize::from(flags.starts_with("-I"));
        assert_eq!(
            [ours[1][count], theirs[1][count]],
            [if flags == "-i" { "1000" } else { "3000" }; 2]
        );
    }
}

#[test]
fn intervals_of_a_running_process_add_up() {
    let rig = need!(Rig::new());
    let mut server = rig.start("./work", "serve");
    server.ask(1);
    let mut counting =
        rig.start(SKIDLESS, &format!("stat -x ; -I 10 -e CALLS -p {} cat", server.child.id()));
    counting.ask(0);
    for calls in [100, 20, 3] {
        server.ask(calls);
        std::thread::sleep(std::time::Duration::from_millis(30));
    }
    counting.signal(Signal::INT);
    let text = counting.wait().ok().stderr;
    assert_eq!(
        columns(&text).iter().filter_map(|row| row[1].parse::<u64>().ok()).sum::<u64>(),
        123
    );
}

#[test]
fn all_cpus_count_the_time_of_each() {
    need!(root());
    let rig = need!(Rig::new());
    let cpus: f64 = rig.run("getconf", "_NPROCESSORS_ONLN").stdout.trim().parse().unwrap();
    let text = rig.skidless("stat -x ; -a -e cpu-clock sleep 0.2").ok().stderr;
    assert!(columns(&text)[0][0].parse::<f64>().unwrap() >= 199.0 * cpus, "{text}");
}

#[test]
fn the_summary_names_what_cannot_be_counted_and_passes_on_the_status() {
    let rig = need!(Rig::new());
    let phrases = [
        "stats for 'sh -c exit 3':",
        "task-clock",
        "CPUs utilized",
        "branch-misses",
        "seconds user",
    ];
    rig.skidless("stat sh -c 'exit 3'").says(3, &phrases);
    rig.skidless("stat -e software/config=999/,faults -r 2 true")
        .says(0, &["<not supported>", "(2 runs)", "+-"]);
    rig.skidless("stat -e fault true").says(2, &["unknown event"]);
    rig.skidless("stat -o counts absent").says(1, &["cannot run"]);
    rig.skidless("stat -e CALLS/name=calls/ --format json ./work call 8")
        .says(0, &[r#""event":"calls","count":8,"#]);
    let mut command = rig.call(SKIDLESS, "stat -e CALLS -o counts ./work call 1234");
    skidless_testkit::run(command.env("LC_ALL", "en_US.UTF-8")).ok();
    assert!(std::fs::read_to_string(rig.scratch.path("counts")).unwrap().contains(" 1,234 "));
}
