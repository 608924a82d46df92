//! `report` on a terminal.

use std::process::ExitCode;

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Field, Profile, Selection};
use skidless_findings::Finding;
use skidless_tui::{Error, Question, Reporter};

use super::{Args, usual_keys};
use crate::failure::usage;
use crate::reading::{self, sort};

impl Args {
    pub(super) fn wants_browser(&self) -> anyhow::Result<bool> {
        let prints = self.stdio || self.header || self.header_only || self.html.is_some();
        match skidless_tui::obstacle() {
            Some(why) if self.tui => {
                Err(usage(format!("--tui cannot open the browser, since {why}; leave it out")))
            }
            obstacle => Ok(self.tui || (obstacle.is_none() && !prints)),
        }
    }
}

impl Reporter for Args {
    fn keys(&self, text: &str, counts_branches: bool) -> Result<Vec<Field>, Error> {
        sort::keys(Some(text), usual_keys(counts_branches)).map_err(Into::into)
    }

    fn query(&self, profile: &Profile, counts_branches: bool) -> Query {
        let keys = sort::keys(None, usual_keys(counts_branches)).unwrap_or_default();
        let query = self.query(keys, !counts_branches && profile.has_stacks());
        Query { children: query.children && !counts_branches, ..query }
    }

    fn has_stacks(&self, profile: &Profile) -> bool {
        profile.has_stacks()
    }

    fn count<'p>(
        &self,
        profile: &'p Profile,
        question: &Question,
    ) -> Result<(Vec<Table<'p>>, Vec<Finding>), Error> {
        let Question { selection, query, counts_branches } = question;
        Ok(self.tables(profile, selection, query, *counts_branches)?)
    }
}

pub fn open(
    args: &Args,
    keys: Vec<Field>,
    mut profile: Profile,
    selection: Selection,
) -> anyhow::Result<ExitCode> {
    let (query, counts_branches) = args.first_query(keys, &profile)?;
    reading::clear_progress();
    let question = Question { selection, query, counts_branches };
    skidless_tui::browse(&mut profile, args, question, args.text_style())
        .map_err(anyhow::Error::from_boxed)?;
    profile.abandon();
    Ok(ExitCode::SUCCESS)
}
