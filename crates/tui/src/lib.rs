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

use skidless_analysis::annotate::Sampled;
use skidless_engine::{Profile, Selection};
use skidless_output::views::report::Question;

use console::{Console, Error, Stop};

pub use browser::live::Feed;
pub use choice::Settings;
pub use terminal::{close, obstacle};

/// Takes over the terminal until the user quits. A process can do so once.
pub fn browse(profile: &mut Profile, question: Question, settings: Settings) -> Result<(), Error> {
    let console = Console::open(profile)?;
    outcome(browser::run(console, profile, question, settings))
}

/// The same for the listings of some of `sampled`'s functions, by their indices.
pub fn browse_functions(
    profile: &mut Profile,
    selection: &Selection,
    sampled: Sampled,
    chosen: &[usize],
) -> Result<(), Error> {
    let annotatable = annotate::Annotatable::of(sampled, profile, selection)?;
    let mut console = Console::open(profile)?;
    outcome(annotatable.show_alone(chosen, profile, &mut console))
}

/// The same for a recording that is going on. `profile` is the first of those that `feed` gives.
pub fn browse_live(
    mut profile: Profile,
    asked: (Question, Settings),
    most_rows: Option<usize>,
    feed: &mut dyn Feed,
) -> Result<(), Error> {
    let console = Console::open(&mut profile)?;
    outcome(browser::live::run(console, profile, asked, most_rows, feed))
}

fn outcome(flow: console::Flow) -> Result<(), Error> {
    match flow {
        Ok(()) | Err(Stop::Quit) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}
