//! A value profile for people: the commonest values, with the histogram beside them.

use std::io::{self, Write};

use skidless_analysis::values::{
    ArgumentValues, CAPACITY, Distribution, FunctionValues, LEAST_PERCENT, Shares, Span,
};
use skidless_engine::registers::Origin;
use skidless_engine::{Value, Weight};
use skidless_findings::counted;

use crate::escape;

const BAR: f64 = 20.0;
const NEARLY_CONSTANT: f64 = 90.0;
/// A number without a type is more likely an address from here on.
const LEAST_ADDRESS: u64 = 1 << 22;

#[derive(Clone, Copy)]
pub struct TextStyle {
    pub most_callers: usize,
    pub width: Option<usize>,
}

impl TextStyle {
    fn name(self, name: &str) -> String {
        let room = self.width.map_or(usize::MAX, |width| (width / 3).max(16));
        escape::shorten(&escape::for_terminal(name), room).into_owned()
    }

    fn value(self, value: &Value<'_>) -> String {
        match value {
            Value::Address(number) if *number < LEAST_ADDRESS => number.to_string(),
            Value::Absent => "an unknown caller".to_owned(),
            other => self.name(&other.to_string()),
        }
    }
}

pub(super) fn write(
    functions: &[FunctionValues<'_>],
    style: TextStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    for (index, function) in functions.iter().enumerate() {
        out.write_all(if index > 0 { b"\n" } else { b"" })?;
        write_title(function, out)?;
        function.arguments.iter().try_for_each(|it| write_argument(it, style, out))?;
    }
    Ok(())
}

fn write_title(function: &FunctionValues<'_>, out: &mut dyn Write) -> io::Result<()> {
    let (subject, Weight { samples, period }) = (&function.subject, function.weight);
    let amount = match subject.shares {
        // Its periods are right only in proportion.
        _ if subject.origin == Some(Origin::Emulated) => counted(samples, "sample"),
        Shares::Calls if samples == period => counted(samples, "call"),
        Shares::Calls => format!("about {period} calls, from {}", counted(samples, "sample")),
        _ => counted(samples, "sample"),
    };
    let [name, event] = [&subject.function, &subject.event].map(|it| escape::for_terminal(it));
    writeln!(out, "{name}: {amount} ({event})")?;
    let origin = subject.origin.map_or("", |origin| match origin {
        Origin::Pebs => " Registers were captured by PEBS.",
        Origin::Breakpoint => " Registers were captured by a breakpoint.",
        Origin::Probe => " Registers were captured by a probe.",
        Origin::Emulated => {
            " Registers were computed by the software PMU, which favours slow code."
        }
        Origin::Fault => " Registers were captured at the fault.",
        Origin::Interrupt => " Registers are the interrupt's, and not precise.",
        Origin::KernelEntry => " Registers are from the thread's entry to the kernel.",
    });
    writeln!(out, "Shares are of {}.{origin}", subject.shares.name())
}

fn write_argument(
    argument: &ArgumentValues<'_>,
    style: TextStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    let ArgumentValues { name, type_name, all, by_caller } = argument;
    let type_name = type_name.map_or(String::new(), |name| format!(" ({name})"));
    write!(out, "\n  {}{type_name}: ", style.name(name))?;
    write_distribution(all, 4, style, out)?;
    if let [(caller, _)] = &by_caller[..] {
        let is_known = *caller != Value::Absent;
        return if is_known {
            writeln!(out, "    all from {}", style.value(caller))
        } else {
            Ok(())
        };
    }
    for (caller, values) in by_caller.iter().take(style.most_callers) {
        let percent = values.weight.percent_of(all.weight);
        write!(out, "    from {} ({percent:.2}%): ", style.value(caller))?;
        write_distribution(values, 6, style, out)?;
    }
    match by_caller.len().saturating_sub(style.most_callers) {
        0 => Ok(()),
        more => writeln!(out, "    and {}; raise --top", counted(more as u64, "more caller")),
    }
}

fn verdict(values: &Distribution<'_>, style: TextStyle) -> String {
    let count = match (values.distinct, &values.commonest[..]) {
        (Some(0), _) => return "not in a register that was recorded".to_owned(),
        (Some(1), [(only, _)]) => return format!("always {}", style.value(only)),
        (Some(count), _) => counted(count as u64, "value"),
        (None, _) => format!("over {CAPACITY} values"),
    };
    let span = values.span.map_or(String::new(), |span| format!(" in {}", span_text(span)));
    let constancy = match values.constancy() {
        Some(percent @ NEARLY_CONSTANT..) => format!("nearly constant ({percent:.2}%)"),
        Some(percent) => format!("the commonest has {percent:.2}%"),
        None => format!("none has {LEAST_PERCENT}%"),
    };
    format!("{count}{span}; {constancy}")
}

/// As `--where` reads a range.
fn span_text(Span { low, high }: Span) -> String {
    match (low, high) {
        _ if low == high => low.to_string(),
        _ if low >= 0 && high >> 32 != 0 => format!("{low:#x}..={high:#x}"),
        _ => format!("{low}..={high}"),
    }
}

/// Large bounds are easier to compare as powers.
fn bucket_text(span: Span) -> String {
    match span.low.checked_ilog2() {
        Some(power @ 24..) => format!("1<<{power}..1<<{}", power + 1),
        _ => span_text(span),
    }
}

fn write_distribution(
    values: &Distribution<'_>,
    indent: usize,
    style: TextStyle,
    out: &mut dyn Write,
) -> io::Result<()> {
    writeln!(out, "{}", verdict(values, style))?;
    if values.distinct.is_some_and(|count| count <= 1) {
        return Ok(());
    }
    let (left, right) = (value_lines(values, style), histogram_lines(values));
    let width = left.iter().map(|line| escape::width(line) + 4).max().unwrap_or(0);
    for row in 0..left.len().max(right.len()) {
        let [left, right] = [&left, &right].map(|lines| lines.get(row).map_or("", String::as_str));
        let gap = width - escape::width(left);
        writeln!(out, "{}", format!("{:indent$}{left}{:gap$}{right}", "", "").trim_end())?;
    }
    Ok(())
}

fn value_lines(values: &Distribution<'_>, style: TextStyle) -> Vec<String> {
    let line = |weight: Weight, text| format!("{:6.2}%  {text}", weight.percent_of(values.weight));
    let mut lines =
        Vec::from_iter(values.commonest.iter().map(|it| line(it.1, style.value(&it.0))));
    let listed: Weight = values.commonest.iter().map(|(_, weight)| *weight).sum();
    let others = Weight {
        period: values.weight.period.saturating_sub(listed.period),
        samples: values.weight.samples - listed.samples,
    };
    if others.samples > 0 && listed.samples > 0 {
        lines.push(line(others, "(others)".to_owned()));
    }
    lines
}

fn histogram_lines(values: &Distribution<'_>) -> Vec<String> {
    let labels = Vec::from_iter(values.histogram.iter().map(|(span, _)| bucket_text(*span)));
    let width = labels.iter().map(String::len).max().unwrap_or(0);
    let line = |(label, (_, weight)): (&String, &(Span, Weight))| {
        let percent = weight.percent_of(values.weight);
        let bar = "█".repeat((percent / 100.0 * BAR).round() as usize);
        format!("{label:>width$} {percent:6.2}% {bar}")
    };
    labels.iter().zip(&values.histogram).map(line).collect()
}
