//! A data source in the words of perf 6.12.

use std::fmt::{self, Display, Formatter};

use super::data_source::{DataSource, Hops, Level, Operation, bit};

const NOT_AVAILABLE: &str = "N/A";

/// These adapters ignore a format's width: pad the finished text.
impl DataSource {
    /// What `script -F data_src` prints after the word in 16 columns and a space. perf then cuts
    /// the whole at 99 bytes and pads it to the longest that it has printed so far.
    pub fn script_text(self) -> impl Display {
        fmt::from_fn(move |out| {
            write!(out, "|OP {}|LVL {}", self.operation_text(), self.mem_text())?;
            write!(out, "|SNP {}|TLB {}", self.snoop_text(), self.tlb_text())?;
            write!(out, "|LCK {}|BLK  {}", self.locked_text(), self.blocked_text())
        })
    }

    /// The sort key `mem`. Like perf's, it ends in a space if there is neither hit nor miss.
    pub fn mem_text(self) -> impl Display {
        fmt::from_fn(move |out| {
            if let Some(level) = self.numbered_level() {
                let remote = if self.has(bit::REMOTE) { "Remote " } else { "" };
                write!(out, "{remote}{}{}", self.hops().map_or("", hops_text), level_text(level))?;
            } else {
                write_alternatives(out, self.legacy_levels().map(|entry| entry.1))?;
            }
            match (self.level(), self.hit()) {
                (None, _) => Ok(()),
                (_, Some(true)) => out.write_str(" hit"),
                (_, Some(false)) => out.write_str(" miss"),
                (_, None) => out.write_str(" "),
            }
        })
    }

    /// The sort key `snoop`.
    pub fn snoop_text(self) -> impl Display {
        fmt::from_fn(move |out| {
            let basic = (bit::SNOOP..).zip([NOT_AVAILABLE, "None", "Hit", "Miss", "HitM"]);
            let extended = [(bit::SNOOP_FORWARD, "Fwd"), (bit::SNOOP_PEER, "Peer")];
            write_alternatives(out, self.flagged(basic.chain(extended)))
        })
    }

    /// The sort key `tlb`.
    pub fn tlb_text(self) -> impl Display {
        fmt::from_fn(move |out| {
            let levels = (bit::TLB + 3..).zip(["L1", "L2", "Walker", "Fault"]);
            let levels = [(bit::TLB, NOT_AVAILABLE)].into_iter().chain(levels);
            write_alternatives(out, self.flagged(levels))?;
            self.flagged((bit::TLB + 1..).zip([" hit", " miss"]))
                .try_for_each(|outcome| out.write_str(outcome))
        })
    }

    /// The sort key `locked`.
    pub fn locked_text(self) -> &'static str {
        match (self.has(bit::LOCK), self.has(bit::LOCK + 1)) {
            (true, _) => NOT_AVAILABLE,
            (false, true) => "Yes",
            (false, false) => "No",
        }
    }

    /// The sort key `blocked`, without the space that perf puts before it.
    pub fn blocked_text(self) -> &'static str {
        match self.blocked().map(|blocked| (blocked.data, blocked.address)) {
            None => NOT_AVAILABLE,
            Some((true, true)) => "Data Addr",
            Some((true, false)) => "Data",
            Some((false, _)) => "Addr",
        }
    }

    /// What follows `OP` in [`script_text`](Self::script_text).
    pub fn operation_text(self) -> &'static str {
        match self.operation() {
            Some(Operation::Load) => "LOAD",
            Some(Operation::Store) => "STORE",
            Some(Operation::Prefetch) => "PFETCH",
            Some(Operation::Execute) => "EXEC",
            None if self.has(bit::OPERATION) => NOT_AVAILABLE,
            None => "No",
        }
    }

    fn flagged(
        self,
        names: impl Iterator<Item = (u32, &'static str)>,
    ) -> impl Iterator<Item = &'static str> {
        names.filter_map(move |(bit, name)| self.has(bit).then_some(name))
    }
}

fn write_alternatives(
    out: &mut Formatter<'_>,
    mut names: impl Iterator<Item = &'static str>,
) -> fmt::Result {
    out.write_str(names.next().unwrap_or(NOT_AVAILABLE))?;
    names.try_for_each(|name| write!(out, " or {name}"))
}

fn hops_text(hops: Hops) -> &'static str {
    match hops {
        Hops::SameNode => "core, same node ",
        Hops::SameSocket => "node, same socket ",
        Hops::SameBoard => "socket, same board ",
        Hops::OtherBoard => "board ",
    }
}

fn level_text(level: Level) -> &'static str {
    match level {
        // Newer than perf 6.12, which calls it "Unknown level 7".
        Level::L0 => "L0",
        Level::L1 => "L1",
        Level::FillBuffer => "LFB/MAB",
        Level::L2 => "L2",
        Level::L2MissBuffer => "L2 MHB",
        Level::L3 => "L3",
        Level::L4 => "L4",
        Level::MemorySideCache => "Memory-side Cache",
        Level::AnyCache => "Any cache",
        Level::Ram => "RAM",
        Level::PersistentMemory => "PMEM",
        Level::Cxl => "CXL",
        Level::Io => "I/O",
        Level::Uncached => "Uncached",
    }
}
