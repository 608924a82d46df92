//! `skidless top`. The recorder runs on the main thread and keeps its newest samples in memory.
//! Another thread shows them, with the browser or as text.

mod command_output;
mod flags;
mod save;
mod text;
mod updates;

pub use flags::Args;

use std::path::Path;
use std::process::ExitCode;
use std::sync::mpsc::channel;
use std::sync::{Arc, Mutex, PoisonError};

use skidless_analysis::findings::short_lived;
use skidless_analysis::table::Table;
use skidless_engine::Profile;
use skidless_findings::{Finding, Kind};
use skidless_output::views::report::Question;
use skidless_pmu::{Machine, Scope};
use skidless_record::{Notice, Recent};
use skidless_tui::Settings;

use super::record::{failure, live::Live};
use crate::failure::usage;
use command_output::Tail;
use updates::Updates;

/// Counts as the report does. Having no samples yet is no cause for a warning, but the low rate can be.
fn count<'p>(
    question: &Question,
    profile: &'p Profile,
) -> Result<(Vec<Table<'p>>, Vec<Finding>), skidless_engine::Error> {
    let (tables, mut findings) = question.count(profile)?;
    findings.retain(|finding| finding.kind != Kind::NoSamples);
    // With -z, the profile has the exits of a longer time than its samples.
    if question.selection.fading.is_some() {
        findings.extend(profile.inputs.iter().filter_map(short_lived));
    }
    Ok((tables, findings))
}

fn browse(args: &Args, mut question: Question, mut updates: Updates) -> anyhow::Result<()> {
    if !updates.wait() {
        return Ok(());
    }
    let profile = updates.take(None, &mut question.selection)?;
    let settings = Settings {
        count,
        sample_query: question.query.clone(),
        show_samples: args.show_nr_samples,
        show_period: args.show_total_period,
        quiet: false,
        tree: Default::default(),
    };
    let rows = args.entries.map(usize::from);
    skidless_tui::browse_live(profile, (question, settings), rows, &mut updates)
        .map_err(anyhow::Error::from_boxed)
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let browses = match skidless_tui::obstacle() {
        Some(why) if args.tui => {
            return Err(usage(format!("--tui cannot open the browser, since {why}; leave it out")));
        }
        obstacle => obstacle.is_none() && !args.stdio,
    };
    let machine = Machine::read(Path::new("/"));
    let (mut options, question) = args.plan(&machine)?;
    let (recent, (is_recording, recorder)) = (Arc::new(Recent::new(args.keep)), channel());
    let follows_threads = options.request.scope != Scope::Cpus;
    options.processing = Some(Box::new(Live { filter: None, follows_threads }));
    (options.switching, options.recent) = (recent.switching(), Some(Arc::clone(&recent)));
    let mut pipe = None;
    if browses && !options.command.is_empty() {
        let (streams, reader) = command_output::divert()?;
        (options.command_streams, pipe) = (streams, Some(reader));
    }

    let view = move || {
        let updates = Updates::new(&args, recent, recorder);
        if browses {
            browse(&args, question, updates)
        } else {
            text::show(&args, question, updates)
        }
    };
    // Threads may start only once the recorder has taken over the signals and forked the command.
    let (to_start, (started, threads)) = (Mutex::new(Some((view, pipe))), channel());
    let summary = skidless_record::record(options, &machine, &|notice| {
        if let Notice::Planned(_) = notice
            && let Some((view, pipe)) =
                to_start.lock().unwrap_or_else(PoisonError::into_inner).take()
        {
            let _ = started.send((std::thread::spawn(view), pipe.map(Tail::follow)));
        }
    });
    drop(is_recording);

    let (view, tail) = threads.try_recv().ok().unzip();
    // When the target ends by itself, the browser stays open on its last samples.
    let shown = if browses && !summary.as_ref().is_ok_and(|it| !it.was_stopped) {
        skidless_tui::close();
        Ok(())
    } else {
        view.map_or(Ok(()), |it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    };
    tail.flatten().into_iter().for_each(Tail::print);
    let status = summary.map_err(failure)?.status;
    shown.map(|()| ExitCode::from(status))
}
