//! Java, Node.js and Python, for real. In each, `outer` calls `inner`, which takes the time.

use skidless_testkit::{Live, Scratch, machine, need, perf_events, tool};

use crate::rig::*;

const JAVA: &str = "public class Busy {
    static long sink;
    static void inner() { for (int i = 0; i < 1000; i++) sink = sink * 31 + i; }
    static void outer() { for (int i = 0; i < 1000; i++) inner(); }
    public static void main(String[] arguments) throws Exception {
        long end = System.nanoTime() + (arguments.length > 0 ? 60 : 2) * 1000000000L;
        System.out.println(sink);
        while (System.nanoTime() < end) outer();
    }
}";
const NO_INLINING: &str = "-XX:CompileCommand=quiet -XX:CompileCommand=dontinline,Busy::*";
const JAVASCRIPT: &str = "let sink = 0;
    function inner() { for (let i = 0; i < 1e5; i++) sink = (sink * 31 + i) | 0; }
    function outer() { for (let i = 0; i < 100; i++) inner(); }
    while (process.cpuUsage().user < 1e6) outer();";
const PYTHON: &str = "import time
def inner(): return sum(i * i for i in range(10000))
def outer(): return [inner() for _ in range(10)]
while time.process_time() < 1: outer()";

/// Removes what the runtime wrote, which must not matter.
fn clean_up(scratch: &Scratch) {
    scratch.shell("rm -f jit-*.dump $(skidless script -G -F pid | sort -u | sed 's| *\\([0-9]*\\).*|/tmp/perf-\\1.map|')").ok();
}

/// The share of the samples whose stacks are whole, and have the two functions in this order.
#[track_caller]
fn assert_calls(scratch: &Scratch, [outer, inner]: [&str; 2], least: f64) {
    clean_up(scratch);
    let folded = skidless(scratch, "export --to folded --by-samples -o -").ok().stdout;
    let count = |line: &str| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap();
    let is_right = |line: &&str| {
        let is_whole = !line.contains("[cut]") && !line.contains("[gap]");
        is_whole && line.split_once(outer).is_some_and(|(_, below)| below.contains(inner))
    };
    let (right, all): (f64, f64) =
        (folded.lines().filter(is_right).map(count).sum(), folded.lines().map(count).sum());
    assert!(100.0 * right / all >= least, "{right} of {all}: {folded}");
}

/// Without the flag, `record` names it once, and for this runtime only.
fn assert_advised(scratch: &Scratch, command: &str, runtime: &str) {
    let said = skidless(scratch, &format!("record {command}")).says(0, &["--runtimes"]).stderr;
    assert!(said.matches("is running").count() == 1 && said.contains(runtime), "{said}");
    let said = skidless(scratch, &format!("record -g --runtimes {command}")).ok().stderr;
    assert!(!said.contains("is running"), "{said}");
}

fn java() -> Option<Scratch> {
    let (scratch, ()) = (Scratch::default(), perf_events()?);
    scratch.write("Busy.java", JAVA);
    scratch.run(tool("javac")?, "Busy.java").ok();
    Some(scratch)
}

#[test]
fn java_that_is_launched() {
    let scratch = need!(java());
    assert_advised(&scratch, &format!("java {NO_INLINING} Busy"), "Java is");
    assert_calls(&scratch, ["Busy.outer", "Busy.inner"], 50.0);
}

#[test]
fn java_that_already_runs() {
    let scratch = need!(java());
    let flags = format!("{NO_INLINING} -XX:+PreserveFramePointer Busy long");
    let mut jvm = Live::start(&mut scratch.call("java", &flags));
    jvm.hear();
    record(&scratch, &format!("-g --runtimes -p {} -- sleep 2", jvm.status("Pid")));
    assert_calls(&scratch, ["Busy.outer", "Busy.inner"], 50.0);
}

#[test]
fn a_jvm_that_does_not_catch_the_signal_of_jcmd_lives_on() {
    let scratch = need!(java());
    let mut jvm =
        Live::start(&mut scratch.call("java", "-Xrs -XX:+DisableAttachMechanism Busy long"));
    jvm.hear();
    skidless(&scratch, &format!("record --runtimes -p {} -- sleep 0.5", jvm.status("Pid")))
        .says(0, &["without -Xrs"]);
    assert!(!jvm.status("State").starts_with('Z'));
}

#[test]
fn node_prints_nothing_more_where_it_cannot_write() {
    let (scratch, (), _) = (Scratch::default(), need!(perf_events()), need!(tool("node")));
    scratch.write("busy.js", JAVASCRIPT);
    let user = need!(scratch.admit_user(61_016));
    let record = "../skidless record --runtimes -o ../perf.data node ../busy.js";
    let run = scratch
        .shell(&format!("mkdir -m 555 closed; cd closed; setpriv {user} {record}"))
        .says(0, &["that you can write to"]);
    assert_eq!(run.stdout, "");
}

#[test]
fn a_map_that_an_earlier_process_left_is_not_used() {
    let (scratch, (), _) = (Scratch::default(), need!(perf_events()), need!(tool("node")));
    scratch.write("busy.js", JAVASCRIPT);
    scratch.write(
        "stale.sh",
        "map=/tmp/perf-$$.map; echo 0 7fffffffffff earlier > $map; touch -d yesterday $map
         exec node busy.js",
    );
    record(&scratch, "sh stale.sh");
    let report = skidless(&scratch, "report").ok().stdout;
    clean_up(&scratch);
    assert!(report.contains("[JIT]") && !report.contains("earlier"), "{report}");
}

#[test]
fn node() {
    let (scratch, (), _) = (Scratch::default(), need!(perf_events()), need!(tool("node")));
    scratch.write("busy.js", JAVASCRIPT);
    assert_advised(&scratch, "node --no-turbo-inlining busy.js", "JavaScript is");
    assert_calls(&scratch, ["outer ", "inner "], 60.0);
}

#[test]
fn python() {
    let (scratch, ()) = (Scratch::default(), need!(perf_events()));
    let runs =
        |name: &&str| scratch.command(name).arg("-V").output().is_ok_and(|it| it.status.success());
    let python = ["python3.14", "python3.13"].into_iter().find(runs);
    need!(machine::given(python.is_some(), "no Python 3.13 or later is installed"));
    let python = python.unwrap();
    scratch.write("busy.py", PYTHON);
    assert_advised(&scratch, &format!("{python} busy.py"), "Python is");
    assert_calls(&scratch, ["py::outer", "py::inner"], 85.0);
    for method in ["-g", "--call-graph dwarf,16384"] {
        record(&scratch, &format!("{method} {python} -X perf_jit busy.py"));
        assert_calls(&scratch, ["py::outer", "py::inner"], 85.0);
    }
}
