//! Which screen is shown, and what each key of the report asks for.

mod asking;
mod rows;

use ratatui::crossterm::event::KeyCode;
use skidless_engine::Profile;
use skidless_output::report::TextStyle;

use crate::annotate::Annotatable;
use crate::choice::Choice;
use crate::console::{Console, Flow, RESIZED, Stop};
use crate::pager::Pager;
use crate::screen::Hint;
use crate::table::TableScreen;
use crate::views::{self, Request, View};
use crate::{Question, Reporter, pages};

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
    ("1 to 6", "Switch views: memory, cache lines, values, branches, IBS"),
    ("b", "Count the entries of branch stacks, or samples"),
    ("F", "Make percentages relative to the zoom, or not"),
    ("L", "Leave out rows under a percentage"),
    ("n p H", "Show or hide samples, periods, and the heading"),
    ("m", "Open a menu, with the row's full name and all events"),
];

struct Browser<'p> {
    console: Console,
    profile: &'p Profile,
    reporter: &'p dyn Reporter,
    choice: Choice,
    table: TableScreen<'p>,
    views: Vec<View>,
    /// For the current choice, once it has been needed.
    annotatable: Option<Annotatable>,
}

pub fn run(
    mut console: Console,
    profile: &Profile,
    reporter: &dyn Reporter,
    question: Question,
    style: TextStyle,
) -> Flow {
    let (choice, views) = (Choice { question, zooms: Vec::new() }, views::of(profile));
    console.bar.views = ["Report"].into_iter().chain(views.iter().map(View::name)).collect();
    console.bar.limits = choice.limits();
    let table =
        console.work("Counting", || TableScreen::count(profile, reporter, &choice, style))?;
    let table = table.ok_or(Stop::Quit)?.map_err(Stop::Failed)?;
    let mut browser =
        Browser { console, profile, reporter, choice, table, views, annotatable: None };
    let outcome = browser.show_report();
    // Freeing each row would only keep the user waiting for the process to end.
    std::mem::forget(browser.table);
    outcome
}

impl<'p> Browser<'p> {
    fn show_report(&mut self) -> Flow {
        let mut was_warned = false;
        loop {
            let key = self.console.key(&mut self.table)?;
            let may_quit = was_warned;
            was_warned &= key == RESIZED;
            match key {
                _ if self.table.take(key) => {}
                KeyCode::Char('q') => return Ok(()),
                KeyCode::Esc if may_quit => return Ok(()),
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
                    pages::offer(key, KEYS, &self.table.findings, self.profile, &mut self.console)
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
            self.console.say("Esc again or q quits");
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
        let (profile, reporter, earlier) = (self.profile, self.reporter, &self.table);
        let counted = self.console.work("Counting", || {
            let mut table = TableScreen::count(profile, reporter, &choice, earlier.style)?;
            table.take_over_from(earlier);
            Ok::<_, crate::Error>(table)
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
        let request = Request {
            profile: self.profile,
            selection: self.choice.selection(),
            least_percent: self.choice.question.query.least_percent,
            screen_width: self.console.width(),
        };
        let view = &self.views[view];
        let loaded = self.console.work("Reading", || view.load(&request))?;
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
                KeyCode::Char('s') if !self.views[view].keys.is_empty() => {
                    self.ask_view_keys(view, &mut pager)?;
                }
                RESIZED if width != self.console.width() => {}
                _ => {
                    pages::offer(
                        key,
                        views::KEYS,
                        &pager.findings,
                        self.profile,
                        &mut self.console,
                    )?;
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
