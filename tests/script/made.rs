//! Recordings written record by record, for what this machine may be unable to record.

use std::fs::File;

use skidless_perfdata::*;
use skidless_testkit::{Scratch, need, run, skip};

use crate::rig::{Pair, SKIDLESS, skidless};

const TID: i32 = 7;

struct Recording {
    attr: Attr,
    records: Vec<u8>,
    time: u64,
}

impl Recording {
    fn new(further: SampleType, comm: &[u8]) -> Self {
        let attr = Attr {
            kind: EventType::RAW,
            sample_period: 100,
            sample_type: SampleType::IP | SampleType::TID | SampleType::TIME | further,
            flags: AttrFlags::SAMPLE_ID_ALL,
            ..Attr::default()
        };
        let mut recording = Self { attr, records: Vec::new(), time: 1_000_000_000 };
        recording.add(SideBand::Comm { pid: TID, tid: TID, name: comm });
        recording
    }

    fn add(&mut self, record: SideBand) {
        self.time += 1000;
        let trailer =
            Trailer { task: Some((TID, TID)), time: Some(self.time), ..Trailer::default() };
        record.encode(Misc::USER, &trailer, &self.attr, &mut self.records);
    }

    fn map(&mut self, start: u64, path: &[u8]) {
        let (pid, tid, len, identity) = (TID, TID, 0x10000, FileIdentity::PathOnly);
        let (file_offset, protection, flags) = (0, 0, 0);
        let mmap = Mmap { pid, tid, start, len, file_offset, identity, protection, flags, path };
        self.add(SideBand::Mmap(mmap));
    }

    fn sample(&mut self, fields: SampleFields) {
        self.time += 1000 + self.time % 7919;
        let fields =
            SampleFields { misc: Misc::USER, pid: TID, tid: TID, time: self.time, ..fields };
        fields.encode(&self.attr, &mut self.records);
    }

    fn save(&self, scratch: &Scratch, name: &str) {
        let events = [Event { attr: self.attr, ids: vec![1], name: Some("made".into()) }];
        let mut writer = Writer::file(File::create(scratch.path(name)).unwrap(), &events).unwrap();
        writer.write(&self.records).unwrap();
        let features = Features { arch: Some("x86_64".into()), ..Features::default() };
        writer.finish(&events, &features).unwrap();
    }
}

fn at(ip: u64) -> SampleFields {
    SampleFields { ip, ..SampleFields::default() }
}

/// Enough samples for several windows. The data source's text gets longer twice on the way.
fn long_recording(scratch: &Scratch) {
    let mut recording = Recording::new(SampleType::DATA_SRC, b"long");
    for index in 0..30_000 {
        let data_source = [0x6810_0142, 0x1e_0508_0021, 0x6a10_3842, 0x142][index / 7500];
        recording.sample(SampleFields { data_source, ..at(index as u64) });
    }
    recording.save(scratch, "perf.data");
}

#[test]
fn what_depends_on_earlier_lines_is_as_in_perf_for_any_jobs() {
    let pair = need!(Pair::new());
    long_recording(&pair.scratch);
    for flags in ["--reltime", "--deltatime --ns"] {
        let text = pair.agree(&format!("script {flags}"));
        assert_eq!(text.lines().count(), 30_000);
        for jobs in [1, 5] {
            assert!(
                skidless(&pair.scratch, &format!("script {flags} --jobs {jobs}")).stdout == text
            );
        }
    }
}

#[test]
fn a_closed_pipe_ends_quietly_and_a_full_disk_does_not() {
    let scratch = Scratch::default();
    long_recording(&scratch);
    let shell = |line: String| run(scratch.command("bash").args(["-o", "pipefail", "-c", &line]));
    for flags in ["", "-D"] {
        assert_eq!(shell(format!("{SKIDLESS} script {flags} | head -1")).ok().stderr, "");
        shell(format!("{SKIDLESS} script {flags} > /dev/full")).says(1, &["cannot write"]);
    }
}

