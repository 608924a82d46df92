//! Whether a report counts samples or the entries of their branch stacks.

use skidless_analysis::branches::{self, NoBranches};
use skidless_analysis::table::Table;
use skidless_engine::branches::Cleaning;
use skidless_engine::{Profile, Tally};
use skidless_findings::{Finding, Kind};

use crate::failure::usage;

pub const DEFAULT_KEYS: &str = "comm,dso_from,symbol_from,symbol_to,cycles";

#[derive(clap::Args)]
pub struct BranchArgs {
    /// Count the entries of branch stacks [default, if there are any]
    #[arg(short, long, overrides_with = "no_branch_stack")]
    branch_stack: bool,
    /// Count samples, even if they have branch stacks
    #[arg(long)]
    no_branch_stack: bool,
}

impl BranchArgs {
    /// Asking for call stacks is asking for samples.
    pub fn counts_entries(&self, profile: &Profile, wants_stacks: bool) -> anyhow::Result<bool> {
        if !self.branch_stack {
            return Ok(!self.no_branch_stack && !wants_stacks && profile.has_branch_history());
        }
        if wants_stacks {
            return Err(usage(
                "-b counts branches, which have no callers; drop it, or -g and --children",
            ));
        }
        anyhow::ensure!(profile.has_branches(), NoBranches::NotRecorded);
        Ok(true)
    }
}

/// What was dropped, and the events that have no table.
pub fn findings(
    profile: &Profile,
    tables: &[Table<'_>],
    tally: &Tally,
    cleaning: &Cleaning,
) -> Vec<Finding> {
    let sections = skidless_analysis::table::sections(profile, tally);
    let bare =
        sections.iter().filter(|it| tables.iter().all(|table| table.section.events != it.events));
    let bare = bare.filter(|_| tally.kept > 0).map(|section| {
        let message = format!(
            "no selected sample of {} has a branch that counts; --no-branch-stack shows the samples",
            section.name
        );
        Finding::new(Kind::NoBranches, message)
    });
    bare.chain(branches::dropped_entries(cleaning)).collect()
}
