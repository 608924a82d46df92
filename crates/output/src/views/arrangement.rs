//! `report` with `--fields`, `--hierarchy` or `--group`: the same counted tables, laid out otherwise.

use skidless_analysis::table;
use skidless_analysis::table::lines::{self, Amount, Column, Figure, Line, Ranking};
use skidless_engine::Weight;

use super::report::Report;
use crate::document::{Cell, Document, Table};

const INDENT: &str = "   ";

pub struct Arrangement {
    pub columns: Vec<Column>,
    pub ranking: Ranking,
    /// Give each key a level, with the sums of the levels below it.
    pub is_hierarchy: bool,
    /// Show the events of a group side by side.
    pub joins_groups: bool,
    /// Put a group's numbers for one figure in one cell, as perf does between separators.
    pub joins_cells: bool,
    /// Lines that are under this percentage in every event are left out.
    pub least_percent: f64,
}

fn cell(figure: Figure, Amount { own, total }: Amount, whole: Weight) -> Cell<'static> {
    match figure {
        Figure::Children => Cell::Percent(total.percent_of(whole)),
        Figure::Overhead => Cell::Percent(own.percent_of(whole)),
        Figure::Samples => own.samples.into(),
        Figure::Period => own.period.into(),
    }
}

impl Arrangement {
    pub fn document<'a>(&self, report: Report<'a>, tables: &'a [table::Table<'a>]) -> Document<'a> {
        let groups = match self.joins_groups {
            true => lines::by_group(tables, report.profile),
            false => tables.iter().map(|table| vec![table]).collect(),
        };
        let mut document = report.document(&[]);
        for group in groups {
            let mut titles =
                group.iter().map(|it| format!("{}: {}", it.section.name, report.totals(it)));
            document.heading(titles.next().unwrap_or_default(), titles);
            let arrange = if self.is_hierarchy { lines::hierarchy } else { lines::side_by_side };
            let mut lines = arrange(&group, report.query.keys.len(), &self.ranking);
            lines.retain(|line| {
                let mut amounts = line.amounts.iter().zip(&group);
                amounts.any(|(it, table)| it.total.percent_of(table.whole) >= self.least_percent)
            });
            let table::Table { section, whole, .. } = group[0];
            document.push(if report.format.is_data() {
                // CSV and JSON keep their columns, and take only the order.
                let rows = lines.iter().filter_map(|line| Some(line.row?.1));
                report.table(&section.name, *whole, section.is_latency, rows)
            } else {
                self.table(report, &group, &lines)
            });
        }
        document
    }

    fn table<'a>(
        &self,
        report: Report<'a>,
        group: &[&'a table::Table<'a>],
        lines: &[Line<'a>],
    ) -> Table<'a> {
        let (keys, mut table) = (&report.query.keys, Table::of(report.format, lines));
        for &column in &self.columns {
            let figure = match column {
                Column::Figure(figure) => figure,
                Column::Key(_) if self.is_hierarchy => continue,
                Column::Key(key) => {
                    table.fields(&keys[key..=key], |line, _| report.cell(key, &line.values[key]));
                    continue;
                }
            };
            let title = report.title(figure, group[0].section.is_latency);
            let of = |line: &Line<'_>, event: usize| {
                cell(figure, line.amounts[event], group[event].whole)
            };
            if group.len() == 1 {
                table.shown(title, |line| of(line, 0));
            } else if self.joins_cells {
                let texts = |line| Vec::from_iter((0..group.len()).map(|it| of(line, it).text()));
                table.shown(title, |line| Cell::Figure(texts(line).join(" ")));
            } else {
                for (event, table::Table { section, .. }) in group.iter().enumerate() {
                    let name = &section.name;
                    let title = if title == "Overhead" { name } else { &format!("{title}:{name}") };
                    table.shown(title, |line| of(line, event));
                }
            }
        }
        if self.is_hierarchy {
            let title = Vec::from_iter(keys.iter().map(|key| key.title())).join(" / ");
            table.shown(&title, |line| {
                let depth = line.values.len() - 1;
                INDENT.repeat(depth) + &report.cell(depth, &line.values[depth]).text()
            });
        }
        let tree =
            |line: &Line<'a>| line.row.map(|(event, row)| report.tree(row, group[event].whole));
        Table {
            trees: lines.iter().map(|it| tree(it).unwrap_or_default()).collect(),
            ..table.finish()
        }
    }
}
