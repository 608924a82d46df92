//! Binaries whose functions only one of the recordings can name.

use std::collections::BTreeMap;

use skidless_engine::{Field, Role, Scope};
use skidless_findings::{Finding, Kind};

use super::Side;
use super::binaries::Renames;
use super::scan::Counts;

/// How many of a binary's functions have names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Named {
    None,
    Exported,
    All,
}

/// By a binary's name in one recording: what stands for every function of it.
pub(super) type Wholes = BTreeMap<String, String>;

/// Whether a frame's value depends on its binary having symbols.
pub(super) fn are_needed_by(field: &Field) -> bool {
    let is_about_code =
        matches!(field.role, Role::Function | Role::Instruction) || field.is_about_source();
    is_about_code && field.scope() == Scope::Frame
}

/// For each binary that was seen, by its name.
fn named<'p>(side: Side<'p>, counts: &Counts) -> BTreeMap<&'p str, Named> {
    let mut all = BTreeMap::new();
    for info in counts.tally.binaries.keys().map(|&id| side.profile.binaries.info(id)) {
        let named = match info.failure() {
            Some(_) => Named::None,
            None if info.proved_stripped() => Named::Exported,
            None => Named::All,
        };
        let least = all.entry(&*info.name).or_insert(named);
        *least = named.min(*least);
    }
    all.retain(|name, _| counts.functions.contains_key(*name));
    all
}

/// Row by row, each function of such a binary would seem new, and its code without a symbol gone.
pub(super) fn uneven(
    sides: [Side<'_>; 2],
    counts: &[Counts; 2],
    renames: &Renames,
) -> ([Wholes; 2], Vec<Finding>) {
    let [before, after] = [0, 1].map(|side| named(sides[side], &counts[side]));
    let (mut wholes, mut findings) = (<[Wholes; 2]>::default(), Vec::new());
    for (earlier, was) in before {
        let names @ [_, later] = [earlier, renames.later_name(earlier)];
        let Some(&is) = after.get(later).filter(|&&is| is != was) else { continue };
        let poorer = usize::from(is < was);
        if !counts[poorer].with_unnamed.contains(names[poorer]) {
            continue;
        }
        for (wholes, name) in wholes.iter_mut().zip(names) {
            wholes.insert(name.into(), format!("[all of {later}]"));
        }
        let (lack, remedy) = match was.min(is) {
            Named::None => ("gives no names", "give --symfs a folder that holds that build"),
            _ => ("is stripped", "install that build's debug file"),
        };
        let message = format!(
            "{} {lack} only in {}, so it is compared as a whole; {remedy}, or set DEBUGINFOD_URLS",
            names[poorer],
            sides[poorer].name()
        );
        findings.push(Finding::new(Kind::UnevenSymbols, message));
    }
    (wholes, findings)
}
