//! `skidless record`.

pub(super) mod filters;
mod flags;
mod harmless;
pub(super) mod live;
pub(super) mod output;
mod plan_text;
mod sampling;
pub(super) mod selection;
pub(super) mod target;
pub(super) mod values;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use skidless_findings::{Finding, Kind, share};
use skidless_pmu::{Machine, Refusal, Scope, plan_sampling};
use skidless_record::{Error, Notice, Stacks, Summary, SystemCatalogue};

use flags::Flags;

/// A shorter run may have spent most of its time on being loaded.
const LEAST_NOTABLE_RUN: Duration = Duration::from_millis(200);

/// The words are parsed in a second step, because perf's `-z3` and `-Iax` have to be respelled first.
#[derive(clap::Args)]
#[command(disable_help_flag = true, after_help = "`skidless record --help` lists the flags.")]
pub struct Args {
    /// Flags, and then the command to record
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    words: Vec<OsString>,
}

/// The flags of a command that takes `record`'s too, and chooses the events.
pub(super) trait Preset: clap::Args {
    const NAME: &str;
    const ABOUT: &str;

    /// What the planner is to choose events for.
    fn wanted(&self) -> Option<skidless_pmu::Preset> {
        None
    }
}

#[derive(clap::Args)]
pub(super) struct Plain {}

impl Preset for Plain {
    const NAME: &str = "skidless record";
    const ABOUT: &str = "Sample a command, a process or the whole machine into perf.data";
}

/// All the flags of a preset.
pub(super) fn command<P: Preset>() -> clap::Command {
    let flags = <Flags as clap::CommandFactory>::command();
    harmless::add_to(P::augment_args(flags).bin_name(P::NAME).about(P::ABOUT))
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    run_preset::<Plain>(args)
}

pub(super) fn run_preset<P: Preset>(args: Args) -> anyhow::Result<ExitCode> {
    let (flags, preset) = Flags::from_words::<P>(args.words);
    record(&flags, &preset).map_err(failure)
}

fn record<P: Preset>(flags: &Flags, preset: &P) -> Result<ExitCode, Error> {
    let machine = Machine::read(Path::new("/"));
    let mut options = flags.options(&machine)?;
    options.request.preset = preset.wanted();
    let filter = flags.selection.filter(&mut options.request, &machine)?;
    let follows_threads = options.request.scope != Scope::Cpus;
    options.processing = Some(Box::new(live::Live { filter, follows_threads }));
    if flags.dry_run {
        options.request.cpus = options.target.cpus();
        let plan = plan_sampling(&options.request, &machine, &SystemCatalogue::default())?;
        let written = std::io::stdout().write_all(plan_text::describe(&plan).as_bytes());
        written.map_err(|source| Error::System { action: "print the plan", source })?;
        plan.findings.iter().for_each(warn);
        return Ok(ExitCode::SUCCESS);
    }
    options.control = flags.control.as_deref().map(skidless_record::Control::open).transpose()?;
    let misses_waits = P::NAME == Plain::NAME && !options.request.off_cpu;
    let summary = skidless_record::record(options, &machine, &|notice| {
        // Otherwise a script would go on to read the earlier recording unawares.
        if !flags.quiet || matches!(notice, Notice::EarlierKept { .. }) {
            announce(notice, flags.verbose > 0);
        }
    })?;
    if !flags.quiet {
        summary.findings.iter().for_each(warn);
        describe_stacks(&summary.stacks);
        summary.figures.iter().for_each(|figures| say(format_args!("Software PMU: {figures}")));
        summary.command_times.filter(|_| misses_waits).inspect(suggest_off_cpu);
        conclude(&summary);
    }
    let is_missing = |finding: &&Finding| finding.kind == Kind::SymbolNotFound;
    let missing = summary.findings.iter().filter(is_missing).count();
    if missing == summary.events.len() && summary.status == 0 {
        let cause = "nothing was recorded, because no symbol was found";
        Err(Refusal::new(cause, "check the names with `nm -C`"))?;
    }
    Ok(ExitCode::from(summary.status))
}

