//! perf's event syntax. Parsing knows nothing of the machine, so names are not looked up here.

use crate::Refusal;

/// Events that are scheduled together, or one event alone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventGroup {
    pub events: Vec<EventSpec>,
}

/// One event as the user wrote it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct EventSpec {
    /// Its text, without the modifiers of its group.
    pub text: String,
    pub selector: Selector,
    pub terms: Vec<Term>,
    /// Its own and its group's.
    pub modifiers: Modifiers,
    /// It has no modifiers of its own.
    pub is_bare: bool,
    /// The expression of `--filter`, which the kernel tries on a tracepoint's fields.
    pub filter: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selector {
    /// A generic, cache, raw or vendor event, an alias, a tracepoint or a PMU.
    Name(String),
    /// `access` has the kernel's bits: 1 read, 2 write, 4 execute. With a symbol, `address` is an
    /// offset from it.
    Breakpoint { symbol: Option<String>, address: u64, length: Option<u64>, access: u32 },
    /// The entry of the function with this name.
    Uprobe(String),
}

/// `name` or `name=value`, between slashes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Term {
    pub name: String,
    pub value: Option<String>,
}

/// The letters after an event's name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Modifiers(String);

const MODIFIERS: &str = "ukhIGHpPSDWebR";

impl Modifiers {
    pub fn has(&self, letter: char) -> bool {
        self.0.contains(letter)
    }

    /// The number of `p`s.
    pub fn precision(&self) -> u8 {
        self.0.matches('p').count() as u8
    }

    pub fn letters(&self) -> &str {
        &self.0
    }

    fn add(&mut self, letters: &str) -> Result<(), String> {
        if let Some(stranger) = letters.chars().find(|&letter| !MODIFIERS.contains(letter)) {
            return Err(format!("`{stranger}` is not a modifier (u k h I G H p P S D W e)"));
        }
        self.0 += letters;
        if self.0.matches('p').count() > 3 {
            return Err("`ppp` is the highest precision".to_owned());
        }
        Ok(())
    }
}

/// Parses the value of `-e`.
pub fn parse_events(text: &str) -> Result<Vec<EventGroup>, Refusal> {
    let mut parser = Parser { rest: text };
    let groups = parser.separated(Parser::group).and_then(|groups| match parser.rest {
        "" => Ok(groups),
        rest => Err(format!("`{}` is out of place", rest.escape_debug())),
    });
    groups.map_err(|problem| {
        Refusal::mistake(
            format!("cannot read the event list `{}`: {problem}", text.escape_debug()),
            "write NAME[:MODIFIERS], PMU/TERM=VALUE,…/, mem:PLACE[/LENGTH][:rwx] or {A,B}",
        )
    })
}

/// A decimal number, or a hexadecimal one after `0x`.
pub(crate) fn parse_number(text: &str) -> Option<u64> {
    match text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    }
}

/// Parses the terms that sysfs gives for an alias.
pub(crate) fn parse_terms(text: &str) -> Option<Vec<Term>> {
    Parser { rest: text }.separated(Parser::term).ok()
}

struct Parser<'a> {
    rest: &'a str,
}

type Parsed<T> = Result<T, String>;

