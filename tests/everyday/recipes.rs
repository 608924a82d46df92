//! The perf commands of Python's guide to perf, and of Node's guides to perf and to flame graphs.

use skidless_testkit::{Live, Scratch, need, tool};

use crate::rig::{shell, with_link};

const PYTHON: &str = "import time
def inner(): return sum(range(10000))
def outer(): inner()
while time.process_time() < 0.2: outer()";

/// It runs for as many microseconds of CPU time as its argument says.
const JAVASCRIPT: &str = "let sink = 0;
    function inner() { for (let i = 0; i < 1e5; i++) sink = (sink * 31 + i) | 0; }
    for (let i = 0; i < 200; i++) inner();
    console.log('warm');
    while (process.cpuUsage().user < process.argv[2]) inner();";

/// Runs the recipe, and then removes what the runtime left in /tmp.
#[track_caller]
fn assert_names(scratch: &Scratch, recipe: &str, name: &str) {
    let ended = shell(scratch, recipe);
    let leftovers = "for pid in $(perf report -qF pid -g none); do rm -f /tmp/{perf-$pid.map,jit-$pid.dump}; done";
    shell(scratch, leftovers);
    let output = ended.ok().stdout;
    assert!(output.contains(name), "{recipe}: {output:.2000}");
}

#[test]
fn pythons_guide() {
    let (scratch, python) = (need!(with_link()), need!(tool("python3.13")));
    let runs = scratch.run(&python, "-V").status == Some(0);
    need!(skidless_testkit::machine::given(runs, "no Python 3.13 is installed"));
    std::os::unix::fs::symlink(python, scratch.path("python")).unwrap();
    scratch.write("script.py", PYTHON);
    for recipe in [
        "perf record -F 9999 -g -o perf.data python -X perf script.py; perf report --stdio -n -g",
        "PYTHONPERFSUPPORT=1 perf record -F 9999 -g -o perf.data python script.py
         perf report -g -i perf.data",
        "perf record -F 9999 -g -k 1 --call-graph dwarf -o perf.data python -Xperf_jit script.py
         perf inject -i perf.data --jit --output perf.jit.data
         perf report -g -i perf.jit.data",
    ] {
        assert_names(&scratch, recipe, "py::inner");
    }
}

#[test]
fn nodes_guides() {
    let (scratch, node) = (need!(with_link()), need!(tool("node")));
    scratch.write("app.js", JAVASCRIPT);
    let launched = "perf record -e cycles:u -g -- \
        node --perf-basic-prof --interpreted-frames-native-stack app.js 300000
        perf script > perfs.out; cat perfs.out";
    assert_names(&scratch, launched, "inner ");
    let flags = "--perf-basic-prof-only-functions --no-turbo-inlining app.js 60000000";
    let mut running = Live::start(&mut scratch.call(node, flags));
    running.hear();
    let pid = running.status("Pid");
    assert_names(
        &scratch,
        &format!("perf record -F99 -p {pid} -g -- sleep 1; perf script"),
        "inner ",
    );
}
