//! A stream of samples on its way to a file, and the threads that serve one file of a directory.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::BorrowedFd;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use skidless_perfdata::Compressor;

use super::destination::write_failure;
use super::{Sieve, Tally};
use crate::drain::{Drain, Inbox, Message, TICK};
use crate::ring::Rings;
use crate::system::process::hurry;
use crate::{Error, Options};

/// What the writers tell the thread that runs the recording.
#[derive(Default)]
pub(crate) struct Progress {
    pub bytes: AtomicU64,
    /// A write has failed, or the size limit is reached.
    pub must_stop: AtomicBool,
}

pub(crate) struct Stream<'a> {
    pub sieve: Sieve<'a>,
    pub compressor: Option<Compressor>,
    packed: Vec<u8>,
    progress: &'a Progress,
    max_size: Option<u64>,
}

impl<'a> Stream<'a> {
    pub fn new(sieve: Sieve<'a>, options: &Options, progress: &'a Progress) -> io::Result<Self> {
        let compressor = options.compression.map(Compressor::new).transpose()?;
        Ok(Self { sieve, compressor, packed: Vec::new(), progress, max_size: options.max_size })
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

    fn write_all(&mut self, inbox: &Inbox, mut file: File) -> io::Result<()> {
        while let Ok(Message::Batch(batch)) = inbox.messages.recv() {
            if self.is_full() {
                break;
            }
            inbox.consume(batch.samples, |samples| {
                self.sieve.sift(samples);
                file.write_all(self.pack(samples, inbox.is_behind())?)
            })?;
        }
        file.write_all(&self.sieve.close())
    }
}

/// Drains `rings` into `file` until `stop` is readable.
pub(crate) fn run_lane(
    rings: Rings,
    mut stream: Stream<'_>,
    file: File,
    stop: BorrowedFd<'_>,
) -> Result<Tally, Error> {
    let (mut drain, inbox) = Drain::new(rings);
    let progress = stream.progress;
    hurry();
    std::thread::scope(|scope| {
        let writer = scope.spawn(move || {
            let written = stream.write_all(&inbox, file);
            stream.stop_on_failure(written).map(|()| stream.sieve.tally).map_err(write_failure)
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
