//! Our attrs beside those that perf builds from the same flags.

use std::collections::BTreeSet;

use skidless_testkit::need;

use crate::rig::{Rig, root};

/// What differs by design: side-band records have an event of their own, which makes an id necessary.
const OURS_TO_CHOOSE: &str = "size mmap mmap2 mmap_data comm comm_exec task ksymbol bpf_event \
    context_switch IDENTIFIER ID";

/// Each sampled event's settings, and each bit of its sample type.
fn settings(rig: &Rig, file: &str) -> Vec<BTreeSet<String>> {
    let of_event = |line: &str| {
        let fields = line[line.find("type: ").unwrap()..].split(", ");
        let parts = fields.flat_map(|field| match field.strip_prefix("sample_type: ") {
            Some(bits) => bits.split('|').collect(),
            None => vec![field],
        });
        let is_compared = |part: &&str| {
            !OURS_TO_CHOOSE.split(' ').any(|name| part.split(':').next() == Some(name))
        };
        parts.filter(is_compared).map(str::to_owned).collect()
    };
    let listing = rig.perf(&format!("evlist -v -i {file}"));
    listing
        .lines()
        .filter(|line| !line.starts_with(['#']) && !line.starts_with("dummy"))
        .map(of_event)
        .collect()
}

#[test]
fn the_same_flags_give_the_same_attrs_as_in_perf() {
    need!(root());
    let rig = need!(Rig::new());
    for flags in [
        "-e cpu-clock -F 997",
        "-e task-clock:u,cs:k -c 100000 --call-graph fp --user-callchains",
        "-e cpu-clock -F 99 -d --call-graph dwarf,4001 -g -k monotonic_raw",
        "-e faults -F 99 -I --user-regs=sp -d --phys-data --data-page-size --code-page-size",
        "-e cpu-clock -c 200000 -P -T -R --sample-cpu --all-user -i --switch-events",
        "-e faults/period=7,call-graph=fp,max-stack=9,name=x/uIDe,migrations:kpp -c 3",
        "-e {cpu-clock,faults}:S -F 99 --running-time",
        "-e {minor-faults,major-faults:k}:u -c 5 --overwrite -D 1",
        "-e mem:0x1000/8:w -e mem:0x2000:rw:u -e mem:0x3000",
        "-e software/config=2/H -F max --strict-freq",
    ] {
        rig.run("rm", "-f ours").ok();
        rig.record(&format!("-N {flags} -o ours true"));
        let clock = if flags.contains("-k ") { "" } else { "-k mono" };
        rig.perf(&format!("record -B -N --no-bpf-event {clock} {flags} -o theirs true"));
        assert_eq!(settings(&rig, "ours"), settings(&rig, "theirs"), "{flags}");
    }
}

#[test]
fn a_dry_run_prints_the_attr_that_is_recorded_and_runs_nothing() {
    let rig = need!(Rig::new());
    let plan = rig.record("--dry-run -e CALLS --call-graph fp -c 3 touch ran").stdout;
    assert!(rig.files("ran").is_empty() && rig.files("perf").is_empty());
    rig.record("-e CALLS --call-graph fp -c 3 true");
    let recorded = rig.perf("evlist -v");
    for line in plan.lines().filter(|line| line.starts_with("  ") && !line.contains("size")) {
        let (name, value) = line.trim().split_once("  ").unwrap();
        assert!(recorded.contains(&format!("{name}: {}", value.trim())), "{line}");
    }
    assert!(plan.contains("CALLCHAIN"));
}
