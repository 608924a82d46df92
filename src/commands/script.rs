//! `skidless script`.

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::process::ExitCode;

use anyhow::Context;
use clap::{Arg, ArgMatches, Command};
use skidless_analysis::findings;
use skidless_engine::{Formats, Profile, Source};
use skidless_output::script::{self, Options, Script, TimeOrigin};
use skidless_perfdata::RecordType;

use crate::failure::usage;
use crate::reading::{self, InputArgs, SelectionArgs};

/// perf's default.
const MAX_STACK: usize = 127;

#[derive(clap::Args)]
pub struct Args {
    /// What to print: a list, changes such as +pid,-dso, or TYPE:LIST for hw, sw, trace, raw or
    /// break events only. Any field of `skidless list fields` will do
    #[arg(short = 'F', long, value_name = "FIELDS", allow_hyphen_values = true)]
    fields: Vec<String>,
    /// Print the sampled instruction in the place of the stack
    #[arg(short = 'G', long)]
    hide_call_graph: bool,
    /// Print times to the nanosecond
    #[arg(long)]
    ns: bool,
    /// Print times since the first line
    #[arg(long, conflicts_with = "deltatime")]
    reltime: bool,
    /// Print times since the line before
    #[arg(long)]
    deltatime: bool,
    /// Name kernel modules by their files
    #[arg(long)]
    show_kernel_path: bool,
    /// Describe the recording first
    #[arg(long)]
    header: bool,
    /// Only describe the recording
    #[arg(long)]
    header_only: bool,
    /// Print every record in the order of the file, with its bytes
    #[arg(short = 'D', long, alias = "dump-unsorted-raw-trace")]
    #[arg(conflicts_with_all = ["fields", "SelectionArgs", "header", "header_only"])]
    dump_raw_trace: bool,
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    selection: SelectionArgs,
    #[command(flatten)]
    listed: ListedFlags,
}

/// Each `--show-…-events` flag, its help, and the records that it adds.
const SHOWN: [(&str, &str, &[RecordType]); 8] = {
    use RecordType as R;
    [
        ("show-mmap-events", "Print new mappings", &[R::MMAP, R::MMAP2]),
        ("show-task-events", "Print forks, execs, renames and exits", &[R::FORK, R::COMM, R::EXIT]),
        ("show-lost-events", "Print where records were lost", &[R::LOST]),
        ("show-switch-events", "Print context switches", &[R::SWITCH, R::SWITCH_CPU_WIDE]),
        ("show-namespace-events", "Print the namespaces of threads", &[R::NAMESPACES]),
        ("show-cgroup-events", "Print new cgroups", &[R::CGROUP]),
        ("show-bpf-events", "Print BPF programs as they come and go", &[R::KSYMBOL, R::BPF_EVENT]),
        (
            "show-text-poke-events",
            "Print changes to the kernel's code",
            &[R::KSYMBOL, R::TEXT_POKE],
        ),
    ]
};

/// perf's other flags, as `LONG` or `LONG/SHORT`.
const UNSUPPORTED: &str = "all-cpus/a debug-mode/d gen-script/g show-info/I Latency/L list/l \
    script/s verbose/v addr-range addr2line call-ret-trace call-trace demangle-kernel dlarg \
    dlfilter full-source-path graph-function guest-code guestkallsyms guestmodules guestmount \
    guestvmlinux insn-trace itrace list-dlfilters max-blocks per-event-dump show-on-off-events \
    show-round-events stitch-lbr stop-bt switch-off switch-on xed";

/// The flags in the tables above. It also gives the selection perf's short flags.
struct ListedFlags {
    records: Vec<RecordType>,
    unsupported: Option<&'static str>,
}

fn unsupported_flags() -> impl Iterator<Item = (&'static str, &'static str)> {
    UNSUPPORTED.split(' ').map(|flag| flag.split_once('/').unwrap_or((flag, "")))
}

impl clap::Args for ListedFlags {
    fn augment_args(command: Command) -> Command {
        let shown = SHOWN.map(|(name, help, _)| {
            let flag = Arg::new(name).long(name).action(clap::ArgAction::SetTrue);
            flag.help(help).help_heading("Other records")
        });
        let refused = unsupported_flags().map(|(long, short)| {
            Arg::new(long).long(long).short(short.chars().next()).num_args(0..=1).hide(true)
        });
        let command = command.args(shown).args(refused).args_override_self(true);
        [("comms", 'c'), ("cpu", 'C'), ("symbols", 'S')]
            .into_iter()
            .fold(command, |command, (name, short)| command.mut_arg(name, |it| it.short(short)))
            .mut_arg("max_stack", |it| {
                it.help("Print at most this many frames of each stack [default: 127]")
            })
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for ListedFlags {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let shown = SHOWN.iter().filter(|(name, ..)| matches.get_flag(name));
        Ok(Self {
            records: shown.flat_map(|(.., records)| records.iter().copied()).collect(),
            unsupported: unsupported_flags().map(|it| it.0).find(|long| matches.contains_id(long)),
        })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args {
    fn options(&self, formats: &Formats) -> anyhow::Result<Options> {
        if let Some(flag) = self.listed.unsupported {
            return Err(usage(format!(
                "perf's --{flag} is not supported; leave it out, or use perf"
            )));
        }
        let mut options = Options {
            hide_stacks: self.hide_call_graph,
            nanoseconds: self.ns,
            time_origin: match (self.reltime, self.deltatime) {
                (true, _) => TimeOrigin::FirstLine,
                (_, true) => TimeOrigin::PreviousLine,
                _ => TimeOrigin::Clock,
            },
            kernel_paths: self.show_kernel_path,
            records: self.listed.records.clone(),
            ..Options::default()
        };
        self.fields
            .iter()
            .try_for_each(|list| options.fields.apply(list, formats))
            .map_err(usage)?;
        Ok(options)
    }

    fn open(&self) -> anyhow::Result<Profile> {
        let mut options = self.input.options()?;
        if options.max_stack == usize::MAX {
            options.max_stack = MAX_STACK;
        }
        Ok(Profile::open(&self.input.paths()?, options)?)
    }
}

/// Without the line buffer of Rust's own handle, which would search and copy all that we write.
fn standard_output() -> anyhow::Result<File> {
    if io::stdout().is_terminal() {
        reading::clear_progress();
    }
    io::stdout().as_fd().try_clone_to_owned().map(File::from).context("cannot write the output")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // A mistake in the flags is reported before a large recording is read.
    args.options(&Formats::NotYetKnown)?;
    if args.dump_raw_trace {
        for path in args.input.paths()? {
            script::dump(&Source::open(&path)?, BufWriter::new(standard_output()?))?;
        }
        return Ok(ExitCode::SUCCESS);
    }
    let profile = args.open()?;
    let options = args.options(&Formats::of([&profile]))?;
    if args.header || args.header_only {
        crate::stdout::print(|out| {
            profile.inputs.iter().try_for_each(|input| skidless_output::header::write(input, out))
        })?;
    }
    if args.header_only {
        return Ok(ExitCode::SUCCESS);
    }
    let selection = args.selection.selection_to_list(&profile)?;
    let tally = Script::new(&profile, options)?.write(&selection, standard_output()?)?;
    reading::warn(&findings::of(&profile, &tally));
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
