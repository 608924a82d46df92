//! On the writer thread: giving samples their allocation sites, and making those of `alloc-bytes` and
//! `live-bytes`.
//!
//! The logs can be replayed only once and only forwards. So samples wait here until all that are older
//! have come too, and are then answered in the order of their times.

use std::cmp::Reverse;
use std::collections::binary_heap::PeekMut;
use std::collections::{BinaryHeap, VecDeque};
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;
use skidless_binary::unwind::{Cut, Frame};
use skidless_findings::{Finding, Kind};
use skidless_heap::protocol::{End, ring};
use skidless_heap::{Allocations, Bytes, Code, Life, Moment, Replay, Touch, word_for};
use skidless_perfdata::{
    Attr, Events, Misc, Part, Record, RecordType, Records, Sample, SampleFields, SideBand,
};
use skidless_pmu::Plan;
use skidless_pmu::software::Product;

use super::Logs;
use super::bursts::touches;
use crate::Processor;
use crate::software::Burst;

/// How long after its time a sample or a burst may come, in nanoseconds. A later one gets no site.
const LAG: u64 = 30_000_000;
/// The allocations of a thread with the same stack become one sample in this time.
const SLICE: u64 = 100_000_000;

/// The samples of one pass.
struct Held {
    records: Vec<u8>,
    unanswered: usize,
}

pub(crate) struct HeapSites<'a> {
    events: &'a Events,
    /// The attr and the id of each of [`Bytes::ALL`].
    made: [(Attr, u64); 2],
    replay: Replay,
    held: VecDeque<Held>,
    /// How many passes have been released.
    released: usize,
    /// Each with the number of its pass, and the place in that where the answer goes.
    questions: BinaryHeap<Reverse<(Moment, Touch, usize, usize)>>,
    /// For the samples of the present pass that are a burst's accesses, by where their records begin.
    of_bursts: HashMap<usize, (Moment, Touch)>,
    last_slice: u64,
}

impl<'a> HeapSites<'a> {
    /// `None` unless the plan has the events.
    pub fn new(plan: &Plan, events: &'a Events) -> Option<Self> {
        let made = |kind| {
            let place = plan.events.iter().position(|it| Bytes::of(&it.attr) == Some(kind))?;
            Some((events.list()[place].attr, *events.list()[place].ids.last()?))
        };
        Some(Self {
            events,
            made: [made(Bytes::Allocated)?, made(Bytes::Live)?],
            replay: Replay::default(),
            held: VecDeque::new(),
            released: 0,
            questions: BinaryHeap::new(),
            of_bursts: HashMap::default(),
            last_slice: 0,
        })
    }

    pub fn observe(&mut self, record: &SideBand<'_>, misc: Misc, time: u64) {
        let (pid, life) = match *record {
            SideBand::Comm { pid, name, .. } if misc.has(Misc::COMM_EXEC) => (
                pid,
                Life::Exec { name: std::array::from_fn(|it| name.get(it).copied().unwrap_or(0)) },
            ),
            SideBand::Fork(task) if task.pid == task.parent_pid => (task.pid, Life::ThreadBegins),
            SideBand::Fork(task) => (task.pid, Life::Forked { parent: task.parent_pid }),
            SideBand::Exit(task) => (task.pid, Life::ThreadEnds),
            _ => return,
        };
        self.replay.observe(time, pid, life);
    }

    /// The processor must know the mappings of that time.
    pub fn read(&mut self, logs: &Logs, processor: &mut dyn Processor) {
        for (chunk, ring) in &logs.chunks {
            self.replay.add(chunk, logs.is_sampling, &mut |tid, time, address| {
                let code = processor.whose_code((chunk.pid, tid), time, address);
                if code == Code::User {
                    ring[ring::place_of_site(address)].store(address, Relaxed);
                }
                code
            });
        }
        logs.given_up
            .iter()
            .for_each(|&pid| self.replay.observe(logs.until, pid, Life::Unfollowed));
    }

