//! A program that times its own waits.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use skidless_testkit::{Live, Scratch, cells, items, machine, need, number, perf_events, text};

use crate::rig::{Times, record, waits};

const FUNCTIONS: [&str; 5] =
    ["one_long_wait", "many_short_waits", "wait_for_lock", "hold_lock", "read_reply"];

/// By thread, from the kernel's records of its start and its exit.
fn lifetimes(scratch: &Scratch) -> Times {
    let text = scratch.skidless("script -G --show-task-events --ns -F time").ok().stdout;
    let (mut starts, mut lifetimes) = (BTreeMap::new(), BTreeMap::new());
    for (time, record) in text.lines().filter_map(|line| line.split_once(": PERF_RECORD_")) {
        let time = time.trim().replace('.', "").parse::<u64>().unwrap();
        let tid = record.split([':', ')', '/']).nth(if record.starts_with("COMM") { 3 } else { 1 });
        match (record.get(..4), tid) {
            (Some("EXIT"), Some(tid)) => drop(lifetimes.insert(tid.into(), time - starts[tid])),
            (Some("FORK" | "COMM"), Some(tid)) if time > 0 => _ = starts.entry(tid).or_insert(time),
            _ => {}
        }
    }
    Times(lifetimes)
}

#[test]
fn each_wait_and_each_thread_has_the_time_of_its_own_clock() {
    let scratch = need!(waits("-O2"));
    let own = Times::printed(&record(&scratch, "--off-cpu -g ./waits").stdout);
    let by_function = Times::reported(&scratch, "sym", "--children --event offcpu-time");
    for name in FUNCTIONS {
        by_function.is_near(name, own.get(name), 10);
    }
    // The kernel's share counts too, although this user cannot sample it.
    let by_thread = Times::reported(&scratch, "tid", "--event wall-time");
    let lifetimes = lifetimes(&scratch);
    assert_eq!(lifetimes.0.len(), 9);
    for (tid, &lifetime) in &lifetimes.0 {
        by_thread.is_near(tid, lifetime, 2);
    }
    let by_name = Times::reported(&scratch, "comm", "--event wall-time");
    by_name.is_near("calls", own.get("in_kernel"), 10);

    let by_event = Times::reported(&scratch, "event", "--event cpu-clock,offcpu-time");
    let sum = scratch.rows("report --sort event").into_iter().map(|it| number(&it["period"]));
    assert_eq!((by_thread.total(), 2 * by_thread.total()), (by_event.total() / 2, sum.sum()));
    assert_eq!(scratch.json("check")["out_of_order"], 0);
}

#[test]
fn the_overview_names_objects_holders_and_idle_threads() {
    let scratch = need!(waits("-O2"));
    let own = Times::printed(&record(&scratch, "--off-cpu ./waits").stdout);
    let overview = scratch.json("waits");
    let wait = |function: &str| {
        let found = items(&overview["waits"]).iter().find(|it| it["function"] == function);
        found.unwrap_or_else(|| panic!("no {function} in {overview:#}"))
    };
    let line = |mark: &str| {
        let lines = include_str!("../programs/waits.c").lines();
        format!("waits.c:{}", 1 + lines.take_while(|it| !it.contains(mark)).count())
    };
    let columns = "syscall,wait,userline,count,idle";
    let long = format!("clock_nanosleep timer {} 1 false", line("usleep(600000)"));
    assert_eq!(cells(wait("one_long_wait"), columns), long);
    assert_eq!(cells(wait("wait_for_lock"), "syscall,wait,count"), "futex account.lock 1");
    assert_eq!(cells(wait("idle_worker"), "wait,threads,idle"), "work_ready 5 true");
    assert!(text(&wait("read_reply")["wait"]).starts_with("pipe:["));
    assert!((540..=660).contains(&number(&wait("many_short_waits")["count"])), "{overview:#}");
    assert!(
        (599_000_000..=own.get("one_long_wait"))
            .contains(&number(&wait("one_long_wait")["longest_ns"]))
    );

    let lock = &overview["locks"][0];
    assert_eq!(cells(&lock["waiters"][0], "comm,function"), "waits wait_for_lock");
    assert_eq!(cells(&lock["holders"][0], "comm,state,function"), "holder blocked hold_lock");
    let holders = scratch.rows("report --event offcpu-time --sort holder --where has(holder)");
    assert_eq!(holders[0]["holder"], lock["holders"][0]["tid"]);
    let printed = scratch.skidless("waits").ok().stdout;
    let (busy, idle) =
        printed.split_once("Set apart: 5 threads that only waited for work").unwrap();
    assert!(!busy.contains("pool") && idle.contains("idle_worker"), "{printed}");
    scratch.skidless("record -q true").ok();
    scratch.skidless("waits").says(1, &["--off-cpu"]);
    scratch.skidless("report --event wall-time").says(1, &["--off-cpu"]);
}

