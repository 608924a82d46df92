//! The second scan: who uses each offset of the chosen lines.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use skidless_binary::Position;
use skidless_engine::{
    BinaryId, Field, Fold, Key, Profile, Resolver, Sample, Selection, Site, Tally, Value,
};
use skidless_perfdata::EventType;
use skidless_pmu::sample::{Arch, Operation, Snoop};

use super::overlap::Times;
use super::ranking::{Evidence, Ranking};
use super::verdict::{self, Thread, Touch};
use super::{Counter, Counts, Line, LineId, Query, Sharing, access_of, line_of, moment};
use crate::memory::{Error, cpu_time};

/// Accesses to one offset. What the grouping does not tell apart is absent.
#[derive(Clone, Debug)]
pub struct Use<'p> {
    pub offset: u64,
    pub sharing: Sharing,
    /// Absent for anything but static data.
    pub variable: Value<'p>,
    /// The value of `typeoff`.
    pub member: Value<'p>,
    pub allocation_site: Value<'p>,
    pub pid: Value<'p>,
    pub tid: Value<'p>,
    pub comm: Value<'p>,
    pub threads: u64,
    pub ip: Value<'p>,
    pub function: Value<'p>,
    pub binary: Value<'p>,
    pub source_line: Value<'p>,
    pub user_line: Value<'p>,
    /// The instructions that made them.
    pub sites: Vec<Site>,
    pub counts: Counts,
    /// The mean cycles of loads that another core's cache answered.
    pub snoop_latency: Option<f64>,
    /// And of the other loads.
    pub load_latency: Option<f64>,
}

/// As fine as any grouping needs.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Who {
    rank: usize,
    address: u64,
    width: Option<u64>,
    process: Key,
    thread: Thread,
    comm: Key,
    ip: Option<u64>,
    site: Option<Site>,
    variable: Key,
    member: Key,
    allocation_site: Key,
    user_line: Key,
}

#[derive(Clone, Copy, Default)]
struct Measures {
    counts: Counts,
    writes: u64,
    /// Cycles and samples: of plain loads, and of snooped ones.
    latencies: [(u64, u64); 2],
}

impl Measures {
    fn add(&mut self, other: &Self) {
        self.counts += other.counts;
        self.writes += other.writes;
        for (sum, more) in self.latencies.iter_mut().zip(other.latencies) {
            *sum = (sum.0.saturating_add(more.0), sum.1 + more.1);
        }
    }
}

struct Collector<'a> {
    query: &'a Query,
    ranks: &'a HashMap<LineId, (usize, &'a Times)>,
    comm: &'a Field,
    uses: HashMap<Who, Measures>,
}

impl Fold for Collector<'_> {
    type Part = HashMap<Who, Measures>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let access = access_of(sample);
        let Some(address) = access.address else { return };
        let line = line_of(sample, address, self.query.line_size, resolver);
        let chosen = self.ranks.get(&line).filter(|(_, times)| times.contains(moment(sample)));
        let Some(&(rank, _)) = chosen else { return };
        let (space, (pid, tid)) = (sample.input.process_space, sample.task().unwrap_or((-1, -1)));
        let site = resolver.frame(sample).and_then(|frame| frame.site).map(|id| resolver.site(id));
        let wants_line = self.query.source_lines && self.query.grouping.instruction;
        let user_line = wants_line.then(|| resolver.user_line_of_cause(sample)).flatten();
        let who = Who {
            rank,
            address,
            width: access.width,
            process: Key::Task(space, pid),
            thread: (space, tid),
            comm: self.comm.read(sample, resolver),
            ip: sample.ip(),
            site: site.map(|site| Site { is_return: follows_access(sample), ..site }),
            variable: resolver.variable(sample, address),
            member: resolver.data_names(sample).typeoff,
            allocation_site: resolver.allocation_site(sample).unwrap_or(Key::Absent),
            user_line: user_line.unwrap_or(Key::Absent),
        };
        let measures = self.uses.entry(who).or_default();
        measures.counts.add(&access);
        let is_load = access.operation == Some(Operation::Load);
        let is_locked = access.source.and_then(|source| source.locked()) == Some(true);
        measures.writes += u64::from(!is_load || is_locked);
        if let Some(latency) = access.latency.filter(|_| is_load) {
            let snoop = access.source.and_then(|source| source.snoop());
            let is_snooped = matches!(snoop, Some(Snoop::HitModified | Snoop::Peer));
            let sum = &mut measures.latencies[usize::from(is_snooped)];
            *sum = (sum.0.saturating_add(latency), sum.1 + 1);
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.uses
    }
}

/// On x86 a watchpoint traps once the instruction is done.
fn follows_access(sample: &Sample<'_>) -> bool {
    sample.attr().kind == EventType::BREAKPOINT && sample.input.arch == Arch::X86
}

