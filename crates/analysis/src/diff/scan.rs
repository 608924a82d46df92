//! One recording's stacks, and what they show of its binaries.

use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::{Error, Key, Scan, Tally};

use super::noise::Amount;
use super::{Query, Side, names};
use crate::aggregate::{Depth, FrameRole, Section, StackTable};

/// Functions that any program has, and that say nothing about which it is.
const IN_ANY_PROGRAM: [&str; 4] = ["main", "_start", "_init", "_fini"];

pub(super) struct Counts {
    /// Rows are made only once names are matched, since a function that calls a copy of itself must
    /// count once.
    pub stacks: StackTable<Amount>,
    /// By the name of each binary that was seen: the functions that were seen in it.
    pub functions: BTreeMap<String, BTreeSet<String>>,
    /// The binaries in which some code that was seen has no symbol.
    pub with_unnamed: BTreeSet<String>,
    pub tally: Tally,
}

impl Counts {
    pub fn scan(Side { profile, selection }: Side<'_>, query: &Query) -> Result<Self, Error> {
        let depth = if query.children { Depth::Whole } else { Depth::Sampled };
        let (stacks, tally) = Scan::alone(profile, selection, |scan| {
            StackTable::request(scan, &query.keys, depth, None)
        })?;
        let (mut functions, mut with_unnamed) =
            (BTreeMap::<_, BTreeSet<_>>::new(), BTreeSet::new());
        for frame in stacks.frames().filter(|frame| frame.role == FrameRole::Called) {
            let [binary, name] =
                [frame.binary, frame.function].map(|key| profile.plain(key).to_string());
            let has_symbol = matches!(frame.function, Key::Symbol(..));
            with_unnamed.extend((!has_symbol).then(|| binary.clone()));
            let is_telling =
                has_symbol && !IN_ANY_PROGRAM.contains(&&*name) && !name.ends_with("@plt");
            functions
                .entry(binary)
                .or_default()
                .extend(is_telling.then(|| names::of_function(&name).into_owned()));
        }
        Ok(Self { stacks, functions, with_unnamed, tally })
    }

    pub fn total(&self, section: &Section) -> Amount {
        let mut sum = Amount::default();
        self.stacks.cells(&section.events).for_each(|cell| sum += cell.measure);
        sum
    }
}
