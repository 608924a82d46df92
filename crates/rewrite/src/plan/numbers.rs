//! New numbers for events, threads and cgroups that different recordings number alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::HashSet;
use skidless_findings::{Finding, Kind, counted};

use super::usage::{Usage, Usages};
use crate::rewriter::{Rewriter, label};
use crate::translation::Renumbering;

/// Above any real pid, so a new number is no running process's, and ends in the old one.
const STEP: u64 = 10_000_000;

/// Hands out ids, each of them once.
#[derive(Default)]
pub(super) struct Ids {
    taken: HashSet<u64>,
    last_made: u64,
}

impl Ids {
    /// Gives `wanted` unless it is taken or is 0, which marks a record without an event.
    pub fn claim(&mut self, wanted: u64) -> u64 {
        let mut id = wanted;
        while id == 0 || !self.taken.insert(id) {
            self.last_made += 1;
            id = self.last_made;
        }
        id
    }
}

/// The first recording that uses a number keeps it.
fn renumber(usages: &Usages, numbers: fn(&Usage) -> &HashSet<u64>) -> BTreeMap<u32, Renumbering> {
    let mut taken: HashSet<u64> = usages.0.values().flat_map(numbers).copied().collect();
    let (mut owned, mut last_made) = (HashSet::default(), STEP);
    let mut fresh = |old: u64| {
        let stepped = (1..).map_while(|steps| old.checked_add(steps * STEP));
        let mut readable = stepped.take_while(|&new| new <= i32::MAX as u64);
        readable.find(|&new| taken.insert(new)).unwrap_or_else(|| {
            while !taken.insert(last_made) {
                last_made += 1;
            }
            last_made
        })
    };
    let of_space = |(&space, usage)| {
        let mut clashing: Vec<u64> =
            numbers(usage).iter().copied().filter(|&number| !owned.insert(number)).collect();
        clashing.sort_unstable();
        let changes = clashing.into_iter().map(|old| (old, fresh(old)));
        (space, Renumbering(Arc::new(changes.collect())))
    };
    usages.0.iter().map(of_space).collect()
}

pub(super) fn keep_apart(rewriter: &mut Rewriter<'_>, usages: &Usages) {
    let tasks = renumber(usages, |usage| &usage.tasks);
    let cgroups = renumber(usages, |usage| &usage.cgroups);
    for (input, translation) in rewriter.profile.inputs.iter().zip(&mut rewriter.translations) {
        translation.tasks = tasks[&input.process_space].clone();
        translation.cgroups = cgroups[&input.process_space].clone();
        let changes = &translation.tasks.0;
        if let Some((old, new)) = changes.iter().max()
            && input.process_space as usize == input.number
        {
            let message = format!(
                "renumbered {} of {} that another recording also uses, such as {old} to {new}",
                counted(changes.len() as u64, "process and thread id"),
                label(input),
            );
            let finding =
                Finding::new(Kind::RenumberedPids, message).counting(changes.len() as u64);
            rewriter.findings.push(finding.remedy("rename any JIT map of theirs to the new pid"));
        }
    }
}
