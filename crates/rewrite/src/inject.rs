//! What is left of `perf inject` for a reader that finds generated code by itself.

use skidless_engine::{BinaryInfo, Profile};
use skidless_perfdata::BuildId;

use crate::{Error, OutputFile, Written, plan, write};

/// Writes all of `profile`, with the build ids of the binaries that it names without one.
pub fn with_build_ids(profile: &Profile, output: OutputFile) -> Result<Written, Error> {
    let mut rewriter = plan::of(profile)?;
    let lacks_id = |info: &BinaryInfo| info.build_id().is_none() && info.path().starts_with(b"/");
    for (binary, info) in profile.binaries.iter().filter(|(_, info)| lacks_id(info)) {
        // A file that has changed since the recording does not load, and so gets no false id.
        let Some(id) = profile.binaries.load(binary).and_then(|it| it.build_id()) else { continue };
        let (in_kernel, path) = (info.is_in_kernel(), info.path().to_vec());
        if rewriter.features.build_ids.iter().all(|known| known.path != path) {
            rewriter.features.build_ids.push(BuildId { in_kernel, id: id.to_vec(), path });
        }
    }
    Ok(write::one(&rewriter, output, || write::keep)?.0)
}
