//! `skidless doctor`.

mod recorder;
mod self_test;
mod trials;

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use skidless_findings::counted;
use skidless_output::document::{Format, Table};
use skidless_pmu::Machine;
use skidless_record::{Ability, Survey};
use skidless_self_test::{Source, Workload};

use crate::stdout::{self, FormatArgs};

#[derive(clap::Args)]
pub struct Args {
    /// Record workloads with known answers through every source, or these; exit with 1 on a failure
    #[arg(long, value_name = "SOURCES", num_args = 0..=1, value_delimiter = ',', value_parser = PossibleValuesParser::new(Source::NAMES).try_map(|name| name.parse::<Source>()))]
    self_test: Option<Vec<Source>>,
    /// Run one workload of the self-test, and print its answers
    #[arg(long, hide = true, conflicts_with = "self_test")]
    workload: Option<Workload>,
    /// Run so many rounds of the workload, instead of for a fixed time
    #[arg(long, hide = true, requires = "workload")]
    rounds: Option<u32>,
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if let Some(workload) = args.workload {
        let answers = workload.run(args.rounds);
        return stdout::print(|out| writeln!(out, "{answers}")).map(|()| ExitCode::SUCCESS);
    }
    let machine = Machine::read(Path::new("/"));
    if let Some(sources) = &args.self_test {
        return self_test::run(&machine, sources, args.format.format());
    }
    let abilities = Survey::new(&machine).abilities();
    stdout::print(|out| match args.format.format() {
        Format::Text => write_text(&machine, abilities, out),
        format => table(&abilities, format).write(format, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_text(machine: &Machine, abilities: Vec<Ability>, out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "{}\n", describe(machine))?;
    abilities.into_iter().try_for_each(|Ability { name, answer }| match answer {
        Ok(how) => writeln!(out, "{name:<22} yes  {how}"),
        Err(why) => {
            writeln!(out, "{name:<22} no   {}\n{:<27} remedy: {}", why.cause, "", why.remedy)
        }
    })
}

fn table(abilities: &[Ability], format: Format) -> Table<'_> {
    Table::of(format, abilities)
        .data("ability", |it| it.name)
        .data("available", |it| if it.answer.is_ok() { "yes" } else { "no" })
        .data("detail", |it| it.answer.as_ref().unwrap_or_else(|why| &why.cause).as_str())
        .data("remedy", |it| it.answer.as_ref().err().map(|why| &*why.remedy))
        .finish()
}

fn describe(machine: &Machine) -> String {
    format!(
        "{}, {}{}, {}\nperf_event_paranoid is {}, {} CAP_PERFMON; at most {} samples a second",
        machine.cpu.name.as_deref().unwrap_or(std::env::consts::ARCH),
        counted(machine.online_cpus.len() as u64, "CPU"),
        if machine.is_virtual { " in a virtual machine" } else { "" },
        machine.kernel,
        machine.paranoid.map_or("absent".to_owned(), |level| level.to_string()),
        if machine.privileged { "with" } else { "without" },
        machine.max_sample_rate,
    )
}
