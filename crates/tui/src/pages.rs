//! The pages that every screen can open: the keys, the findings and the recording's header.

use ratatui::crossterm::event::KeyCode;
use skidless_engine::Profile;
use skidless_findings::Finding;
use skidless_output::document::{Block, Document, Table};
use skidless_output::header;

use crate::console::{Console, Flow, RESIZED};
use crate::pager::Pager;
use crate::screen::Hint;

const EVERYWHERE: &[Hint] = &[
    ("↑ ↓ PgUp PgDn", "Move; also Space, Home and End"),
    ("f", "Read the findings: what limits how far the figures can be trusted"),
    ("i", "Describe the machine and the run"),
    ("? h F1", "Show this page"),
    ("q", "Go back, or quit from the report"),
    ("Ctrl-C", "Quit"),
    ("Ctrl-Z", "Suspend"),
];

/// Shows a document until a key is pressed that the pager has no use for.
fn show(console: &mut Console, title: &str, document: impl Fn() -> Document<'static>) -> Flow {
    let mut scroll = Default::default();
    loop {
        let mut pager = Pager::new(title.into(), document(), console.width())?;
        (pager.scroll, pager.hints) = (scroll, vec![("q", "back"), ("↑↓", "scroll")]);
        loop {
            match console.key(&mut pager)? {
                RESIZED => break scroll = pager.scroll,
                key if pager.take(key, console)? => {}
                _ => return Ok(()),
            }
        }
    }
}

fn keys(own: &[Hint]) -> Document<'static> {
    let facts = |keys: &[Hint]| Table::of_facts(keys.iter().map(|it| (it.0, it.1.into())));
    Document {
        blocks: [own, EVERYWHERE].map(facts).map(Block::Facts).into(),
        ..Document::default()
    }
}

/// Warnings come first.
fn described(findings: &[Finding]) -> Document<'static> {
    let (warnings, others): (Vec<_>, Vec<_>) = findings.iter().partition(|it| it.is_warning());
    let facts = warnings.into_iter().chain(others).map(|it| (it.kind.to_string(), it.to_string()));
    Document { blocks: vec![Block::Facts(Table::of_facts(facts))], ..Document::default() }
}

/// Handles a key that a screen has no use for. `own` are the screen's keys, for the help.
pub fn offer(
    key: KeyCode,
    own: &[Hint],
    findings: &[Finding],
    profile: &Profile,
    console: &mut Console,
) -> Flow {
    match key {
        KeyCode::Char('?' | 'h') | KeyCode::F(1) => return show(console, "Keys", || keys(own)),
        KeyCode::Char('i') => return show(console, "The recording", || header::document(profile)),
        KeyCode::Char('f') if findings.is_empty() => console.say("there are no findings"),
        KeyCode::Char('f') => return show(console, "Findings", || described(findings)),
        RESIZED => {}
        _ => console.say("that key does nothing here; ? lists the keys"),
    }
    Ok(())
}
