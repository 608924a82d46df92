//! perf's flags that we take but do not show, since they change nothing.

use clap::{Arg, ArgAction, Command};

/// `LONG` or `LONG/SHORT`. With `=`, the flag takes a value, and with `?` it may.
const HARMLESS: &str = "aio? no-bpf-event force/f timestamp/T sample-identifier buildid-mmap \
    buildid-all no-buildid/B affinity= mmap-flush= num-thread-synthesize= proc-map-timeout= \
    no-overwrite";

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
    command.args(HARMLESS.split(' ').map(harmless))
}
