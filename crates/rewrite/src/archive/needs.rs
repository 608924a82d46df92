//! Which of the mapped binaries some view of the recording can ask about.

use std::collections::BTreeSet;

use skidless_engine::{BinaryId, Error, Fold, Profile, Resolver, Sample, Selection, Tally};

#[derive(Default)]
struct DataBinaries(BTreeSet<BinaryId>);

impl Fold for DataBinaries {
    type Part = BTreeSet<BinaryId>;

    /// The scan's tally keeps the binaries that code addresses lead to.
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        resolver.frame(sample);
        resolver.stack(sample);
        let branches = sample.branches().into_iter().flat_map(|stack| stack.iter());
        let target = sample.ibs().and_then(|registers| registers.br_target());
        for address in branches.flat_map(|branch| [branch.from, branch.to]).chain(target) {
            resolver.locate(sample, address);
        }
        // An argument may point at a function or a variable.
        let registers = sample.interrupt_registers().into_iter().flat_map(|it| it.iter());
        for address in registers.map(|(_, value)| value).chain(sample.memory().address) {
            self.0.extend(resolver.holder(sample, address));
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.0
    }
}

pub(super) fn of(profile: &Profile) -> Result<(BTreeSet<BinaryId>, Tally), Error> {
    let (parts, tally) = profile.scan(&Selection::default(), DataBinaries::default)?;
    Ok((parts.into_iter().flatten().chain(tally.binaries.keys().copied()).collect(), tally))
}
