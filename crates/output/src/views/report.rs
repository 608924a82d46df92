//! `report`: samples, or the entries of their branch stacks, grouped by fields.

use skidless_analysis::table::lines::Figure;
use skidless_analysis::table::{self, Query, Row};
use skidless_analysis::values::origin_findings;
use skidless_analysis::{branches, findings};
use skidless_engine::filter::accumulated_warning;
use skidless_engine::{Error, Profile, Role, Selection, Tally, Value, Weight};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::SampleType;

use crate::document::tree::{Node, Tree};
use crate::document::{Cell, Document, Format, Table};

/// The default of `--sort`.
pub fn usual_keys(counts_branches: bool) -> &'static str {
    if counts_branches { "comm,dso_from,symbol_from,symbol_to,cycles" } else { "comm,dso,sym" }
}

/// What the report counts.
#[derive(Clone)]
pub struct Question {
    pub selection: Selection,
    pub query: Query,
    /// Count the entries of branch stacks, and not samples.
    pub counts_branches: bool,
    /// True if a flag asked for children or for call trees.
    pub wants_stacks: bool,
}

impl Question {
    /// A table for each event, and all findings about them.
    pub fn count<'p>(
        &self,
        profile: &'p Profile,
    ) -> Result<(Vec<table::Table<'p>>, Vec<Finding>), Error> {
        let Self { selection, query, .. } = self;
        let (tables, tally, mut findings) = if self.counts_branches {
            let (tables, tally, cleaning) = table::branch_tables(profile, selection, query)?;
            let mut findings = events_without_branches(profile, &tables, &tally);
            findings.extend(branches::dropped_entries(&cleaning));
            (tables, tally, findings)
        } else {
            let (mut tables, tally) = table::tables(profile, selection, query)?;
            if selection.events.is_none() && profile.capabilities().any(|it| it.comes_in_bursts()) {
                table::keep_those_with_values(&mut tables, query.keys.len());
            }
            (tables, tally, Vec::new())
        };
        findings.extend(self.findings(profile, &tables, &tally));
        Ok((tables, findings))
    }

    pub(crate) fn findings(
        &self,
        profile: &Profile,
        tables: &[table::Table<'_>],
        tally: &Tally,
    ) -> Vec<Finding> {
        let (keys, mut findings) = (&self.query.keys, findings::of(profile, tally));
        // Many sources of branches lack some of the default keys, which nobody asked for.
        if !keys.iter().map(|key| &key.name).eq(usual_keys(true).split(',')) {
            findings.extend(findings::of_columns(profile, keys, tables));
        }
        findings.extend(self.selection.accumulate.then(accumulated_warning));
        findings.extend(origin_findings(profile, keys));
        if tally.kept == 0 {
            findings.push(no_samples(profile, &self.selection));
        } else if self.wants_stacks && !profile.has_stacks() {
            let finding = Finding::new(Kind::NoStacks, "the recording has no stacks");
            findings.push(finding.remedy("record with -g"));
        }
        findings
    }
}

fn events_without_branches(
    profile: &Profile,
    tables: &[table::Table<'_>],
    tally: &Tally,
) -> Vec<Finding> {
    let mut sections = table::sections(profile, tally);
    sections.retain(|it| tally.kept > 0 && tables.iter().all(|of| of.section.events != it.events));
    // The timer and the other products of bursts are not meant to have any.
    let lacks_stacks = |id| !profile.event(id).attr.sample_type.contains(SampleType::BRANCH_STACK);
    let has_bursts = profile.capabilities().any(|it| it.comes_in_bursts());
    sections.retain(|it| !(has_bursts && lacks_stacks(it.events[0])));
    let finding = |section: table::Section| {
        let message = format!("no selected sample of {} has a branch that counts", section.name);
        Finding::new(Kind::NoBranches, message).remedy("--no-branch-stack shows the samples")
    };
    sections.into_iter().map(finding).collect()
}

fn no_samples(profile: &Profile, selection: &Selection) -> Finding {
    let finding = |message: &str, remedy| Finding::new(Kind::NoSamples, message).remedy(remedy);
    if profile.events().iter().all(|event| event.samples == 0) {
        return finding("the recording has no samples", "record for longer, or with a higher -F");
    }
    if let Some((first, last)) = profile.time_span().filter(|_| !selection.times.is_empty()) {
        let is_outside = selection.times.iter().all(|it| *it.end() < first || last < *it.start());
        if is_outside || (Selection { times: Vec::new(), ..selection.clone() }).is_everything() {
            let [first, last] =
                [first, last].map(|it| format!("{}.{:09}", it / 1_000_000_000, it % 1_000_000_000));
            return finding(
                &format!(
                    "no sample lies within --time; the recording runs from {first} to {last} seconds"
                ),
                "give times between those, or shares such as 10%-20%",
            );
        }
    }
    finding(
        "no sample matches the selection, which looks at where samples were taken and not at their \
         callers",
        "`report --no-children --sort FIELD` shows the values",
    )
}

/// How the counted tables are shown.
#[derive(Clone, Copy)]
pub struct Report<'a> {
    pub profile: &'a Profile,
    pub query: &'a Query,
    pub format: Format,
    pub show_samples: bool,
    pub show_period: bool,
}

