//! `c2c report`: the cache lines that threads fight over.

use std::cmp::Reverse;

use skidless_analysis::findings;
use skidless_analysis::memory::lines::{self, Counter, Counts, Evidence, Line, Lines, Query};
use skidless_analysis::memory::lines::{Sharing, Use};
use skidless_engine::Value;
use skidless_findings::{Finding, Kind, counted};

use super::view::{Error, Request, View};
use crate::document::{
    Block, Builder, Cell, Document, Format, LineAccess, Picture, Reference, Table,
};

pub const VIEW: View = View {
    name: "Cache lines",
    about: "cache lines that threads fight over",
    command: "c2c report",
    has_own_flags: true,
    keys: "",
    is_of_recorded_events: false,
    suits: super::memory::has_accesses,
    document: |request| document(request, &Query::usual(request.profile), false),
};

/// The counters that people see, if the recording has any of them.
const TITLES: [(Counter, &str); 6] = [
    (Counter::LocalHitm, "HITM"),
    (Counter::RemoteHitm, "RmtHITM"),
    (Counter::Peer, "Peer"),
    (Counter::Loads, "Loads"),
    (Counter::Stores, "Stores"),
    (Counter::OfUnknownKind, "Accesses"),
];
const MOST_DRAWN_USES: usize = 1000;

/// With `only_totals`, it has just the counts of the whole recording.
pub fn document<'a>(
    Request { profile, selection, format, .. }: Request<'a>,
    query: &Query,
    only_totals: bool,
) -> Result<Document<'a>, Error> {
    let (lines, tally) = lines::lines(profile, selection, query)?;
    let mut document = Document { findings: findings::of(profile, &tally), ..Document::default() };
    if tally.kept == 0 {
        let finding = Finding::new(Kind::NoSamples, "there are no accesses to show");
        document.findings.push(finding.remedy("record for longer, or select more samples"));
    } else if lines.totals[Counter::Samples] <= lines.totals[Counter::WithoutAddress] {
        let why = "no sample has a data address; record with `skidless c2c record`";
        return Err(Error::Unsuited(why.into()));
    }
    let tables = Tables { lines: &lines, format };
    if only_totals {
        document.push(tables.totals());
        return Ok(document);
    }
    if format == Format::Csv {
        document.push(tables.uses(&lines.shown));
        return Ok(document);
    }
    document.push(summary(&lines));
    document.push(tables.ranking());
    for (rank, line) in lines.shown.iter().enumerate().filter(|_| !format.is_data()) {
        let title = format!("Line {rank} at {:#x}: {}", line.address, meaning(line.sharing));
        document.heading(title, []);
        document.push(picture(line, query.line_size));
        document.push(tables.uses(std::slice::from_ref(line)));
    }
    Ok(document)
}

fn summary<'a>(Lines { totals, evidence, shown, minor }: &Lines<'_>) -> Block<'a> {
    let count = |counter, noun| counted(totals[counter], noun);
    let (loads, stores) = (count(Counter::Loads, "load"), count(Counter::Stores, "store"));
    let mut title = format!("{}: {loads}, {stores}", count(Counter::Samples, "access"));
    if let unknown @ 1.. = totals[Counter::OfUnknownKind] {
        title += &format!(", and {unknown} that may be either and are taken for stores");
    }
    let lines = counted(shown.len() as u64 + minor, "contended cache line");
    let mut notes = vec![match evidence {
        Evidence::Snoops => format!(
            "{} ({} local, {} remote), which found their line modified by another core; {lines}",
            counted(totals.hitm(), "HITM load"),
            totals[Counter::LocalHitm],
            totals[Counter::RemoteHitm]
        ),
        Evidence::SharedAccesses => format!(
            "{lines}, ranked by the accesses while threads took quick turns at them, since the \
             recording has no snoops"
        ),
        Evidence::TimeLost => format!(
            "{lines}, which another thread wrote to during a burst, ranked by the time at their \
             accesses"
        ),
    }];
    if *evidence == Evidence::TimeLost && shown.is_empty() {
        notes.push("Only threads that run at once contend. If the program has several and the machine was busy, record again".into());
    }
    if *minor > 0 {
        let lines = counted(*minor, "line");
        notes.push(format!("Left out: {lines} under 0.1%; `c2c report --show-all` shows them"));
    }
    Block::Heading { title, notes }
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

