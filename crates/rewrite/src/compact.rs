//! Stack dumps rewritten as call chains.

use skidless_analysis::findings;
use skidless_engine::{
    Cut, Fold, Profile, Resolver, Sample, Selection, compact_attr, needs_unwinding,
};
use skidless_findings::{Finding, Kind};

use crate::{Change, Editor, Error, OutputFile, Rewriter, Samples, Written};

pub fn has_dumps(profile: &Profile) -> bool {
    profile.attrs().any(needs_unwinding)
}

/// Writes all of `profile`, with each dump and its registers replaced by the frames in it.
pub fn compact(profile: &Profile, output: OutputFile) -> Result<Written, Error> {
    let mut rewriter = Rewriter::new(profile)?;
    let attrs = rewriter.events.iter_mut().map(|event| &mut event.attr);
    attrs.filter(|attr| needs_unwinding(attr)).for_each(compact_attr);
    let mut written = rewriter.write(output, Compactor::default)?;
    written.findings.extend(cuts(profile)?);
    Ok(written)
}

#[derive(Default)]
struct Compactor {
    chain: Vec<u64>,
}

impl Editor for Compactor {
    fn edit(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>, out: &mut Samples<'_>) {
        let callchain = needs_unwinding(sample.attr()).then(|| {
            resolver.compact_chain(sample, &mut self.chain);
            &self.chain[..]
        });
        out.write(sample, Change { callchain, ..Change::default() }, resolver);
    }
}

struct Judge;

impl Fold for Judge {
    type Part = ();

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        resolver.cut(sample);
    }

    fn finish(self, _: &mut Resolver<'_>) {}
}

/// These are not stored, since a reader finds them in the chains.
fn cuts(profile: &Profile) -> Result<Vec<Finding>, Error> {
    let stacks = profile.scan(&Selection::default(), || Judge)?.1.stacks;
    let mut all = findings::of_stacks(profile, &stacks);
    if stacks.cut.keys().any(|&(cut, _)| cut == Cut::MissingBinary) {
        let message = "keep the original: only it can give the frames beyond a missing binary";
        all.insert(0, Finding::new(Kind::MissingBinary, message));
    }
    Ok(all)
}
