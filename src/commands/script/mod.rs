//! `skidless script`.

mod named;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal};
use std::os::fd::AsFd;
use std::path::PathBuf;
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
    /// Describe the recording first, with the machine's CPUs, memory nodes and caches
    #[arg(short = 'I', long)]
    show_info: bool,
    /// Print every record in the order of the file, with its bytes
    #[arg(short = 'D', long, alias = "dump-unsorted-raw-trace")]
    #[arg(conflicts_with_all = ["fields", "SelectionArgs", "header", "header_only"])]
    dump_raw_trace: bool,
    /// One of perf's scripts: `flamegraph` or `gecko`, perhaps after `record` or `report`
    #[arg(trailing_var_arg = true, value_name = "SCRIPT")]
    script: Vec<OsString>,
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

/// The flags in the table above. It also gives the selection perf's short flags.
struct ListedFlags {
    records: Vec<RecordType>,
}

impl clap::Args for ListedFlags {
    fn augment_args(command: Command) -> Command {
        let shown = SHOWN.map(|(name, help, _)| {
            let flag = Arg::new(name).long(name).action(clap::ArgAction::SetTrue);
            flag.help(help).help_heading("Other records")
        });
        let command = command.args(shown).args_override_self(true);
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
        Ok(Self { records: shown.flat_map(|(.., records)| records.iter().copied()).collect() })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|flags| *self = flags)
    }
}

impl Args {
    fn options(&self, formats: &Formats) -> anyhow::Result<Options> {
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

/// Prints every record, with its bytes.
pub(super) fn dump(paths: &[PathBuf]) -> anyhow::Result<()> {
    for path in paths {
        script::dump(&Source::open(path)?, BufWriter::new(standard_output()?))?;
    }
    Ok(())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if !args.script.is_empty() {
        return named::run(&args.script);
    }
    // A mistake in the flags is reported before a large recording is read.
    args.options(&Formats::NotYetKnown)?;
    if args.dump_raw_trace {
        return dump(&args.input.paths()?).map(|()| ExitCode::SUCCESS);
    }
    let profile = args.open()?;
    let options = args.options(&Formats::of([&profile]))?;
    if args.header || args.header_only || args.show_info {
        crate::stdout::print(|out| {
            profile
                .inputs
                .iter()
                .try_for_each(|input| skidless_output::header::write(input, args.show_info, out))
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