    /// The burst's samples are the last of `records`, from `start` on.
    pub fn add_burst(&mut self, burst: &Burst, records: &[u8], start: usize) {
        let is_access =
            |it: &(usize, Sample<'_>)| Product::of(it.1.attr()).is_some_and(Product::is_memory);
        let accesses = samples(self.events, &records[start..]).filter(is_access);
        for ((offset, _), touch) in accesses.zip(touches(&burst.trace)) {
            self.of_bursts.insert(start + offset, (burst.moment, touch));
        }
    }

    /// Takes `records`, and leaves those in their place that are ready. Gives how many samples it made.
    pub fn exchange(
        &mut self,
        records: &mut Vec<u8>,
        logs: Option<&Logs>,
        processor: &mut dyn Processor,
    ) -> u64 {
        if !records.is_empty() {
            self.hold(records.split_off(0), processor);
        }
        let Some(&Logs { until, ends_file, .. }) = logs else { return 0 };
        let horizon = if ends_file { until } else { until.saturating_sub(LAG) };
        while let Some(&Reverse((moment, ..))) = self.questions.peek()
            && (moment.time <= horizon || ends_file)
        {
            self.answer(moment, until);
        }
        self.replay.advance(horizon);
        while let Some(held) = self.held.pop_front_if(|it| it.unanswered == 0) {
            records.extend_from_slice(&held.records);
            self.released += 1;
        }
        if ends_file {
            self.replay.sample_live();
        } else if horizon.saturating_sub(self.last_slice) < SLICE {
            return 0;
        }
        self.last_slice = horizon;
        let samples = self.replay.take_samples();
        samples.iter().for_each(|(what, when)| self.encode(what, *when, processor, records));
        samples.len() as u64
    }

    pub fn finding(&self) -> Option<Finding> {
        const MOST_NAMES: usize = 5;
        let names = Some(self.replay.not_entered()).filter(|it| !it.is_empty())?;
        let more = if names.len() > MOST_NAMES { " and others" } else { "" };
        let message = format!(
            "the library for --heap did not enter {}{more}, so it has no allocations and no sites",
            names[..names.len().min(MOST_NAMES)].join(", ")
        );
        let remedy =
            "link it dynamically, and run it as the recorder's user with LD_PRELOAD left in place";
        Some(Finding::new(Kind::HeapNotFollowed, message).remedy(remedy))
    }

    /// Answers all the questions about the first moment. The logs are complete up to `until`.
    fn answer(&mut self, moment: Moment, until: u64) {
        let (mut touches, mut places) = (Vec::new(), Vec::new());
        while let Some(first) = self.questions.peek_mut().filter(|it| it.0.0 == moment) {
            let Reverse((_, touch, pass, place)) = PeekMut::pop(first);
            self.held[pass - self.released].unanswered -= 1;
            touches.push(touch);
            places.push((pass - self.released, place));
        }
        let sites = (moment.until <= until).then(|| self.replay.sites(moment, &touches)).flatten();
        for ((held, place), site) in places.into_iter().zip(sites.unwrap_or_default()) {
            if site != 0 {
                let word = word_for(site).to_le_bytes();
                self.held[held].records[place..place + 8].copy_from_slice(&word);
            }
        }
    }

    fn hold(&mut self, records: Vec<u8>, processor: &mut dyn Processor) {
        let (pass, before) = (self.released + self.held.len(), self.questions.len());
        let all = Vec::from_iter(samples(self.events, &records));
        let addresses = processor.data_addresses(&mut all.iter().map(|it| it.1.record()));
        for ((offset, sample), address) in all.iter().zip(addresses) {
            let answer = sample.range(Part::Transaction);
            if let (Some(address), Some((pid, _)), Some(time), false) =
                (address, sample.task(), sample.time(), answer.is_empty())
            {
                let plain = Moment { time, pid, until: time, logged: None };
                let (moment, touch) =
                    *self.of_bursts.get(offset).unwrap_or(&(plain, Touch { address, ahead: None }));
                self.questions.push(Reverse((moment, touch, pass, offset + answer.start)));
            }
        }
        self.of_bursts.clear();
        self.held.push_back(Held { unanswered: self.questions.len() - before, records });
    }

    fn encode(
        &self,
        what: &Allocations,
        (time, period): (u64, u64),
        processor: &dyn Processor,
        out: &mut Vec<u8>,
    ) {
        let Allocations { event, task: (pid, tid), site, ref stack } = *what;
        let (attr, id) = &self.made[usize::from(event == Bytes::Live)];
        let mut frames =
            Vec::from_iter(stack.frames.iter().map(|&address| Frame { address, is_return: true }));
        // The sample lies within the call, or it would have the line after it.
        let ip = frames[0].instruction();
        frames[0] = Frame { address: ip, is_return: false };
        let cut = match stack.end {
            End::Root => None,
            End::NoRule => Some(Cut::NoUnwindInfo),
            End::TooDeep => Some(Cut::TooDeep),
        };
        let (misc, transaction) =
            (Misc::USER | Misc::EXACT_IP, if site == 0 { 0 } else { word_for(site) });
        let mut fields = SampleFields {
            misc,
            id: *id,
            stream_id: *id,
            ip,
            pid,
            tid,
            time,
            period,
            transaction,
            ..Default::default()
        };
        processor.encode_chain(&frames, cut, &mut fields.callchain);
        fields.encode(attr, out);
    }
}

/// Each with where its record begins.
fn samples<'a>(events: &'a Events, records: &'a [u8]) -> impl Iterator<Item = (usize, Sample<'a>)> {
    let parse = |it: Record<'a>| Sample::parse(it, events.layout(events.of_sample(it).ok()??)).ok();
    let mut end = 0;
    Records(records).filter_map(move |record| {
        let start = end;
        end += record.bytes().len();
        Some((start, parse(Some(record).filter(|it| it.kind() == RecordType::SAMPLE)?)?))
    })
}
