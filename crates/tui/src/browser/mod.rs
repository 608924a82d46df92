//! Which screen is shown, and what each key of the report asks for.

mod asking;
pub mod live;
mod rows;

use ratatui::crossterm::event::KeyCode;
use skidless_engine::{Field, Profile, Selection};
use skidless_output::document::Format;
use skidless_output::views::report::Question;
use skidless_output::views::{self, Request, View};

use crate::annotate::Annotatable;
use crate::choice::{Choice, Settings};
use crate::console::{Console, Error, Flow, RESIZED, Stop};
use crate::pager::Pager;
use crate::pages;
use crate::screen::Hint;
use crate::table::TableScreen;

const KEYS: &[Hint] = &[
    ("Enter a", "Annotate the function: its source and instructions"),
    ("+ → ←", "Expand or collapse one level of the call tree"),
    ("e c", "Expand the whole tree of the row, and collapse it"),
    ("E C", "Expand and collapse all trees"),
    ("< >", "Show what calls the function, and what it calls"),
    ("x", "Count samples for their callers too (--children), or not"),
    ("/", "Show only the rows that have some text"),
    ("w", "Filter samples with a --where expression"),
    ("s", "Change the sort keys"),
    ("d t k", "Zoom into the row's binary, its thread, or the kernel; again to undo"),
    ("Esc", "Undo the search, then the last zoom, then the filter"),
    ("Tab", "Show the next event; with Shift, the one before"),
    ("1 to 9", "Switch to a view that the top line lists"),
    ("b", "Count the entries of branch stacks, or samples"),
    ("F", "Make percentages relative to the zoom, or not"),
    ("L", "Leave out rows under a percentage"),
    ("n p H", "Show or hide samples, periods, and the heading"),
    ("m", "Open a menu, with the row's full name and all events"),
];

const VIEW_KEYS: &[Hint] = &[
    ("1 to 9", "Switch views"),
    ("Tab", "Go to the next table; with Shift, to the one before"),
    ("← →", "Scroll sideways"),
    ("/ n", "Search, and find the next"),
    ("w", "Filter samples with a --where expression"),
    ("s", "Change the sort keys, if the view has any"),
];

const ESC_QUITS: &str = "Esc again or q quits";

struct Browser<'p> {
    console: Console,
    profile: &'p Profile,
    choice: Choice,
    table: TableScreen<'p>,
    /// Those that suit the recording, each with its current sort keys.
    views: Vec<(&'static View, Vec<Field>)>,
    /// For the current choice, once it has been needed.
    annotatable: Option<Annotatable>,
    /// `None` for a file.
    live: Option<live::Live<'p>>,
}

pub fn run(
    mut console: Console,
    profile: &Profile,
    question: Question,
    settings: Settings,
) -> Flow {
    let choice = Choice { question, zooms: Vec::new(), most_rows: None };
    let table = console.work("Counting", || TableScreen::count(profile, &choice, settings))?;
    let table = table.ok_or(Stop::Quit)?.map_err(Stop::Failed)?;
    let mut browser = Browser::new(console, profile, choice, table);
    let outcome = browser.show_report();
    // Freeing each row would only keep the user waiting for the process to end.
    std::mem::forget(browser.table);
    outcome
}

impl<'p> Browser<'p> {
    fn new(
        mut console: Console,
        profile: &'p Profile,
        choice: Choice,
        table: TableScreen<'p>,
    ) -> Self {
        let views = views::ALL.iter().filter(|view| (view.suits)(profile));
        let views = Vec::from_iter(views.map(|view| (view, view.usual_keys())));
        console.bar.views =
            ["Report"].into_iter().chain(views.iter().map(|it| it.0.name)).collect();
        console.bar.limits = choice.limits();
        Self { console, profile, choice, table, views, annotatable: None, live: None }
    }

    /// Returns `Ok` only when a live recording is due for an update.
    fn show_report(&mut self) -> Flow {
        // The warning may be from before the last update.
        let mut was_warned = self.console.bar.message.as_deref() == Some(ESC_QUITS);
        loop {
            let Some(key) = self.next_key()? else { return Ok(()) };
            let may_quit = was_warned;
            was_warned &= key == RESIZED;
            match key {
                _ if self.table.take(key) || self.take_live(key) => {}
                KeyCode::Char('q') => return Err(Stop::Quit),
                KeyCode::Esc if may_quit => return Err(Stop::Quit),
                KeyCode::Esc => was_warned = !self.undo()?,
                key => self.take(key)?,
            }
        }
    }

