//! An xz decoder that reads a cut file up to its last few bytes. The crate's own reader drops the
//! last chunk, which can hold two mebibytes.

use std::io::{self, BufRead, Read};

use lzma_rust2::{Action, Status, XzStream};

pub(super) struct Decoder<R> {
    packed: R,
    stream: XzStream,
}

impl<R> Decoder<R> {
    pub fn new(packed: R, dictionary_kibibytes: u32) -> Self {
        let other_buffers = 1024;
        Self { packed, stream: XzStream::new_mem_limit(true, dictionary_kibibytes + other_buffers) }
    }
}

impl<R: BufRead> Read for Decoder<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while !out.is_empty() {
            let input = self.packed.fill_buf()?;
            let mut step = self.stream.process(input, out, Action::Run)?;
            if input.is_empty() && step.bytes_produced == 0 {
                // Only now, because the call that meets a cut loses its output.
                step = self.stream.process(input, out, Action::Finish)?;
            }
            self.packed.consume(step.bytes_consumed);
            if step.bytes_produced > 0 || step.status == Status::StreamEnd {
                return Ok(step.bytes_produced);
            }
            if step.bytes_consumed == 0 {
                return Err(io::ErrorKind::UnexpectedEof.into());
            }
        }
        Ok(0)
    }
}
