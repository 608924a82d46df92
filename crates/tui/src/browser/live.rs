//! The browser on a recording that is going on. Each update is an ordinary profile of its newest
//! part, so every screen works as it does on a file.

use std::time::{Duration, Instant};

use ratatui::crossterm::event::KeyCode;
use skidless_engine::{Profile, Selection};
use skidless_output::views::View;
use skidless_output::views::report::Question;

use super::Browser;
use crate::choice::{Choice, Settings};
use crate::console::{Console, Error, Flow, Stop};
use crate::screen::Hint;
use crate::table::{Bookmark, TableScreen};

pub(super) const KEYS: &[Hint] = &[
    ("P", "Freeze the view, or let it go on; recording never pauses"),
    ("S", "Save the samples that are kept as a recording; if frozen, those of that moment"),
    ("z", "Show only the samples since the last update, or let old ones fade"),
];

/// How soon the end of the recording is noticed.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

/// Where the profiles come from.
pub trait Feed {
    /// When to call [`Self::update`]. `None` once the last profile has been given.
    fn due(&self) -> Option<Instant>;

    /// Gives the next profile, and fits `selection` to it.
    fn update(&mut self, earlier: Profile, selection: &mut Selection) -> Result<Profile, Error>;

    /// Says what time the last profile covers.
    fn describe(&self) -> String;

    /// Switches between fading and showing only new samples.
    fn toggle_zeroing(&mut self);

    /// Saves the newest samples, or those of the last profile. Gives a message for the user.
    fn save(&mut self, newest: bool) -> Result<String, Error>;
}

pub(super) struct Live<'f> {
    feed: &'f mut dyn Feed,
    is_frozen: bool,
}

pub fn run(
    mut console: Console,
    mut profile: Profile,
    (question, settings): (Question, Settings),
    most_rows: Option<usize>,
    feed: &mut dyn Feed,
) -> Flow {
    let (mut choice, mut settings) = (Choice { question, zooms: Vec::new(), most_rows }, settings);
    let (mut bookmark, mut earlier_views) = (None::<Bookmark>, Vec::<(&View, _)>::new());
    loop {
        let count = || TableScreen::count(&profile, &choice, settings);
        // The first count loads the symbols. A progress bar for the later ones would only flicker.
        let counted = match bookmark {
            None => console.work("Counting", count)?.ok_or(Stop::Quit)?,
            Some(_) => count(),
        };
        let mut table = counted.map_err(Stop::Failed)?;
        bookmark.inspect(|bookmark| table.go_to(bookmark));
        let mut browser = Browser::new(console, &profile, choice, table);
        for (view, keys) in earlier_views {
            let same = |it: &&mut (&View, _)| it.0.name == view.name;
            browser.views.iter_mut().find(same).into_iter().for_each(|it| it.1.clone_from(&keys));
        }
        browser.live = Some(Live { feed, is_frozen: false });
        browser.show_report()?;
        (bookmark, settings) = (Some(browser.table.bookmark()), browser.table.settings.clone());
        (console, choice, earlier_views) = (browser.console, browser.choice, browser.views);
        drop(browser.table);
        profile = feed.update(profile, &mut choice.question.selection).map_err(Stop::Failed)?;
        console.watch_scans(&mut profile);
    }
}

impl Browser<'_> {
    /// The report's next key. `None` if it is time for an update instead.
    pub(super) fn next_key(&mut self) -> Flow<Option<KeyCode>> {
        let Some(Live { feed, is_frozen }) = &self.live else {
            return self.console.key(&mut self.table).map(Some);
        };
        self.table.more_hints =
            vec![("P", if *is_frozen { "go on" } else { "freeze" }), ("S", "save")];
        loop {
            // The nodes of a tree would move under the cursor.
            let (state, due) = match feed.due() {
                None => ("ended", None),
                Some(_) if *is_frozen => ("frozen", None),
                Some(_) if self.table.has_open_tree() => ("frozen while a tree is open", None),
                due => ("live", due),
            };
            self.console.bar.source = format!("{state}: {}", feed.describe());
            let deadline = due.map(|due| due.min(Instant::now() + LONGEST_WAIT));
            if let Some(key) = self.console.key_until(&mut self.table, deadline)? {
                // This shows only if the key opens another screen.
                self.console.bar.source = format!("frozen: {}", feed.describe());
                return Ok(Some(key));
            } else if feed.due().is_some_and(|due| due <= Instant::now()) {
                return Ok(None);
            }
        }
    }

    /// `false` if the key is not one of [`KEYS`], or if the recording is a file.
    pub(super) fn take_live(&mut self, key: KeyCode) -> bool {
        let Some(Live { feed, is_frozen }) = &mut self.live else { return false };
        match key {
            KeyCode::Char('P') => *is_frozen ^= true,
            KeyCode::Char('z') => feed.toggle_zeroing(),
            KeyCode::Char('S') => {
                let saved = feed.save(!*is_frozen && !self.table.has_open_tree());
                self.console.say(saved.unwrap_or_else(|why| why.to_string()));
            }
            _ => return false,
        }
        true
    }
}
