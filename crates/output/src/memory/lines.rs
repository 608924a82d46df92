//! The cache lines of `c2c report`.

use std::io::{self, Write};

use skidless_analysis::memory::lines::{Counter, Counts, Evidence, Line, Lines, Sharing, Use};
use skidless_engine::Value;
use skidless_findings::counted;

use super::accesses;
use crate::escape;
use crate::grid::{Cell, Format, Grid};

const LINE_COLUMNS: [&str; 4] = ["line", "dcacheline", "line_percent", "line_sharing"];
const USE_COLUMNS: [&str; 13] = [
    "offset",
    "sharing",
    "symbol_daddr",
    "pid",
    "tid",
    "comm",
    "threads",
    "ip",
    "sym",
    "dso",
    "srcline",
    "hitm_weight_mean",
    "load_weight_mean",
];

/// The counters of a line or a use in text, if the recording has any of them.
const TITLES: [(Counter, &str); 6] = [
    (Counter::LocalHitm, "HITM"),
    (Counter::RemoteHitm, "RmtHITM"),
    (Counter::Peer, "Peer"),
    (Counter::Loads, "Loads"),
    (Counter::Stores, "Stores"),
    (Counter::OfUnknownKind, "Accesses"),
];

pub struct Report<'a> {
    pub lines: &'a Lines<'a>,
    pub format: Format,
    pub width: Option<usize>,
}

fn verdict<'a>(sharing: Sharing) -> Cell<'a> {
    sharing.name().map_or(Cell::ABSENT, Cell::text)
}

fn address<'a>(address: u64) -> Cell<'a> {
    Cell::Value(Value::Address(address))
}

fn mean<'a>(cycles: Option<f64>) -> Cell<'a> {
    cycles.map_or(Cell::ABSENT, Cell::Decimal)
}

fn with_counters<'a>(columns: &[&[&str]]) -> Grid<'a> {
    Grid::new(columns.concat().into_iter().chain(Counter::ALL.iter().map(|it| it.name())))
}

fn line_cells<'a>(rank: u64, line: &Line<'_>) -> Vec<Cell<'a>> {
    vec![
        Cell::count(rank),
        address(line.address),
        Cell::Percent(line.percent),
        verdict(line.sharing),
    ]
}

