//! `skidless archive`.

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use skidless_findings::counted;
use skidless_output::escape;
use skidless_rewrite::OutputFile;
use skidless_rewrite::archive::{Bundled, archive};

use crate::failure::usage;
use crate::reading::{self, InputArgs};

#[derive(clap::Args)]
#[command(after_help = "Every command that reads recordings takes the archive with -i.")]
pub struct Args {
    /// The recording, as for -i
    #[arg(value_name = "FILE", conflicts_with = "input")]
    recording: Option<PathBuf>,
    /// The file to write, or - for standard output [default: the recording's name and .tar.zst]
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    #[command(flatten)]
    input: InputArgs,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inputs = args.recording.map_or_else(|| args.input.paths(), |path| Ok(vec![path]))?;
    let [input] = &inputs[..] else {
        return Err(usage(
            "an archive holds one recording; make one for each, or `merge` them first",
        ));
    };
    let path = args.output.unwrap_or_else(|| input.with_added_extension("tar.zst"));
    let Bundled { samples, binaries, bytes, findings } =
        archive(input, args.input.options()?, OutputFile::create(&path, &inputs)?)?;
    reading::warn(&findings);
    let _ = writeln!(
        std::io::stderr(),
        "wrote {} and {binaries} {}{} to {}",
        counted(samples, "sample"),
        if binaries == 1 { "binary" } else { "binaries" },
        bytes.map_or(String::new(), |bytes| format!(" ({:.3} MB)", bytes as f64 / 1e6)),
        escape::for_terminal(&path.to_string_lossy()),
    );
    Ok(ExitCode::SUCCESS)
}
