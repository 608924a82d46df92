//! `report --html`.

use std::path::Path;
use std::process::ExitCode;

use anyhow::{Context, ensure};
use skidless_analysis::annotate::{Annotator, Function, Sampled};
use skidless_analysis::branches::History;
use skidless_analysis::flame::Timeline;
use skidless_analysis::memory::lines::{self, Lines};
use skidless_analysis::precise::{self, View};
use skidless_analysis::table::{self, Query};
use skidless_analysis::values::{self, FunctionValues};
use skidless_analysis::{ibs, memory};
use skidless_binary::disassembly::Syntax;
use skidless_engine::{Field, Profile, Selection};
use skidless_findings::Finding;
use skidless_output::annotate::Listing;
use skidless_output::branches::Tables;
use skidless_output::grid::Format;
use skidless_output::html::{Accesses, Breakdown, Page};
use skidless_rewrite::OutputFile;

use super::Args;
use crate::failure::usage;
use crate::reading;

/// Of each event, and of all.
const MOST_ANNOTATED: (usize, usize) = (15, 45);
const MOST_ROWS: usize = 200;

pub fn write(
    args: &Args,
    mut keys: Vec<Field>,
    profile: &Profile,
    selection: &Selection,
    path: &Path,
) -> anyhow::Result<ExitCode> {
    let is_text = args.view.format() == Format::Text;
    ensure!(is_text, usage("--html writes a page; leave out --format, or run report twice"));
    let output = OutputFile::create_view(path, &args.view.input.paths()?)?;
    // The timeline has the threads.
    keys.retain(|key| args.sort.is_some() || key.name != "comm");
    keys.sort_by_key(|key| args.sort.is_none() && !key.is_function());
    let query = Query { tree: None, ..args.query(keys, profile.has_stacks()) };
    let (tables, tally) = table::tables(profile, selection, &query)?;
    let findings = args.findings(profile, selection, &query, &tables, &tally);
    let mut precise = Precise { profile, selection, findings };
    let (accesses, values) = (precise.accesses()?, precise.values()?);
    let lines = accesses.as_ref().map(|_| precise.lines()).transpose()?;
    let (ibs_keys, branches) = (fields("sym,dso")?, precise.branches()?);
    let overviews = precise.ibs(&ibs_keys)?;

    let sampled = Sampled::scan(profile, selection)?;
    let mut annotator =
        Annotator::new(profile, &sampled, branches.as_ref().map(|it| &it.layout), Syntax::Att);
    let annotations = Vec::from_iter(hottest(&sampled).map(|it| annotator.annotate(it)));
    annotator.findings.extend(sampled.skid_findings(profile));
    let (timeline, _) = Timeline::scan(profile, selection)?;
    reading::warn(&precise.findings);

    let sources = annotator.sources.as_ref();
    let page = Page {
        profile,
        selected_by: (!selection.is_everything()).then(command_line),
        findings: &precise.findings,
        timeline: &timeline,
        query: &query,
        tables: &tables,
        listing: Listing { profile, sampled: &sampled, annotations: &annotations, sources },
        listing_findings: &annotator.findings,
        accesses: accesses.as_ref(),
        lines: lines.as_ref(),
        values: &values,
        branches: branches.as_ref().map(|history| Tables::new(history, MOST_ROWS)),
        ibs: skidless_output::ibs::Tables {
            profile,
            keys: &ibs_keys,
            overviews: &overviews,
            least_percent: 0.0,
        },
    };
    deliver(&page, output)?;
    Ok(ExitCode::SUCCESS)
}

fn command_line() -> String {
    let words = std::env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
    Vec::from_iter(words).join(" ")
}

fn deliver(page: &Page<'_>, output: OutputFile) -> anyhow::Result<()> {
    let written = page.write(&mut output.file());
    written.with_context(|| format!("cannot write {:?}", output.path()))?;
    Ok(output.commit()?)
}

