//! Recordings whose branch stacks come from single-stepping a program.

use std::collections::HashMap;
use std::path::Path;

use serde_json::Value;
use skidless_perfdata::*;
pub use skidless_testkit::skidless;
use skidless_testkit::{Scratch, machine, run};

pub const SOURCE: &str = include_str!("../programs/branchy.c");
const DEPTH: usize = 32;
const PID: i32 = 77;

/// The rows whose `key` is `value`.
pub fn rows<'v>(table: &'v Value, key: &str, value: &str) -> Vec<&'v Value> {
    table.as_array().unwrap().iter().filter(|row| row[key] == value).collect()
}

/// As in `branchy.c:16`.
pub fn line_with(text: &str) -> String {
    format!("branchy.c:{}", SOURCE.lines().position(|line| line.contains(text)).unwrap() + 1)
}

pub struct Stepped {
    pub scratch: Scratch,
    maps: String,
    /// Oldest first. Every instruction takes one cycle, and a branch is mispredicted when it goes
    /// somewhere else than it last did.
    pub branches: Vec<Branch>,
    pub filter: BranchFilter,
    build_id: Vec<u8>,
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

impl Stepped {
    pub fn new(compiler: &str, flags: &str) -> Option<Self> {
        machine::x86_64()?;
        let scratch = Scratch::default();
        let stepper =
            scratch.build("gcc", "stepper.c", include_str!("../programs/stepper.c"), "")?;
        let flags = format!("-g -Wl,--build-id,-z,now {flags}");
        let program = scratch.build(compiler, "branchy.c", SOURCE, &flags)?;
        let output = run(scratch.command(stepper).arg("200000").arg(&program)).ok().stdout;
        let (maps, lines) = output.split_once("\n\n").unwrap();
        let mut last_targets = HashMap::new();
        let branches = lines.lines().map(|line| {
            let words: Vec<u64> = line.split(' ').map(hex).collect();
            let [from, to, kind, cycles] = words[..] else { panic!("{line}") };
            let missed = last_targets.insert(from, to).is_some_and(|last| last != to);
            Branch {
                from,
                to,
                flags: BranchFlags(kind << 20 | cycles << 4 | if missed { 1 } else { 2 }),
            }
        });
        Some(Self {
            branches: branches.collect(),
            maps: maps.into(),
            filter: BranchFilter::ANY | BranchFilter::USER,
            build_id: skidless_binary::build_id_of(&program).unwrap(),
            scratch,
        })
    }

    /// As most recordings are.
    pub fn without_types(mut self) -> Self {
        self.branches.iter_mut().for_each(|branch| branch.flags.0 &= 0xfffff);
        self
    }

    /// Neighbours share one entry, so that each range between two branches is in exactly one.
    pub fn stacks(&self) -> Vec<Vec<Branch>> {
        let windows = self.branches.windows(DEPTH).step_by(DEPTH - 1);
        windows.map(|window| window.iter().rev().copied().collect()).collect()
    }

    pub fn recorded(self) -> Self {
        self.record(self.stacks());
        self
    }

    /// Writes perf.data.
    pub fn record(&self, stacks: Vec<Vec<Branch>>) {
        use SampleType as S;
        let attr = Attr {
            sample_period: 1000,
            sample_type: S::IP | S::TID | S::TIME | S::PERIOD | S::BRANCH_STACK,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP2 | AttrFlags::EXCLUDE_KERNEL,
            branch_sample_type: self.filter,
            ..Attr::default()
        };
        let mut records = Vec::new();
        let trailer = Trailer { task: Some((PID, PID)), time: Some(1), ..Trailer::default() };
        let name = SideBand::Comm { pid: PID, tid: PID, name: b"branchy" };
        for record in [name].into_iter().chain(self.maps.lines().map(mapping)) {
            record.encode(Misc::USER, &trailer, &attr, &mut records);
        }
        for (time, branches) in (2..).zip(stacks) {
            let ip = branches.first().map_or(0, |newest| newest.to);
            let (misc, pid, tid, period) = (Misc::USER, PID, PID, 1000);
            let sample =
                SampleFields { misc, ip, pid, tid, time, period, branches, ..Default::default() };
            sample.encode(&attr, &mut records);
        }
        self.write(attr, &records, &self.scratch.path("perf.data"));
    }

    fn write(&self, attr: Attr, records: &[u8], path: &Path) {
        let events = [Event { attr, ids: vec![1], name: Some("cycles:u".into()) }];
        let program = self.scratch.path("branchy").into_os_string().into_encoded_bytes();
        let features = Features {
            build_ids: vec![BuildId { in_kernel: false, id: self.build_id.clone(), path: program }],
            arch: Some("x86_64".into()),
            ..Features::default()
        };
        let mut writer = Writer::file(std::fs::File::create(path).unwrap(), &events).unwrap();
        writer.write(records).unwrap();
        writer.finish(&events, &features).unwrap();
    }
}

fn mapping(line: &str) -> SideBand<'_> {
    let words: Vec<&str> = line.split_whitespace().collect();
    let (start, end) = words[0].split_once('-').unwrap();
    SideBand::Mmap(Mmap {
        pid: PID,
        tid: PID,
        start: hex(start),
        len: hex(end) - hex(start),
        file_offset: hex(words[2]),
        identity: FileIdentity::Inode {
            major: 0,
            minor: 0,
            inode: words[4].parse().unwrap(),
            generation: 0,
        },
        protection: 5,
        flags: 2,
        path: words[5].as_bytes(),
    })
}
