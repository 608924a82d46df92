//! The keys that change what is counted.

use ratatui::crossterm::event::KeyCode;
use skidless_analysis::table::{Order, Query};
use skidless_engine::filter::Filter;
use skidless_engine::{Field, Formats};
use skidless_output::views::report::usual_keys;
use skidless_output::views::{sort_keys, sort_keys_with};

use super::Browser;
use crate::console::Flow;
use crate::prompt::Prompt;
use crate::screen::Screen;

const NO_STACKS: &str = "the recording has no stacks; record with -g";
const NO_CALLERS: &str = "branches have no callers; b counts samples";

fn sort_prompt(keys: &[Field]) -> Prompt {
    let names = Vec::from_iter(keys.iter().map(|key| &*key.name)).join(",");
    Prompt::new("Sort", "Fields with commas between; Tab completes, Ctrl-U clears", &names)
        .of_fields()
}

impl Browser<'_> {
    /// The rows follow as the text is typed.
    pub(super) fn ask_search(&mut self) -> Flow {
        let earlier = self.table.search.clone();
        let mut prompt = Prompt::new("Search", "Text that a row must have", "");
        loop {
            self.table.set_search(prompt.text());
            match prompt.step(&mut self.console, &mut self.table)? {
                KeyCode::Enter => return Ok(()),
                KeyCode::Esc => break self.table.set_search(earlier),
                _ => {}
            }
        }
        Ok(())
    }

    /// The prompt is drawn over `behind`, or else over the report.
    pub(super) fn ask_filter(&mut self, behind: Option<&mut dyn Screen>) -> Flow {
        let advice = r#"As in: sym ~ "std::*" && tid != 42; Tab completes, Ctrl-U clears"#;
        let text = self.choice.question.selection.filter.as_ref().map_or("", Filter::text);
        let formats = Formats::of([self.profile]);
        let read = |text: &str| {
            Ok((!text.trim().is_empty()).then(|| Filter::parse_with(text, &formats)).transpose()?)
        };
        let prompt = Prompt::new("Where", advice, text).of_fields();
        let answer = match behind {
            Some(behind) => prompt.ask(&mut self.console, behind, read),
            None => prompt.ask(&mut self.console, &mut self.table, read),
        };
        let Some(filter) = answer? else { return Ok(()) };
        self.change(|choice| choice.question.selection.filter = filter)
    }

    pub(super) fn ask_keys(&mut self) -> Flow {
        let question = &self.choice.question;
        let formats = Formats::of([self.profile]);
        let read =
            |text: &str| Ok(sort_keys_with(text, usual_keys(question.counts_branches), &formats)?);
        let answer =
            sort_prompt(&question.query.keys).ask(&mut self.console, &mut self.table, read);
        let Some(keys) = answer? else { return Ok(()) };
        self.change(|choice| choice.question.query.keys = keys)
    }

    pub(super) fn ask_view_keys(&mut self, view: usize, behind: &mut dyn Screen) -> Flow {
        let (view, keys) = &mut self.views[view];
        let read = |text: &str| Ok(sort_keys(text, view.keys)?);
        let answer = sort_prompt(keys).ask(&mut self.console, behind, read)?;
        answer.into_iter().for_each(|answer| *keys = answer);
        Ok(())
    }

    pub(super) fn ask_limit(&mut self) -> Flow {
        let read = |text: &str| {
            let number = text.trim().trim_end_matches('%').parse().ok();
            let percent = number.filter(|it| (0.0..=100.0).contains(it));
            percent.ok_or_else(|| "give a percentage from 0 to 100".into())
        };
        let prompt = Prompt::new("Limit", "The least percentage that a row must have", "");
        let Some(least) = prompt.ask(&mut self.console, &mut self.table, read)? else {
            return Ok(());
        };
        self.change_in_place(|choice| choice.question.query.least_percent = least)
    }

    /// Why there can be neither children nor trees.
    pub(super) fn lack_of_stacks(&self) -> Option<&'static str> {
        match self.profile.has_stacks() {
            false => Some(NO_STACKS),
            true => self.choice.question.counts_branches.then_some(NO_CALLERS),
        }
    }

    /// The trees change direction too, as they do in the printed report.
    pub(super) fn toggle_children(&mut self) -> Flow {
        if let Some(why) = self.lack_of_stacks() {
            return self.refuse(why);
        }
        self.change(|choice| {
            let query = &mut choice.question.query;
            query.children ^= true;
            let order = if query.children { Order::Caller } else { Order::Callee };
            query.tree.iter_mut().for_each(|tree| tree.order = order);
        })
    }

    pub(super) fn toggle_branches(&mut self) -> Flow {
        if !self.profile.has_branches() {
            return self.refuse("the recording has no branches; record with -b");
        }
        let counts_branches = !self.choice.question.counts_branches;
        let keys = sort_keys(usual_keys(counts_branches), "").unwrap_or_default();
        let mut query = Query { keys, ..self.table.settings.sample_query.clone() };
        if counts_branches {
            (query.children, query.tree) = (false, None);
        }
        self.change(|choice| {
            (choice.question.query, choice.question.counts_branches) = (query, counts_branches);
        })
    }
}
