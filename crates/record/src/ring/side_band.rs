//! The rings of side-band records, which two threads read. Each gets every record.

use std::io;

use super::Ring;

pub(crate) struct SideBandRings {
    rings: Vec<Ring>,
    for_writer: Vec<u8>,
    /// `None` without a watcher.
    for_watcher: Option<Vec<u8>>,
    /// The watcher's reads leave their error for the thread that drains.
    failure: Option<io::Error>,
}

impl SideBandRings {
    pub fn new(rings: Vec<Ring>) -> Self {
        Self { rings, for_writer: Vec::new(), for_watcher: Some(Vec::new()), failure: None }
    }

    /// For a recording that has no watcher.
    pub fn stop_sharing(&mut self) {
        self.for_watcher = None;
    }

    fn read(&mut self) {
        let start = self.for_writer.len();
        let read = self.rings.iter_mut().try_for_each(|it| it.read(None, &mut self.for_writer));
        self.for_watcher.iter_mut().for_each(|it| it.extend_from_slice(&self.for_writer[start..]));
        self.failure = self.failure.take().or(read.err());
    }

    /// After an error, `out` has the records that came before it.
    pub fn read_for_writer(&mut self, out: &mut Vec<u8>) -> io::Result<()> {
        self.read();
        out.append(&mut self.for_writer);
        self.failure.take().map_or(Ok(()), Err)
    }

    pub fn read_for_watcher(&mut self, out: &mut Vec<u8>) {
        self.read();
        self.for_watcher.iter_mut().for_each(|it| out.append(it));
    }
}
