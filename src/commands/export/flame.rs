//! `export --to folded` and `--to flamegraph`.

use super::Args;

#[derive(clap::Args)]
pub struct FlameArgs {}

pub fn folded(_: &Args) -> anyhow::Result<()> {
    anyhow::bail!("folded stacks are not built yet")
}

pub fn graph(_: &Args) -> anyhow::Result<()> {
    anyhow::bail!("flame graphs are not built yet")
}
