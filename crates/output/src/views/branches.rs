//! `branches`: blocks, paths, conditions, loops, indirect targets, calls and mispredictions.

use std::cmp::Reverse;

use skidless_analysis::branches::{
    self, Code, History, Place, Prediction, Predictions, Run, Transfer,
};
use skidless_analysis::findings;
use skidless_analysis::spread::Share;
use skidless_engine::{Profile, Value};
use skidless_findings::{Finding, Kind, counted};

use super::view::{Error, Request, View};
use crate::document::{Block, Builder, Cell, Document, Format, Reference, Table};

pub const VIEW: View = View {
    name: "Branches",
    about: "hot blocks, branches, loops and calls",
    command: "branches",
    has_own_flags: true,
    keys: "",
    is_of_recorded_events: false,
    suits: Profile::has_branch_history,
    document: |request| document(request, &TABLES.map(|it| it.0), None),
};

type Make = for<'a> fn(&Tables<'_, 'a>) -> Table<'a>;

const MISPREDICTIONS: &str = "mispredictions";
/// The tables that show estimates of misprediction, which take a second scan.
const WITH_ESTIMATES: [&str; 3] = [MISPREDICTIONS, "conditionals", "indirect"];

const ABOUT_BURSTS: &str = "Counts and shares are of the entries seen in bursts, not of the run. A \
    timer starts the bursts, so slow code weighs more.";
const ABOUT_INTERVALS: &str = "Intervals are at 95%. Where a rate varies between bursts, the whole \
    run's can lie far outside its interval.";
const ABOUT_ESTIMATES: &str = "Est. missed is a model's estimate from the branch's history. At \
    targets is the measured share of CPU time on the first instructions that follow the branch.";
const WITHOUT_BURSTS: &str = "Only the software PMU's bursts give estimates. Mispredictions that \
    the hardware recorded are in the views conditionals and indirect.";

/// Each table's name in `--view` and JSON, its title, and what makes it.
pub const TABLES: [(&str, &str, Make); 7] = [
    (MISPREDICTIONS, "Likely mispredicted branches (estimated)", mispredictions),
    ("blocks", "Hottest basic blocks", blocks),
    ("paths", "Hottest paths", paths),
    ("conditionals", "Conditional branches (mispredictions are of those taken)", conditionals),
    ("loops", "Loops (trips are iterations for each visit)", loops),
    ("indirect", "Indirect calls and jumps", indirect),
    ("calls", "Calls between functions", calls),
];

/// Has the tables with these `names`, each with at most `top` rows.
pub fn document<'a>(
    Request { profile, selection, format, .. }: Request<'a>,
    names: &[&str],
    top: Option<usize>,
) -> Result<Document<'a>, Error> {
    let history = History::collect(profile, selection, names.contains(&"paths"))?;
    history.name_places();
    let mut document = Document { findings: history.findings(profile), ..Document::default() };
    document.findings.extend(findings::of(profile, &history.tally));
    let (samples, entries) = (history.trace.samples.values().sum(), history.trace.cleaning.kept());
    if history.trace.samples.is_empty() {
        let finding = Finding::new(Kind::NoSamples, "no selected sample has any branches");
        document.findings.push(finding.remedy("`skidless report -b` shows which have"));
    }
    let mut facts = Table::of(format, [()]);
    document.push(Block::Facts(
        facts.data("samples", |()| samples).data("entries", |()| entries).finish(),
    ));
    let (entries, samples) = (counted(entries, "branch record"), counted(samples, "sample"));
    let is_of_bursts = history.trace.is_of_bursts();
    let wants_estimates = names.iter().any(|it| WITH_ESTIMATES.contains(it));
    let notes: &[&str] = match (is_of_bursts, wants_estimates) {
        (true, true) => &[ABOUT_BURSTS, ABOUT_INTERVALS, ABOUT_ESTIMATES],
        (true, false) => &[ABOUT_BURSTS, ABOUT_INTERVALS],
        (false, _) if names == [MISPREDICTIONS] => &[WITHOUT_BURSTS],
        (false, _) => &[],
    };
    let title = format!("{entries} in {samples}; every count is of what they show");
    document.heading(title, notes.iter().map(|it| it.to_string()));
    let predictions = wants_estimates.then(|| Predictions::collect(&history, selection));
    let predictions = predictions.transpose()?.unwrap_or_default();
    let limit = top.unwrap_or(match format {
        Format::Text => 10,
        Format::Browser => 25,
        Format::Page => 200,
        Format::Csv | Format::Json => usize::MAX,
    });
    for (name, title, make) in names.iter().flat_map(|&it| TABLES.iter().find(|of| of.0 == it)) {
        if *name == MISPREDICTIONS && !is_of_bursts && names.len() > 1 {
            continue;
        }
        let table = make(&Tables { history: &history, predictions: &predictions, format, limit });
        let heading = if format.is_data() { name } else { title }.to_string();
        document.push(Table { heading, is_cut: table.rows() == limit, ..table });
    }
    Ok(document)
}

