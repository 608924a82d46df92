//! What every command that reads recordings shares.

mod expression;
mod progress;
mod selection;
mod view;

pub use expression::Expression;
pub use selection::{SelectionArgs, names, split_names};
pub use view::{ViewArgs, percentage, separator, sort_keys, sort_keys_with};

use std::collections::HashSet;
use std::io::{IsTerminal, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use anyhow::ensure;
use skidless_engine::{Options, Profile, STANDARD_INPUT};
use skidless_findings::Finding;
use skidless_output::escape;

use crate::failure::usage;

#[derive(clap::Args)]
#[command(next_help_heading = "Input")]
pub struct InputArgs {
    /// The recording, or - for standard input; repeat it to merge several [default: perf.data]
    #[arg(short, long, value_name = "FILE")]
    input: Vec<PathBuf>,
    /// Look for binaries under this folder instead of /
    #[arg(long, value_name = "DIR")]
    symfs: Option<PathBuf>,
    /// The kernel's symbols, as in /proc/kallsyms
    #[arg(long, value_name = "FILE")]
    kallsyms: Option<PathBuf>,
    /// The kernel's image
    #[arg(short = 'k', long, value_name = "FILE")]
    vmlinux: Option<PathBuf>,
    /// Look for source files under this folder instead of /
    #[arg(long, value_name = "DIR")]
    prefix: Option<PathBuf>,
    /// With --prefix, first take this many folders off each source path
    #[arg(long, value_name = "N", requires = "prefix")]
    prefix_strip: Option<usize>,
    /// Show names as the linker sees them
    #[arg(long, overrides_with = "demangle")]
    no_demangle: bool,
    #[arg(long, hide = true)]
    demangle: bool,
    /// Give inlined calls frames of their own in stacks
    #[arg(long, overrides_with = "no_inline")]
    inline: bool,
    /// Leave inlined calls out of stacks
    #[arg(long)]
    no_inline: bool,
    /// Use at most this many frames of each stack
    #[arg(long, value_name = "N")]
    max_stack: Option<usize>,
    /// Threads to use; the output never depends on it [default: one for each CPU]
    #[arg(long, value_name = "N")]
    jobs: Option<NonZeroUsize>,
    /// perf's, which cannot change a result here
    #[arg(short, long, hide = true)]
    force: bool,
    #[arg(long, hide = true)]
    no_itrace: bool,
}

impl InputArgs {
    pub fn is_named(&self) -> bool {
        !self.input.is_empty()
    }

    pub fn paths(&self) -> anyhow::Result<Vec<PathBuf>> {
        check_standard_input(&self.input, "-i -")?;
        Ok(if self.input.is_empty() { vec![default_input()] } else { self.input.clone() })
    }

    pub fn options(&self) -> anyhow::Result<Options> {
        let mut options = Options {
            demangle: !self.no_demangle,
            inlines: (self.inline || self.no_inline).then_some(self.inline),
            progress: progress::on_terminal(),
            ..Options::default()
        };
        options.jobs = self.jobs.unwrap_or(options.jobs);
        options.max_stack = self.max_stack.unwrap_or(options.max_stack);
        let paths = &mut options.search_paths;
        if let Some(prefix) = &self.prefix {
            ensure!(
                prefix.is_dir(),
                "--prefix names {prefix:?}, which is no folder; check the path"
            );
            paths.source_prefix = Some((prefix.clone(), self.prefix_strip.unwrap_or(0)));
        }
        for (flag, given, path) in [
            ("--symfs", &self.symfs, &mut paths.symfs),
            ("--kallsyms", &self.kallsyms, &mut paths.kallsyms),
            ("--vmlinux", &self.vmlinux, &mut paths.vmlinux),
        ] {
            // A folder that is not there is a common way to ask for no symbols.
            if let Some(missing) = given.as_ref().filter(|it| flag != "--symfs" && !it.exists()) {
                anyhow::bail!("{flag} names {missing:?}, which does not exist; check the path");
            }
            path.clone_from(given);
        }
        Ok(options)
    }

    pub fn open(&self) -> anyhow::Result<Profile> {
        let paths = self.paths()?;
        let mut seen = HashSet::new();
        let mut files = paths.iter().filter_map(|path| path.canonicalize().ok());
        if let Some(file) = files.find(|file| !seen.insert(file.clone())) {
            let _ = writeln!(
                std::io::stderr(),
                "warning: {file:?} is given more than once, and counts each time"
            );
        }
        Ok(Profile::open(&paths, self.options()?)?)
    }
}

/// `word` is how the command names standard input.
pub fn check_standard_input(paths: &[impl AsRef<Path>], word: &str) -> anyhow::Result<()> {
    let piped = paths.iter().filter(|path| path.as_ref() == STANDARD_INPUT).count();
    ensure!(piped <= 1, usage(format!("standard input can be read only once; give `{word}` once")));
    ensure!(
        piped == 0 || !std::io::stdin().is_terminal(),
        usage(format!(
            "`{word}` reads a recording from standard input, which is a terminal; pipe one in"
        ))
    );
    Ok(())
}

/// As in perf, a pipe on standard input is the recording. One that ends at once, as a parent
/// process often leaves, is not.
fn default_input() -> PathBuf {
    use rustix::event::{PollFd, PollFlags, Timespec, poll};
    let stdin = std::io::stdin();
    let is_pipe = rustix::fs::fstat(&stdin)
        .is_ok_and(|it| rustix::fs::FileType::from_raw_mode(it.st_mode).is_fifo());
    let mut watched = [PollFd::new(&stdin, PollFlags::IN)];
    // A recorder writes its header as it starts. An idle pipe is not waited for if there is a file.
    let patience = Path::new("perf.data").exists().then_some(Timespec { tv_sec: 2, tv_nsec: 0 });
    let has_data = is_pipe
        && poll(&mut watched, patience.as_ref()).is_ok()
        && watched[0].revents().contains(PollFlags::IN);
    if has_data { STANDARD_INPUT.into() } else { "perf.data".into() }
}

/// Ends the progress display, before anything else goes to the terminal.
pub fn clear_progress() {
    progress::clear();
}

const MOST_WARNINGS: usize = 6;

/// Prints the findings that matter, in a few lines.
pub fn warn(findings: &[Finding]) {
    clear_progress();
    let notable: Vec<&Finding> = findings.iter().filter(|finding| finding.is_warning()).collect();
    let mut stderr = std::io::stderr().lock();
    for finding in notable.iter().take(MOST_WARNINGS) {
        let _ = writeln!(stderr, "warning: {}", escape::for_terminal(&finding.to_string()));
    }
    if let Some(more @ 1..) = notable.len().checked_sub(MOST_WARNINGS) {
        let _ = writeln!(stderr, "warning: and {more} more; `skidless check` shows them all");
    }
}
