//! A stream of samples on its way to a file, and the threads that fill one file of a directory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use skidless_perfdata::Compressor;

use super::destination::write_failure;
use super::filter::{SampleCounts, SampleFilter};
use crate::drain::{Drain, Message, Queue, TICK};
use crate::heap::Logs;
use crate::ring::Rings;
use crate::software::Burst;
use crate::system::process::raise_priority;
use crate::watch::Observation;
use crate::{Error, Options};

/// What the writers tell the thread that runs the recording.
#[derive(Default)]
pub(crate) struct Progress {
    pub bytes: AtomicU64,
    pub has_samples: AtomicBool,
    /// A write has failed, or the size limit is reached.
    pub must_stop: AtomicBool,
}

pub(crate) struct Stream<'a> {
    pub filter: SampleFilter<'a>,
    pub compressor: Option<Compressor>,
    packed: Vec<u8>,
    pub progress: &'a Progress,
    max_size: Option<u64>,
}

impl<'a> Stream<'a> {
    pub fn new(
        filter: SampleFilter<'a>,
        options: &Options,
        progress: &'a Progress,
    ) -> io::Result<Self> {
        let compressor = options.compression.map(Compressor::new).transpose()?;
        Ok(Self { filter, compressor, packed: Vec::new(), progress, max_size: options.max_size })
    }

    /// Leaves in `samples` what is to be written.
    pub fn filter(
        &mut self,
        samples: &mut Vec<u8>,
        observations: Vec<(u64, Observation)>,
        bursts: &[Burst],
        heap: Option<&Logs>,
        queue: &Queue,
    ) {
        self.filter.apply(samples, observations, bursts, heap, queue.is_far_behind());
        self.progress.has_samples.fetch_or(self.filter.counts.samples > 0, Relaxed);
    }

    pub fn is_full(&self) -> bool {
        self.max_size.is_some_and(|limit| self.progress.bytes.load(Relaxed) >= limit)
    }

    /// The bytes to write for `records`. A writer that is behind has no time to compress them.
    pub fn pack<'s>(&'s mut self, records: &'s [u8], is_behind: bool) -> io::Result<&'s [u8]> {
        self.packed.clear();
        let compressor = self.compressor.as_mut().filter(|_| !is_behind);
        let is_packed =
            compressor.map(|zstd| zstd.compress(records, &mut self.packed)).transpose()?.is_some();
        let bytes = if is_packed { &self.packed } else { records };
        self.progress.bytes.fetch_add(bytes.len() as u64, Relaxed);
        if self.is_full() {
            self.progress.must_stop.store(true, Relaxed);
        }
        Ok(bytes)
    }

    /// Tells the recording to stop if `result` is a failure.
    pub fn stop_on_failure<T, E>(&self, result: Result<T, E>) -> Result<T, E> {
        result.inspect_err(|_| self.progress.must_stop.store(true, Relaxed))
    }

    fn write_all(&mut self, queue: &Queue, mut file: File) -> io::Result<()> {
        while let Ok(Message::Batch(batch)) = queue.messages.recv() {
            if self.is_full() {
                break;
            }
            queue.consume(batch.samples, |samples| {
                self.filter(samples, Vec::new(), &[], None, queue);
                file.write_all(self.pack(samples, queue.is_behind())?)
            })?;
        }
        file.write_all(&self.filter.close())
    }
}

/// Drains `rings` into `file` until `stop` is readable.
pub(crate) fn drain_to_file(
    rings: Rings,
    mut stream: Stream<'_>,
    file: File,
    stop: BorrowedFd<'_>,
) -> Result<SampleCounts, Error> {
    let (mut drain, queue) = Drain::new(rings, stream.filter.events);
    let progress = stream.progress;
    raise_priority();
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let written = stream.write_all(&queue, file);
            stream.stop_on_failure(written).map(|()| stream.filter.counts).map_err(write_failure)
        });
        let mut drain_all = || {
            while !drain.sleep(&[stop], TICK)? {
                drain.pass()?;
            }
            drain.flush()
        };
        let drained = drain_all().inspect_err(|_| progress.must_stop.store(true, Relaxed));
        drop(drain);
        drained.and(writer.join().expect("the writer does not panic"))
    })
}
