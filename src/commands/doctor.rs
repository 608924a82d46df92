//! `skidless doctor`.

use std::io::{self, Write};
use std::path::Path;
use std::process::ExitCode;

use skidless_output::grid::{Cell, Format, Grid};
use skidless_pmu::Machine;
use skidless_record::{Ability, Survey};

use crate::stdout::{self, FormatArgs};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    format: FormatArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let machine = Machine::read(Path::new("/"));
    let abilities = Survey::new(&machine).abilities();
    stdout::print(|out| match args.format.format() {
        Format::Text => write_text(&machine, abilities, out),
        format => grid(abilities).write(format, None, out),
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

fn grid(abilities: Vec<Ability>) -> Grid<'static> {
    let mut grid = Grid::new(["ability", "available", "detail", "remedy"]);
    for Ability { name, answer } in abilities {
        let (available, detail, remedy) = match answer {
            Ok(how) => ("yes", how, Cell::ABSENT),
            Err(why) => ("no", why.cause, Cell::text(why.remedy)),
        };
        grid.rows.push(vec![Cell::text(name), Cell::text(available), Cell::text(detail), remedy]);
    }
    grid
}

fn describe(machine: &Machine) -> String {
    format!(
        "{}, {} CPUs{}, {}\nperf_event_paranoid is {}, {} CAP_PERFMON; at most {} samples a second",
        machine.cpu.name.as_deref().unwrap_or(std::env::consts::ARCH),
        machine.online_cpus.len(),
        if machine.is_virtual { " in a virtual machine" } else { "" },
        machine.kernel,
        machine.paranoid.map_or("absent".to_owned(), |level| level.to_string()),
        if machine.privileged { "with" } else { "without" },
        machine.max_sample_rate,
    )
}
