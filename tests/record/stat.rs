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

/// Each line's members in order, with the values that do not vary between runs.
fn json_shape(text: &str) -> Vec<Vec<String>> {
    let member = |(key, value): (&String, &serde_json::Value)| match &**key {
        "event" => value.to_string().replace(" [software]", ""),
        "unit" | "cpu" | "thread" => format!("{key}={value}"),
        _ => format!("{key} {} {}", value.is_string(), value == "<not supported>"),
    };
    let objects = text.lines().filter(|line| line.starts_with('{'));
    let objects = objects.map(|line| serde_json::from_str::<serde_json::Map<_, _>>(line).unwrap());
    objects.map(|object| object.iter().map(member).collect()).collect()
}

#[test]
fn json_and_columns_are_perfs_in_each_mode() {
    let rig = need!(Rig::new());
    let mut server = rig.start("./work", "serve");
    server.ask(1);
    let mut modes = vec![
        "-r 2 true".to_owned(),
        "-ddd true".to_owned(),
        "-e duration_time true".to_owned(),
        format!("-I 20 --interval-count 2 -t {}", server.child.id()),
        format!("--per-thread --timeout 20 -t {}", server.child.id()),
    ];
    modes.extend(root().map(|_| "-a -A -I 20 --interval-count 1".to_owned()));
    for mode in modes {
        let both = |form: &str| {
            let line = format!("stat {form} -e task-clock:u,faults:u {mode}");
            [rig.skidless(&line), rig.run(&rig.perf, &line)].map(|it| it.ok().stderr)
        };
        // perf 6.12 adds `:u` to some names for an ordinary user, and we to all.
        let [ours, theirs] = both("-j").map(|text| json_shape(&text.replace(":u", "")));
        assert!(!ours.is_empty());
        assert_eq!(ours, theirs, "{mode}");
        let [ours, theirs] =
            both("-x ;").map(|text| Vec::from_iter(columns(&text).iter().map(Vec::len)));
        assert_eq!(ours, theirs, "{mode}");
    }
}

#[test]
fn each_process_has_its_own_count() {
    let rig = need!(Rig::new());
    let mut servers = [0, 1].map(|_| rig.start("./work", "serve"));
    let [first, second] = servers.each_mut().map(|server| {
        server.ask(1);
        server.child.id()
    });
    let mut counting =
        rig.start(SKIDLESS, &format!("stat -x ; --per-thread -e CALLS -t {first},{second} cat"));
    counting.ask(0);
    servers[0].ask(7);
    servers[1].ask(30);
    counting.signal(Signal::INT);
    let text = counting.wait().ok().stderr;
    assert_eq!(
        Vec::from_iter(columns(&text).iter().map(|row| row[..2].join(" "))),
        [format!("work-{second} 30"), format!("work-{first} 7")]
    );
}

#[test]
fn hooks_surround_each_run_and_are_not_counted() {
    let rig = need!(Rig::new());
    let hooks = "--pre './work call 50; echo before' --post 'echo after'";
    let done = rig
        .skidless(&format!("stat -x ; -r 2 -e CALLS {hooks} sh -c './work call 8; echo run'"))
        .ok();
    assert_eq!(done.stdout, "before\nrun\nafter\n".repeat(2));
    assert_eq!(columns(&done.stderr)[0][0], "8");
    assert_eq!(rig.skidless("stat --pre false echo run").says(1, &["--pre failed"]).stdout, "");
    rig.skidless("stat --post false true").says(1, &["seconds time elapsed", "--post failed"]);
    let text = rig.skidless("stat --null -r 3 --table true").says(0, &["# Final result"]).stderr;
    assert_eq!((text.matches(") #").count(), text.contains("task-clock")), (3, false));
}

#[test]
fn a_delay_and_a_timeout_bound_the_count() {
    let rig = need!(Rig::new());
    rig.skidless("stat -D 600000 -e CALLS ./work call 8").says(0, &["<not counted>", "lower -D"]);
    // Only the timeout ends this command, and it is counted only if the delay ends.
    let text = rig
        .skidless(
            "stat -x ; -D 10 --timeout 300 -e task-clock,duration_time sh -c 'while :; do :; done'",
        )
        .ok()
        .stderr;
    let count = |row: usize| columns(&text)[row][0].parse::<f64>().unwrap();
    assert!(count(0) > 0.0 && count(1) >= 300e6, "{text}");
    for (flags, remedy) in [
        ("-A", "add -a"),
        ("--per-thread", "give -p"),
        ("--table", "add -r"),
        ("-D -1", "milliseconds"),
    ] {
        rig.skidless(&format!("stat {flags} true")).says(2, &[remedy]);
    }
}

#[test]
fn cpu_times_are_those_of_the_kernels_account() {
    let rig = need!(Rig::new());
    let text =
        rig.skidless("stat --no-big-num -e user_time,system_time ./work split 50").ok().stderr;
    let number = |ending| {
        let line = text.lines().find(|line| line.ends_with(ending)).unwrap();
        line.split_whitespace().next().unwrap().replace('.', "").parse::<u64>().unwrap()
    };
    assert_eq!(
        ["user_time", "system_time"].map(number),
        ["seconds user", "seconds sys"].map(number)
    );
    assert!(number("user_time") > 0);
}