/// The id and the name, if uses are grouped by thread.
fn thread(it: &Use<'_>) -> Option<String> {
    // The name of a thread that no record names is a colon and its id.
    let name = it.comm.to_string().replace(&format!(":{}", it.tid), "");
    (it.tid != Value::Absent).then(|| format!("{} {name}", it.tid).trim_end().into())
}

/// The most telling name of what is used.
fn data_name<'a>(it: &Use<'a>) -> Option<Value<'a>> {
    first_present([&it.variable, &it.member])
}

/// A member leads to its type's layout, so it is preferred to a variable.
fn data_reference(it: &Use<'_>) -> Option<Reference> {
    let variable = || Some(Reference::Variable(first_present([&it.variable])?.to_string()));
    Reference::data(&it.member).or_else(variable)
}

/// The use that names the line's data.
fn named_use<'l, 'a>(line: &'l Line<'a>) -> Option<&'l Use<'a>> {
    let named = line.uses.iter().filter(|it| data_name(it).is_some());
    named.min_by_key(|it| Reverse(it.counts[Counter::Samples]))
}

fn picture(line: &Line<'_>, size: u64) -> Picture {
    let mut uses = Vec::from_iter(&line.uses);
    uses.sort_by_key(|it| Reverse(it.counts[Counter::Samples]));
    let accesses = uses.into_iter().take(MOST_DRAWN_USES).map(|it| LineAccess {
        thread: thread(it).unwrap_or_default(),
        offset: it.offset,
        variable: data_name(it).map_or(String::new(), |it| it.to_string()),
        sharing: it.sharing.name(),
        counts: [Counter::Loads, Counter::Stores, Counter::OfUnknownKind].map(|of| it.counts[of]),
        thread_reference: Reference::thread(&it.tid),
        data_reference: data_reference(it),
    });
    Picture::CacheLine { size, accesses: accesses.collect() }
}

fn first_present<'v, 'a>(values: impl IntoIterator<Item = &'v Value<'a>>) -> Option<Value<'a>>
where
    'a: 'v,
{
    values.into_iter().find(|value| **value != Value::Absent).cloned()
}

struct Tables<'l, 'a> {
    lines: &'l Lines<'a>,
    format: Format,
}

impl<'l, 'a> Tables<'l, 'a> {
    /// What only a data source can tell is absent without one.
    fn count(&self, counts: &Counts, counter: Counter) -> Option<u64> {
        (self.lines.evidence == Evidence::Snoops || !counter.needs_source())
            .then(|| counts[counter])
    }

    fn data_counters<R>(
        &self,
        table: &mut Builder<'a, impl Iterator<Item = R> + Clone>,
        counts: impl Fn(R) -> &'l Counts,
    ) {
        for &counter in Counter::ALL {
            table.data(counter.name(), |row| self.count(counts(row), counter));
        }
    }

    fn shown_counters(&self) -> impl Iterator<Item = (Counter, &'static str)> {
        TITLES.into_iter().filter(|(counter, _)| self.lines.totals[*counter] > 0)
    }

