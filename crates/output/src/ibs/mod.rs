//! The tables of `ibs`.

use std::io::{self, Write};
use std::ops::Range;

use skidless_analysis::ibs::{Estimate, Metric, Overview, Row};
use skidless_engine::{Field, Profile, Value};
use skidless_findings::counted;

use crate::escape;
use crate::grid::{Cell, Format, Grid, TextLayout};

const BEFORE_NAMES: [&str; 2] = ["Share", "Samples"];

pub struct Tables<'a> {
    pub profile: &'a Profile,
    pub keys: &'a [Field],
    pub overviews: &'a [Overview<'a>],
    /// Rows under this percentage are left out.
    pub least_percent: f64,
}

impl Tables<'_> {
    pub fn write(
        &self,
        format: Format,
        width: Option<usize>,
        out: &mut dyn Write,
    ) -> io::Result<()> {
        if format != Format::Text {
            return self.grid().write(format, None, out);
        }
        for overview in self.overviews {
            let name = escape::for_terminal(&self.profile.event(overview.event).name);
            let (all, basis) = (overview.all.weight, overview.basis.name());
            let samples = counted(all.samples, "sample");
            writeln!(
                out,
                "# {name}: {samples} of {} {basis}; rates are weighted by {basis}\n",
                all.period
            )?;
            let mut grid = self.text_grid(overview);
            width.inspect(|&width| shorten_names(&mut grid, self.keys.len(), width));
            grid.write(format, None, out)?;
            writeln!(out)?;
        }
        if self.overviews.is_empty() {
            return Ok(());
        }
        writeln!(out, "# Rates are percentages and latencies are cycles, ± one standard error.")
    }

    fn rows<'o>(&self, overview: &'o Overview<'o>) -> impl Iterator<Item = &'o Row<'o>> {
        let is_shown =
            |row: &&Row<'_>| row.weight.percent_of(overview.all.weight) >= self.least_percent;
        overview.rows.iter().filter(is_shown)
    }

    /// The metrics of every unit that has a table, so that all rows have the same columns.
    fn metrics(&self) -> Vec<&'static Metric> {
        let mut metrics = Vec::<&Metric>::new();
        for metric in self.overviews.iter().flat_map(|it| Metric::of(it.basis.unit())) {
            metrics.extend(metrics.iter().all(|it| it.name != metric.name).then_some(metric));
        }
        metrics
    }

    fn grid(&self) -> Grid<'_> {
        let metrics = self.metrics();
        let mut grid = Grid::new(["event", "samples", "period", "percent"]);
        grid.columns
            .extend(self.keys.iter().map(|key| key.name.clone()).chain(["weighted_by".into()]));
        for Metric { name, .. } in &metrics {
            grid.columns.extend(["", "_error", "_samples"].map(|ending| format!("{name}{ending}")));
        }
        for overview in self.overviews {
            let own = Metric::of(overview.basis.unit());
            let places = Vec::from_iter(
                metrics.iter().map(|metric| own.iter().position(|it| it.name == metric.name)),
            );
            for Row { values, weight, estimates } in self.rows(overview) {
                let mut cells = vec![Cell::text(&self.profile.event(overview.event).name)];
                cells.extend([weight.samples, weight.period].map(Cell::count));
                cells.push(Cell::Percent(weight.percent_of(overview.all.weight)));
                cells
                    .extend(values.iter().map(Cell::of).chain([Cell::text(overview.basis.name())]));
                cells.extend(
                    places.iter().flat_map(|&place| numbers(place.and_then(|it| estimates[it]))),
                );
                grid.rows.push(cells);
            }
        }
        grid
    }

    /// A column without any value takes no room. Names come before the estimates, which are wider
    /// than many terminals.
    fn text_grid<'o>(&self, overview: &'o Overview<'o>) -> Grid<'o> {
        let metrics = Metric::of(overview.basis.unit()).iter().enumerate();
        let shown = Vec::from_iter(metrics.filter(|&(it, _)| overview.all.estimates[it].is_some()));
        let titles = BEFORE_NAMES.into_iter().chain(self.keys.iter().map(|key| &*key.name));
        let mut grid = Grid::new(titles.chain(shown.iter().map(|(_, it)| it.title)));
        for row in [&overview.all].into_iter().chain(self.rows(overview)) {
            let share = row.weight.percent_of(overview.all.weight);
            let mut cells = vec![Cell::Percent(share), Cell::count(row.weight.samples)];
            cells.extend(row.values.iter().map(Cell::of));
            cells.resize(BEFORE_NAMES.len() + self.keys.len(), Cell::text("(all)"));
            cells.extend(shown.iter().map(|&(place, _)| Cell::text(words(row.estimates[place]))));
            grid.rows.push(cells);
        }
        grid
    }
}

/// The estimates are text too, and must stay whole. The `names` columns get what they leave.
fn shorten_names(grid: &mut Grid<'_>, names: usize, width: usize) {
    const NARROWEST: usize = 20;
    let places = BEFORE_NAMES.len()..BEFORE_NAMES.len() + names;
    let width_of = |part: Range<usize>| {
        let rows = grid.rows.iter().map(|row| &row[part.clone()]);
        TextLayout::of_rows(&grid.columns[part.clone()], rows, None).width()
    };
    let taken = width_of(0..places.start) + 2 + width_of(places.end..grid.columns.len());
    let room = (width.saturating_sub(taken) / names.max(1)).saturating_sub(2).max(NARROWEST);
    for cell in grid.rows.iter_mut().flat_map(|row| &mut row[places.clone()]) {
        if let Cell::Value(Value::Text(name)) = cell {
            *name = escape::shorten(&escape::for_terminal(name), room).into_owned().into();
        }
    }
}

fn numbers<'a>(estimate: Option<Estimate>) -> [Cell<'a>; 3] {
    let Some(Estimate { mean, error, samples }) = estimate else { return [Cell::ABSENT; 3] };
    [Cell::Decimal(mean), error.map_or(Cell::ABSENT, Cell::Decimal), Cell::count(samples)]
}

fn words(estimate: Option<Estimate>) -> String {
    match estimate {
        None => format!("{:>5}", "-"),
        Some(Estimate { mean, error: None, .. }) => format!("{mean:5.1} ±?"),
        Some(Estimate { mean, error: Some(error @ 9.95..), .. }) => {
            format!("{mean:5.1} ±{error:.0}")
        }
        Some(Estimate { mean, error: Some(error), .. }) => format!("{mean:5.1} ±{error:.1}"),
    }
}
