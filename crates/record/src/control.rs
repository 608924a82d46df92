//! `--control`: commands from another program.

use std::fs::File;
use std::io::{self, Read, Write};

use rustix::event::{PollFd, PollFlags};
use skidless_pmu::Refusal;

use crate::system::{process::inherited, wait};

#[derive(Debug)]
pub struct Control {
    /// `None` once the other side has closed it.
    pub(crate) commands: Option<File>,
    acknowledgements: Option<File>,
    unfinished_line: Vec<u8>,
}

impl Control {
    /// Opens `fifo:COMMANDS[,ACKS]` or `fd:COMMANDS[,ACKS]`.
    pub fn open(text: &str) -> Result<Self, Refusal> {
        let remedy = "give fifo:COMMANDS[,ACKS], made with mkfifo, or fd:COMMANDS[,ACKS]";
        let Some((kind @ ("fifo" | "fd"), places)) = text.split_once(':') else {
            return Err(Refusal::mistake(format!("`{text}` is not a control channel"), remedy));
        };
        let open = |place: &str| {
            let opened = match kind {
                // With both ends in our hands, a FIFO neither blocks on opening nor ever ends.
                "fifo" => File::options().read(true).write(true).open(place),
                _ => place.parse().map_err(io::Error::other).and_then(inherited),
            };
            opened.map_err(|error| {
                Refusal::new(format!("cannot open {kind} {place}: {error}"), remedy)
            })
        };
        let (commands, acknowledgements) = places.split_once(',').unwrap_or((places, ""));
        Ok(Self {
            commands: Some(open(commands)?),
            acknowledgements: Some(acknowledgements)
                .filter(|place| !place.is_empty())
                .map(open)
                .transpose()?,
            unfinished_line: Vec::new(),
        })
    }

    /// The commands that have arrived. Never waits.
    pub(crate) fn receive(&mut self) -> Vec<String> {
        let Some(mut channel) = self.commands.as_ref().filter(|file| is_ready(file, PollFlags::IN))
        else {
            return Vec::new();
        };
        let mut bytes = [0; 4096];
        match channel.read(&mut bytes) {
            Ok(size @ 1..) => self.unfinished_line.extend(&bytes[..size]),
            _ => self.commands = None,
        }
        // As for perf, a command also ends where the input does.
        if self.commands.as_ref().is_some_and(|file| is_ready(file, PollFlags::IN)) {
            return Vec::new();
        }
        let text = std::mem::take(&mut self.unfinished_line);
        let text = String::from_utf8_lossy(&text);
        text.split(['\n', '\0'])
            .map(str::trim)
            .filter(|line| !line.is_empty())
            .map(str::to_owned)
            .collect()
    }

    pub(crate) fn acknowledge(&self) {
        // perf sends the final zero too, and its clients count on five bytes.
        if let Some(mut channel) =
            self.acknowledgements.as_ref().filter(|file| is_ready(file, PollFlags::OUT))
        {
            let _ = channel.write_all(b"ack\n\0");
        }
    }
}

fn is_ready(file: &File, readiness: PollFlags) -> bool {
    let mut descriptors = [PollFd::new(file, readiness)];
    wait(&mut descriptors, std::time::Duration::ZERO).is_ok()
        && !descriptors[0].revents().is_empty()
}
