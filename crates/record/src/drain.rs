//! Emptying rings into a queue. Nothing here waits for the other end of the queue.

use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rustix::event::{PollFd, PollFlags};
use rustix::thread::{MembarrierCommand, membarrier};
use skidless_findings::Finding;
use skidless_perfdata::{Events, Note};

use crate::Error;
use crate::error::Context;
use crate::heap::{HeapRings, Logs};
use crate::ring::{Ring, Rings, SideBandRings, has_large_dumps};
use crate::software::{Burst, Output};
use crate::system::event::EventFd;
use crate::system::{file_clock, lock, wait};
use crate::watch::Watched;

/// The longest that a record stays in a ring, and so about the most that a crash can lose.
pub(crate) const TICK: Duration = Duration::from_millis(200);

/// With more than this in the queue, samples stay in the rings, where the kernel counts the drops.
const LARGEST_BACKLOG: usize = 512 << 20;
/// With more than this in the queue, the writer does without compression until it has caught up.
const TOLERABLE_BACKLOG: usize = 32 << 20;
/// With more than this, it does without unwinding too.
const BACKLOG_FOR_UNWINDING: usize = 128 << 20;

/// One pass over the rings.
pub(crate) struct Batch {
    pub side_band: Vec<u8>,
    pub samples: Vec<u8>,
    pub watched: Watched,
    pub bursts: Vec<Burst>,
    pub heap: Option<Logs>,
    /// When the pass before it began, by the clock that stamps files.
    pub since: SystemTime,
}

/// How many records an instance of an event has dropped since the last time that we asked.
pub(crate) struct Drops {
    pub event: usize,
    pub id: u64,
    pub count: u64,
}

pub(crate) enum Message {
    Batch(Batch),
    /// Finish the file.
    Finish {
        drops: Vec<Drops>,
        /// The findings that arose while the file was written.
        findings: Vec<Finding>,
        notes: Vec<Note>,
        is_last: bool,
    },
}

pub(crate) struct Drain {
    sample_rings: Vec<Ring>,
    pub side_band: Arc<Mutex<SideBandRings>>,
    /// The owners of the rings that wake us. One whose thread has ended would never let us sleep.
    polled: Vec<Arc<EventFd>>,
    pub watched: Arc<Mutex<Watched>>,
    /// `None` unless some have large stack dumps.
    events: Option<Events>,
    /// What the software PMU has made since the last pass.
    pub software: Option<Arc<Mutex<Output>>>,
    pub heap: Option<HeapRings>,
    sender: Sender<Message>,
    spare_buffers: Receiver<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
    last_pass: SystemTime,
}

/// The writer's end of the queue.
pub(crate) struct Queue {
    pub messages: Receiver<Message>,
    spare_buffers: Sender<Vec<u8>>,
    backlog: Arc<AtomicUsize>,
}

impl Drain {
    pub fn new(rings: Rings, events: &Events) -> (Self, Queue) {
        let ((sender, messages), (recycle, spare_buffers)) = (channel(), channel());
        let backlog = Arc::<AtomicUsize>::default();
        let queue = Queue { messages, spare_buffers: recycle, backlog: backlog.clone() };
        let forward = rings.samples.iter().chain(&rings.side_band).filter(|it| !it.is_backward);
        (
            Self {
                polled: forward.map(|ring| Arc::clone(&ring.owner)).collect(),
                sample_rings: rings.samples,
                side_band: Arc::new(Mutex::new(SideBandRings::new(rings.side_band))),
                watched: Arc::default(),
                events: has_large_dumps(events).then(|| events.clone()),
                software: None,
                heap: None,
                sender,
                spare_buffers,
                backlog,
                last_pass: file_clock::now(),
            },
            queue,
        )
    }