#[test]
fn perf_and_every_rewriting_command_keep_the_waits() {
    let scratch = need!(waits("-O2"));
    record(&scratch, "--off-cpu -g -z ./waits");
    let keys = "cmdline,state,syscall,wait";
    let all = |flags| Times::reported(&scratch, keys, &format!("--event wall-time {flags}"));
    let whole = all("");
    scratch.strict_shell("skidless split -o parts; skidless merge -o joined.data parts/*").ok();
    assert_eq!(all("-i joined.data").0, whole.0);

    // A wait counts for the part of it that lies in a span of time.
    let tenths = (1..=10).map(|tenth| format!("--event offcpu-time --time 10%/{tenth}"));
    let pool = Vec::from_iter(tenths.map(|it| Times::reported(&scratch, "comm", &it).get("pool")));
    let pools = Times::reported(&scratch, "comm", "--event offcpu-time");
    pools.is_near("pool", pool.iter().sum(), 1).is_near("pool", 10 * pool[4], 5);

    scratch.skidless("filter --time 10%/3 -o part.data").ok();
    let elapsed = |flags| {
        Times::reported(&scratch, "comm", &format!("--event offcpu-time --latency {flags}"))
    };
    elapsed("-i part.data").is_near("pool", elapsed("--time 10%/3").get("pool"), 1);

    // The second recording's threads get other ids, and its lock's holder with them.
    scratch.strict_shell("skidless merge -o twice.data perf.data joined.data perf.data").ok();
    let locks = scratch.json("waits -i twice.data");
    let held = items(&locks["locks"]).iter().filter(|it| it["wait"] == "account.lock");
    let holders = BTreeSet::from_iter(held.map(|it| text(&it["holders"][0]["tid"])));
    assert_eq!(holders.len(), 3, "{locks:#}");
    assert_eq!(all("-i twice.data").total(), 3 * whole.total());
    assert!(all("-i twice.data").0.keys().eq(whole.0.keys()));

    let folded = scratch.skidless("export --to folded --event wall-time").ok().stdout;
    let weights = folded.lines().map(|it| it.rsplit(' ').next().unwrap().parse::<u64>().unwrap());
    assert_eq!(weights.sum::<u64>(), whole.total());
    let compared = scratch.rows("diff perf.data twice.data --sort syscall");
    let events = BTreeSet::from_iter(compared.iter().map(|it| text(&it["event"])));
    assert!(events.len() == 3 && events.contains("offcpu-time") && events.contains("wall-time"));

    let fields = "script -G -F comm,tid,time,period,event,ip";
    let by_perf = need!(scratch.perf(&format!("{fields} -f")));
    assert!(by_perf.contains("offcpu-time") && by_perf == scratch.skidless(fields).ok().stdout);
}

#[test]
fn a_wait_that_outlasts_the_recording_counts_for_its_part_and_is_not_disturbed() {
    need!(perf_events().and_then(|()| machine::ptrace()));
    let scratch = Scratch::default();
    let mut sleeper = Live::start(scratch.command("sh").args(["-c", "echo; read line"]));
    sleeper.hear();
    skidless_testkit::wait_until(|| sleeper.status("State") == "S");
    let switches = || ["", "non"].map(|it| sleeper.status(&format!("{it}voluntary_ctxt_switches")));
    let (before, began, pid) = (switches(), Instant::now(), sleeper.child.id());
    let said = scratch.skidless(&format!("record --off-cpu -p {pid} -- sleep 0.7")).ok().stderr;
    let longest = began.elapsed().as_nanos() as u64;
    assert_eq!(switches(), before);
    let times = Times::reported(&scratch, "state,cmdline", "--event wall-time");
    let blocked = times.get("blocked sh -c echo; read line");
    assert!((700_000_000..longest).contains(&blocked) && times.0.len() == 1, "{times:?}");
    // Yama lets an ordinary user read only the stacks of descendants.
    let calls = Times::reported(&scratch, "syscall", "--event offcpu-time");
    assert!(calls.get("read") == blocked || !machine::is_root() && said.contains("ptrace_scope"));

    // Only the times at which the events are on count, in whichever file.
    scratch
        .skidless(&format!(
            "record --off-cpu -p {pid} -D 100-500 --switch-output=1s -o part -- sleep 1.3"
        ))
        .ok();
    let inputs = String::from_iter(scratch.files("part").iter().map(|it| format!(" -i {it}")));
    let times = Times::reported(&scratch, "cmdline", &format!("--event wall-time{inputs}"));
    times.is_near("sh -c echo; read line", 400_000_000, 40);
}

