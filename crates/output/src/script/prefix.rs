//! The start of a line, which samples and other records share: who, where and when.

use chrono::{DateTime, Local};
use skidless_engine::{Input, TextId, Texts};
use skidless_perfdata::{Misc, RecordType};

use super::Options;
use super::columns::{Columns, columns};
use super::numbers::{Append, Repeated};
use super::page::{Gap, Page, TimeOrigin, append_second_fraction};
use super::plan::Plan;
use crate::escape;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Comm {
    Named(TextId),
    /// With the thread's id.
    Unnamed(i32),
}

/// What was not recorded shows as -1, as in perf.
pub(super) struct Prefix<'a> {
    pub input: &'a Input,
    pub comm: Comm,
    pub task: Option<(i32, i32)>,
    pub cpu: Option<u32>,
    pub time: Option<u64>,
    pub kind: RecordType,
    pub misc: Misc,
}

/// All that decides the text before `misc`.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Who {
    comm: Comm,
    task: (i32, i32),
    cpu: i32,
    columns: Columns,
    pads_comm: bool,
}

const CACHED: usize = 1024;

pub(super) struct Prefixes<'p> {
    options: &'p Options,
    texts: &'p Texts,
    recent: Vec<Repeated<Who>>,
    second: Repeated<u64>,
    /// The last second since 1970 that was spelled.
    date: Option<(u64, String)>,
}

impl<'p> Prefixes<'p> {
    pub fn new(options: &'p Options, texts: &'p Texts) -> Self {
        Self {
            options,
            texts,
            recent: vec![Repeated::NONE; CACHED],
            second: Repeated::NONE,
            date: None,
        }
    }

    #[inline]
    pub fn append(&mut self, prefix: &Prefix<'_>, plan: &Plan, page: &mut Page) {
        let who = Who {
            comm: prefix.comm,
            task: prefix.task.unwrap_or((-1, -1)),
            cpu: prefix.cpu.map_or(-1, |cpu| cpu as i32),
            columns: plan.columns & columns!(COMM | PID | TID | CPU),
            pads_comm: plan.pads_comm,
        };
        let slot = who.task.1.wrapping_add(who.cpu.wrapping_mul(61)) as usize % CACHED;
        self.recent[slot].append(who, |text| who.spell(self.texts, text), &mut page.text);
        let time = prefix.time.unwrap_or(u64::MAX);
        if plan.columns.contains(Columns::MISC) {
            page.text.format(format_args!("{:5} ", misc_letters(prefix.kind, prefix.misc)));
        }
        if plan.columns.contains(Columns::TOD) {
            self.time_of_day(prefix.input, time, &mut page.text);
        }
        match (plan.columns.contains(Columns::TIME), self.options.time_origin) {
            (false, _) => {}
            (true, TimeOrigin::Clock) => {
                let (second, out) = (time / 1_000_000_000, &mut page.text);
                self.second.append(second, |text| text.unsigned(second, 5), out);
                append_second_fraction(out, time, self.options.nanoseconds);
                out.text(": ");
            }
            (true, _) => page.leave(Gap::Time(time)),
        }
    }

    fn time_of_day(&mut self, input: &Input, time: u64, out: &mut Vec<u8>) {
        let Some(clock) = input.metadata.features.clock_data else { return };
        let wall = clock.wall_time.wrapping_add(time).wrapping_sub(clock.clock_time);
        let second = wall / 1_000_000_000;
        self.date.take_if(|(spelled, _)| *spelled != second);
        let (_, date) = self.date.get_or_insert_with(|| {
            let utc = DateTime::from_timestamp(second as i64, 0).unwrap_or_default();
            (second, utc.with_timezone(&Local).naive_local().to_string())
        });
        out.text(date);
        append_second_fraction(out, wall, self.options.nanoseconds);
        out.push(b' ');
    }
}

impl Who {
    #[cold]
    fn spell(self, texts: &Texts, out: &mut Vec<u8>) {
        if self.columns.contains(Columns::COMM) {
            let name = match self.comm {
                Comm::Named(text) => escape::bytes_for_terminal(&texts.get(text)).into_owned(),
                Comm::Unnamed(tid) => format!(":{tid}"),
            };
            out.right(&name, if self.pads_comm { 16 } else { 0 });
            out.push(b' ');
        }
        let (pid, tid) = self.task;
        match (self.columns.contains(Columns::PID), self.columns.contains(Columns::TID)) {
            (true, true) => out.format(format_args!("{pid:7}/{tid:<7} ")),
            (true, false) => out.format(format_args!("{pid:7} ")),
            (false, true) => out.format(format_args!("{tid:7} ")),
            (false, false) => {}
        }
        if self.columns.contains(Columns::CPU) {
            out.format(format_args!("[{:03}] ", self.cpu));
        }
    }
}

fn misc_letters(kind: RecordType, misc: Misc) -> String {
    // perf reads the mode's number as bits, so some modes have several letters.
    let mode = ["", "K", "U", "KUH", "G", "KGg", "UG", "KUHGg"][usize::from(misc.0 & 7)];
    let detail = match kind {
        RecordType::MMAP | RecordType::MMAP2 if misc.has(Misc::MMAP_DATA) => "M",
        RecordType::COMM if misc.has(Misc::COMM_EXEC) => "E",
        RecordType::SWITCH | RecordType::SWITCH_CPU_WIDE if misc.has(Misc::SWITCH_OUT) => {
            if misc.has(Misc::SWITCH_PREEMPTED) { "Sp" } else { "S" }
        }
        _ => "",
    };
    [mode, detail].concat()
}