/// Each event's hottest function, then each one's second, and so on.
fn hottest(sampled: &Sampled) -> impl Iterator<Item = &Function> {
    let mut ranks = vec![usize::MAX; sampled.functions.len()];
    for event in 0..sampled.events.len() {
        let weight = |&index: &usize| sampled.functions[index].total[event];
        let mut order = Vec::from_iter((0..ranks.len()).filter(|it| weight(it).samples > 0));
        order.sort_by_key(|it| std::cmp::Reverse(weight(it)));
        order.into_iter().enumerate().for_each(|(rank, it)| ranks[it] = ranks[it].min(rank));
    }
    let mut ranked = Vec::from_iter(ranks.into_iter().zip(&sampled.functions));
    ranked.retain(|(rank, _)| *rank < MOST_ANNOTATED.0);
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().take(MOST_ANNOTATED.1).map(|(_, function)| function)
}

fn fields(names: &str) -> anyhow::Result<Vec<Field>> {
    Ok(names.split(',').map(Field::named).collect::<Result<_, _>>()?)
}

/// Runs the analyses that the recording has data for.
struct Precise<'p> {
    profile: &'p Profile,
    selection: &'p Selection,
    findings: Vec<Finding>,
}

impl<'p> Precise<'p> {
    /// Each scan finds what is wrong with the file again, with counts of its own.
    fn note(&mut self, mut findings: Vec<Finding>) {
        findings.retain(|new| self.findings.iter().all(|known| known.kind != new.kind));
        self.findings.extend(findings);
    }

    fn accesses(&self) -> anyhow::Result<Option<Accesses<'p>>> {
        if !View::Memory.suits(self.profile) {
            return Ok(None);
        }
        let mut breakdowns = Vec::new();
        for (title, names) in
            [("By level", "mem"), ("By function", "sym,dso"), ("By data", "symbol_daddr,dso_daddr")]
        {
            let query = memory::table::Query { keys: fields(names)?, ..Default::default() };
            let (mut table, _) = memory::table::table(self.profile, self.selection, &query)?;
            if table.sections.is_empty() {
                return Ok(None);
            }
            for section in table.sections {
                let (mut rows, mut is_cut) = (Vec::new(), false);
                while let Some(row) = table.rows.next_of(&section)? {
                    is_cut = rows.len() == MOST_ROWS;
                    rows.extend((!is_cut).then_some(row));
                }
                breakdowns.push(Breakdown {
                    title,
                    keys: query.keys.clone(),
                    section,
                    rows,
                    is_cut,
                });
            }
        }
        breakdowns.sort_by_key(|it| it.section.event);
        let query = values::Query { fields: fields("weight")?, ..Default::default() };
        let (latencies, _) = values::profile(self.profile, self.selection, &query)?;
        Ok(Some(Accesses { breakdowns, latencies }))
    }

    fn lines(&self) -> anyhow::Result<Lines<'p>> {
        let query = lines::Query::usual(self.profile);
        Ok(lines::lines(self.profile, self.selection, &query)?.0)
    }

    fn values(&mut self) -> anyhow::Result<Vec<FunctionValues<'p>>> {
        if !View::Values.suits(self.profile) {
            return Ok(Vec::new());
        }
        let (functions, findings) = precise::values(self.profile, self.selection)?;
        if !functions.is_empty() {
            self.note(findings);
        }
        Ok(functions)
    }

    fn branches(&mut self) -> anyhow::Result<Option<History<'p>>> {
        if !View::Branches.suits(self.profile) {
            return Ok(None);
        }
        let history = History::collect(self.profile, self.selection, false)?;
        self.note(history.findings(self.profile));
        Ok(Some(history))
    }

    fn ibs(&mut self, keys: &[Field]) -> anyhow::Result<Vec<ibs::Overview<'p>>> {
        if !View::Ibs.suits(self.profile) {
            return Ok(Vec::new());
        }
        let (overviews, _) = precise::ibs(self.profile, self.selection, keys)?;
        self.note(overviews.iter().flat_map(|it| it.findings(self.profile)).collect());
        Ok(overviews)
    }
}
