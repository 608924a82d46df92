//! What was dropped from branch stacks, and what they cannot show.

use std::collections::BTreeMap;

use skidless_engine::branches::{Cleaning, Coverage};
use skidless_engine::{Error, Profile, Selection};
use skidless_findings::{Finding, Kind, share};

use super::blocks::Layout;
use super::code::{Code, Transfer};
use super::scan::scan;
use super::trace::Trace;

/// Some ranges always cross a system call or an interrupt.
const NOTABLE_SHARE: f64 = 0.01;

#[derive(Debug, thiserror::Error)]
pub enum NoBranches {
    #[error("the recording has no branch stacks; record with -b, or -j any,u")]
    NotRecorded,
    #[error(
        "the recording's branch stacks hold only the calls in progress (--call-graph lbr), which \
         `skidless report` shows; record with -b for a history of branches"
    )]
    CallStacks,
}

pub fn require_history(profile: &Profile) -> Result<(), NoBranches> {
    match profile.branch_coverage().next() {
        _ if profile.has_branch_history() => Ok(()),
        Some(_) => Err(NoBranches::CallStacks),
        None => Err(NoBranches::NotRecorded),
    }
}

fn dropped(kind: Kind, count: u64, of: (u64, &str), why: &str) -> Option<Finding> {
    let (all, things) = of;
    let message = format!("dropped {count} of {all} {things} ({}): {why}", share(count, all));
    (count > 0).then(|| Finding::new(kind, message).counting(count))
}

pub fn dropped_entries(cleaning: &Cleaning) -> Vec<Finding> {
    let causes = [
        (Kind::BranchZeroed, cleaning.zeroed, "they are all zero, as a stack's unused slots are"),
        (Kind::BranchDuplicated, cleaning.duplicated, "the CPU recorded a duplicate of the newest"),
        (Kind::BranchWrongPath, cleaning.wrong_path, "they are on a wrong path, and never retired"),
    ];
    let of = (cleaning.recorded, "branch entries");
    causes.into_iter().filter_map(|(kind, count, why)| dropped(kind, count, of, why)).collect()
}

/// All that cleaning drops from a recording, for `check`.
pub fn noise(profile: &Profile, selection: &Selection) -> Result<Vec<Finding>, Error> {
    if !profile.has_branch_history() {
        return Ok(Vec::new());
    }
    Ok(scan(Code::of(profile), selection, false)?.0.dropped())
}

impl Trace {
    fn dropped(&self) -> Vec<Finding> {
        let runs = self.dropped_runs;
        let causes = [
            (Kind::BranchRangeBackward, runs.backward, "they run backward, so an entry is missing"),
            (
                Kind::BranchRangeUnmapped,
                runs.unmapped,
                "they leave their mapping, as at a system call or an interrupt",
            ),
            (
                Kind::BranchRangeImpossible,
                runs.impossible,
                "the instructions there cannot run straight through, so an entry is missing or \
                 the binary is another build",
            ),
        ];
        let ranges = causes.into_iter().filter_map(|(kind, count, why)| {
            let finding =
                dropped(kind.clone(), count, (runs.recorded, "ranges between branches"), why)?;
            let is_usual = kind == Kind::BranchRangeUnmapped
                && (count as f64) < NOTABLE_SHARE * runs.recorded as f64;
            Some(finding.warn_if(!is_usual))
        });
        dropped_entries(&self.cleaning).into_iter().chain(ranges).collect()
    }

    pub fn findings(&self, profile: &Profile) -> Vec<Finding> {
        let mut findings = self.dropped();
        if profile.branch_coverage().any(|coverage| coverage == Coverage::Filtered) {
            let message =
                "only some kinds of branch were recorded, so the code between is not known";
            let remedy = "for blocks, paths, taken rates and loops, record with -j any";
            findings.push(Finding::new(Kind::BranchFilter, message).remedy(remedy));
        }
        if self.samples.len() > 1 {
            let names: Vec<&str> =
                self.samples.keys().map(|&id| &*profile.event(id).name).collect();
            let message = format!("the branch stacks of {} are added up", names.join(" and "));
            let remedy = "choose one with --where 'event == \"NAME\"'";
            findings.push(Finding::new(Kind::BranchEventsMixed, message).remedy(remedy));
        }
        findings
    }

    /// Names the binaries whose branches are of unknown kinds.
    pub(super) fn unknown_code(&self, layout: &Layout, profile: &Profile) -> Option<Finding> {
        let mut counts = BTreeMap::<&str, u64>::new();
        for ((edge, taken), transfer) in self.edges.iter().zip(&layout.transfers) {
            if let (Transfer::Unknown, Some(id)) = (transfer, edge.from.binary) {
                *counts.entry(&profile.binaries.info(id).name).or_default() += taken.count;
            }
        }
        let (count, (most, _)) = (counts.values().sum(), counts.iter().max_by_key(|it| it.1)?);
        let message = format!(
            "{} of the branches, most in {most}, are in code whose binary is missing or neither x86 \
             nor arm64, so results there are limited to addresses, without calls or branches that \
             always go one way",
            share(count, self.cleaning.kept()),
        );
        let matters = count as f64 >= NOTABLE_SHARE * self.cleaning.kept() as f64;
        let remedy = "give --symfs or --vmlinux, or record with -j any,save_type";
        let finding = Finding::new(Kind::BranchCodeUnknown, message).remedy(remedy);
        Some(finding.counting(count).warn_if(matters))
    }
}
