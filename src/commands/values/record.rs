//! `skidless values record`.

use std::process::ExitCode;

use skidless_analysis::values::CALLS_OF;
use skidless_findings::{Finding, Kind};
use skidless_pmu::software::Product;
use skidless_pmu::{CallSource, Emulation, Machine, PmuChoice, Rate, Refusal, Request};

use crate::commands::record::{self, Preset};

#[derive(Clone, Copy, clap::ValueEnum)]
enum Source {
    Pebs,
    Breakpoint,
    Uprobe,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Values")]
pub struct Calls {
    /// The functions whose calls to record; without it, all, with PEBS or the software PMU
    #[arg(long, value_name = "FUNCTIONS", value_delimiter = ',', action = clap::ArgAction::Append)]
    at: Vec<String>,
    /// What captures the calls [default: PEBS, or else breakpoints, or uprobes for more than four]
    #[arg(long, value_enum)]
    source: Option<Source>,
}

impl Calls {
    /// Breakpoints see every call of the functions that are named, so they come first.
    fn emulation(
        &self,
        functions: &[String],
        pmu: PmuChoice,
        machine: &Machine,
    ) -> Result<Option<Emulation>, Refusal> {
        if pmu == PmuChoice::Software && self.source.is_some() {
            let cause = "--source and --pmu software each choose what captures the calls";
            return Err(Refusal::mistake(cause, "give one of them"));
        }
        let is_open = functions.is_empty() && self.source.is_none();
        let missing = CallSource::why_no_pebs(machine).filter(|_| is_open);
        let name = (!functions.is_empty()).then(|| format!("{CALLS_OF}{}", functions.join(",")));
        Ok(pmu.emulation(Product::Calls, missing).map(|task| Emulation { name, ..task }))
    }
}

impl Preset for Calls {
    const NAME: &str = "skidless values record";
    const ABOUT: &str = "Record the arguments and callers of functions";

    fn apply(&self, request: &mut Request, machine: &Machine) -> Result<Option<String>, Refusal> {
        if !request.events.is_empty() {
            let cause = "`values record` chooses its own events";
            return Err(Refusal::mistake(cause, "leave -e out, or use `record -I`"));
        }
        let mut functions = self.at.clone();
        functions.sort();
        functions.dedup();
        if let Some(emulation) = self.emulation(&functions, request.pmu, machine)? {
            request.emulation = Some(emulation);
            return Ok(None);
        }
        let asked = self.source.map(|source| match source {
            Source::Pebs => CallSource::Pebs,
            Source::Breakpoint => CallSource::Breakpoint,
            Source::Uprobe => CallSource::Uprobe,
        });
        let source =
            CallSource::choose(asked, functions.len(), machine, skidless_record::check_uprobes)?;
        source.apply(&functions, request, machine)?;
        Ok(Some(describe(source, request.rate, &functions)))
    }

    fn findings(&self, request: &Request) -> Option<Finding> {
        let (Some(Rate::Period(period)), None) = (request.rate, &request.emulation) else {
            return None;
        };
        let factor = (2..=period.isqrt().min(1000)).find(|&it| period.is_multiple_of(it))?;
        let message = format!(
            "one call in {period} can keep missing values that repeat every {factor} calls"
        );
        Some(Finding::new(Kind::Aliasing, message).remedy("give -c a prime"))
    }
}

fn describe(source: CallSource, rate: Option<Rate>, functions: &[String]) -> String {
    let calls = match rate {
        None | Some(Rate::Period(1)) => "every call".to_owned(),
        Some(Rate::Period(period)) => format!("one call in {period}"),
        Some(Rate::Frequency(hertz)) => format!("{hertz} calls a second"),
    };
    let names = functions.join(", ");
    match source {
        CallSource::Pebs => format!("{calls}, of any function, with PEBS"),
        CallSource::Breakpoint => format!("{calls} of {names}, with execute breakpoints"),
        CallSource::Uprobe => format!("{calls} of {names}, with uprobes"),
    }
}

pub fn run(args: record::Args) -> anyhow::Result<ExitCode> {
    record::run_preset::<Calls>(args)
}