impl<'a> Parser<'a> {
    fn eat(&mut self, symbol: char) -> bool {
        self.rest.strip_prefix(symbol).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, stops: &str) -> &'a str {
        let end = self.rest.find(|c| stops.contains(c)).unwrap_or(self.rest.len());
        let (taken, rest) = self.rest.split_at(end);
        self.rest = rest;
        taken.trim()
    }

    fn separated<T>(&mut self, item: fn(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(',') {
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn group(&mut self) -> Parsed<EventGroup> {
        let start = self.rest;
        // A group's own name changes nothing.
        self.until(",{}/:");
        if !self.eat('{') {
            self.rest = start;
            return Ok(EventGroup { events: vec![self.event()?] });
        }
        let mut events = self.separated(Self::event)?;
        if !self.eat('}') {
            return Err("a `{` has no `}`".to_owned());
        }
        if self.eat(':') {
            let letters = self.until(",{}/");
            events.iter_mut().try_for_each(|event| event.modifiers.add(letters))?;
        }
        Ok(EventGroup { events })
    }

    fn event(&mut self) -> Parsed<EventSpec> {
        let start = self.rest;
        let taken = |parser: &Self| start[..start.len() - parser.rest.len()].trim();
        let is_breakpoint = self.until(",{}/").starts_with("mem:");
        let length_follows = self.rest.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
        if is_breakpoint && length_follows && self.eat('/') {
            self.until(",{}/");
        }
        let (name, letters) = split_modifiers(taken(self));
        let selector = match name.strip_prefix("mem:") {
            Some(place) => breakpoint(place)?,
            None if self.rest.starts_with('{') => {
                return Err("a group is inside another".to_owned());
            }
            None if name.is_empty() => return Err("an event has no name".to_owned()),
            None => match name.strip_prefix("uprobe:") {
                Some("") => return Err("a uprobe has no function".to_owned()),
                Some(function) => Selector::Uprobe(function.to_owned()),
                None => Selector::Name(name.to_owned()),
            },
        };
        let (mut modifiers, mut terms) = (Modifiers::default(), Vec::new());
        modifiers.add(letters)?;
        if self.eat('/') {
            terms = self.terms()?;
            self.eat(':');
            modifiers.add(self.until(",{}/"))?;
        }
        let is_bare = modifiers.0.is_empty();
        let text = taken(self).to_owned();
        Ok(EventSpec { text, selector, terms, modifiers, is_bare, filter: None })
    }

    fn terms(&mut self) -> Parsed<Vec<Term>> {
        let terms = if self.rest.starts_with('/') { vec![] } else { self.separated(Self::term)? };
        if self.eat('/') { Ok(terms) } else { Err("the terms have no closing `/`".to_owned()) }
    }

    fn term(&mut self) -> Parsed<Term> {
        let name = self.until(",/=").to_owned();
        if name.is_empty() {
            return Err("a term has no name".to_owned());
        }
        if !self.eat('=') {
            return Ok(Term { name, value: None });
        }
        let quoted = self.eat('\'');
        let value = self.until(if quoted { "'" } else { ",/" });
        if quoted && !self.eat('\'') {
            return Err("a quote is not closed".to_owned());
        }
        Ok(Term { name, value: Some(value.to_owned()) })
    }
}

/// A breakpoint's modifiers may follow its access directly, as in `mem:0x1000:wu`.
fn split_modifiers(text: &str) -> (&str, &str) {
    let Some((name, last)) = text.rsplit_once(':') else { return (text, "") };
    let letters =
        if text.starts_with("mem:") { last.trim_start_matches(['r', 'w', 'x']) } else { last };
    if awaits_symbol(name) || !letters.chars().all(|letter| MODIFIERS.contains(letter)) {
        (text, "")
    } else if letters == last {
        (name, letters)
    } else {
        text.split_at(text.len() - letters.len())
    }
}

/// Whether what follows `text` and a colon is part of a symbol, as in `mem:up` and `mem:list::up`.
fn awaits_symbol(text: &str) -> bool {
    matches!(text, "mem" | "uprobe") || text.ends_with(':')
}

fn breakpoint(text: &str) -> Parsed<Selector> {
    let access = text.rsplit_once(':').filter(|(place, _)| !place.ends_with(':'));
    let (place, letters) = access.unwrap_or((text, "rw"));
    let (address, length) = place.split_once('/').map_or((place, None), |(a, l)| (a, Some(l)));
    let number = |text: &str| {
        parse_number(text).ok_or_else(|| format!("`{}` is not a number", text.escape_debug()))
    };
    let access = letters.chars().try_fold(0, |bits, letter| Some(bits | 1 << "rwx".find(letter)?));
    let is_number = |text: &str| text.chars().next().is_none_or(|first| first.is_ascii_digit());
    let (symbol, address) = match address.rsplit_once('+') {
        _ if is_number(address) => (None, address),
        Some((name, offset)) if !name.is_empty() && parse_number(offset).is_some() => {
            (Some(name), offset)
        }
        _ => (Some(address), "0"),
    };
    Ok(Selector::Breakpoint {
        symbol: symbol.map(str::to_owned),
        address: number(address)?,
        length: length.map(number).transpose()?,
        access: access
            .filter(|access| (1..=4).contains(access))
            .ok_or("a breakpoint's access is r, w, rw or x")?,
    })
}
