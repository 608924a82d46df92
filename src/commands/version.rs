//! `skidless version`.

use std::process::ExitCode;

use crate::stdout;

/// The perf whose flags and files skidless follows.
const PERF_VERSION: &str = "6.12";

/// perf's names for optional features that other tools ask about, and whether skidless has them.
const FEATURES: [(&str, bool); 10] = [
    ("auxtrace", false),
    ("bpf", false),
    ("debuginfod", true),
    ("dwarf", true),
    ("dwarf-unwind", true),
    ("libperl", false),
    ("libpython", false),
    ("lzma", true),
    ("zlib", true),
    ("zstd", true),
];

#[derive(clap::Args)]
pub struct Args {
    /// Also say which of perf's optional features there are
    #[arg(long)]
    build_options: bool,
}

/// Whether the program was started through a link named `perf`.
fn stands_in_for_perf() -> bool {
    let program = std::path::PathBuf::from(std::env::args_os().next().unwrap_or_default());
    program.file_name().is_some_and(|name| name == "perf")
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let own = concat!("skidless ", env!("CARGO_PKG_VERSION"));
    stdout::print(|out| {
        // Scripts read the number after these words.
        match stands_in_for_perf() {
            true => writeln!(out, "perf version {PERF_VERSION} ({own})")?,
            false => writeln!(out, "{own}")?,
        }
        FEATURES.iter().filter(|_| args.build_options).try_for_each(|(name, is_on)| {
            writeln!(out, "{name:>22}: [ {} ]", if *is_on { "on " } else { "OFF" })
        })
    })?;
    Ok(ExitCode::SUCCESS)
}