#[test]
fn a_deferred_chain_joins_its_samples() {
    let scratch = Scratch::default();
    let mut recording = Recording::new(SampleType::CALLCHAIN, b"late");
    recording.map(0x1000, b"/no/program");
    for (ip, cookie) in [(0xa1, 5), (0xa2, 5), (0xa3, 6)] {
        let callchain = vec![Callchain::KERNEL, ip, Callchain::USER_DEFERRED, cookie];
        recording.sample(SampleFields { callchain, ..at(ip) });
    }
    let words = [0x1010u64, 0x1020].map(u64::to_le_bytes);
    recording
        .add(SideBand::DeferredCallchain { cookie: 5, chain: Words::new(words.as_flattened()) });
    recording.save(&scratch, "perf.data");
    let text = skidless(&scratch, "script -F ip,dso").ok().stdout;
    let words = |stack: &str| stack.split_whitespace().collect::<Vec<_>>().join(" ");
    let user = "1010 (/no/program) 1020 (/no/program)";
    assert_eq!(
        text.split_terminator("\n\n").map(words).collect::<Vec<_>>(),
        [
            format!("a1 ([unknown]) {user}"),
            format!("a2 ([unknown]) {user}"),
            "a3 ([unknown])".into()
        ]
    );
}

#[test]
fn rare_records_and_stacks_print_as_in_perf() {
    let pair = need!(Pair::new());
    let mut recording = Recording::new(SampleType::CALLCHAIN | SampleType::CGROUP, b"rare");
    let links = [4u64; 14].map(u64::to_le_bytes);
    recording.add(SideBand::Namespaces {
        pid: TID,
        tid: TID,
        links: Words::new(links.as_flattened()),
    });
    recording.add(SideBand::Cgroup { id: 3, path: b"/jobs/one" });
    recording.add(SideBand::Lost { id: 1, count: 12 });
    recording.add(SideBand::BpfEvent { kind: 2, flags: 0, id: 9, tag: 1 });
    recording.add(SideBand::TextPoke { address: 0x10, old: &[0x90; 17], new: &[0xcc; 2] });
    let deep = (1..200).collect();
    for (cgroup, callchain) in
        [(3, vec![]), (4, deep), (3, vec![Callchain::USER, 1, -64i64 as u64])]
    {
        recording.sample(SampleFields { cgroup, callchain, ..at(1) });
    }
    recording.save(&pair.scratch, "perf.data");
    let text = pair.agree(&format!("script -F +cgroup {}", crate::rig::SIDE_BAND));
    assert_eq!(text.matches("PERF_RECORD_").count(), 6);
    assert_eq!(text.matches("[unknown] (").count(), 127);
}

#[test]
fn branches_and_the_instructions_between_them_print_as_in_perf() {
    if !cfg!(target_arch = "x86_64") {
        need!(skip::<()>("the program is x86 assembly"));
    }
    let (pair, source) = (need!(Pair::new()), include_str!("../programs/branches.s"));
    let program = need!(pair.scratch.build("gcc", "hops.s", source, "-nostdlib -static -no-pie"));
    let symbols = pair.scratch.run("nm", "hops").ok().stdout;
    let address = |name: &str| {
        let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
        u64::from_str_radix(&line[..16], 16).unwrap()
    };
    // The jumps, as offsets in the two functions.
    let (start, leaf) = (address("_start"), address("leaf"));
    let taken = [(start + 5, leaf), (leaf + 3, start + 10), (start + 12, start + 5)];
    let mut recording = Recording::new(SampleType::BRANCH_STACK, b"hops");
    recording.attr.branch_sample_type = BranchFilter::ANY | BranchFilter::USER;
    recording.map(0x40_0000, program.as_os_str().as_encoded_bytes());
    for (round, ip) in (0..40u64).zip([start + 5, leaf, leaf + 3, start + 12].into_iter().cycle()) {
        let branch = |(index, &(from, to)): (u64, _)| {
            let flags = ((round + index) % 16)
                | (round * index) << 4
                | (round % 12) << 20
                | (round % 4) << 24;
            Branch { from, to, flags: BranchFlags(flags) }
        };
        let path = (0..round % 7).zip(taken.iter().cycle().skip(round as usize));
        let mut branches: Vec<Branch> = path.map(branch).collect();
        branches.reverse();
        recording.sample(SampleFields { branches, ..at(ip) });
    }
    recording.save(&pair.scratch, "perf.data");
    for fields in ["pid,brstack", "ip,brstack,dsoff", "brstacksym", "brstacksym,dso"] {
        pair.agree(&format!("script -F {fields}"));
    }
    assert!(pair.agree("script -F ip,brstackinsn").contains("\tleaf:\n"));
    assert!(pair.agree("script -F ip,brstackinsnlen").contains(" IPC\n"));
    // Where perf has read the binary's symbols, it gives addresses for offsets.
    let offsets = pair.agree("script -F brstackoff,dso --symfs /nonexistent");
    assert!(offsets.contains(&format!("/{:#x} (", leaf - 0x40_0000)));
    assert_eq!(skidless(&pair.scratch, "script -F brstackoff,dso").ok().stdout, offsets);
}

