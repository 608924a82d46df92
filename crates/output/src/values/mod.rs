//! Value profiles.

mod text;

use std::io::{self, Write};

use skidless_analysis::values::{ArgumentValues, Distribution, FunctionValues, Span, Subject};
use skidless_engine::{Value, Weight};

use crate::grid::{Cell, Format, Grid};

pub use text::TextStyle;

pub fn write(
    functions: &[FunctionValues<'_>],
    format: Format,
    style: TextStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    match format {
        Format::Text => text::write(functions, style, out),
        Format::Csv => table(functions).write(format, None, out),
        Format::Json => write_json(functions, out),
    }
}

const WEIGHT: [&str; 3] = ["samples", "period", "percent"];

fn weight_cells(weight: Weight, whole: Weight) -> [Cell<'static>; 3] {
    let Weight { samples, period } = weight;
    [Cell::count(samples), Cell::count(period), Cell::Percent(weight.percent_of(whole))]
}

fn bounds(span: Option<Span>) -> [Cell<'static>; 2] {
    let cell = |number: i128| match u64::try_from(number) {
        Ok(number) => Cell::count(number),
        // Only the end of the lowest range is beyond any argument.
        Err(_) => Cell::Value(Value::Signed(number.try_into().unwrap_or(i64::MIN))),
    };
    span.map_or([Cell::ABSENT, Cell::ABSENT], |span| [cell(span.low), cell(span.high)])
}

fn subject_cells(subject: &Subject) -> [Cell<'_>; 3] {
    let origin = subject.origin.map_or(Cell::ABSENT, |origin| Cell::text(origin.name()));
    [Cell::text(subject.shares.name()), origin, Cell::text(&subject.function)]
}

fn argument_cells<'a>(argument: &'a ArgumentValues<'_>) -> [Cell<'a>; 2] {
    [Cell::text(&argument.name), argument.type_name.map_or(Cell::ABSENT, Cell::text)]
}

fn table<'a>(functions: &'a [FunctionValues<'_>]) -> Grid<'a> {
    let names = "shares_of origin function argument type scope caller row value low high";
    let mut grid = Grid::new(["event"].into_iter().chain(WEIGHT).chain(names.split(' ')));
    for FunctionValues { subject, weight, arguments } in functions {
        for argument in arguments.iter().filter(|it| it.all.weight.samples > 0) {
            let callers = argument.by_caller.iter().map(|it| ("caller", Cell::of(&it.0), &it.1));
            let scopes = [("all", Cell::ABSENT, &argument.all)].into_iter().chain(callers);
            for (scope, caller, values) in scopes {
                let mut add = |row, shares, value, span| {
                    let mut cells = vec![Cell::text(&subject.event)];
                    cells.extend::<[_; 3]>(shares);
                    cells
                        .extend(subject_cells(subject).into_iter().chain(argument_cells(argument)));
                    cells.extend([Cell::text(scope), caller.clone(), Cell::text(row), value]);
                    cells.extend(bounds(span));
                    grid.rows.push(cells);
                };
                add("total", weight_cells(values.weight, *weight), Cell::ABSENT, values.span);
                for (value, weight) in &values.commonest {
                    add("value", weight_cells(*weight, values.weight), Cell::of(value), None);
                }
                for &(span, weight) in &values.histogram {
                    add("range", weight_cells(weight, values.weight), Cell::ABSENT, Some(span));
                }
            }
        }
    }
    grid
}

fn write_json(functions: &[FunctionValues<'_>], out: &mut dyn Write) -> io::Result<()> {
    let mut grid = Grid::new(["event", "shares_of", "origin", "function", "samples", "period"]);
    for FunctionValues { subject, weight, .. } in functions {
        let counts = [weight.samples, weight.period].map(Cell::count);
        let event = [Cell::text(&subject.event)].into_iter();
        grid.rows.push(event.chain(subject_cells(subject)).chain(counts).collect());
    }
    grid.write_json(out, |index, out| {
        write!(out, ",\"arguments\":")?;
        write_arguments(&functions[index], out)
    })
}

fn write_arguments(function: &FunctionValues<'_>, out: &mut dyn Write) -> io::Result<()> {
    let mut grid = Grid::new(["argument", "type"]);
    grid.rows.extend(function.arguments.iter().map(|it| argument_cells(it).to_vec()));
    grid.write_json(out, |index, out| {
        let ArgumentValues { all, by_caller, .. } = &function.arguments[index];
        write_members(all, function.weight, out)?;
        write!(out, ",\"callers\":")?;
        let mut callers = Grid::new(["caller"]);
        callers.rows.extend(by_caller.iter().map(|(caller, _)| vec![Cell::of(caller)]));
        callers.write_json(out, |index, out| write_members(&by_caller[index].1, all.weight, out))
    })
}

fn write_members(values: &Distribution<'_>, whole: Weight, out: &mut dyn Write) -> io::Result<()> {
    let distinct = values.distinct.map_or(Cell::ABSENT, |count| Cell::count(count as u64));
    let constancy = values.constancy().map_or(Cell::ABSENT, Cell::Percent);
    let names = WEIGHT.into_iter().chain(["distinct", "constant_percent", "low", "high"]);
    let cells = weight_cells(values.weight, whole).into_iter().chain([distinct, constancy]);
    for (name, cell) in names.zip(cells.chain(bounds(values.span))) {
        write!(out, ",\"{name}\":")?;
        cell.write_json(out)?;
    }
    let mut commonest = Grid::new(["value"].into_iter().chain(WEIGHT));
    for (value, weight) in &values.commonest {
        commonest
            .rows
            .push([&[Cell::of(value)][..], &weight_cells(*weight, values.weight)].concat());
    }
    let mut histogram = Grid::new(["low", "high"].into_iter().chain(WEIGHT));
    for &(span, weight) in &values.histogram {
        histogram
            .rows
            .push([&bounds(Some(span))[..], &weight_cells(weight, values.weight)].concat());
    }
    [("values", commonest), ("histogram", histogram)].into_iter().try_for_each(|(name, grid)| {
        write!(out, ",\"{name}\":")?;
        grid.write(Format::Json, None, out)
    })
}