    fn take(&mut self, key: KeyCode) -> Flow {
        match key {
            KeyCode::Enter | KeyCode::Char('a') => self.annotate(key == KeyCode::Enter),
            KeyCode::Char('+' | 'e') | KeyCode::Right => self.show_tree(None),
            KeyCode::Char(key @ ('<' | '>')) => self.show_tree(Some(key)),
            KeyCode::Char(key @ ('d' | 't' | 'k')) => self.zoom(key),
            KeyCode::Char('m') => self.open_menu(),
            KeyCode::Char('x') => self.toggle_children(),
            KeyCode::Char('b') => self.toggle_branches(),
            KeyCode::Char('F') => self.change(|it| it.question.query.relative ^= true),
            KeyCode::Char('/') => self.ask_search(),
            KeyCode::Char('w') => self.ask_filter(None),
            KeyCode::Char('s') => self.ask_keys(),
            KeyCode::Char('L') => self.ask_limit(),
            KeyCode::Char('1') => Ok(()),
            KeyCode::Tab | KeyCode::BackTab => self.refuse("there is no other event"),
            _ => match self.view_of(key) {
                Some(view) => self.show_view(view),
                None => {
                    let keys = [self.live.as_ref().map_or(&[][..], |_| live::KEYS), KEYS].concat();
                    pages::offer(key, &keys, &self.table.findings, self.profile, &mut self.console)
                }
            },
        }
    }

    fn refuse(&mut self, why: impl ToString) -> Flow {
        self.console.say(why);
        Ok(())
    }

    /// `false` if there was nothing to undo.
    fn undo(&mut self) -> Flow<bool> {
        if !self.table.search.is_empty() {
            self.table.set_search(String::new());
        } else if !self.choice.zooms.is_empty() {
            self.change_in_place(|choice| _ = choice.zooms.pop())?;
        } else if self.choice.question.selection.filter.is_some() {
            self.change_in_place(|choice| choice.question.selection.filter = None)?;
        } else {
            self.console.say(ESC_QUITS);
            return Ok(false);
        }
        Ok(true)
    }

    /// Counts again, and gives the table that was replaced. If that fails or is stopped, everything
    /// stays as it was.
    fn recount(&mut self, edit: impl FnOnce(&mut Choice)) -> Flow<Option<TableScreen<'p>>> {
        let mut choice = self.choice.clone();
        edit(&mut choice);
        choice.drop_idle_zooms();
        let (profile, earlier) = (self.profile, &self.table);
        let counted = self.console.work("Counting", || {
            let mut table = TableScreen::count(profile, &choice, earlier.settings.clone())?;
            table.take_over_from(earlier);
            Ok::<_, Error>(table)
        })?;
        let Some(table) = self.console.or_say(counted) else { return Ok(None) };
        self.console.bar.limits = choice.limits();
        (self.choice, self.annotatable) = (choice, None);
        Ok(Some(std::mem::replace(&mut self.table, table)))
    }

    fn change(&mut self, edit: impl FnOnce(&mut Choice)) -> Flow {
        self.recount(edit).map(drop)
    }

    /// The same, and the cursor stays with its row.
    fn change_in_place(&mut self, edit: impl FnOnce(&mut Choice)) -> Flow {
        self.recount(edit)?.inspect(|earlier| _ = self.table.follow_cursor_of(earlier));
        Ok(())
    }

    fn view_of(&self, key: KeyCode) -> Option<usize> {
        let number = key.as_char()?.to_digit(10)? as usize;
        number.checked_sub(2).filter(|&view| view < self.views.len())
    }

    fn load_view(&mut self, view: usize) -> Flow<Option<Pager>> {
        let (profile, width, (view, keys)) =
            (self.profile, self.console.width(), &self.views[view]);
        // A view gives times and counts, which must be true.
        let selection = Selection { fading: None, ..self.choice.selection() };
        let selection = &view.selection(profile, selection);
        let least_percent = self.choice.question.query.least_percent;
        let request = Request { profile, selection, keys, least_percent, format: Format::Browser };
        let loaded = self.console.work("Reading", || {
            let title = view.about[..1].to_uppercase() + &view.about[1..];
            let mut pager = Pager::new(title, (view.document)(request)?, width)?;
            pager.hints =
                vec![("?", "keys"), ("q", "back"), ("Tab", "next table"), ("/", "search")];
            pager.hints.extend([("←→", "scroll"), ("w", "where")]);
            pager.hints.extend((!keys.is_empty()).then_some(("s", "sort")));
            Ok(pager)
        })?;
        Ok(self.console.or_say(loaded))
    }

    fn show_view(&mut self, view: usize) -> Flow {
        let mut width = self.console.width();
        let Some(mut pager) = self.load_view(view)? else { return Ok(()) };
        self.console.bar.current_view = view + 1;
        loop {
            let key = self.console.key(&mut pager)?;
            match key {
                _ if pager.take(key, &mut self.console)? => continue,
                KeyCode::Char('q' | '1') | KeyCode::Esc => break,
                _ if self.view_of(key).is_some() => break self.console.press(key),
                KeyCode::Char('w') => self.ask_filter(Some(&mut pager))?,
                KeyCode::Char('s') if !self.views[view].1.is_empty() => {
                    self.ask_view_keys(view, &mut pager)?;
                }
                RESIZED if width != self.console.width() => {}
                _ => {
                    pages::offer(key, VIEW_KEYS, &pager.findings, self.profile, &mut self.console)?;
                    continue;
                }
            }
            width = self.console.width();
            let (scroll, loaded) = (pager.scroll, self.load_view(view)?);
            match loaded {
                Some(loaded) => pager = loaded,
                // What it shows is no longer what was asked for.
                None if key != RESIZED => break,
                None => {}
            }
            if key == RESIZED {
                pager.scroll = scroll;
            }
        }
        self.console.bar.current_view = 0;
        Ok(())
    }
}
