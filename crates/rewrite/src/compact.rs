//! Stack dumps rewritten as call chains.

use skidless_analysis::findings;
use skidless_engine::{Cut, Profile, compact_attr, needs_unwinding};
use skidless_findings::{Finding, Kind};

use crate::write::{self, Change};
use crate::{Error, OutputFile, Written, plan};

pub fn has_dumps(profile: &Profile) -> bool {
    profile.attrs().any(needs_unwinding)
}

/// Writes all of `profile`, with each dump and its registers replaced by the frames in it.
pub fn compact(profile: &Profile, output: OutputFile) -> Result<Written, Error> {
    let mut rewriter = plan::of(profile)?;
    let attrs = rewriter.events.iter_mut().map(|event| &mut event.attr);
    attrs.filter(|attr| needs_unwinding(attr)).for_each(compact_attr);
    let (mut written, tally) = write::one(&rewriter, output, || {
        let mut chain = Vec::new();
        move |sample, resolver, out| {
            // Asking counts the stack for the findings.
            resolver.cut(sample);
            let callchain = needs_unwinding(sample.attr()).then(|| {
                resolver.compact_chain(sample, &mut chain);
                &chain[..]
            });
            out.write(sample, Change { callchain, ..Change::default() }, resolver);
        }
    })?;
    // These findings are not stored, since a reader finds them in the chains.
    if tally.stacks.cut.keys().any(|&(cut, _)| cut == Cut::MissingBinary) {
        let message = "only the original can give the frames beyond a missing binary";
        written
            .findings
            .push(Finding::new(Kind::MissingBinary, message).remedy("keep the original"));
    }
    written.findings.extend(findings::of_stacks(profile, &tally.stacks));
    Ok(written)
}
