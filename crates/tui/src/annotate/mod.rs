//! A function's source and instructions, with their samples.

mod draw;
mod listing;
mod wanted;

use ratatui::crossterm::event::KeyCode;
use skidless_analysis::annotate::{Annotator, Function, Sampled, greatest_percent};
use skidless_analysis::branches::{History, Layout};
use skidless_analysis::findings;
use skidless_engine::{EventId, Profile, Selection};
use skidless_findings::Finding;

use crate::console::{Console, Flow};
use crate::menu::{self, Item};
use crate::screen::{Hint, Screen};
use crate::{Error, pages, prompt};
use listing::Listing;

pub use wanted::{SampledLine, Wanted};

const KEYS: &[Hint] = &[
    ("H", "Go to the hottest line"),
    ("Tab", "Go to the next hottest line; with Shift, to the one before"),
    ("Enter →", "Follow a jump, or annotate the function that is called"),
    ("s", "Show or hide the source"),
    ("l", "Show only the source lines that have samples, or everything"),
    ("t", "Show percentages, samples or periods"),
    ("p", "Make percentages of the function, or of all samples"),
    ("/ n", "Search, and find the next"),
    ("Esc ←", "Go back"),
];

/// What one scan gives for all functions.
pub struct Annotatable {
    sampled: Sampled,
    layout: Option<Layout>,
    findings: Vec<Finding>,
}

impl Annotatable {
    pub fn scan(profile: &Profile, selection: &Selection) -> Result<Self, Error> {
        Self::of(Sampled::scan(profile, selection)?, profile, selection)
    }

    pub fn of(sampled: Sampled, profile: &Profile, selection: &Selection) -> Result<Self, Error> {
        let mut findings = Vec::from_iter(sampled.skid_findings(profile));
        findings.extend(findings::of(profile, &sampled.tally));
        let mut layout = None;
        if profile.has_branch_history() {
            let history = History::collect(profile, selection, false)?;
            findings.extend(history.trace.findings(profile));
            layout = Some(history.layout);
        }
        Ok(Self { sampled, layout, findings })
    }

    /// `false` if the function has no samples. `events` decide which lines are hot.
    pub fn show(
        &self,
        wanted: &Wanted,
        events: &[EventId],
        profile: &Profile,
        console: &mut Console,
        behind: &mut dyn Screen,
    ) -> Flow<bool> {
        // With children, a row can be a call that has no samples of its own.
        let of_line = wanted.line.as_ref().map(|line| &line.sampled);
        let of_line =
            of_line.filter(|it| wanted.name.is_none() || !wanted.functions(it, profile).is_empty());
        let sampled = of_line.unwrap_or(&self.sampled);
        let functions = wanted.functions(sampled, profile);
        let item = |function: &&Function| item(function, wanted.name.is_none(), sampled, profile);
        let items = Vec::from_iter(functions.iter().map(item));
        let chosen = match functions.len() {
            0 => {
                console
                    .say(format!("no sample was taken in the code of {} itself", wanted.label()));
                return Ok(false);
            }
            1 => Some(0),
            _ => menu::choose(console, behind, &format!("Which {}?", wanted.label()), &items)?,
        };
        let Some(part) = chosen.map(|index| functions[index]) else { return Ok(true) };
        let is_same = |it: &&Function| (it.binary, it.symbol) == (part.binary, part.symbol);
        let Some(function) = self.sampled.functions.iter().find(is_same) else { return Ok(false) };
        let listing = console.work("Annotating", || Ok(self.listing(function, events, profile)))?;
        if let Some(mut listing) = console.or_say(listing) {
            if let Some(line) = &wanted.line {
                listing.go_to_line(&line.name, of_line.and_then(|_| part.hottest_address(profile)));
            }
            self.browse(&mut listing, events, profile, console)?;
        }
        Ok(true)
    }

    /// Shows the functions with these indices without a report. Several get a menu.
    pub fn show_alone(&self, chosen: &[usize], profile: &Profile, console: &mut Console) -> Flow {
        let (sampled, events) = (&self.sampled, &self.sampled.events);
        let functions = Vec::from_iter(chosen.iter().map(|&index| &sampled.functions[index]));
        let items = Vec::from_iter(functions.iter().map(|it| item(it, true, sampled, profile)));
        let mut current = 0;
        loop {
            let Some(function) = functions.get(current) else { return Ok(()) };
            let listing = console.work("Annotating", || self.listing(function, events, profile))?;
            let Some(mut listing) = listing else { return Ok(()) };
            self.browse(&mut listing, events, profile, console)?;
            if functions.len() == 1 {
                return Ok(());
            }
            let next = menu::choose(console, &mut listing, "Another function? Esc quits", &items)?;
            current = next.unwrap_or(functions.len());
        }
    }

    fn listing<'a>(
        &'a self,
        function: &'a Function,
        events: &[EventId],
        profile: &'a Profile,
    ) -> Listing<'a> {
        let mut annotator =
            Annotator::new(profile, &self.sampled, self.layout.as_ref(), profile.options.syntax);
        let annotation = annotator.annotate(function);
        let findings = [&annotator.findings[..], &self.findings].concat();
        let sources = annotator.sources.unwrap_or_default();
        Listing::new(profile, &self.sampled, annotation, sources, findings, events)
    }

    fn browse(
        &self,
        listing: &mut Listing<'_>,
        events: &[EventId],
        profile: &Profile,
        console: &mut Console,
    ) -> Flow {
        let mut search = String::new();
        loop {
            match console.key(listing)? {
                key if listing.take(key) => {}
                KeyCode::Char('q') | KeyCode::Esc | KeyCode::Left => return Ok(()),
                KeyCode::Enter | KeyCode::Right => match listing.callee() {
                    Some(name) => {
                        let wanted = Wanted::named(name);
                        self.show(&wanted, events, profile, console, listing)?;
                    }
                    None => console.say("only a direct jump or call can be followed"),
                },
                KeyCode::Char('/') => {
                    if let Some(text) = prompt::search(console, listing)? {
                        search = text;
                        console.press(KeyCode::Char('n'));
                    }
                }
                KeyCode::Char('n') if listing.find(&search) => {}
                KeyCode::Char('n') => console.say(format!("no line has {search:?}")),
                key => pages::offer(key, KEYS, &listing.findings, profile, console)?,
            }
        }
    }
}

/// A function in a menu: its share, perhaps its name, and its binary.
fn item(function: &Function, with_name: bool, sampled: &Sampled, profile: &Profile) -> Item {
    let (share, id) = (greatest_percent(&function.total, &sampled.whole), function.binary);
    let name = function.name(profile).filter(|_| with_name);
    let name = name.map_or(String::new(), |it| format!("{it} "));
    Item { key: None, label: format!("{share:6.2}%  {name}in {}", profile.binaries.info(id).name) }
}
