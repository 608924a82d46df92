//! Saving what `top` keeps as a recording.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Context;
use skidless_analysis::table::{self, Query};
use skidless_engine::{BinaryKind, Field, Profile, Selection};
use skidless_record::{Snapshot, timestamp};
use skidless_rewrite::OutputFile;

use super::updates::reading_options;
use crate::commands::record::output::cache;

/// The name is `stem` with the time, as for `record --switch-output`. Gives a message for the user.
pub fn save(snapshot: &Snapshot, stem: &Path) -> anyhow::Result<String> {
    let mut names = (timestamp()..).map(|time| stem.with_added_extension(time.to_string()));
    let path = names.find(|name| !name.exists()).unwrap_or_default();
    let output = OutputFile::create(&path, &[] as &[&Path])?;
    let written = output.file().try_clone().and_then(|file| snapshot.write(file, 0));
    written.with_context(|| format!("cannot write {path:?}"))?;
    output.commit()?;
    let mut message = format!("Saved {:.0} s to {}", snapshot.span.as_secs_f64(), path.display());
    if let Err(why) = cache_binaries(&path) {
        message += &format!("; a rebuild would lose its names, since caching failed: {why:#}");
    }
    Ok(message)
}

/// Merely watching writes nothing to disk, so the sampled binaries go to the build-id cache here.
fn cache_binaries(recording: &Path) -> anyhow::Result<()> {
    let Some(cache) = cache()? else { return Ok(()) };
    let profile = Profile::open(&[recording], reading_options())?;
    let (keys, children) = (vec![Field::named("dso")?], profile.has_stacks());
    let query = Query { keys, children, ..Query::default() };
    let (_, tally) = table::tables(&profile, &Selection::default(), &query)?;
    for &binary in tally.binaries.keys() {
        let info = profile.binaries.info(binary);
        if let BinaryKind::Kernel { .. } = info.kind() {
            cache.add_kallsyms()?;
        } else if let Some(id) = info.build_id().filter(|_| info.path().starts_with(b"/"))
            && let Some(found) = profile.binaries.load(binary).and_then(|it| it.path())
        {
            cache.add_file(found, Path::new(OsStr::from_bytes(info.path())), id)?;
        }
    }
    cache.trim();
    Ok(())
}
