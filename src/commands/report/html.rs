//! `report --html`.

use std::path::Path;
use std::process::ExitCode;

use skidless_engine::{Field, Profile, Selection};

use super::Args;

pub fn write(
    _: &Args,
    _: Vec<Field>,
    _: &Profile,
    _: &Selection,
    _: &Path,
) -> anyhow::Result<ExitCode> {
    anyhow::bail!("the page is not built yet")
}