#[test]
fn names_stay_text_and_several_inputs_merge_by_time() {
    let scratch = Scratch::default();
    for (name, comm, start) in [("one", &b"a\nb\x1b[2J\xff"[..], 0), ("two", b"plain", 1)] {
        let mut recording = Recording::new(SampleType::empty(), comm);
        recording.map(0x1000, comm);
        for second in [start, start + 2] {
            recording.time = (2 + second) * 1_000_000_000;
            recording.sample(at(0x1000));
        }
        recording.save(&scratch, name);
    }
    let text = skidless(&scratch, "script -i one -i two -F comm,exact,host").ok().stdout;
    assert_eq!(text, " a\\nb\\x1b[2J\\xff  0 -\n           plain  0 -\n".repeat(2));
    for flags in ["--show-mmap-events --show-task-events", "-D"] {
        let text = skidless(&scratch, &format!("script -i one {flags}")).ok().stdout;
        assert!(text.contains("PERF_RECORD_COMM: a\\nb") && !text.contains('\x1b'), "{text}");
    }
}

#[test]
fn a_dump_has_the_lines_of_perfs() {
    let pair = need!(Pair::new());
    let mut recording = Recording::new(SampleType::CALLCHAIN, b"dumped");
    recording.sample(SampleFields { callchain: vec![Callchain::USER, 0x1234], ..at(0x1234) });
    recording.save(&pair.scratch, "perf.data");
    let theirs = pair.scratch.run(&pair.perf, "script -D").ok().stdout;
    let ours = skidless(&pair.scratch, "script -D").ok().stdout;
    assert!(ours.contains("PERF_RECORD_SAMPLE(IP, 0x2): 7/7: 0x1234"));
    for line in ours.lines().filter(|line| !line.contains("]: event: ")) {
        assert!(theirs.lines().any(|it| it.trim_end() == line.trim_end()), "{line}\n{theirs}");
    }
}

#[test]
fn mistakes_are_named() {
    let scratch = Scratch::default();
    Recording::new(SampleType::empty(), b"idle").save(&scratch, "perf.data");
    let no_address =
        "Samples for 'made' event do not have ADDR attribute set. Cannot print 'addr' field.";
    for (arguments, status, phrase) in [
        ("script -F pid,event,addr,ip", 1, no_address),
        ("script -F +cpu", 1, "--sample-cpu"),
        ("script -F tod", 1, "record with -k"),
        ("script -F brstackinsn", 1, "record with -b"),
        ("script -F caller", 1, "`caller`"),
        ("script -F -sym", 1, "`symoff`"),
        ("script -F hw:", 1, "no `hw` events"),
        ("script -F comn", 2, "did you mean `comm`"),
        ("script -F +metric", 2, "`metric` is not supported"),
        ("script -F pid,+tid", 2, "cannot mix"),
        ("script -F soft:pid", 2, "`soft`"),
        ("script -F sw:trace", 2, "tracepoints"),
        ("script -s x.py", 2, "--script"),
        ("script --itrace=i10us", 2, "--itrace"),
        ("script --reltime --deltatime", 2, "--deltatime"),
        ("script -D -c idle", 2, "--comms"),
        ("evlist -g -v", 2, "--verbose"),
        ("buildid-list -i absent", 1, "absent"),
    ] {
        assert_eq!(skidless(&scratch, arguments).says(status, &[phrase]).stdout, "");
    }
}
