//! perf's flags that we take but do not show: those that change nothing, and those that we refuse.

use clap::{Arg, ArgAction, ArgMatches, Command};

/// `LONG` or `LONG/SHORT`. With `=`, the flag takes a value, and with `?` it may.
const HARMLESS: &str = "aio? no-bpf-event force/f timestamp/T sample-identifier buildid-mmap \
    buildid-all no-buildid/B affinity= mmap-flush= num-thread-synthesize= proc-map-timeout= \
    no-overwrite";

const UNSUPPORTED: &str = "all-cgroups aux-sample debuginfod exclude-perf kcore no-samples/n \
    setup-filter snapshot/S stat/s switch-output-event synth tail-synthesize \
    timestamp-boundary vmlinux no-timestamp no-period";

fn hidden(flag: &'static str) -> Arg {
    let name = flag.trim_end_matches(['=', '?']);
    let (long, short) = name.split_once('/').unwrap_or((name, ""));
    Arg::new(flag).long(long).short(short.chars().next()).hide(true)
}

fn harmless(flag: &'static str) -> Arg {
    match flag.chars().last() {
        Some('=') => hidden(flag),
        Some('?') => hidden(flag).num_args(0..=1).require_equals(true),
        _ => hidden(flag).action(ArgAction::SetTrue),
    }
}

pub fn add_to(command: Command) -> Command {
    let unsupported =
        UNSUPPORTED.split(' ').map(|flag| hidden(flag).num_args(0..=1).require_equals(true));
    command.args(HARMLESS.split(' ').map(harmless)).args(unsupported)
}

/// The long name of the first unsupported flag that was given.
pub fn first_unsupported(matches: &ArgMatches) -> Option<&'static str> {
    UNSUPPORTED.split(' ').find(|flag| matches.contains_id(flag))?.split('/').next()
}