impl<'a> Report<'a> {
    pub fn document(self, tables: &'a [table::Table<'a>]) -> Document<'a> {
        // CSV has its header even without any event.
        let mut document = Document::from(self.table("", Weight::default(), false, [].iter()));
        for table @ table::Table { section, whole, rows, .. } in tables {
            document.heading(format!("{}: {}", section.name, self.totals(table)), []);
            document.push(self.table(&section.name, *whole, section.is_latency, rows.iter()));
        }
        document
    }

    /// What a table's percentages are of, in words.
    pub fn totals(self, table: &table::Table<'_>) -> String {
        let Weight { samples, period } = table.whole;
        let count =
            counted(samples, if table.counts_branches { "branch record" } else { "sample" });
        match (table.counts_branches, table.section.kind_of_time(self.profile)) {
            (true, _) => count,
            _ if table.section.is_faded => format!("{count}, of which the older weigh less"),
            (_, Some(time)) => format!("{count}, {:.3} s {time}", period as f64 / 1e9),
            _ if table.section.is_latency => {
                format!("{count}, each divided among the threads that were running")
            }
            _ if table.section.counts_bytes(self.profile) => {
                format!("{count}, standing for {}", counted(period, "byte"))
            }
            (_, None) => format!("{count}, standing for {}", counted(period, "event")),
        }
    }

    /// Some rows of one event, whose percentages are of `whole`.
    pub fn table(
        self,
        event: &'a str,
        whole: Weight,
        is_latency: bool,
        rows: impl Iterator<Item = &'a Row<'a>> + Clone,
    ) -> Table<'a> {
        let Self { profile, query: Query { keys, children, tree, .. }, format, .. } = self;
        let percent = |weight: Weight| Cell::Percent(weight.percent_of(whole));
        let title = |is_shown, figure| if is_shown { self.title(figure, is_latency) } else { "" };
        let mut table = Table::of(format, rows.clone());
        table
            .data("event", |_| event)
            .weights(|row| (row.total, whole))
            .shown(title(*children, Figure::Children), |row| percent(row.total))
            .shown(title(true, Figure::Overhead), |row| percent(row.own))
            .shown(title(self.show_samples, Figure::Samples), |row| row.own.samples)
            .shown(title(self.show_period, Figure::Period), |row| row.own.period)
            .fields(keys, |row, key| self.cell(key, &row.values[key]));
        if format == Format::Json && *children {
            table
                .data("self_samples", |row| row.own.samples)
                .data("self_period", |row| row.own.period)
                .data("self_percent", |row| percent(row.own));
        }
        if format == Format::Json && tree.is_some() {
            table.data("call_tree", |row| {
                Table::of(format, &row.tree)
                    .data("depth", |node| node.depth)
                    .data("sym", |node| profile.show(node.label))
                    .weights(|node| (node.weight, whole))
                    .finish()
            });
        }
        let trees = rows.take_while(|_| format == Format::Text && tree.is_some());
        Table { trees: trees.map(|row| self.tree(row, whole)).collect(), ..table.finish() }
    }

    pub(super) fn title(self, figure: Figure, is_latency: bool) -> &'static str {
        match figure {
            Figure::Children => "Children",
            Figure::Overhead if self.query.children => "Self",
            Figure::Overhead if is_latency => "Latency",
            Figure::Overhead => "Overhead",
            Figure::Samples => "Samples",
            Figure::Period => "Period",
        }
    }

    /// The cell for a value of the key with this index.
    #[inline]
    pub(super) fn cell(self, key: usize, value: &'a Value<'a>) -> Cell<'a> {
        match (self.query.keys[key].role, value) {
            (Role::TimeSlice(decimals), Value::Unsigned(time)) if !self.format.is_data() => {
                let fraction = format!("{:09}", time % 1_000_000_000);
                Cell::Figure(format!("{}.{fraction:.decimals$}", time / 1_000_000_000))
            }
            _ => value.into(),
        }
    }

    pub(super) fn tree(self, row: &Row<'_>, whole: Weight) -> Tree<'a> {
        let node = |&table::Node { depth, label, weight, ending, .. }| Node {
            depth,
            name: self.profile.show(label),
            weight,
            ending,
        };
        Tree { nodes: row.tree.iter().map(node).collect(), total: row.total, whole }
    }
}