    fn totals(&self) -> Table<'a> {
        let Lines { totals, shown, minor, .. } = self.lines;
        let shared = shown.len() as u64 + minor;
        if self.format.is_data() {
            let mut table = Table::of(self.format, [totals]);
            self.data_counters(table.data("shared_lines", |_| shared), |totals| totals);
            return table.finish();
        }
        let rows = Counter::ALL.iter().map(|&it| (self.count(totals, it), it.about()));
        let rows = rows.chain([(Some(shared), "Contended cache lines")]);
        Table::of(self.format, rows).shown("Count", |it| it.0).shown("Of", |it| it.1).finish()
    }

    fn ranking(&self) -> Table<'a> {
        let mut table = Table::of(self.format, self.lines.shown.iter().enumerate());
        table
            .column("line", "Line", |(rank, _)| rank)
            .column("dcacheline", "Address", |(_, line)| Value::Address(line.address))
            .column("line_percent", "Share", |(_, line)| Cell::Percent(line.percent))
            .column("time_percent", "CPU time", |(_, line)| line.time_percent.map(Cell::Percent))
            .data("line_sharing", |(_, line)| line.sharing.name());
        for (counter, title) in self.shown_counters().chain([(Counter::Locked, "Locked")]) {
            table.shown(title, |(_, line)| self.count(&line.counts, counter));
        }
        table
            .column("threads", "Threads", |(_, line)| line.threads)
            .shown("Sharing", |(_, line)| line.sharing.name())
            .shown("Data", |(_, line)| data_name(named_use(line)?))
            .referring(|(_, line)| data_reference(named_use(line)?));
        self.data_counters(&mut table, |(_, line)| &line.counts);
        table.data("uses", |(_, line)| self.uses(std::slice::from_ref(line))).finish()
    }

    /// CSV cannot nest, so there each use repeats the columns of its line.
    fn uses(&self, lines: &'l [Line<'a>]) -> Table<'a> {
        let ranked = lines.iter().enumerate();
        let rows = ranked.flat_map(|line| line.1.uses.iter().map(move |it| (line, it)));
        let mut rows = Vec::from_iter(rows);
        if self.format == Format::Page {
            // The page shows only the first rows, and its picture has the order of the offsets.
            rows.sort_by_key(|(_, it)| {
                Reverse((it.counts.hitm() + it.counts[Counter::Peer], it.counts[Counter::Samples]))
            });
        }
        let mut table = Table::of(self.format, rows.iter().copied());
        if self.format == Format::Csv {
            table
                .data("line", |((rank, _), _)| rank)
                .data("dcacheline", |((_, line), _)| Value::Address(line.address))
                .data("line_percent", |((_, line), _)| Cell::Percent(line.percent))
                .data("line_sharing", |((_, line), _)| line.sharing.name());
        }
        table
            .column("offset", "Offset", |(_, it)| Value::Address(it.offset))
            .column("sharing", "Sharing", |(_, it)| it.sharing.name())
            .shown("Data", |(_, it)| data_name(it))
            .referring(|(_, it)| data_reference(it))
            .shown("Allocated", |(_, it)| it.allocation_site.clone())
            .referring(|(_, it)| Reference::line(&it.allocation_site))
            .data("symbol_daddr", |(_, it)| it.variable.clone())
            .data("pid", |(_, it)| it.pid.clone())
            .data("tid", |(_, it)| it.tid.clone())
            .data("comm", |(_, it)| it.comm.clone())
            .data("threads", |(_, it)| it.threads)
            .data("ip", |(_, it)| it.ip.clone())
            .data("sym", |(_, it)| it.function.clone())
            .data("dso", |(_, it)| it.binary.clone())
            .data("srcline", |(_, it)| it.source_line.clone())
            .shown("Thread", |(_, it)| thread(it))
            .referring(|(_, it)| Reference::thread(&it.tid))
            .shown("Process", |(_, it)| (it.tid == Value::Absent).then(|| it.pid.clone()))
            .shown("Threads", |(_, it)| (it.tid == Value::Absent).then_some(it.threads));
        for (counter, title) in self.shown_counters() {
            table.shown(title, |(_, it)| it.counts[counter]);
        }
        table
            .column("hitm_weight_mean", "Cycles", |(_, it)| it.snoop_latency)
            .data("load_weight_mean", |(_, it)| it.load_latency)
            .shown("Code", |(_, it)| {
                first_present([&it.function, &it.ip, &it.binary]).map(|code| code.to_string())
            })
            .referring(|(_, it)| Reference::function(&it.function))
            .shown("Source", |(_, it)| first_present([&it.user_line, &it.source_line]))
            .referring(|(_, it)| {
                Reference::line(&first_present([&it.user_line, &it.source_line])?)
            });
        self.data_counters(&mut table, |(_, it)| &it.counts);
        if self.format == Format::Csv {
            table.data("time_percent", |((_, line), _)| line.time_percent.map(Cell::Percent));
        }
        table
            .data("typeoff", |(_, it)| it.member.clone())
            .data("userline", |(_, it)| it.user_line.clone())
            .data("alloc_site", |(_, it)| it.allocation_site.clone())
            .finish()
    }
}
