//! What the writer thread writes to: the present file, or the present chunk in memory.

use std::io;

use skidless_perfdata::Writer;

use super::recent::Recent;

pub(super) enum Sink<'a> {
    File(Writer),
    Memory(&'a Recent),
}

impl Sink<'_> {
    pub fn write(&mut self, records: &[u8]) -> io::Result<()> {
        self.append(records, false)
    }

    pub fn write_samples(&mut self, records: &[u8]) -> io::Result<()> {
        self.append(records, true)
    }

    fn append(&mut self, records: &[u8], are_samples: bool) -> io::Result<()> {
        match self {
            Self::File(writer) => writer.write(records)?,
            Self::Memory(recent) => recent.add(records, are_samples),
        }
        Ok(())
    }
}
