//! Recordings whose branch stacks come from single-stepping a program.

use std::collections::HashMap;
use std::path::PathBuf;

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

pub fn number(row: &Value, column: &str) -> f64 {
    row[column].as_f64().unwrap_or_else(|| panic!("no {column} in {row}"))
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
    program: PathBuf,
}

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

impl Stepped {
    pub fn new(compiler: &str, flags: &str) -> Option<Self> {
        Self::of("branchy.c", SOURCE, compiler, flags)
    }

    pub fn of(name: &str, source: &str, compiler: &str, flags: &str) -> Option<Self> {
        machine::x86_64()?;
        let scratch = Scratch::default();
        let stepper =
            scratch.build("gcc", "stepper.c", include_str!("../programs/stepper.c"), "")?;
        let flags = format!("-g -Wl,--build-id,-z,now {flags}");
        let program = scratch.build(compiler, name, source, &flags)?;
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
            program,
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

    fn attr(&self) -> Attr {
        use SampleType as S;
        Attr {
            sample_period: 1000,
            sample_type: S::IP | S::TID | S::TIME | S::PERIOD | S::BRANCH_STACK,
            flags: AttrFlags::SAMPLE_ID_ALL | AttrFlags::MMAP2 | AttrFlags::EXCLUDE_KERNEL,
            branch_sample_type: self.filter,
            ..Attr::default()
        }
    }

    /// The records that name the process and its mappings.
    fn side_band(&self, attr: &Attr) -> Vec<u8> {
        let mut records = Vec::new();
        let trailer = Trailer { task: Some((PID, PID)), time: Some(1), ..Trailer::default() };
        let name = SideBand::Comm { pid: PID, tid: PID, name: b"branchy" };
        for record in [name].into_iter().chain(self.maps.lines().map(mapping)) {
            record.encode(Misc::USER, &trailer, attr, &mut records);
        }
        records
    }

    /// Writes perf.data.
    pub fn record(&self, stacks: Vec<Vec<Branch>>) {
        let attr = self.attr();
        let mut records = self.side_band(&attr);
        for (time, branches) in (2..).zip(stacks) {
            let ip = branches.first().map_or(0, |newest| newest.to);
            let (misc, pid, tid, period) = (Misc::USER, PID, PID, 1000);
            let sample =
                SampleFields { misc, ip, pid, tid, time, period, branches, ..Default::default() };
            sample.encode(&attr, &mut records);
        }
        self.write(&[Event { attr, ids: vec![1], name: Some("cycles:u".into()) }], &records);
    }

    /// Writes perf.data as the software PMU does, with a timer's sample at each of `ticks`.
    pub fn record_bursts<'a>(
        &self,
        bursts: impl Iterator<Item = &'a [Vec<Branch>]>,
        ticks: &[u64],
    ) {
        let mut attr = Attr { kind: EventType::SOFTWARE, ..self.attr() };
        attr.sample_type |= SampleType::IDENTIFIER;
        let mut timer = Attr { branch_sample_type: BranchFilter::empty(), ..attr };
        timer.sample_type -= SampleType::BRANCH_STACK;
        (attr.config1, attr.config2) = (u64::from_le_bytes(*b"skidless"), 1);
        let mut records = self.side_band(&timer);
        let (misc, pid, tid, period) = (Misc::USER, PID, PID, 1000);
        let sample = || SampleFields { misc, pid, tid, period, ..Default::default() };
        for (time, &ip) in (2..).zip(ticks) {
            SampleFields { id: 1, time, ip, ..sample() }.encode(&timer, &mut records);
        }
        for (millisecond, stacks) in (1..).zip(bursts) {
            for (time, stack) in (millisecond << 20..).zip(stacks) {
                // The software PMU knows a branch's type, and neither its cycles nor its prediction.
                let typed =
                    |it: &Branch| Branch { flags: BranchFlags(it.flags.0 >> 20 << 20), ..*it };
                let (ip, branches) = (stack[0].to, stack.iter().map(typed).collect());
                SampleFields { id: 2, time, ip, branches, ..sample() }.encode(&attr, &mut records);
            }
        }
        let event = |attr, id, name: &str| Event { attr, ids: vec![id], name: Some(name.into()) };
        self.write(&[event(timer, 1, "cpu-clock"), event(attr, 2, "software-branches")], &records);
    }

    fn write(&self, events: &[Event], records: &[u8]) {
        let id = skidless_binary::build_id_of(&self.program).unwrap();
        let path = self.program.clone().into_os_string().into_encoded_bytes();
        let features = Features {
            build_ids: vec![BuildId { in_kernel: false, id, path }],
            arch: Some("x86_64".into()),
            ..Features::default()
        };
        let file = std::fs::File::create(self.scratch.path("perf.data")).unwrap();
        let mut writer = Writer::file(file, events).unwrap();
        writer.write(records).unwrap();
        writer.finish(events, &features).unwrap();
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
