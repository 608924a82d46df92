//! The report as one web page that works offline.
//!
//! What comes from a recording is in the page only as compressed data, which the script turns into
//! text nodes. `script/model.js` describes that data.

mod assets;
mod blocks;
mod memory;
mod recording;
mod source;
mod stacks;
mod views;

pub use memory::{Accesses, Breakdown};

use std::io::{self, Write};

use serde_json::{Value as Json, json};
use skidless_analysis::flame::{Level, Timeline};
use skidless_analysis::memory::lines::Lines;
use skidless_analysis::table::{Query, Table};
use skidless_analysis::values::FunctionValues;
use skidless_engine::Profile;
use skidless_findings::Finding;

use crate::annotate::Listing;
use crate::{branches, ibs};

/// Mail servers refuse much more.
const MOST_BYTES: usize = 9_500_000;

pub struct Page<'a> {
    pub profile: &'a Profile,
    /// The command that chose the samples, unless the page has all.
    pub selected_by: Option<String>,
    pub findings: &'a [Finding],
    pub timeline: &'a Timeline<'a>,
    pub query: &'a Query,
    /// One for each of the timeline's sections.
    pub tables: &'a [Table<'a>],
    pub listing: Listing<'a>,
    /// What limits the listing.
    pub listing_findings: &'a [Finding],
    pub accesses: Option<&'a Accesses<'a>>,
    pub lines: Option<&'a Lines<'a>>,
    pub values: &'a [FunctionValues<'a>],
    pub branches: Option<branches::Tables<'a>>,
    pub ibs: ibs::Tables<'a>,
}

impl Page<'_> {
    /// Keeps as much detail of the stacks as fits.
    pub fn write(&self, out: &mut dyn Write) -> io::Result<()> {
        let report = assets::json_element("report", self.report())?;
        let mut page = String::new();
        for level in Level::ALL {
            let Some(activities) = self.timeline.at(level) else { continue };
            let (description, numbers) = stacks::encode(self.timeline, &activities, level);
            let stacks = assets::json_element("stacks", description)?;
            page = assets::page(&[&report, &stacks, &assets::element("numbers", &numbers)?]);
            if page.len() <= MOST_BYTES {
                break;
            }
        }
        out.write_all(page.as_bytes())
    }

    fn report(&self) -> Json {
        let event = |table: &Table<'_>| {
            json!({
                "name": table.section.name,
                "whole": { "samples": table.whole.samples, "period": table.whole.period },
                "functions": views::functions(table, self.query, self.tables.len()),
                "listings": source::listings(&self.listing, table),
            })
        };
        let views = [
            ("Memory", self.accesses.map_or(Vec::new(), |it| memory::accesses(it, self.profile))),
            ("Cache lines", self.lines.map_or(Vec::new(), memory::lines)),
            ("Values", views::values(self.values)),
            ("Branches", self.branches.as_ref().map_or(Vec::new(), views::branches)),
            ("IBS", views::ibs(&self.ibs)),
            ("Recording", recording::details(self.profile)),
        ];
        let views = views.into_iter().filter(|(_, blocks)| !blocks.is_empty());
        let views = views.map(|(name, blocks)| json!({ "name": name, "blocks": blocks }));
        json!({
            "summary": recording::summary(self.profile),
            "selectedBy": self.selected_by,
            "findings": findings(self.findings),
            "listingFindings": findings(self.listing_findings),
            "events": Json::from_iter(self.tables.iter().map(event)),
            "views": Json::from_iter(views),
        })
    }
}

fn findings(findings: &[Finding]) -> Json {
    findings
        .iter()
        .map(|it| json!({ "message": it.to_string(), "matters": it.is_warning() }))
        .collect()
}
