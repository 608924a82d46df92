//! Prints the heaviest pairs of caller and callee in a recording, for each event.
//!
//!     cargo run --example hot_calls -- perf.data 'comm == "server"'

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::process::ExitCode;

use skidless::{Error, Field, Filter, Recording};

/// The summed period of each caller and callee.
pub type Calls = BTreeMap<(String, String), u64>;

/// By event, since the periods of different events do not add up.
pub fn calls(path: &str, expression: Option<&str>) -> Result<BTreeMap<String, Calls>, Error> {
    let recording = Recording::open(path)?;
    let mut samples = recording.samples();
    if let Some(expression) = expression {
        samples = samples.filter(&Filter::new(expression)?);
    }
    let (event, period) = (Field::new("event")?, Field::new("period")?);
    let mut by_event = BTreeMap::<String, Calls>::new();
    let findings = samples.for_each(|sample| {
        let stack = sample.stack();
        let mut real = stack.frames().iter().filter(|frame| !frame.is_inlined());
        let (Some(callee), Some(caller)) = (real.next(), real.next()) else { return };
        let name = sample.get(&event).map(|name| name.to_string()).unwrap_or_default();
        let pair = (caller.function().into(), callee.function().into());
        let sum = by_event.entry(name).or_default().entry(pair).or_default();
        *sum = sum.saturating_add(sample.get(&period).and_then(|it| it.as_u64()).unwrap_or(1));
    })?;
    for finding in findings {
        eprintln!("warning: {}", finding.to_string().escape_debug());
    }
    Ok(by_event)
}

fn print(event: &str, calls: Calls) {
    let mut heaviest = Vec::from_iter(calls);
    heaviest.sort_by_key(|(_, period)| Reverse(*period));
    // Names come from the recording, so they are escaped for the terminal.
    println!("{}", event.escape_debug());
    for ((caller, callee), period) in heaviest.iter().take(10) {
        println!("{period:>15}  {} -> {}", caller.escape_debug(), callee.escape_debug());
    }
}

fn main() -> ExitCode {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().unwrap_or("perf.data".into());
    match calls(&path, arguments.next().as_deref()) {
        Ok(by_event) => {
            by_event.into_iter().for_each(|(event, calls)| print(&event, calls));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        }
    }
}
