//! `record`'s flags, and how they become options.

use std::ffi::OsString;

use clap::{ArgAction, Command, FromArgMatches};
use skidless_pmu::{Machine, Refusal};
use skidless_record::{Options, Target};

use super::Preset;
use super::output::OutputFlags;
use super::sampling::SamplingFlags;
use super::selection::SelectionFlags;
use super::target::TargetFlags;
use super::values::{self, Delay};

#[derive(clap::Parser)]
#[command(name = "record", args_override_self = true, max_term_width = 100)]
pub struct Flags {
    /// Print the events as they would be opened, and record nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the events before recording
    #[arg(short, long, action = ArgAction::Count)]
    pub verbose: u8,
    /// Start after MS milliseconds, or only on a command (-1), or sample in ranges (10-20,40-50)
    #[arg(short = 'D', long, value_name = "MS", allow_hyphen_values = true, value_parser = values::delay)]
    delay: Option<Delay>,
    /// Take commands (enable, disable, ping, snapshot, stop) from fifo:CTL[,ACK] or fd:CTL[,ACK]
    #[arg(long, value_name = "CHANNEL", verbatim_doc_comment)]
    pub control: Option<String>,
    #[command(flatten, next_help_heading = "Events and samples")]
    sampling: SamplingFlags,
    #[command(flatten)]
    pub selection: SelectionFlags,
    #[command(flatten, next_help_heading = "Target")]
    target: TargetFlags,
    /// Sample only in these cgroups: one for all events, or one for each
    #[arg(short = 'G', long, value_name = "NAMES", value_delimiter = ',', conflicts_with_all = ["pid", "tid", "uid"])]
    cgroup: Vec<String>,
    /// Give each thread a ring, instead of each CPU; implies --no-inherit
    #[arg(long, conflicts_with_all = ["all_cpus", "cpu", "cgroup"])]
    per_thread: bool,
    /// Have Java, Node.js and Python 3.12 or later give their functions names
    #[arg(long)]
    runtimes: bool,
    /// Keep the target under ptrace, so that events on symbols miss no call; the target can notice
    #[arg(long)]
    trace: bool,
    #[command(flatten, next_help_heading = "Output")]
    output: OutputFlags,
}

impl Flags {
    /// Exits, as clap does, after a mistake or the help.
    pub fn from_words<P: Preset>(words: Vec<OsString>) -> (Self, P) {
        let mut command = super::command::<P>().no_binary_name(true);
        command.build();
        let words = detach_optional_values(&command, words);
        let matches = command
            .try_get_matches_from_mut(words)
            .unwrap_or_else(|error| crate::commands::reject(error));
        let parsed = Self::from_arg_matches(&matches)
            .and_then(|flags| Ok((flags, P::from_arg_matches(&matches)?)));
        parsed.unwrap_or_else(|error| error.exit())
    }

    pub fn options(&self, machine: &Machine) -> Result<Options, Refusal> {
        let target = self.target.target(machine, !self.cgroup.is_empty())?;
        if self.per_thread && matches!(target, Target::Cpus(_)) {
            return Err(Refusal::mistake(
                "--per-thread has no threads",
                "give a command, -p or -t",
            ));
        }
        let mut request = self.sampling.request(machine)?;
        let events: usize = request.events.iter().map(|group| group.events.len()).sum();
        if self.cgroup.len() > events.max(1) {
            return Err(Refusal::mistake(
                "-G names more cgroups than there are events",
                "repeat -e for each",
            ));
        }
        let Delay { starts_disabled, schedule } = self.delay.clone().unwrap_or_default();
        request.scope = target.scope();
        request.no_inherit = self.target.no_inherit || self.per_thread;
        request.start_disabled = starts_disabled;
        let mut options = Options {
            request,
            target,
            command: self.target.command.clone(),
            cgroups: self.cgroup.clone(),
            per_thread: self.per_thread,
            runtimes: self.runtimes,
            trace: self.trace,
            schedule,
            ..Options::default()
        };
        self.output.apply(&mut options)?;
        Ok(options)
    }
}

/// Respells `-z3` as `-z=3`. In perf, a short flag's optional value is the rest of its word, and
/// never the next word, which clap cannot be told.
fn detach_optional_values(command: &Command, mut words: Vec<OsString>) -> Vec<OsString> {
    let with_value = || command.get_arguments().filter(|flag| flag.get_action().takes_values());
    let mut rest = words.iter_mut();
    while let Some(word) = rest.next() {
        let Some(text) = word.to_str().filter(|text| text.starts_with('-') && *text != "--") else {
            break;
        };
        let found = match text.strip_prefix("--") {
            Some(long) => {
                with_value().find(|flag| flag.get_long() == Some(long)).map(|flag| (flag, ""))
            }
            None => text.char_indices().find_map(|(index, letter)| {
                let flag = with_value().find(|flag| flag.get_short() == Some(letter))?;
                Some((flag, &text[index + 1..]))
            }),
        };
        match found {
            Some((flag, "")) if !flag.is_require_equals_set() => drop(rest.next()),
            Some((flag, value))
                if flag.is_require_equals_set() && !value.is_empty() && !value.starts_with('=') =>
            {
                *word = format!("{}={value}", &text[..text.len() - value.len()]).into();
            }
            _ => {}
        }
    }
    words
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn only_our_own_flags_are_respelled() {
        let mut command = Flags::command();
        command.build();
        let words = |line: &str| Vec::from_iter(line.split(' ').map(OsString::from));
        assert_eq!(
            detach_optional_values(
                &command,
                words("-z3 -gIax,bx -z=2 -D -1 -oz1 --output -z1 -I cc -Iinc")
            ),
            words("-z=3 -gI=ax,bx -z=2 -D -1 -oz1 --output -z1 -I cc -Iinc")
        );
    }
}
