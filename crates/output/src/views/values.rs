//! `values report`: what functions are called with.

use skidless_analysis::values::{self, ArgumentValues, CAPACITY, Distribution, FunctionValues};
use skidless_analysis::values::{LEAST_PERCENT, Query, Shares, Span};
use skidless_engine::registers::Origin;
use skidless_engine::{Value, Weight};
use skidless_findings::counted;

use super::view::{Error, Request, View};
use crate::document::{Bar, Block, Builder, Cell, Chart, Document, Format, Reference, Table};

pub const VIEW: View = View {
    name: "Values",
    about: "what functions are called with",
    command: "values report",
    has_own_flags: true,
    keys: "",
    is_of_recorded_events: false,
    suits: |profile| profile.capabilities().any(|it| it.has_registers || it.has_entry_registers),
    document: |request| {
        let query = Query { top: values::USUAL_TOP.get(), ..Query::default() };
        document(request, &query, !request.profile.capabilities().any(|it| it.has_registers))
    },
};

const NEARLY_CONSTANT: f64 = 0.9;
/// A smaller number without a type is more likely a count than an address.
const LEAST_ADDRESS: u64 = 1 << 22;

/// `only_calls` leaves out the events that do not count calls. Registers that were recorded only to
/// unwind a stack hold arguments only by chance.
pub fn document<'a>(
    Request { profile, selection, format, .. }: Request<'a>,
    query: &Query,
    only_calls: bool,
) -> Result<Document<'a>, Error> {
    let (mut functions, tally) = values::profile(profile, selection, query)?;
    functions.retain(|it| !only_calls || it.subject.shares == Shares::Calls);
    let findings = values::findings(profile, query, &functions, &tally);
    let blocks = match format {
        Format::Csv => vec![flat(&functions).into()],
        Format::Json => vec![nested(&functions).into()],
        _ => Vec::from_iter(functions.iter().flat_map(|function| {
            let charts = function.arguments.iter().flat_map(|it| charts(it, query.top));
            let about =
                Block::about([Some(Reference::Function(function.subject.function.clone()))]);
            [heading(function), about].into_iter().chain(charts)
        })),
    };
    Ok(Document { blocks, parts: None, findings })
}

fn heading<'a>(function: &FunctionValues<'_>) -> Block<'a> {
    let FunctionValues { subject, weight, time_percent, seen_percent, arguments, .. } = function;
    let samples = counted(weight.samples, "sample");
    let amount = match subject.shares {
        _ if let Some(percent) = time_percent => {
            format!("{percent:.2}% of the CPU time, {samples}")
        }
        Shares::Calls if weight.samples == weight.period => counted(weight.samples, "call"),
        Shares::Calls => format!("about {} calls, from {samples}", weight.period),
        _ => samples,
    };
    let origin = subject.origin.map_or("", |origin| match origin {
        Origin::Pebs => " Registers were captured by PEBS.",
        Origin::Breakpoint => " Registers were captured by a breakpoint.",
        Origin::Probe => " Registers were captured by a probe.",
        Origin::Emulated => {
            " Registers were computed by the software PMU. Shares of calls appear where its bursts \
             agree; `values record --at FUNCTION` counts them."
        }
        Origin::Fault => " Registers were captured at the fault.",
        Origin::Interrupt => " Registers are the interrupt's, and not precise.",
        Origin::KernelEntry => " Registers are from the thread's entry to the kernel.",
    });
    let of = match subject.shares {
        Shares::Time if function.is_recursive => "time without the callees', as it is recursive",
        Shares::Time if subject.origin == Some(Origin::Emulated) => "time, with the callees'",
        Shares::Events if subject.origin == Some(Origin::Emulated) => {
            "bursts' calls, not the run's"
        }
        shares => shares.name(),
    };
    let mut notes = vec![format!("Shares are of {of}.{origin}")];
    notes.extend(seen_percent.map(|percent| {
        format!("They are of only {percent:.0}% of its time. The rest is in calls whose start no burst saw.")
    }));
    match &arguments[..] {
        [] => notes.push("It has no parameters.".into()),
        [.., last] if last.name == "arg6" && last.type_name.is_none() && arguments.len() == 6 => {
            notes.push("Without debug information, it is not known which of these it takes.".into())
        }
        _ => {}
    }
    Block::Heading { title: format!("{}: {amount} ({})", subject.function, subject.event), notes }
}

fn value_text(value: &Value<'_>) -> String {
    match value {
        Value::Address(number) if *number < LEAST_ADDRESS => number.to_string(),
        Value::Absent => "an unknown caller".into(),
        other => other.to_string(),
    }
}

