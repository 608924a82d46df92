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

use skidless_engine::Profile;
use skidless_output::views::report::Question;

use console::{Console, Error, Stop};

pub use choice::Settings;
pub use terminal::obstacle;

/// Takes over the terminal until the user quits. A process can do so once.
pub fn browse(profile: &mut Profile, question: Question, settings: Settings) -> Result<(), Error> {
    let console = Console::open(profile)?;
    match browser::run(console, profile, question, settings) {
        Ok(()) | Err(Stop::Quit) => Ok(()),
        Err(Stop::Failed(error)) => Err(error),
    }
}
