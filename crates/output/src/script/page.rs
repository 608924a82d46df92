//! A window's text, with gaps for the few things that depend on the windows before it.

use std::io::{self, Write};

use super::Options;
use super::numbers::Append;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TimeOrigin {
    #[default]
    Clock,
    FirstLine,
    PreviousLine,
}

#[derive(Clone, Copy)]
pub(super) enum Gap {
    Time(u64),
    /// Pads a data source of this length to the longest so far.
    AfterDataSource(usize),
}

#[derive(Default)]
pub(super) struct Page {
    pub text: Vec<u8>,
    gaps: Vec<(usize, Gap)>,
}

impl Page {
    pub fn leave(&mut self, gap: Gap) {
        self.gaps.push((self.text.len(), gap));
    }
}

fn append_time(out: &mut Vec<u8>, time: u64, nanoseconds: bool) {
    out.unsigned(time / 1_000_000_000, 5);
    append_second_fraction(out, time, nanoseconds);
    out.text(": ");
}

#[inline]
pub(super) fn append_second_fraction(out: &mut Vec<u8>, time: u64, nanoseconds: bool) {
    let fraction = (time % 1_000_000_000) as u32;
    out.push(b'.');
    if nanoseconds { out.fraction(fraction, 9) } else { out.fraction(fraction / 1000, 6) }
}

/// Takes the pages in their order.
pub(super) struct Binder<'o> {
    options: &'o Options,
    /// Zero until a line has a time.
    origin: u64,
    longest_data_source: usize,
    filled: Vec<u8>,
}

impl<'o> Binder<'o> {
    pub fn new(options: &'o Options) -> Self {
        Self { options, origin: 0, longest_data_source: 0, filled: Vec::new() }
    }

    /// Writes the page and empties it.
    pub fn emit(&mut self, page: &mut Page, out: &mut impl Write) -> io::Result<()> {
        let mut done = 0;
        self.filled.clear();
        for (offset, gap) in page.gaps.drain(..) {
            self.filled.extend_from_slice(&page.text[done..offset]);
            self.fill(gap);
            done = offset;
        }
        out.write_all(&self.filled)?;
        out.write_all(&page.text[done..])?;
        page.text.clear();
        Ok(())
    }

    fn fill(&mut self, gap: Gap) {
        match gap {
            Gap::Time(time) => {
                let origin = if self.origin == 0 { time } else { self.origin };
                let moves = self.options.time_origin == TimeOrigin::PreviousLine;
                self.origin = if moves { time } else { origin };
                append_time(
                    &mut self.filled,
                    time.saturating_sub(origin),
                    self.options.nanoseconds,
                );
            }
            Gap::AfterDataSource(length) => {
                self.longest_data_source = self.longest_data_source.max(length);
                self.filled.blanks(self.longest_data_source - length);
            }
        }
    }
}
