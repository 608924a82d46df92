//! Real `perf record --call-graph dwarf` recordings.

use std::path::Path;

use skidless_binary::unwind::Cut;
use skidless_perfdata::{Reader, RecordType, Records, Sample, SideBand};
use skidless_testkit::{Scratch, large_rings, need, perf_6_12, perf_events, run};

use crate::process::{HOST, Process, Snapshot, Stack};

const CHAINS: &str = include_str!("programs/chains.c");
const OPTIMISED: &str = "-O2 -fomit-frame-pointer -pthread";
const CALLS: &str = "spin realigned recurse recurse recurse main _start";

struct Recording {
    scratch: Scratch,
    /// In the order of time, as perf prints them.
    stacks: Vec<Stack>,
}

fn read(path: &Path) -> (Process, Vec<Snapshot>) {
    let (mut process, mut snapshots) = (Process::default(), Vec::new());
    let file = std::fs::File::open(path).unwrap();
    let mut reader = Reader::open(&file, file.metadata().unwrap().len()).unwrap();
    while let Some(chunk) = reader.next_chunk().unwrap() {
        let layout = chunk.metadata.events.layout(0);
        for record in Records(chunk.bytes) {
            if record.kind() == RecordType::SAMPLE {
                let sample = Sample::parse(record, layout).unwrap();
                let registers = sample.user_registers().unwrap().iter().collect();
                let dump = sample.user_stack().unwrap_or_default().to_vec();
                snapshots.push((sample.time(), Snapshot { registers, dump }));
            } else if let Ok((SideBand::Mmap(map), _)) = SideBand::parse(record, layout.attr()) {
                process.map(
                    map.start..map.start.saturating_add(map.len),
                    map.file_offset,
                    map.path,
                );
            }
        }
    }
    snapshots.sort_by_key(|(time, _)| *time);
    (process, snapshots.into_iter().map(|(_, snapshot)| snapshot).collect())
}

fn record(scratch: Scratch, event: &str, program: &Path, argument: &str) -> Option<Recording> {
    perf_events()?;
    let mut perf = scratch.command(perf_6_12()?);
    perf.args("record -o perf.data -N -B --no-bpf-event --call-graph dwarf,32768 -e".split(' '));
    run(perf.args(event.split_whitespace()).arg(program).arg(argument)).ok();
    let (process, snapshots) = read(&scratch.path("perf.data"));
    let stacks = process.unwind(HOST, &snapshots);
    Some(Recording { scratch, stacks })
}

fn profile(compiler: &str, name: &str, source: &str, flags: &str, way: &str) -> Option<Recording> {
    let scratch = Scratch::default();
    let program = scratch.build(compiler, name, source, flags)?;
    record(scratch, &format!("cpu-clock:u -F 2000 {}", large_rings()), &program, way)
}

fn chains(flags: &str, way: &str) -> Option<Recording> {
    profile("gcc", "chains.c", CHAINS, &format!("{OPTIMISED} {flags}"), way)
}

impl Recording {
    fn assert_whole(&self) {
        // The kernel dumps nothing if the top of the stack is a page that has not been touched.
        let is_broken = |stack: &&Stack| match stack.outcome.cut {
            Some(Cut::DumpTooShort) => stack.frames.len() > 1,
            cut => cut.is_some(),
        };
        let broken: Vec<_> = self.stacks.iter().filter(is_broken).collect();
        assert!(self.stacks.len() >= 20, "only {} samples", self.stacks.len());
        assert!(broken.len() <= self.stacks.len().div_ceil(100), "{broken:x?}");
    }

    /// Every stack that passes through the first function of `chain` is that chain.
    fn assert_chain(&self, chain: &str, cut: Option<Cut>) {
        let first = chain.split(' ').next().unwrap();
        let stacks: Vec<_> = self.stacks.iter().filter(|stack| stack.has(first)).collect();
        assert!(stacks.len() * 2 > self.stacks.len(), "{:x?}", self.stacks.last());
        for stack in stacks {
            assert_eq!((&*stack.among(chain), stack.outcome.cut), (chain, cut), "{stack:x?}");
        }
    }

    /// perf sometimes stops early or goes astray, so most of its stacks must be exactly ours.
    fn assert_like_perf(&self) {
        let mut perf = self.scratch.command(need!(perf_6_12()));
        let text = run(perf.args(["script", "--no-inline", "-F", "tid,ip"])).ok().stdout;
        let theirs = text.split_terminator("\n\n").map(|sample| {
            let addresses = sample.split_whitespace().skip(1);
            addresses.map(|it| u64::from_str_radix(it, 16).ok()).collect::<Vec<_>>()
        });
        let ours = (self.stacks.iter())
            .map(|stack| stack.frames.iter().map(|it| Some(it.instruction())).collect::<Vec<_>>());
        let different: Vec<_> = ours.zip(theirs.clone()).filter(|(a, b)| a != b).collect();
        assert_eq!(theirs.count(), self.stacks.len());
        assert!(different.len() * 10 <= self.stacks.len(), "{:x?}", &different[..2]);
    }
}

#[test]
fn c_without_frame_pointers() {
    let recording = need!(chains("", "calls"));
    recording.assert_whole();
    recording.assert_chain(CALLS, None);
    recording.assert_like_perf();
}

#[test]
fn cpp_with_exceptions() {
    let source = include_str!("programs/containers.cpp");
    let recording = need!(profile("g++", "containers.cpp", source, OPTIMISED, ""));
    recording.assert_whole();
    recording.assert_chain("fill main _start", None);
    recording.assert_like_perf();
}

#[test]
fn rust_on_a_second_thread() {
    let source = include_str!("programs/sorting.rs");
    let recording = need!(profile("rustc", "sorting.rs", source, "-O", ""));
    recording.assert_whole();
    recording.assert_chain("sorting::work", None);
    recording.assert_like_perf();
}

#[test]
fn a_thread_has_its_own_root() {
    let recording = need!(chains("", "thread"));
    recording.assert_chain("spin realigned recurse thread", None);
    recording.assert_like_perf();
}

#[test]
fn a_handler_leads_to_the_interrupted_code() {
    need!(chains("", "signal")).assert_chain("spin handler interrupted main _start", None);
}

#[test]
fn a_handler_on_another_stack_is_cut_for_that_reason() {
    need!(chains("", "altstack")).assert_chain("spin handler", Some(Cut::OtherStack));
}

#[test]
fn a_frame_larger_than_the_dump_is_cut_for_that_reason() {
    let recording = need!(chains("", "huge"));
    recording.assert_chain("spin huge_frame", Some(Cut::DumpTooShort));
}

#[test]
fn the_loader_has_a_root_too() {
    let scratch = Scratch::default();
    let program = need!(scratch.build("gcc", "chains.c", CHAINS, OPTIMISED));
    // It is over in a millisecond, so the ring must hold every dump. Any user may lock one such.
    let event = "page-faults:u -c 1 --per-thread -m 4M";
    let recording = need!(record(scratch, event, &program, "nothing"));
    recording.assert_whole();
    assert!(recording.stacks.iter().filter(|stack| !stack.has("main")).count() >= 20);
}
