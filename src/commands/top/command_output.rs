//! Keeps the command off the terminal while the browser has it.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, IsTerminal, PipeReader, Read, Write};
use std::os::fd::OwnedFd;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

const MOST_BYTES: usize = 64 << 10;
/// A process that outlives the command may hold the pipe open for ever.
const PATIENCE: Duration = Duration::from_millis(200);

/// The command's standard streams, in place of those that are terminals, and where its output arrives.
pub fn divert() -> io::Result<([Option<OwnedFd>; 3], PipeReader)> {
    let (reader, writer) = io::pipe()?;
    let input = io::stdin().is_terminal().then(|| File::open("/dev/null")).transpose()?;
    let errors = io::stderr().is_terminal().then(|| writer.try_clone()).transpose()?;
    Ok(([input.map(Into::into), Some(writer.into()), errors.map(Into::into)], reader))
}

/// The end of the command's output.
pub struct Tail {
    bytes: Arc<Mutex<VecDeque<u8>>>,
    reading: Receiver<()>,
}

impl Tail {
    pub fn follow(mut pipe: PipeReader) -> Self {
        let (bytes, (is_reading, reading)) = (Arc::<Mutex<VecDeque<u8>>>::default(), channel());
        let shared = Arc::clone(&bytes);
        std::thread::spawn(move || {
            let (_is_reading, mut buffer) = (is_reading, vec![0; MOST_BYTES]);
            loop {
                let size = match pipe.read(&mut buffer) {
                    Ok(size @ 1..) => size,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    _ => return,
                };
                let mut bytes = shared.lock().unwrap_or_else(PoisonError::into_inner);
                let surplus = (bytes.len() + size).saturating_sub(MOST_BYTES);
                bytes.drain(..surplus);
                bytes.extend(&buffer[..size]);
            }
        });
        Self { bytes, reading }
    }

    pub fn print(self) {
        let _ = self.reading.recv_timeout(PATIENCE);
        let mut bytes = self.bytes.lock().unwrap_or_else(PoisonError::into_inner);
        let mut out = io::stdout().lock();
        if bytes.len() == MOST_BYTES {
            let _ = writeln!(out, "The last {} KiB of the command's output:", MOST_BYTES >> 10);
        }
        let _ = out.write_all(bytes.make_contiguous()).and_then(|()| out.flush());
    }
}
