//! The tables of `branches`.

use std::cmp::Reverse;
use std::io::{self, Write};

use skidless_analysis::branches::{self, Code, History, Layout, Place, Run, Trace, Transfer};
use skidless_binary::SourceLine;
use skidless_engine::Value;
use skidless_findings::counted;

use crate::grid::{Cell, Format, Grid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Blocks,
    Paths,
    Conditionals,
    Loops,
    Indirect,
    Calls,
}

impl View {
    pub const ALL: [Self; 6] =
        [Self::Blocks, Self::Paths, Self::Conditionals, Self::Loops, Self::Indirect, Self::Calls];

    pub fn name(self) -> &'static str {
        match self {
            Self::Blocks => "blocks",
            Self::Paths => "paths",
            Self::Conditionals => "conditionals",
            Self::Loops => "loops",
            Self::Indirect => "indirect",
            Self::Calls => "calls",
        }
    }

    fn title(self) -> &'static str {
        match self {
            Self::Blocks => "Hottest basic blocks",
            Self::Paths => "Hottest paths",
            Self::Conditionals => "Conditional branches (mispredictions are of those taken)",
            Self::Loops => "Loops (trips are iterations for each visit)",
            Self::Indirect => "Indirect calls and jumps",
            Self::Calls => "Calls between functions",
        }
    }
}

/// As in `main.c:12`.
pub(crate) fn source_line(line: &SourceLine) -> String {
    format!("{}:{}", line.file.rsplit('/').next().unwrap_or_default(), line.line)
}

fn percent<'a>(part: u64, whole: u64) -> Cell<'a> {
    Cell::Percent(100.0 * part as f64 / whole.max(1) as f64)
}

fn optional<'a, T>(value: Option<T>, cell: impl FnOnce(T) -> Cell<'a>) -> Cell<'a> {
    value.map_or(Cell::ABSENT, cell)
}

fn grid<'a>(columns: &str, rows: impl Iterator<Item = Vec<Cell<'a>>>) -> Grid<'a> {
    Grid { rows: rows.collect(), ..Grid::new(columns.split(',')) }
}

pub struct Tables<'a> {
    pub trace: &'a Trace,
    pub layout: &'a Layout,
    pub code: Code<'a>,
    /// The most rows of each.
    pub limit: usize,
}

impl<'a> Tables<'a> {
    pub fn new(History { code, trace, layout, .. }: &'a History<'a>, limit: usize) -> Self {
        Self { trace, layout, code: *code, limit }
    }

    /// CSV has room for one view. JSON is an object with a member for each.
    pub fn write(
        &self,
        views: &[View],
        format: Format,
        width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        let (samples, entries) = (self.trace.samples.values().sum(), self.trace.cleaning.kept());
        match format {
            Format::Text => writeln!(
                out,
                "# {} in {}; every count is of what they show",
                counted(entries, "branch record"),
                counted(samples, "sample")
            )?,
            Format::Json => write!(out, "{{\"samples\":{samples},\"entries\":{entries}")?,
            Format::Csv => {}
        }
        for &view in views {
            let grid = self.grid(view);
            match format {
                Format::Text if grid.rows.is_empty() => {
                    writeln!(out, "\n# {}: none seen", view.title())?;
                    continue;
                }
                Format::Text => writeln!(out, "\n# {}\n", view.title())?,
                Format::Json => write!(out, ",\"{}\":", view.name())?,
                Format::Csv => {}
            }
            grid.write(format, width, out)?;
        }
        out.write_all(if format == Format::Json { b"}\n" } else { b"" })
    }