/// Gives a mistake in the request the status of wrong usage.
pub(super) fn failure(error: Error) -> anyhow::Error {
    match error {
        // Such an event exists only if `perf probe` has made it.
        Error::Refused(refusal) if refusal.cause.contains("sdt_") => {
            crate::refusal::refuse("", "sdt_PROVIDER:NAME")
        }
        Error::Refused(refusal @ Refusal { is_mistake: true, .. }) => {
            crate::failure::usage(refusal)
        }
        other => other.into(),
    }
}

/// A closed standard error must not end a recording.
pub(super) fn say(line: std::fmt::Arguments<'_>) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub(super) fn warn(finding: &Finding) {
    say(format_args!("warning: {}", skidless_output::escape::for_terminal(&finding.to_string())));
}

pub(super) fn announce(notice: Notice<'_>, verbose: bool) {
    match notice {
        Notice::Planned(plan) => {
            if verbose {
                say(format_args!("{}", plan_text::describe(plan).trim_end()));
            } else if let Some(choice) = &plan.choice {
                say(format_args!("Sampling {choice}"));
            }
            plan.findings.iter().for_each(warn);
        }
        Notice::Finding(finding) => warn(finding),
        Notice::Enabled(true) => say(format_args!("Events enabled")),
        Notice::Enabled(false) => say(format_args!("Events disabled")),
        Notice::Dumped(path) => say(format_args!("Wrote {}", path.display())),
        Notice::EarlierKept { path, partial } => {
            let this_run = partial.map_or("recorded no samples".into(), |it| {
                format!("failed, and is in {}", it.display())
            });
            say(format_args!(
                "warning: {} is still the earlier recording; this run {this_run}",
                path.display()
            ));
        }
        Notice::UnknownCommand(line) => say(format_args!(
            "warning: the control command {line:?} is unknown; send enable [EVENT], \
             disable [EVENT], ping, stop or, with --overwrite, snapshot"
        )),
    }
}

fn describe_stacks(Stacks { all, whole, findings }: &Stacks) {
    findings.iter().filter(|finding| finding.is_warning()).for_each(warn);
    if *all > 0 {
        say(format_args!("Unwound {all} stacks; {whole} ({}) are whole", share(*whole, *all)));
    }
}

fn suggest_off_cpu(&[elapsed, running]: &[Duration; 2]) {
    if elapsed >= LEAST_NOTABLE_RUN && running < elapsed / 2 {
        say(format_args!(
            "The command ran on a CPU for only {:.2} s of {:.2} s; --off-cpu shows what it waited for",
            running.as_secs_f64(),
            elapsed.as_secs_f64()
        ));
    }
}

fn conclude(summary: &Summary) {
    let Summary { samples, lost, .. } = summary;
    let events = match &summary.events[..] {
        few @ ([_] | [_, _] | [_, _, _]) => few.join(", "),
        many => format!("{} events", many.len()),
    };
    let megabytes = summary.bytes as f64 / 1e6;
    let place = summary
        .output
        .as_ref()
        .map_or(String::new(), |path| format!(" to {} ({megabytes:.1} MB)", path.display()));
    let at_least = if summary.loss_is_exact { "" } else { "at least " };
    let advice = match lost {
        0 => String::new(),
        _ => {
            let share = 100.0 * *lost as f64 / (samples + summary.dropped + lost) as f64;
            format!(" ({share:.1}%); sample less often or, if a ring was full, raise -m")
        }
    };
    let dropped = match summary.dropped {
        0 => String::new(),
        count => format!("{count} dropped by --where; "),
    };
    say(format_args!(
        "Wrote {samples} samples of {events}{place}; {dropped}{at_least}{lost} lost{advice}"
    ));
}
