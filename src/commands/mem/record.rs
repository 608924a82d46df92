//! `skidless mem record`, and what `c2c record` shares with it.

use std::borrow::Cow;
use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Args as _, FromArgMatches};
use skidless_pmu::MemoryEvents;

use super::{Common, Kind, operation};
use crate::commands::record::{self, Preset};
use crate::failure::usage;

/// The flags of `mem record` and `c2c record` that take the next word as their value.
const WITH_VALUE: [&str; 6] = ["-e", "--event", "-t", "--type", "-l", "--ldlat"];

#[derive(clap::Args)]
#[command(disable_help_flag = true)]
pub struct Words {
    /// Flags, and then the command to record
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Words {
    /// Whether the flags hold `-p NUMBER`. They end at the first word that neither is one nor follows one.
    fn has_pid_after_p(&self) -> bool {
        let words = Vec::from_iter(self.words.iter().map(|word| word.to_string_lossy()));
        let are_flags =
            |pair: &&[Cow<str>]| pair[0] != "--" && pair.iter().any(|word| word.starts_with('-'));
        let mut pairs = words.windows(2).take_while(are_flags);
        words.first().is_some_and(|word| word.starts_with('-'))
            && pairs.any(|pair| pair[0] == "-p" && pair[1].parse::<u32>().is_ok())
    }

    /// In perf, `record`'s flags may follow a `--` that ends the command's own.
    fn without_separator(mut self) -> Vec<OsString> {
        let is_flag = |word: &OsString| word.as_encoded_bytes().starts_with(b"-");
        let mut at = 0;
        while let Some(word) = self.words.get(at).filter(|word| is_flag(word) && *word != "--") {
            at += 1 + usize::from(WITH_VALUE.iter().any(|flag| word == flag));
        }
        if matches!(self.words.get(at..at + 2), Some([end, next]) if end == "--" && is_flag(next)) {
            self.words.remove(at);
        }
        self.words
    }

    /// Records, with the flags `before` in front of the user's.
    pub(in crate::commands) fn record<P: Preset>(
        self,
        before: Vec<&str>,
    ) -> anyhow::Result<ExitCode> {
        let start = ["record", "--"].into_iter().chain(before).map(OsString::from);
        let command = record::Args::augment_args(clap::Command::new("record"));
        let matches = command.try_get_matches_from(start.chain(self.without_separator()))?;
        record::run_preset::<P>(record::Args::from_arg_matches(&matches)?)
    }
}

/// As in perf, some letters mean something else here than in `record`.
#[derive(clap::Args)]
#[command(
    next_help_heading = "Memory",
    mut_arg("tid", |arg| arg.short(None)),
    mut_arg("pid", |arg| arg.short(None)),
    mut_arg("phys_data", |arg| arg.short('p')),
    mut_arg("all_user", |arg| arg.short('U')),
    mut_arg("all_kernel", |arg| arg.short('K')),
)]
pub(super) struct Accesses {
    /// Only loads, or only stores [default: load,store]
    #[arg(short = 't', long = "type", value_name = "KIND", value_delimiter = ',')]
    kinds: Vec<Kind>,
    /// Sample only loads that take at least this many cycles [default: 30 on Intel]
    #[arg(long, value_name = "CYCLES")]
    ldlat: Option<u32>,
}

impl Preset for Accesses {
    const NAME: &str = "skidless mem record";
    const ABOUT: &str = "Sample loads and stores with their addresses, sources and latencies";

    fn wanted(&self) -> Option<skidless_pmu::Preset> {
        let wanted = MemoryEvents { operation: operation(&self.kinds), least_latency: self.ldlat };
        Some(skidless_pmu::Preset::Memory(wanted))
    }
}

pub(super) fn run(words: Words, common: &Common) -> anyhow::Result<ExitCode> {
    anyhow::ensure!(
        !words.has_pid_after_p(),
        usage("as in perf, -p means --phys-data here; name a process with --pid")
    );
    let flags = [
        (common.kinds.contains(&Kind::Load), "--type=load"),
        (common.kinds.contains(&Kind::Store), "--type=store"),
        (common.phys_data, "--phys-data"),
        (common.data_page_size, "--data-page-size"),
    ];
    words.record::<Accesses>(
        flags.into_iter().filter_map(|(given, flag)| given.then_some(flag)).collect(),
    )
}