pub struct Tables<'h, 'a> {
    history: &'h History<'a>,
    predictions: &'h Predictions,
    format: Format,
    limit: usize,
}

impl<'a> Tables<'_, 'a> {
    fn of<'r, R>(&self, rows: &'r [R]) -> Builder<'a, std::slice::Iter<'r, R>> {
        Table::of(self.format, &rows[..rows.len().min(self.limit)])
    }

    fn address(&self, place: Place) -> Value<'a> {
        Value::Address(self.history.code.location(place).address)
    }

    fn function(&self, place: Place) -> Value<'a> {
        self.history.code.profile.show(self.history.code.location(place).function)
    }

    fn line(&self, place: Place) -> Value<'a> {
        self.history.code.profile.show(self.history.code.location(place).line)
    }

    fn binary(&self, place: Place) -> Value<'a> {
        self.history.code.profile.show(self.history.code.location(place).binary)
    }

    /// Adds the function, source line and binary of each row's `place`.
    fn locate<'r, R>(
        &self,
        table: &mut Builder<'a, std::slice::Iter<'r, R>>,
        place: impl Fn(&R) -> Place,
    ) {
        table
            .column("sym", "Symbol", |row| self.function(place(row)))
            .column("srcline", "Source", |row| self.line(place(row)))
            .column("dso", "Shared Object", |row| self.binary(place(row)));
    }

    /// Adds the estimate and the time of the branch at each row's `place`.
    fn estimate<'r, R>(
        &self,
        table: &mut Builder<'a, std::slice::Iter<'r, R>>,
        place: impl Fn(&R) -> Place,
    ) {
        let of = |row: &R| self.predictions.at(place(row));
        table
            .column("estimated_missed_percent", "Est. missed", |row| {
                Some(fraction(of(row)?.missed?.value))
            })
            .data("estimated_missed_low", |row| Some(fraction(of(row)?.missed?.low)))
            .data("estimated_missed_high", |row| Some(fraction(of(row)?.missed?.high)))
            .column("time_at_targets_percent", "At targets", |row| {
                of(row)?.time_at_targets.map(fraction)
            });
    }
}

/// Adds the columns `NAME_low`, `NAME_high` and `varies`, which people see as one.
fn interval<'r, R>(
    table: &mut Builder<'_, std::slice::Iter<'r, R>>,
    name: &str,
    share: impl Fn(&R) -> Option<Share>,
) {
    table
        .data(&format!("{name}_low"), |row| share(row).map(|it| fraction(it.low)))
        .data(&format!("{name}_high"), |row| share(row).map(|it| fraction(it.high)))
        .data("varies", |row| share(row).map(|it| it.varies))
        .shown("Interval", |row| share(row).map(|it| Cell::Figure(it.to_string())));
}

fn fraction<'a>(share: f64) -> Cell<'a> {
    Cell::Percent(100.0 * share)
}

fn kind(transfer: Transfer) -> Option<&'static str> {
    match transfer {
        Transfer::Conditional => Some("cond"),
        Transfer::IndirectCall => Some("call"),
        Transfer::IndirectJump => Some("jump"),
        _ => None,
    }
}

fn percent<'a>(part: u64, whole: u64) -> Cell<'a> {
    Cell::Percent(100.0 * part as f64 / whole.max(1) as f64)
}

fn mispredictions<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let branches = tables.predictions.ranked();
    let place = |it: &&Prediction| it.at;
    let mut table = tables.of(&branches);
    tables.estimate(&mut table, place);
    table
        .column("executions", "Executions", |it| it.executions)
        .column("kind", "Kind", |it| kind(it.transfer))
        .column("address", "Address", |it| tables.address(it.at));
    tables.locate(&mut table, place);
    table.finish()
}

fn blocks<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let mut blocks =
        Vec::from_iter(tables.history.layout.blocks.iter().filter(|it| it.executions > 0));
    blocks.sort_by_key(|block| Reverse(block.executions));
    let all = blocks.iter().map(|block| block.executions).sum();
    let mut table = tables.of(&blocks);
    table
        .column("executions", "Executions", |it| it.executions)
        .column("percent", "Share", |it| percent(it.executions, all))
        .column("instructions", "Instructions", |it| it.instructions)
        .column("cycles", "Cycles", |it| it.cycles())
        .column("address", "Address", |it| tables.address(it.start))
        .column("last", "Last", |it| Some(tables.address(it.start.at(it.last?))));
    tables.locate(&mut table, |it| it.start);
    table.finish()
}

