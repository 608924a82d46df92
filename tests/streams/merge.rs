//! What clashes between recordings stays apart, and what `split` repeats counts once.

use skidless_engine::{Options, Profile};
use skidless_perfdata::{EventType, Misc, SampleFields, SampleType, SideBand};
use skidless_testkit::{corpus, need, perf_6_12, run};

use crate::made::{KERNEL, Made, fields};
use crate::rig::{Rig, lines, sorted};

fn merge(rig: &Rig, first: &Made, second: &Made) -> Profile {
    first.save(rig, "a");
    second.save(rig, "b");
    rig.skidless("merge a b -o ab").ok();
    Profile::open(&[rig.path("ab")], Options::default()).unwrap()
}

#[test]
fn equal_pids_stay_apart_and_equal_events_become_one() {
    let rig = Rig::default();
    let merged = merge(&rig, &Made::of_program("one", [1, 3]), &Made::of_program("two", [2]));
    assert_eq!(merged.events().len(), 1);
    let expected = |pid: u32| {
        [
            "one 7/7 0.000000001: 101 clock: 400001 (/bin/one)".to_owned(),
            format!("two {pid}/{pid} 0.000000002: 102 clock: 400002 (/bin/two)"),
            "one 7/7 0.000000003: 103 clock: 400003 (/bin/one)".to_owned(),
        ]
    };
    assert_eq!(rig.samples("a -i b"), expected(7));
    assert!(rig.finding_kinds("ab").contains(&"renumbered-pids".into()));
    rig.skidless("merge -i a b -o ab").says(0, &["renumbered 1 process", "7 to 10000007"]);
    assert_eq!(rig.samples_by(need!(perf_6_12()), "ab"), expected(10_000_007));
}

#[test]
fn one_event_at_two_fixed_periods_keeps_both() {
    let rig = Rig::default();
    let [first, second] = [1000, 30].map(|period| {
        let mut made = Made::new(&[("clock", SampleType::empty())]);
        made.events[0].attr.sample_type -= SampleType::PERIOD;
        made.events[0].attr.sample_period = period;
        made.sample(0, fields(period));
        made
    });
    assert_eq!(merge(&rig, &first, &second).events().len(), 1);
    let periods = run(&mut rig.call(need!(perf_6_12()), "script -i ab -F period")).ok().stdout;
    assert_eq!(lines(&periods), ["30", "1000"]);
}

#[test]
fn a_file_given_twice_counts_twice_with_a_warning() {
    let rig = Rig::default();
    Made::of_program("one", [1, 2]).save(&rig, "a");
    rig.skidless("merge a ./a -o twice").says(0, &["more than once", "wrote 4 samples"]);
}

#[test]
fn parts_are_one_recording_whose_side_band_and_losses_count_once() {
    for closing_count in [None, Some(5)] {
        let (rig, mut made) = (Rig::default(), Made::of_two_events(6));
        made.add(0, Misc::default(), 7, SideBand::Lost { id: 1, count: 5 });
        made.add(1, Misc::default(), 8, SideBand::LostSamples { count: 2 });
        closing_count
            .inspect(|&count| made.add(1, Misc::default(), 0, SideBand::LostSamples { count }));
        made.save(&rig, "whole");
        let parts = rig.split("whole");
        assert_eq!(parts, ["parts/clock.data", "parts/faults.data"]);
        let merged = rig.skidless(&format!("merge {} -o merged", parts.join(" "))).ok();
        assert!(!merged.stderr.contains("warning"), "{}", merged.stderr);
        for input in [&parts.join(" -i "), "merged"] {
            assert_eq!(rig.samples(input), rig.samples("whole"));
            assert_eq!(rig.check(input)["lost"], 7);
        }
        let words = "script -i merged -F comm --show-mmap-events --show-task-events";
        let records = run(&mut rig.call(need!(perf_6_12()), words)).ok().stdout;
        assert_eq!(records.matches("PERF_RECORD_").count(), 2, "{records}");
    }
}

#[test]
fn losses_that_inputs_state_in_different_ways_add_up() {
    let (rig, mut old) = (Rig::default(), Made::of_program("one", [1]));
    old.add(0, Misc::default(), 2, SideBand::Lost { id: 1, count: 5 });
    let mut new = old.clone();
    new.add(0, Misc::default(), 0, SideBand::LostSamples { count: 4 });
    merge(&rig, &old, &new);
    assert_eq!(rig.check("ab")["lost"], 9);
}

#[test]
fn parts_have_harmless_and_distinct_names() {
    let rig = Rig::default();
    let names = ["../../up", "a/b", "A:B", "-rf", "\x1b", "idle"];
    let mut made = Made::new(&names.map(|name| (name, SampleType::IDENTIFIER)));
    (0..5).for_each(|event| made.sample(event, fields(1)));
    made.save(&rig, "whole");
    let expected = ["up", "a_b", "A_B-2", "rf", "event"].map(|stem| format!("parts/{stem}.data"));
    assert_eq!(rig.split("whole"), expected);
}

#[test]
fn a_pmu_is_known_by_its_name_and_not_by_its_number() {
    let [first, second] = [["north", "south"], ["south", "north"]].map(|pmus| {
        let mut made = Made::new(&[(pmus[0], SampleType::empty())]);
        made.features.pmu_types = (10..).zip(pmus.map(String::from)).collect();
        made.events[0].attr.kind = EventType(10);
        made
    });
    let merged = merge(&Rig::default(), &first, &second);
    for event in merged.events() {
        let pmus = &merged.inputs[0].metadata.features.pmu_types;
        assert!(pmus.contains(&(event.attr.kind.0, event.name.clone())), "{pmus:?}");
    }
}

