//! `skidless completions` and `skidless man-pages`, which describe the command line to other tools.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Context;
use clap_complete::Shell;

use crate::stdout;

#[derive(clap::Args)]
pub struct Args {
    /// The shell to write them for
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<ExitCode> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut super::described(), "skidless", &mut script);
    stdout::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}

#[derive(clap::Args)]
pub struct ManArgs {
    /// Where the pages go, such as ~/.local/share/man/man1
    folder: PathBuf,
}

pub fn man_pages(ManArgs { folder }: ManArgs) -> anyhow::Result<ExitCode> {
    std::fs::create_dir_all(&folder)
        .and_then(|()| clap_mangen::generate_to(super::described(), &folder))
        .with_context(|| format!("cannot write the pages in {folder:?}"))?;
    Ok(ExitCode::SUCCESS)
}
