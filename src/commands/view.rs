//! A command for each listed view that has no flags of its own, such as `skidless ibs`.

use std::process::ExitCode;

use clap::{ArgMatches, FromArgMatches};
use skidless_output::views::{self, View};

use crate::failure::usage;
use crate::reading::{self, ViewArgs, percentage};

#[derive(clap::Args)]
struct Args {
    /// The fields to group by: sym for functions, srcline for lines, symoff for instructions, or any
    #[arg(short, long, value_name = "KEYS")]
    sort: Vec<String>,
    /// Leave out rows under this percentage
    #[arg(long, value_name = "PERCENT", default_value = "0", value_parser = percentage)]
    percent_limit: f64,
    #[command(flatten)]
    common: ViewArgs,
}

pub struct Command {
    view: &'static View,
    args: Args,
}

fn generated() -> impl Iterator<Item = &'static View> {
    views::ALL.iter().filter(|view| !view.has_own_flags)
}

impl clap::Subcommand for Command {
    fn augment_subcommands(parent: clap::Command) -> clap::Command {
        parent.subcommands(generated().map(|view| {
            <Args as clap::Args>::augment_args(clap::Command::new(view.command))
                .mut_arg("sort", |sort| sort.default_value(view.keys).hide(view.keys.is_empty()))
                .about(format!("Show {}", view.about))
        }))
    }

    fn augment_subcommands_for_update(parent: clap::Command) -> clap::Command {
        Self::augment_subcommands(parent)
    }

    fn has_subcommand(name: &str) -> bool {
        generated().any(|view| view.command == name)
    }
}

impl FromArgMatches for Command {
    fn from_arg_matches(parent: &ArgMatches) -> Result<Self, clap::Error> {
        let found = generated().find_map(|it| Some((it, parent.subcommand_matches(it.command)?)));
        let (view, own) =
            found.ok_or(clap::Error::new(clap::error::ErrorKind::MissingSubcommand))?;
        Ok(Self { view, args: Args::from_arg_matches(own)? })
    }

    fn update_from_arg_matches(&mut self, parent: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(parent).map(|parsed| *self = parsed)
    }
}

pub fn run(Command { view, args }: Command) -> anyhow::Result<ExitCode> {
    let keys = match view.keys {
        "" => Vec::new(),
        usual => reading::sort_keys(Some(&args.sort.join(",")), usual)?,
    };
    let profile = args.common.input.open()?;
    let selection = match view.is_of_recorded_events {
        true => args.common.selection.selection_as_recorded(&profile)?,
        false => args.common.selection.selection(&profile)?,
    };
    if view.is_of_recorded_events && selection.accumulate {
        return Err(usage("rates need each sample's own period; leave out --accumulate-period"));
    }
    let request = args.common.request(&profile, &selection, &keys, args.percent_limit);
    args.common.print((view.document)(request)?, args.common.style(&profile))?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