    /// Sleeps until a ring has filled, one of `others` is readable or `timeout` is over.
    /// True if one of `others` is.
    pub fn sleep(&mut self, others: &[BorrowedFd<'_>], timeout: Duration) -> Result<bool, Error> {
        let owners = self.polled.iter().map(|owner| PollFd::new(owner, PollFlags::IN));
        let mut descriptors =
            Vec::from_iter(owners.chain(others.iter().map(|fd| PollFd::new(fd, PollFlags::IN))));
        let timeout = self.heap.as_ref().map_or(timeout, |heap| heap.pause().min(timeout));
        wait(&mut descriptors, timeout).context("wait for samples")?;
        let mut answers = Vec::from_iter(descriptors.iter().map(PollFd::revents)).into_iter();
        self.polled.retain(|_| answers.next().is_none_or(|it| !it.contains(PollFlags::HUP)));
        Ok(answers.any(|answer| !answer.is_empty()))
    }

    /// Passes on what the forward rings hold.
    pub fn pass(&mut self) -> Result<(), Error> {
        let has_room = self.backlog.load(Relaxed) < LARGEST_BACKLOG;
        self.collect(|ring| has_room && !ring.is_backward, false)
    }

    /// Passes on what every ring holds.
    pub fn flush(&mut self) -> Result<(), Error> {
        let pause = |rings: &[Ring], paused| {
            let mut backward = rings.iter().filter(|ring| ring.is_backward);
            backward.try_for_each(|ring| ring.owner.set_paused(paused)).context("pause a ring")
        };
        pause(&self.sample_rings, true)?;
        if self.sample_rings.iter().any(|ring| ring.is_backward) {
            // A pause does not wait for a write in progress. This does, where the kernel offers it.
            if membarrier(MembarrierCommand::Global).is_err() {
                std::thread::sleep(Duration::from_millis(1));
            }
        }
        self.collect(|_| true, true)?;
        pause(&self.sample_rings, false)
    }

    fn collect(&mut self, wanted: impl Fn(&Ring) -> bool, ends_file: bool) -> Result<(), Error> {
        let since = std::mem::replace(&mut self.last_pass, file_clock::now());
        let samples = self.spare_buffers.try_recv().unwrap_or_default();
        // Observations first: then the samples of their time are in this batch or an earlier one.
        let watched = std::mem::take(&mut *lock(&self.watched));
        let bursts = self.software.as_ref().map_or(Vec::new(), |it| lock(it).take_bursts());
        let heap = self.heap.as_mut().map_or(Ok(None), |it| it.read(ends_file))?;
        let mut batch = Batch { side_band: Vec::new(), samples, watched, bursts, heap, since };
        // Samples first: then the mappings that they refer to are in this batch or an earlier one.
        let mut rings = self.sample_rings.iter_mut().filter(|ring| wanted(ring));
        let read = rings.try_for_each(|ring| ring.read(self.events.as_ref(), &mut batch.samples));
        let read = read.and_then(|()| lock(&self.side_band).read_for_writer(&mut batch.side_band));
        let has_samples =
            !(batch.samples.is_empty() && batch.bursts.is_empty() && batch.heap.is_none());
        if has_samples || !(batch.side_band.is_empty() && batch.watched.is_empty()) {
            self.backlog.fetch_add(batch.samples.len(), Relaxed);
            self.send(Message::Batch(batch));
        }
        read.context("read the kernel's ring")
    }

    /// A failure to send is ignored, because a writer that has ended returns its own error.
    pub fn send(&self, message: Message) {
        let _ = self.sender.send(message);
    }
}

impl Queue {
    pub fn is_behind(&self) -> bool {
        self.backlog.load(Relaxed) > TOLERABLE_BACKLOG
    }

    pub fn is_far_behind(&self) -> bool {
        self.backlog.load(Relaxed) > BACKLOG_FOR_UNWINDING
    }

    /// Lets `write` use a batch's samples, and returns their buffer, whose pages are mapped already.
    pub fn consume<T>(&self, mut samples: Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let size = samples.len();
        let result = write(&mut samples);
        self.backlog.fetch_sub(size, Relaxed);
        samples.clear();
        let _ = self.spare_buffers.send(samples);
        result
    }
}