/// Drops the columns that hold nothing.
fn compact(mut grid: Grid<'_>) -> Grid<'_> {
    for column in (0..grid.columns.len()).rev() {
        if grid.rows.iter().all(|row| row[column] == Cell::ABSENT) {
            grid.columns.remove(column);
            grid.rows.iter_mut().for_each(|row| drop(row.remove(column)));
        }
    }
    grid
}

impl<'a> Report<'a> {
    /// What only a data source can tell is absent without one.
    fn count(&self, counts: &Counts, counter: Counter) -> Cell<'a> {
        let is_known = self.lines.evidence == Evidence::Snoops || !counter.needs_source();
        if is_known { Cell::count(counts[counter]) } else { Cell::ABSENT }
    }

    fn counts(&self, counts: &Counts) -> Vec<Cell<'a>> {
        Counter::ALL.iter().map(|&counter| self.count(counts, counter)).collect()
    }

    fn use_cells(&self, it: &'a Use<'_>) -> Vec<Cell<'a>> {
        let mut cells = vec![address(it.offset), verdict(it.sharing)];
        cells.extend([&it.variable, &it.pid, &it.tid, &it.comm].map(Cell::of));
        cells.push(Cell::count(it.threads));
        cells.extend([&it.ip, &it.function, &it.binary, &it.source_line].map(Cell::of));
        cells.extend([it.snoop_latency, it.load_latency].map(mean));
        [cells, self.counts(&it.counts)].concat()
    }

    /// The counts of the whole recording.
    pub fn write_totals(&self, out: &mut dyn Write) -> io::Result<()> {
        let totals = &self.lines.totals;
        let mut grid = with_counters(&[&["shared_lines"]]);
        let shared_lines = Cell::count(self.lines.shown.len() as u64 + self.lines.minor);
        if self.format == Format::Text {
            grid = Grid::new(["Count", "Of"]);
            let row = |&it: &Counter| vec![self.count(totals, it), Cell::text(it.about())];
            grid.rows.extend(Counter::ALL.iter().map(row));
            grid.rows.push(vec![shared_lines, Cell::text("Contended cache lines")]);
        } else {
            grid.rows.push([vec![shared_lines], self.counts(totals)].concat());
        }
        grid.write(self.format, self.width, out)
    }

    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let ranked = (0..).zip(&self.lines.shown);
        match self.format {
            Format::Text => self.write_text(out),
            Format::Csv => {
                let mut grid = with_counters(&[&LINE_COLUMNS, &USE_COLUMNS]);
                for (rank, line) in ranked {
                    let row = |it| [line_cells(rank, line), self.use_cells(it)].concat();
                    grid.rows.extend(line.uses.iter().map(row));
                }
                grid.write(Format::Csv, None, out)
            }
            Format::Json => {
                let mut grid = with_counters(&[&LINE_COLUMNS, &["threads"]]);
                grid.rows.extend(ranked.map(|(rank, line)| {
                    let threads = vec![Cell::count(line.threads)];
                    [line_cells(rank, line), threads, self.counts(&line.counts)].concat()
                }));
                grid.write_json(out, |index, out| {
                    let mut uses = with_counters(&[&USE_COLUMNS]);
                    uses.rows
                        .extend(self.lines.shown[index].uses.iter().map(|it| self.use_cells(it)));
                    write!(out, ",\"uses\":")?;
                    uses.write(Format::Json, None, out)
                })
            }
        }
    }

    /// Prose is never shortened, since a terminal and the browser wrap it.
    fn write_comment(text: &str, out: &mut dyn Write) -> io::Result<()> {
        writeln!(out, "# {}", escape::for_terminal(text))
    }

    fn write_text(&self, out: &mut dyn Write) -> io::Result<()> {
        self.summary().iter().try_for_each(|text| Self::write_comment(text, out))?;
        if self.lines.shown.is_empty() {
            return Ok(());
        }
        writeln!(out)?;
        self.ranking().write(Format::Text, self.width, out)?;
        for (rank, line) in self.lines.shown.iter().enumerate() {
            writeln!(out)?;
            let title = format!("Line {rank} at {:#x}: {}", line.address, meaning(line.sharing));
            Self::write_comment(&title, out)?;
            writeln!(out)?;
            self.uses(line).write(Format::Text, self.width, out)?;
        }
        Ok(())
    }

    fn summary(&self) -> Vec<String> {
        let Lines { totals, evidence, shown, minor } = self.lines;
        let lines = counted(shown.len() as u64 + minor, "contended cache line");
        let mut texts = vec![format!(
            "{}: {}, {}",
            accesses(totals[Counter::Samples]),
            counted(totals[Counter::Loads], "load"),
            counted(totals[Counter::Stores], "store")
        )];
        if let unknown @ 1.. = totals[Counter::OfUnknownKind] {
            texts[0] += &format!(", and {unknown} that may be either and are taken for stores");
        }
        texts.push(match evidence {
            Evidence::Snoops => format!(
                "{} ({} local, {} remote), which found their line modified by another core; {lines}",
                counted(totals.hitm(), "HITM load"),
                totals[Counter::LocalHitm],
                totals[Counter::RemoteHitm]
            ),
            Evidence::SharedAccesses => format!(
                "{lines}, ranked by accesses, since the recording has no snoops and no latencies"
            ),
            Evidence::PossibleTransfers => format!(
                "{lines}, ranked by the accesses that the samples stand for, since the recording \
                 has no snoops; data that only moves between threads, such as a goroutine's \
                 stack, looks shared too"
            ),
        });
        if *minor > 0 {
            texts.push(format!(
                "Left out: {} under 0.1%; --show-all shows them",
                counted(*minor, "line")
            ));
        }
        texts
    }

    fn titled(&self) -> impl Iterator<Item = (Counter, &'static str)> {
        TITLES.into_iter().filter(|(counter, _)| self.lines.totals[*counter] > 0)
    }

    fn ranking(&self) -> Grid<'a> {
        let titles = ["Line", "Address", "Share"].into_iter().chain(self.titled().map(|it| it.1));
        let mut grid = Grid::new(titles.chain(["Locked", "Threads", "Sharing", "Data"]));
        for (rank, line) in (0..).zip(&self.lines.shown) {
            let mut cells =
                vec![Cell::count(rank), address(line.address), Cell::Percent(line.percent)];
            let counters = self.titled().map(|it| it.0).chain([Counter::Locked]);
            cells.extend(counters.map(|counter| self.count(&line.counts, counter)));
            let variable = line.uses.iter().map(|it| &it.variable).find(|it| **it != Value::Absent);
            let variable = variable.map_or(Cell::ABSENT, Cell::of);
            cells.extend([Cell::count(line.threads), verdict(line.sharing), variable]);
            grid.rows.push(cells);
        }
        compact(grid)
    }

    fn uses(&self, line: &'a Line<'_>) -> Grid<'a> {
        let titles = ["Offset", "Sharing", "Data", "Thread", "Process", "Threads"].into_iter();
        let titles = titles.chain(self.titled().map(|it| it.1));
        let mut grid = Grid::new(titles.chain(["Cycles", "Code", "Source"]));
        for it in &line.uses {
            let by_thread = it.tid != Value::Absent;
            let unless_by_thread = |cell| if by_thread { Cell::ABSENT } else { cell };
            // A thread that no record names goes by its id.
            let name = it.comm.to_string().replace(&format!(":{}", it.tid), "");
            let thread = by_thread.then(|| Cell::text(format!("{} {name}", it.tid)));
            let mut cells = vec![address(it.offset), verdict(it.sharing), Cell::of(&it.variable)];
            cells.push(thread.unwrap_or(Cell::ABSENT));
            cells.extend([Cell::of(&it.pid), Cell::count(it.threads)].map(unless_by_thread));
            cells.extend(self.titled().map(|(counter, _)| Cell::count(it.counts[counter])));
            let code =
                [&it.function, &it.ip, &it.binary].into_iter().find(|it| **it != Value::Absent);
            let code = code.map_or(Cell::ABSENT, |code| Cell::text(code.to_string()));
            cells.extend([mean(it.snoop_latency), code, Cell::of(&it.source_line)]);
            grid.rows.push(cells);
        }
        compact(grid)
    }
}

fn meaning(sharing: Sharing) -> &'static str {
    match sharing {
        Sharing::True => "true sharing; threads use the same bytes, so padding cannot help",
        Sharing::False => "false sharing; threads use different bytes, so move those apart",
        Sharing::Both => "both false sharing and true sharing; move apart what is marked false",
        Sharing::Unknown => {
            "the samples do not show who writes; record loads and stores, for longer"
        }
    }
}