pub(super) fn describe<'p>(
    profile: &'p Profile,
    selection: &Selection,
    query: &Query,
    ranking: &Ranking,
) -> Result<(Vec<Line<'p>>, Tally), Error> {
    let ranks = &ranking
        .chosen
        .iter()
        .zip(0..)
        .map(|((_, id, times), rank)| (*id, (rank, times)))
        .collect();
    let comm = &Field::known("comm");
    let new = || Collector { query, ranks, comm, uses: HashMap::default() };
    let (parts, tally) = profile.scan(selection, new)?;
    let mut by_line = vec![Vec::new(); ranks.len()];
    let places = parts.iter().flatten().filter_map(|(who, _)| instruction(who, query));
    profile.name_places(places, query.source_lines);
    parts.into_iter().flatten().for_each(|entry| by_line[entry.0.rank].push(entry));
    let is_measured = ranking.evidence == Evidence::TimeLost && selection.by_measured_time;
    let cpu_time = Some(cpu_time(profile, &tally)).filter(|&it| is_measured && it > 0);
    let lines = by_line.iter().zip(&ranking.chosen).map(|(entries, (Reverse(own), ..))| {
        let percent_of = |whole: u64| 100.0 * *own as f64 / whole as f64;
        let line = line(entries, percent_of(ranking.contention), query, profile);
        Line { time_percent: cpu_time.map(percent_of), ..line }
    });
    Ok((lines.collect(), tally))
}

fn line<'p>(
    entries: &[(Who, Measures)],
    percent: f64,
    query: &Query,
    profile: &'p Profile,
) -> Line<'p> {
    let offset = |who: &Who| who.address % query.line_size;
    let touch = |(who, measures): &(Who, Measures)| Touch {
        thread: who.thread,
        bytes: offset(who)..offset(who).saturating_add(who.width.unwrap_or(1)),
        samples: measures.counts[Counter::Samples],
        writes: measures.writes,
    };
    let (sharing, verdicts) = verdict::judge(&Vec::from_iter(entries.iter().map(touch)));
    let mut groups = BTreeMap::<_, (Measures, BTreeSet<Thread>, Vec<Site>)>::new();
    let mut counts = Counts::default();
    for (who, measures) in entries {
        let group = groups.entry((offset(who), labels(who, query, profile))).or_default();
        group.0.add(measures);
        group.1.insert(who.thread);
        group.2.extend(who.site.filter(|it| !group.2.contains(it)));
        counts += measures.counts;
    }
    let uses = groups.into_iter().map(|((offset, labels), (measures, threads, sites))| {
        let [
            variable,
            member,
            allocation_site,
            pid,
            tid,
            comm,
            ip,
            function,
            binary,
            source_line,
            user_line,
        ] = labels;
        let mean = |(cycles, samples)| (samples > 0).then(|| cycles as f64 / samples as f64);
        let [load_latency, snoop_latency] = measures.latencies.map(mean);
        Use {
            offset,
            sharing: verdicts[&offset],
            variable,
            member,
            allocation_site,
            pid,
            tid,
            comm,
            threads: threads.len() as u64,
            ip,
            function,
            binary,
            source_line,
            user_line,
            sites,
            counts: measures.counts,
            snoop_latency,
            load_latency,
        }
    });
    Line {
        address: entries.iter().map(|(who, _)| who.address - offset(who)).min().unwrap_or(0),
        percent,
        time_percent: None,
        counts,
        threads: BTreeSet::from_iter(entries.iter().map(|(who, _)| who.thread)).len() as u64,
        sharing,
        uses: uses.collect(),
    }
}

/// The instruction that made the access, or at least its last byte.
fn instruction(who: &Who, query: &Query) -> Option<(BinaryId, Position)> {
    who.site.filter(|_| query.grouping.instruction).map(|site| (site.binary, site.instruction()))
}

/// In the order of [`Use`]'s members.
fn labels<'p>(who: &Who, query: &Query, profile: &'p Profile) -> [Value<'p>; 11] {
    let grouping = query.grouping;
    let show = |wanted: bool, key: Key| if wanted { profile.show(key) } else { Value::Absent };
    let code = instruction(who, query);
    let function = code.map(|(id, at)| profile.function_at(id, at));
    let function = function.filter(|it| !matches!(it, Key::UnknownCode(_)));
    let line = code.filter(|_| query.source_lines).map(|(id, at)| profile.line_at(id, at));
    [
        show(matches!(who.variable, Key::Variable(..)), who.variable),
        profile.show(who.member),
        profile.show(who.allocation_site),
        show(grouping.process || grouping.thread, who.process),
        show(grouping.thread, Key::Task(who.thread.0, who.thread.1)),
        show(grouping.thread, who.comm),
        show(grouping.instruction, who.ip.map_or(Key::Absent, Key::Address)),
        profile.show(function.unwrap_or(Key::Absent)),
        show(grouping.instruction || grouping.binary, Key::Binary(who.site.map(|it| it.binary))),
        profile.show(line.unwrap_or(Key::Absent)),
        profile.show(who.user_line),
    ]
}