#[test]
fn tracepoints_with_one_id_and_different_formats_keep_their_own() {
    let (rig, perf, corpus) = (Rig::default(), need!(perf_6_12()), need!(corpus()));
    let original = std::fs::read(corpus.join("microsoft+LinuxTracepoints/perf.data")).unwrap();
    let mut other = original.clone();
    let label = b"prev_comm=%s";
    let place = other.windows(label.len()).position(|it| it == label).unwrap();
    other[place..][..4].copy_from_slice(b"LAST");
    rig.write("a", original);
    rig.write("b", other);
    rig.skidless("merge a b -o ab").ok();
    let payloads = |input: &str| {
        let script = run(&mut rig.call(&perf, &format!("script -i {input} -F event,trace"))).ok();
        // Pids within the payloads follow their threads.
        let old_pid = |word: &str| match word.split_once("_pid=") {
            Some((name, pid)) => format!("{name}={}", pid.parse::<u32>().unwrap() % 10_000_000),
            None => word.to_owned(),
        };
        script
            .stdout
            .lines()
            .map(|it| it.split_whitespace().map(old_pid).collect())
            .collect::<Vec<String>>()
    };
    assert!(payloads("b").iter().any(|line| line.contains("LAST_comm=")));
    assert!(sorted(payloads("ab")) == sorted([payloads("a"), payloads("b")].concat()));
}

fn build_ids(profile: &Profile, name: &str) -> Vec<Option<Vec<u8>>> {
    let named = profile.binaries.iter().filter(|(_, binary)| binary.name == name);
    named.map(|(_, binary)| binary.build_id().map(<[u8]>::to_vec)).collect()
}

#[test]
fn one_path_keeps_each_inputs_build_id_or_its_lack_of_one() {
    let (rig, unknown) = (Rig::default(), Made::of_program("app", [1]));
    let [first, second] = [1, 2].map(|byte| {
        let mut made = unknown.clone();
        made.identify("/bin/app", &[byte; 20]);
        made
    });
    assert_eq!(build_ids(&merge(&rig, &first, &unknown), "app"), [Some(vec![1; 20]), None]);
    let both = [Some(vec![1; 20]), Some(vec![2; 20])];
    assert_eq!(build_ids(&merge(&rig, &first, &second), "app"), both);
    assert!(rig.finding_kinds("ab").contains(&"mixed-builds".into()));
}

fn in_kernel(start: u64, build: u8) -> Made {
    let mut made = Made::of_program("app", []);
    made.map(-1, start, "[kernel.kallsyms]_text");
    made.identify("[kernel.kallsyms]", &[build; 20]);
    made.sample(0, SampleFields { misc: Misc::KERNEL, ip: start + 8, ..fields(1) });
    made
}

#[test]
fn a_kernel_address_never_gets_another_kernels_name() {
    let (rig, first) = (Rig::default(), in_kernel(KERNEL, 1));
    let kernels = |second| build_ids(&merge(&rig, &first, &second), "[kernel.kallsyms]");
    let is_reported = || rig.finding_kinds("ab").contains(&"mixed-kernels".into());
    let own = [Some(vec![1; 20]), Some(vec![2; 20])];
    assert!(kernels(in_kernel(KERNEL, 1)) == own[..1] && !is_reported());
    assert!(kernels(in_kernel(KERNEL + (64 << 20), 2)) == own && is_reported());
    let contested = kernels(in_kernel(KERNEL, 2));
    assert!(contested.iter().all(|id| id.is_some() && !own.contains(id)) && is_reported());
}

#[test]
fn registers_of_another_architecture_are_refused() {
    let rig = Rig::default();
    for (name, arch, fields) in [
        ("intel", "x86_64", SampleType::REGS_INTR),
        ("arm", "aarch64", SampleType::REGS_INTR),
        ("plain", "aarch64", SampleType::empty()),
    ] {
        let mut made = Made::new(&[(arch, fields)]);
        made.features.arch = Some(arch.into());
        made.save(&rig, name);
    }
    rig.skidless("merge intel arm -o both").says(1, &["another architecture", "several -i"]);
    assert!(!rig.path("both").exists());
    rig.skidless("merge plain intel -o both").says(0, &["another architecture than input 2"]);
}

#[test]
fn samples_that_another_cpus_header_would_misread_are_refused() {
    let rig = Rig::default();
    for (name, cpu, kind, precise_ip) in [
        ("milan", "AuthenticAMD,25,1,1", 11, 0),
        ("stepping", "AuthenticAMD,25,1,2", 11, 0),
        ("genoa", "AuthenticAMD,25,17,1", 11, 0),
        ("redirected", "AuthenticAMD,25,17,1", 0, 2),
        ("pebs", "GenuineIntel,6,106,6", 0, 2),
        ("imprecise", "GenuineIntel,6,106,6", 0, 0),
    ] {
        let mut made = Made::new(&[(name, SampleType::RAW)]);
        (made.events[0].attr.kind, made.events[0].attr.precise_ip) = (EventType(kind), precise_ip);
        made.features.cpu_id = Some(cpu.into());
        made.features.pmu_types = vec![(11, "ibs_op".into())];
        made.save(&rig, name);
    }
    for inputs in ["milan genoa", "milan redirected", "pebs genoa"] {
        rig.skidless(&format!("merge {inputs} -o both")).says(1, &["only one machine"]);
    }
    for inputs in ["milan stepping", "genoa redirected", "imprecise genoa"] {
        rig.skidless(&format!("merge {inputs} -o both")).says(0, &[]);
        let merged = Profile::open(&[rig.path("both")], Options::default()).unwrap();
        let last =
            Profile::open(&[rig.path(&inputs[inputs.find(' ').unwrap() + 1..])], <_>::default());
        assert_eq!(merged.inputs[0].ibs[1], last.unwrap().inputs[0].ibs[0]);
    }
}
