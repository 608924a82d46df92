//! `skidless buildid-cache`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use skidless_binary::{BuildIdCache, CachedBuild, build_id_of, build_id_text};
use skidless_engine::{Options, Profile};
use skidless_output::escape::bytes_for_terminal;

use crate::stdout;

#[derive(clap::Args)]
#[command(arg_required_else_help = true)]
pub struct Args {
    /// Store these binaries, whole and for good
    #[arg(short, long, value_name = "FILES", value_delimiter = ',')]
    add: Vec<PathBuf>,
    /// The same, even over a copy of that build with more in it
    #[arg(short, long, value_name = "FILES", value_delimiter = ',')]
    update: Vec<PathBuf>,
    /// Remove the build that each of these binaries is
    #[arg(short, long, value_name = "FILES", value_delimiter = ',')]
    remove: Vec<PathBuf>,
    /// Remove every build that was stored from these paths
    #[arg(short, long, value_name = "FILES", value_delimiter = ',')]
    purge: Vec<PathBuf>,
    /// Remove every build
    #[arg(short = 'P', long)]
    purge_all: bool,
    /// List the builds
    #[arg(short, long)]
    list: bool,
    /// List the binaries of this recording that the cache lacks
    #[arg(short = 'M', long, value_name = "FILE")]
    missing: Option<PathBuf>,
    #[arg(short, long, hide = true)]
    force: bool,
    #[arg(short, long, hide = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

/// The binary's real path and its build id.
fn identify(path: &Path) -> anyhow::Result<(PathBuf, Vec<u8>)> {
    let real = path.canonicalize().with_context(|| format!("cannot open {path:?}"))?;
    let id = build_id_of(&real);
    let why =
        || format!("{path:?} has no build id; give an ELF file that was linked with --build-id");
    Ok((real, id.with_context(why)?))
}

fn remove(cache: &BuildIdCache, is_meant: impl Fn(&CachedBuild) -> bool) -> anyhow::Result<usize> {
    let builds = Vec::from_iter(cache.builds().into_iter().filter(is_meant));
    for build in &builds {
        build.remove().with_context(|| format!("cannot remove {:?} from the cache", build.name))?;
    }
    Ok(builds.len())
}

fn print<'a>(mut builds: impl Iterator<Item = (String, &'a [u8])>) -> anyhow::Result<()> {
    stdout::print(|out| {
        builds.try_for_each(|(id, name)| writeln!(out, "{id} {}", bytes_for_terminal(name)))
    })
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let folder = BuildIdCache::default_folder();
    let cache =
        BuildIdCache::new(folder.context("there is no cache; set HOME or PERF_BUILDID_DIR")?);
    for (paths, replaces) in [(&args.add, false), (&args.update, true)] {
        for path in paths {
            let (real, id) = identify(path)?;
            cache.keep(&real, &id, replaces).with_context(|| format!("cannot store {path:?}"))?;
        }
    }
    let absent = |path| format!("{path:?} is not in the cache; --list shows what is");
    for path in &args.remove {
        let id = build_id_text(&identify(path)?.1);
        ensure!(remove(&cache, |build| build.id == id)? > 0, absent(path));
    }
    for path in &args.purge {
        // The binary itself may be gone.
        let real = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        ensure!(remove(&cache, |it| it.name == real || it.name == *path)? > 0, absent(path));
    }
    if args.purge_all {
        remove(&cache, |_| true)?;
    }
    if args.list {
        let builds = cache.builds();
        print(builds.iter().map(|it| (it.id.clone(), it.name.as_os_str().as_encoded_bytes())))?;
    }
    if let Some(path) = &args.missing {
        let profile = Profile::open(&[path], Options::default())?;
        let named = profile.binaries.iter().filter_map(|(_, it)| Some((it.build_id()?, it.path())));
        let missing =
            std::collections::BTreeSet::from_iter(named.filter(|it| !cache.has_build(it.0)));
        print(missing.into_iter().map(|(id, name)| (build_id_text(id), name)))?;
    }
    Ok(ExitCode::SUCCESS)
}
