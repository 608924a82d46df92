//! The terminal browser. Internal to skidless: nothing here is a stable interface.
//!
//! Each screen is a loop that draws itself and takes a key from the `Console`. Scans run
//! on another thread meanwhile, so that they can show progress and be stopped.

mod annotate;
mod browser;
mod choice;
mod console;
mod menu;
mod pager;
mod pages;
mod prompt;
mod screen;
mod scroll;
mod table;
mod terminal;
mod theme;
mod views;

use skidless_analysis::table::{Query, Table};
use skidless_engine::{Field, Profile, Selection};
use skidless_findings::Finding;
use skidless_output::report::TextStyle;

use console::{Console, Stop};

pub use terminal::obstacle;

pub type Error = Box<dyn std::error::Error + Send + Sync>;

/// What the report's tables answer.
#[derive(Clone)]
pub struct Question {
    pub selection: Selection,
    pub query: Query,
    /// Count the entries of branch stacks, and not samples.
    pub counts_branches: bool,
}

/// The `report` command, so that the browser shows what it would print.
pub trait Reporter: Sync {
    /// Reads a value of `--sort`.
    fn keys(&self, text: &str, counts_branches: bool) -> Result<Vec<Field>, Error>;

    /// What it asks without `--sort`.
    fn query(&self, profile: &Profile, counts_branches: bool) -> Query;

    fn has_stacks(&self, profile: &Profile) -> bool;

    fn count<'p>(
        &self,
        profile: &'p Profile,
        question: &Question,
    ) -> Result<(Vec<Table<'p>>, Vec<Finding>), Error>;
}

/// Takes over the terminal until the user quits. A process can do so once.
pub fn browse(
    profile: &mut Profile,
    reporter: &dyn Reporter,
    question: Question,
    style: TextStyle,
) -> Result<(), Error> {
    let console = Console::open(profile)?;
    match browser::run(console, profile, reporter, question, style) {
        Ok(()) | Err(Stop::Quit) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}