/// As in `main 1140-1152, 1160-1168, work 1200-1210`.
fn path_text(runs: &[Run], code: Code<'_>) -> String {
    let mut current = None;
    let ranges = runs.iter().map(|run| {
        let (start, last) = (code.location(run.start()), code.location(run.exit.from));
        let owner = match code.profile.show(start.function) {
            Value::Absent => code.profile.show(start.binary),
            function => function,
        };
        let range = format!("{:x}-{:x}", start.address, last.address);
        let is_new = current.replace(owner.clone()).as_ref() != Some(&owner);
        if is_new { format!("{owner} {range}") } else { range }
    });
    ranges.collect::<Vec<_>>().join(", ")
}

fn paths<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let (paths, all) = branches::paths(&tables.history.trace, tables.limit);
    tables
        .of(&paths)
        .column("count", "Count", |it| it.count)
        .column("percent", "Share", |it| percent(it.count, all))
        .column("cycles", "Cycles", |it| it.cycles)
        .column("srcline", "Source", |it| tables.line(it.runs[0].start()))
        .column("path", "Path", |it| path_text(&it.runs, tables.history.code))
        .finish()
}

fn conditionals<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let mut conditions = Vec::from_iter(tables.history.layout.conditions());
    conditions.sort_by_key(|condition| Reverse(condition.executions()));
    let mut table = tables.of(&conditions);
    table
        .column("executions", "Executions", |it| it.executions())
        .column("taken", "Taken", |it| it.taken)
        .column("taken_percent", "Taken share", |it| Cell::Percent(it.taken_percent()));
    interval(&mut table, "taken", |it| it.rate);
    table
        .column("missed", "Missed", |it| {
            it.entries.mispredicted_percent().map(|_| it.entries.mispredicted)
        })
        .column("missed_percent", "Missed share", |it| {
            it.entries.mispredicted_percent().map(Cell::Percent)
        });
    tables.estimate(&mut table, |it| it.at);
    table.column("address", "Address", |it| tables.address(it.at));
    tables.locate(&mut table, |it| it.at);
    table.finish()
}

fn loops<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let loops = branches::loops(&tables.history.layout, tables.history.code);
    let mut table = tables.of(&loops);
    table
        .column("iterations", "Iterations", |it| it.iterations)
        .column("visits", "Visits", |it| it.visits)
        .column("trips", "Trips", |it| it.trips())
        .data("trips_low", |it| it.fewest_trips())
        .data("trips_high", |it| it.most_trips())
        .data("varies", |it| it.varies())
        .shown("Interval", |it| {
            let (low, mark) = (it.fewest_trips()?, if it.varies()? { "varies " } else { "" });
            Some(Cell::Figure(match it.most_trips() {
                Some(high) => format!("{mark}{low:.1}-{high:.1}"),
                None => format!("over {low:.1}"),
            }))
        })
        .column("depth", "Depth", |it| it.depth)
        .column("blocks", "Blocks", |it| it.blocks)
        .column("address", "Address", |it| tables.address(it.head));
    tables.locate(&mut table, |it| it.head);
    table.finish()
}

fn indirect<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let targets = branches::indirect_targets(&tables.history.trace, &tables.history.layout);
    let mut table = tables.of(&targets);
    table
        .column("count", "Count", |it| it.taken.count)
        .column("percent", "Share", |it| percent(it.taken.count, it.of));
    interval(&mut table, "percent", |it| it.share);
    table.column("missed_percent", "Missed share", |it| {
        it.taken.mispredicted_percent().map(Cell::Percent)
    });
    tables.estimate(&mut table, |it| it.edge.from);
    table
        .column("kind", "Kind", |it| kind(it.transfer))
        .column("address", "Address", |it| tables.address(it.edge.from));
    tables.locate(&mut table, |it| it.edge.from);
    table
        .column("target", "Target", |it| tables.address(it.edge.to))
        .column("target_sym", "Target Symbol", |it| tables.function(it.edge.to))
        .referring(|it| Reference::function(&tables.function(it.edge.to)))
        .finish()
}

fn calls<'a>(tables: &Tables<'_, 'a>) -> Table<'a> {
    let History { trace, layout, code, .. } = tables.history;
    let calls = branches::calls(trace, layout, *code);
    let all = calls.iter().map(|call| call.count).sum();
    let name = |place| match tables.function(place) {
        Value::Absent => tables.address(place),
        function => function,
    };
    tables
        .of(&calls)
        .column("count", "Count", |it| it.count)
        .column("percent", "Share", |it| percent(it.count, all))
        .column("tail_calls", "Tail calls", |it| it.tail_calls)
        .column("caller", "Caller", |it| name(it.edge.from))
        .column("callee", "Callee", |it| name(it.edge.to))
        .referring(|it| Reference::function(&name(it.edge.to)))
        .column("caller_dso", "Caller's Object", |it| tables.binary(it.edge.from))
        .column("callee_dso", "Callee's Object", |it| tables.binary(it.edge.to))
        .finish()
}