#[test]
fn a_holder_is_known_in_a_container() {
    let scratch = need!(waits("-O2"));
    need!(machine::private_mounts());
    scratch.skidless("record --off-cpu unshare --pid --fork ./waits").ok();
    let holder = &scratch.json("waits")["locks"][0]["holders"][0];
    assert_eq!(cells(holder, "comm,function"), "holder hold_lock");
}

#[test]
fn a_thread_that_may_not_be_read_keeps_its_time() {
    need!(perf_events());
    let scratch = Scratch::default();
    let source = "#include <sys/prctl.h>\n#include <unistd.h>\n\
                  int main() { prctl(PR_SET_DUMPABLE, 0); usleep(300000); }";
    need!(scratch.build("gcc", "closed.c", source, ""));
    record(&scratch, "--off-cpu ./closed").says(0, &["permission to trace"]);
    let times = Times::reported(&scratch, "state,sym", "--event offcpu-time");
    assert!(times.get("blocked [unsampled]") >= 290_000_000, "{times:?}");
}

#[test]
fn threads_that_share_a_cpu_are_runnable_where_they_run() {
    need!(perf_events());
    let scratch = Scratch::default();
    let source = include_str!("programs/crowded.c");
    need!(scratch.build("gcc", "crowded.c", source, "-O1 -pthread"));
    let own = Times::printed(&record(&scratch, "--off-cpu -g ./crowded").stdout);
    let of_spinners = "--event wall-time --where 'comm==\"spinner\"'";
    Times::reported(&scratch, "state", of_spinners)
        .is_near("running", own.get("running"), 10)
        .is_near("runnable", own.get("elapsed") - own.get("running"), 10);
    let places = Times::reported(&scratch, "state,sym", of_spinners);
    places.is_near("runnable spin", own.get("elapsed") - own.get("running"), 20);
}

#[test]
fn a_plain_recording_says_when_the_command_hardly_ran() {
    need!(perf_events());
    let scratch = Scratch::default();
    let hints = |line| scratch.skidless(line).ok().stderr.matches("--off-cpu").count();
    assert_eq!(["record sleep 0.4", "record --off-cpu sleep 0.4"].map(hints), [1, 0]);
    scratch.skidless("record --off-cpu -o longer.data sleep 0.8").ok();
    let compared = scratch.skidless("diff perf.data longer.data --event wall-time --fail-above 20");
    assert!(compared.status == Some(3) && !compared.stdout.contains("CPU time"), "{compared:?}");
}

#[test]
fn the_time_that_redis_spends_on_its_log_is_found() {
    need!(perf_events().and_then(|()| machine::ptrace()));
    need!(skidless_testkit::tool("redis-server").and(skidless_testkit::tool("redis-benchmark")));
    let scratch = Scratch::default();
    let kind = scratch.shell("stat -f -c %T .").ok().stdout;
    need!(skidless_testkit::given(kind.trim() != "tmpfs", "the folder is in memory"));
    // On a busy machine the recorder looks seldom, and a fast disk syncs small values too soon for it.
    let script = "skidless record -q --off-cpu -- redis-server --port 0 --unixsocket s --save '' \
                  --appendonly yes --appendfsync always --auto-aof-rewrite-percentage 0 &
                  until redis-cli -s s ping; do sleep 0.05; done
                  redis-benchmark -s s -t set -n 100 -d 4194304 -c 4; redis-cli -s s shutdown; wait";
    scratch.shell(script).ok();
    let overview = scratch.json("waits");
    let sync = items(&overview["waits"]).iter().find(|it| it["syscall"] == "fdatasync");
    assert!(sync.is_some_and(|it| text(&it["wait"]).ends_with(".aof")), "{overview:#}");
}