    pub fn grid(&self, view: View) -> Grid<'a> {
        match view {
            View::Blocks => self.blocks(),
            View::Paths => self.paths(),
            View::Conditionals => self.conditionals(),
            View::Loops => self.loops(),
            View::Indirect => self.indirect(),
            View::Calls => self.calls(),
        }
    }

    /// The address, function, source line and binary.
    fn place(&self, place: Place) -> [Cell<'a>; 4] {
        let (location, profile) = (self.code.location(place), self.code.profile);
        [
            Cell::Value(Value::Address(location.address)),
            Cell::Value(profile.show(location.function)),
            optional(location.line, |line| Cell::text(source_line(&line))),
            Cell::Value(profile.show(location.binary)),
        ]
    }

    /// The function, or else the address; and the binary.
    fn function(&self, place: Place) -> [Cell<'a>; 2] {
        let [address, name, _, binary] = self.place(place);
        [if name == Cell::ABSENT { address } else { name }, binary]
    }

    fn blocks(&self) -> Grid<'a> {
        let mut blocks: Vec<_> = self.layout.blocks.iter().filter(|it| it.executions > 0).collect();
        blocks.sort_by_key(|block| Reverse(block.executions));
        let all = blocks.iter().map(|block| block.executions).sum();
        let rows = blocks.into_iter().take(self.limit).map(|block| {
            let figures = [
                Cell::count(block.executions),
                percent(block.executions, all),
                optional(block.instructions, Cell::count),
                optional(block.cycles(), Cell::Decimal),
            ];
            let [start, rest @ ..] = self.place(block.start);
            let last = optional(block.last, |last| self.place(block.start.at(last))[0].clone());
            figures.into_iter().chain([start, last]).chain(rest).collect()
        });
        grid("executions,percent,instructions,cycles,address,last,sym,srcline,dso", rows)
    }

    /// As in `main 1140-1152, 1160-1168, work 1200-1210`.
    fn spell(&self, runs: &[Run]) -> String {
        let mut current = None;
        let spelled = runs.iter().map(|run| {
            let (start, last) =
                (self.code.location(run.start()), self.code.location(run.exit.from));
            let owner = match self.code.profile.show(start.function) {
                Value::Absent => self.code.profile.show(start.binary),
                function => function,
            };
            let range = format!("{:x}-{:x}", start.address, last.address);
            let is_new = current.replace(owner.clone()).as_ref() != Some(&owner);
            if is_new { format!("{owner} {range}") } else { range }
        });
        spelled.collect::<Vec<_>>().join(", ")
    }

    fn paths(&self) -> Grid<'a> {
        let (paths, all) = branches::paths(self.trace, self.limit);
        let rows = paths.iter().map(|path| {
            let [_, _, line, _] = self.place(path.runs[0].start());
            let (count, cycles) = (Cell::count(path.count), optional(path.cycles, Cell::Decimal));
            vec![count, percent(path.count, all), cycles, line, Cell::text(self.spell(&path.runs))]
        });
        grid("count,percent,cycles,srcline,path", rows)
    }

    fn conditionals(&self) -> Grid<'a> {
        let mut conditions: Vec<_> = self.layout.conditions().collect();
        conditions.sort_by_key(|condition| Reverse(condition.executions()));
        let rows = conditions.into_iter().take(self.limit).map(|it| {
            let missed = it.entries.mispredicted_percent();
            let figures = [
                Cell::count(it.executions()),
                Cell::count(it.taken),
                Cell::Percent(it.taken_percent()),
                optional(missed, |_| Cell::count(it.entries.mispredicted)),
                optional(missed, Cell::Percent),
            ];
            figures.into_iter().chain(self.place(it.at)).collect()
        });
        grid("executions,taken,taken_percent,missed,missed_percent,address,sym,srcline,dso", rows)
    }

    fn loops(&self) -> Grid<'a> {
        let rows = branches::loops(self.layout, self.code).into_iter().take(self.limit).map(|it| {
            let figures = [
                Cell::count(it.iterations),
                Cell::count(it.visits),
                optional(it.trips(), Cell::Decimal),
                Cell::count(it.depth as u64),
                Cell::count(it.blocks as u64),
            ];
            figures.into_iter().chain(self.place(it.head)).collect()
        });
        grid("iterations,visits,trips,depth,blocks,address,sym,srcline,dso", rows)
    }

    fn indirect(&self) -> Grid<'a> {
        let targets = branches::indirect_targets(self.trace, self.layout);
        let rows = targets.into_iter().take(self.limit).map(|it| {
            let kind = match it.transfer {
                Transfer::IndirectCall => Cell::text("call"),
                Transfer::IndirectJump => Cell::text("jump"),
                _ => Cell::ABSENT,
            };
            let missed = optional(it.taken.mispredicted_percent(), Cell::Percent);
            let figures =
                [Cell::count(it.taken.count), percent(it.taken.count, it.of), missed, kind];
            let [target, function, ..] = self.place(it.edge.to);
            figures.into_iter().chain(self.place(it.edge.from)).chain([target, function]).collect()
        });
        grid("count,percent,missed_percent,kind,address,sym,srcline,dso,target,target_sym", rows)
    }

    fn calls(&self) -> Grid<'a> {
        let calls = branches::calls(self.trace, self.layout, self.code);
        let all = calls.iter().map(|call| call.count).sum();
        let rows = calls.into_iter().take(self.limit).map(|call| {
            let ([caller, from], [callee, to]) =
                (self.function(call.edge.from), self.function(call.edge.to));
            let (count, tail_calls) = (Cell::count(call.count), Cell::count(call.tail_calls));
            vec![count, percent(call.count, all), tail_calls, caller, callee, from, to]
        });
        grid("count,percent,tail_calls,caller,callee,caller_dso,callee_dso", rows)
    }
}