/// One chart over all callers, and then one for each of the heaviest.
fn charts<'a>(argument: &ArgumentValues<'_>, most: usize) -> Vec<Block<'a>> {
    let ArgumentValues { name, type_name, all, by_caller } = argument;
    let title = type_name.map_or(name.clone(), |type_name| format!("{name} ({type_name})"));
    let mut charts = vec![Block::Chart(chart(title, all, 0))];
    let remark = |title| Block::Chart(Chart { title, depth: 1, ..Chart::default() });
    let about = |caller| Block::about([Reference::function(caller)]);
    match &by_caller[..] {
        [(Value::Absent, _)] => {}
        [(only, _)] => {
            charts.extend([remark(format!("all from {}", value_text(only))), about(only)])
        }
        callers => {
            charts.extend(callers.iter().take(most).flat_map(|(caller, values)| {
                let percent = values.weight.percent_of(all.weight);
                let title = format!("from {} ({percent:.2}%)", value_text(caller));
                [Block::Chart(chart(title, values, 1)), about(caller)]
            }));
            if let more @ 1.. = callers.len().saturating_sub(most) as u64 {
                charts.push(remark(format!("and {}; raise --top", counted(more, "more caller"))));
            }
        }
    }
    charts
}

fn chart(title: String, values: &Distribution<'_>, depth: usize) -> Chart {
    let only = |note| Chart { title: title.clone(), note, depth, ..Chart::default() };
    let count = match (values.distinct, &values.commonest[..]) {
        (Some(0), _) => return only("not in a register that was recorded".into()),
        (Some(1), [(value, _)]) if values.is_scarce => {
            return only(format!("{} in the calls that were seen", value_text(value)));
        }
        (Some(1), [(value, _)]) => return only(format!("always {}", value_text(value))),
        (Some(count), _) => counted(count as u64, "value"),
        (None, _) => format!("over {CAPACITY} values"),
    };
    let span = values.span.map_or(String::new(), |span| format!(" in {span}"));
    let is_constant = values.least_constancy.is_some_and(|it| it >= NEARLY_CONSTANT);
    let constancy = match (values.constancy(), values.commonest.first()) {
        // Where the costliest value is a rare one, that matters more.
        (Some(percent), _) if is_constant && values.of_calls.first() == Some(&percent) => {
            format!("nearly constant ({percent:.2}% of calls)")
        }
        (Some(percent), _) if is_constant && !values.is_from_bursts => {
            format!("nearly constant ({percent:.2}%)")
        }
        _ if values.is_scarce => "too few were seen to tell their shares well".into(),
        (_, Some((_, weight))) => {
            let which = if values.is_from_bursts { "costliest" } else { "commonest" };
            format!("the {which} has {:.2}%", weight.percent_of(values.weight))
        }
        (_, None) => format!("none has {LEAST_PERCENT}%"),
    };
    let bar = |label, weight| Bar::new(label, weight, values.weight);
    let mut bars = Vec::from_iter(values.commonest.iter().enumerate().map(|(index, it)| {
        let calls = values.of_calls.get(index).map(|percent| format!("  ({percent:.0}% of calls)"));
        bar(value_text(&it.0) + &calls.unwrap_or_default(), it.1)
    }));
    let listed: Weight = values.commonest.iter().map(|(_, weight)| *weight).sum();
    let others = Weight {
        period: values.weight.period.saturating_sub(listed.period),
        samples: values.weight.samples - listed.samples,
    };
    bars.extend((others.samples > 0 && listed.samples > 0).then(|| bar("(others)".into(), others)));
    // Where every value is listed, their ranges would only say the same again.
    let histogram = Bar::histogram(if others.samples > 0 { &values.histogram } else { &[] });
    Chart { values: bars, histogram, ..only(format!("{count}{span}; {constancy}")) }
}

fn bounds<R>(
    table: &mut Builder<'_, impl Iterator<Item = R> + Clone>,
    span: impl Fn(R) -> Option<Span>,
) {
    // Only the start of the lowest range can be less than any argument.
    let signed = |number: i128| Value::Signed(number.try_into().unwrap_or(i64::MIN));
    let cell = |number: i128| number.try_into().map_or_else(|_| signed(number), Value::Unsigned);
    table
        .data("low", |row| Some(cell(span(row)?.low)))
        .data("high", |it| Some(cell(span(it)?.high)));
}

