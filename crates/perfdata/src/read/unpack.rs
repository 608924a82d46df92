//! Compressed records are slices of one zstd stream, and a record inside may span two of them.

use zstd::stream::raw::{Decoder, Operation};

use super::window::Window;
use crate::cursor::{ByteOrder, Cursor};
use crate::{Error, RecordType};

/// The most that `packed` compressed bytes may expand to. The densest real data, 64 KiB stack
/// dumps that hardly change, shrinks about a thousandfold.
pub fn expansion_limit(packed: u64) -> u64 {
    packed.saturating_mul(4096).saturating_add(64 << 20)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Progress {
    Made,
    Starved,
    Corrupt,
}

#[derive(Default)]
pub(super) struct Unpacker {
    pub window: Window,
    decoder: Option<Decoder<'static>>,
    input: Vec<u8>,
    input_used: usize,
    /// zstd may hold output back after it has taken all input.
    active: bool,
    packed_size: u64,
    bytes_in: u64,
    bytes_out: u64,
}

impl Unpacker {
    pub fn new(packed_size: u64) -> Self {
        Self { packed_size, ..Self::default() }
    }

    /// Takes a compressed record's body, even one that was cut short.
    pub fn feed(&mut self, kind: RecordType, body: &[u8], order: ByteOrder) {
        let mut body = Cursor::new(body, order);
        let size = if kind == RecordType::COMPRESSED2 { body.u64().unwrap_or(0) } else { u64::MAX };
        body.take(size).unwrap_or(body.rest()).clone_into(&mut self.input);
        (self.input_used, self.active) = (0, true);
    }

    pub fn advance(&mut self) -> Result<Progress, Error> {
        if !self.active {
            return Ok(Progress::Starved);
        }
        let decoder = match &mut self.decoder {
            Some(decoder) => decoder,
            none => none.insert(Decoder::new()?),
        };
        let mut read = 0;
        let written = self.window.append(|space| {
            let status = decoder.run_on_buffers(&self.input[self.input_used..], space)?;
            read = status.bytes_read;
            Ok(status.bytes_written)
        });
        let Ok(written) = written else { return Ok(Progress::Corrupt) };
        self.input_used += read;
        self.active = read + written > 0;
        self.bytes_in += read as u64;
        self.bytes_out += written as u64;
        // Judged as it goes, so that a bomb is refused before it has cost much.
        let limit = expansion_limit(self.bytes_in.min(self.packed_size));
        if self.bytes_out > limit {
            return Err(Error::ExpandsTooFar { limit });
        }
        Ok(Progress::Made)
    }

    /// Drops whatever is left, and says whether there was part of a record.
    pub fn discard(&mut self) -> bool {
        self.active = false;
        let left = self.window.unread().len();
        self.window.consume(left);
        left > 0
    }
}
