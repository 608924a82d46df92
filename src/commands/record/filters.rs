//! `--filter` of `record` and `stat`. It belongs to the `-e` before it, so its place matters.

use clap::{Arg, ArgAction, ArgMatches, Command};
use skidless_pmu::{EventGroup, Refusal, parse_events};

const ID: &str = "filter";

/// Each expression, with how many `-e` come before it.
pub struct KernelFilters(Vec<(usize, String)>);

impl KernelFilters {
    /// Parses the values of `-e`, and gives each event its filters.
    pub fn events(&self, lists: &[String]) -> Result<Vec<EventGroup>, Refusal> {
        if self.0.iter().any(|(lists_before, _)| *lists_before == 0) {
            let remedy = "put it after one, as in -e syscalls:sys_enter_write --filter 'count > 5'";
            return Err(Refusal::mistake("--filter follows no -e", remedy));
        }
        let mut all = Vec::new();
        for (list, number) in lists.iter().zip(1..) {
            let own = self.0.iter().filter(|it| it.0 == number).map(|it| it.1.clone());
            let filter = own.reduce(|first, second| format!("({first}) && ({second})"));
            let mut groups = parse_events(list)?;
            for event in groups.iter_mut().flat_map(|group| &mut group.events) {
                event.filter.clone_from(&filter);
            }
            all.extend(groups);
        }
        Ok(all)
    }
}

impl clap::Args for KernelFilters {
    fn augment_args(command: Command) -> Command {
        let help = "Have the kernel filter the tracepoints of the -e before it, as in 'count > 5'";
        command.arg(Arg::new(ID).long(ID).value_name("EXPR").action(ArgAction::Append).help(help))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for KernelFilters {
    /// It must be flattened before the field `event`, which takes its values out of the matches.
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let places = |id| matches.indices_of(id).into_iter().flatten();
        let lists_before = |place| places("event").filter(|&list| list < place).count();
        let expressions = matches.get_many::<String>(ID).into_iter().flatten().cloned();
        Ok(Self(places(ID).map(lists_before).zip(expressions).collect()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|new| *self = new)
    }
}