/// A row of CSV.
#[derive(Clone, Copy)]
struct FlatRow<'v, 'a> {
    function: &'v FunctionValues<'a>,
    argument: &'v ArgumentValues<'a>,
    caller: Option<&'v Value<'a>>,
    kind: &'static str,
    /// The row's weight, and the total that its percentage is of.
    weights: (Weight, Weight),
    value: Option<&'v Value<'a>>,
    span: Option<Span>,
    of_calls: Option<f64>,
}

fn flat<'a>(functions: &[FunctionValues<'a>]) -> Table<'a> {
    let mut rows = Vec::new();
    for function in functions {
        for argument in function.arguments.iter().filter(|it| it.all.weight.samples > 0) {
            let callers = argument.by_caller.iter().map(|(caller, values)| (Some(caller), values));
            for (caller, values) in [(None, &argument.all)].into_iter().chain(callers) {
                let mut add = |kind, weights, (value, of_calls), span| {
                    rows.push(FlatRow {
                        function,
                        argument,
                        caller,
                        kind,
                        weights,
                        value,
                        span,
                        of_calls,
                    });
                };
                let all = values.weight;
                add("total", (all, function.weight), (None, None), values.span);
                for (index, (value, weight)) in values.commonest.iter().enumerate() {
                    add(
                        "value",
                        (*weight, all),
                        (Some(value), values.of_calls.get(index).copied()),
                        None,
                    );
                }
                values
                    .histogram
                    .iter()
                    .for_each(|it| add("range", (it.1, all), (None, None), Some(it.0)));
            }
        }
    }
    let mut table = Table::of(Format::Csv, &rows);
    table
        .data("event", |it| it.function.subject.event.clone())
        .weights(|it| it.weights)
        .data("shares_of", |it| it.function.subject.shares.name())
        .data("origin", |it| it.function.subject.origin.map(Origin::name))
        .data("function", |it| it.function.subject.function.clone())
        .data("argument", |it| it.argument.name.clone())
        .data("type", |it| it.argument.type_name)
        .data("scope", |it| if it.caller.is_some() { "caller" } else { "all" })
        .data("caller", |it| it.caller.cloned())
        .data("row", |it| it.kind)
        .data("value", |it| it.value.cloned());
    bounds(&mut table, |it| it.span);
    table.data("calls_percent", |it| it.of_calls.map(Cell::Percent)).finish()
}

fn nested<'a>(functions: &[FunctionValues<'a>]) -> Table<'a> {
    let callers = |argument: &ArgumentValues<'a>| {
        let mut table = Table::of(Format::Json, &argument.by_caller);
        distribution(table.data("caller", |it| it.0.clone()), |it| &it.1, argument.all.weight);
        table.finish()
    };
    let arguments = |function: &FunctionValues<'a>| {
        let mut table = Table::of(Format::Json, &function.arguments);
        table.data("argument", |it| it.name.clone()).data("type", |it| it.type_name);
        distribution(&mut table, |it| &it.all, function.weight);
        table.data("callers", callers).finish()
    };
    Table::of(Format::Json, functions)
        .data("event", |it| it.subject.event.clone())
        .data("shares_of", |it| it.subject.shares.name())
        .data("origin", |it| it.subject.origin.map(Origin::name))
        .data("function", |it| it.subject.function.clone())
        .data("samples", |it| it.weight.samples)
        .data("period", |it| it.weight.period)
        .data("time_percent", |it| it.time_percent.map(Cell::Percent))
        .data("seen_percent", |it| it.seen_percent.map(Cell::Percent))
        .data("arguments", arguments)
        .finish()
}

/// Adds the members that an argument and a caller both have.
fn distribution<'r, 'a, R>(
    table: &mut Builder<'a, std::slice::Iter<'r, R>>,
    of: fn(&R) -> &Distribution<'a>,
    whole: Weight,
) {
    table
        .weights(|it| (of(it).weight, whole))
        .data("distinct", |it| of(it).distinct)
        .data("constant_percent", |it| of(it).constancy().map(Cell::Percent));
    bounds(table, |it| of(it).span);
    table.data("values", |row| {
        Table::of(Format::Json, of(row).commonest.iter().enumerate())
            .data("value", |(_, it)| it.0.clone())
            .weights(|(_, it)| (it.1, of(row).weight))
            .data("calls_percent", |(index, _)| {
                of(row).of_calls.get(index).copied().map(Cell::Percent)
            })
            .finish()
    });
    table.data("histogram", |row| {
        let mut buckets = Table::of(Format::Json, &of(row).histogram);
        bounds(&mut buckets, |it| Some(it.0));
        buckets.weights(|it| (it.1, of(row).weight)).finish()
    });
}
