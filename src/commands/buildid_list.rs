//! `skidless buildid-list`.

use std::collections::BTreeSet;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Context;
use skidless_binary::build_id_text;
use skidless_engine::{BinaryId, Fold, Profile, Resolver, Sample, Selection};
use skidless_output::escape;
use skidless_output::script::has_aux_trace;

use crate::reading::{self, InputArgs};

#[derive(clap::Args)]
#[command(mut_arg("vmlinux", |it| it.short(None).hide(true)))]
#[command(mut_arg("input", |it| it.help("A recording, - for standard input, or an ELF file [default: perf.data]")))]
pub struct Args {
    /// Only the binaries that samples fell in
    #[arg(short = 'H', long)]
    with_hits: bool,
    /// Show the build id of the running kernel instead
    #[arg(short, long, conflicts_with_all = ["with_hits", "input"])]
    kernel: bool,
    #[command(flatten)]
    input: InputArgs,
}

/// A path and a build id, which is empty if none was recorded.
type Entry<'p> = (&'p [u8], &'p [u8]);

/// The scan's tally counts each sample that was placed.
struct Placing;

impl Fold for Placing {
    type Part = ();

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        resolver.frame(sample);
    }

    fn finish(self, _: &mut Resolver<'_>) {}
}

fn entries(profile: &Profile, only_hit: bool) -> anyhow::Result<BTreeSet<Entry<'_>>> {
    let lists = || profile.inputs.iter().map(|input| &input.metadata.features.build_ids);
    let mut entries = BTreeSet::new();
    if !only_hit {
        entries.extend(lists().flatten().map(|entry| (&*entry.path, &*entry.id)));
    }
    // A recording without a list may have the ids in its mapping records.
    if only_hit || lists().any(Vec::is_empty) {
        let (_, tally) = profile.scan(&Selection::default(), || Placing)?;
        let entry = |id: BinaryId| {
            let info = profile.binaries.info(id);
            (info.path(), info.build_id().unwrap_or_default())
        };
        entries
            .extend(tally.binaries.iter().filter(|(_, hits)| **hits > 0).map(|(&id, _)| entry(id)));
    }
    Ok(entries)
}

fn is_elf(path: &Path) -> bool {
    let mut magic = [0; 4];
    path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == *b"\x7fELF"
}

fn print_id(id: &[u8]) -> anyhow::Result<()> {
    crate::stdout::print(|out| writeln!(out, "{}", build_id_text(id)))
}

fn list_recordings(args: &Args, paths: &[PathBuf]) -> anyhow::Result<()> {
    let profile = Profile::open(paths, args.input.options()?)?;
    // An AUX trace is not decoded, and may have run through any of them.
    let only_hit = args.with_hits && !profile.inputs.iter().any(has_aux_trace);
    let entries = entries(&profile, only_hit)?;
    crate::stdout::print(|out| {
        entries.iter().try_for_each(|(path, id)| {
            writeln!(out, "{:40} {}", build_id_text(id), escape::bytes_for_terminal(path))
        })
    })?;
    reading::warn(&skidless_analysis::findings::of(&profile, &Default::default()));
    Ok(())
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    if args.kernel {
        let id = skidless_binary::running::kernel_build_id();
        print_id(&id.context("/sys/kernel/notes has no build id; check that sysfs is mounted")?)?;
        return Ok(ExitCode::SUCCESS);
    }
    let (programs, recordings): (Vec<_>, Vec<_>) =
        args.input.paths()?.into_iter().partition(|path| is_elf(path));
    for path in programs {
        let id = skidless_binary::build_id_of(&path);
        print_id(
            &id.with_context(|| format!("{path:?} has no build id; link it with --build-id"))?,
        )?;
    }
    if !recordings.is_empty() {
        list_recordings(&args, &recordings)?;
    }
    Ok(ExitCode::SUCCESS)
}
