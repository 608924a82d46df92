//! The views of precise data that the browser and the HTML report offer unasked: which of them a
//! recording has, and what each shows without flags.

use skidless_engine::{Error, Field, Profile, Selection, Tally};
use skidless_findings::Finding;
use skidless_hardware::ibs::Unit;

use crate::ibs::{self, Overview};
use crate::values::{self, FunctionValues, Shares};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum View {
    Memory,
    CacheLines,
    Values,
    Branches,
    Ibs,
}

impl View {
    pub const ALL: [Self; 5] =
        [Self::Memory, Self::CacheLines, Self::Values, Self::Branches, Self::Ibs];

    /// Whether the recording has data for it. This takes no scan, so the view may still be empty.
    pub fn suits(self, profile: &Profile) -> bool {
        let has_ibs = |unit| profile.ibs_events(unit).is_ok();
        match self {
            Self::Memory | Self::CacheLines => {
                profile.capabilities().any(|it| it.has_accesses) || has_ibs(Unit::Op)
            }
            Self::Values => {
                profile.capabilities().any(|it| it.has_registers || it.has_entry_registers)
            }
            Self::Branches => profile.has_branch_history(),
            Self::Ibs => has_ibs(Unit::Op) || has_ibs(Unit::Fetch),
        }
    }
}

/// With all findings. Registers that came only for a stack dump hold arguments only by chance,
/// unless their event counts calls.
pub fn values<'p>(
    profile: &'p Profile,
    selection: &Selection,
) -> Result<(Vec<FunctionValues<'p>>, Vec<Finding>), Error> {
    let query = values::Query { top: values::USUAL_TOP.get(), ..Default::default() };
    let (mut functions, tally) = values::profile(profile, selection, &query)?;
    if !profile.capabilities().any(|it| it.has_registers) {
        functions.retain(|it| it.subject.shares == Shares::Calls);
    }
    let findings = values::findings(profile, &query, &functions, &tally);
    Ok((functions, findings))
}

/// Rates are of all of a recorded event's samples, each with its own period, even where the
/// selection is of pseudo events.
pub fn ibs<'p>(
    profile: &'p Profile,
    selection: &Selection,
    keys: &[Field],
) -> Result<(Vec<Overview<'p>>, Tally), Error> {
    let mut selection = Selection { accumulate: false, ..selection.clone() };
    selection.events.iter_mut().flatten().for_each(|it| *it = profile.recorded_event(*it));
    ibs::overviews(profile, &selection, keys)
}
