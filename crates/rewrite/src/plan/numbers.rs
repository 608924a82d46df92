//! New numbers for threads and cgroups that different recordings number alike.

use std::collections::BTreeMap;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use skidless_findings::{Finding, Kind, counted};

use super::census::{Census, Usage};
use super::label;
use crate::Rewriter;

/// Above any real pid, so a new number is no running process's, and ends in the old one.
const STEP: u64 = 10_000_000;

#[derive(Clone, Default)]
pub(crate) struct Renumbering(Arc<HashMap<u64, u64>>);

impl Renumbering {
    #[inline]
    pub fn number(&self, old: u64) -> u64 {
        self.0.get(&old).copied().unwrap_or(old)
    }

    #[inline]
    pub fn task(&self, old: i32) -> i32 {
        self.number(old as u64) as i32
    }

    #[inline]
    pub fn tasks(&self, (pid, tid): (i32, i32)) -> (i32, i32) {
        (self.task(pid), self.task(tid))
    }
}

/// The first recording that uses a number keeps it.
fn renumber(census: &Census, numbers: fn(&Usage) -> &HashSet<u64>) -> BTreeMap<u32, Renumbering> {
    let mut taken: HashSet<u64> = census.0.values().flat_map(numbers).copied().collect();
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
    census.0.iter().map(of_space).collect()
}

pub(super) fn keep_apart(rewriter: &mut Rewriter<'_>, census: &Census) {
    let tasks = renumber(census, |usage| &usage.tasks);
    let cgroups = renumber(census, |usage| &usage.cgroups);
    for (input, translation) in rewriter.profile.inputs.iter().zip(&mut rewriter.translations) {
        translation.tasks = tasks[&input.process_space].clone();
        translation.cgroups = cgroups[&input.process_space].clone();
        let changes = &translation.tasks.0;
        if let Some((old, new)) = changes.iter().max()
            && input.process_space as usize == input.number
        {
            let message = format!(
                "renumbered {} of {} that another recording also uses, such as {old} to {new}; \
                 a JIT map is found under the new pid",
                counted(changes.len() as u64, "process and thread id"),
                label(input),
            );
            let finding =
                Finding::new(Kind::RenumberedPids, message).counting(changes.len() as u64);
            rewriter.findings.push(finding);
        }
    }
}
