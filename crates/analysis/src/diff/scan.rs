//! One recording's amounts, under names that another build would have too.
//!
//! The report's tables will not do: the noise needs each sample's period, and a function that calls
//! a copy of itself must count once, so names are merged before stacks are counted.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use skidless_engine::{
    Error, EventId, Field, Fold, Key, Kind, Profile, Resolver, Sample, Scope, SiteId, Tally, Value,
};

use super::noise::Amount;
use super::symbols::Wholes;
use super::{Query, Side, names};
use crate::groups::Groups;
use crate::table::contexts::Contexts;
use crate::table::walker::{CALLED, Walker};
use crate::table::{Names, Section};

/// Offsets mean nothing in another build, so all of a binary's code without a symbol is one row.
const NO_SYMBOL: &str = "[no symbol]";
/// Functions that any program has, and that say nothing about which it is.
const IN_ANY_PROGRAM: [&str; 4] = ["main", "_start", "_init", "_fini"];

#[derive(Default)]
pub(super) struct Counts {
    rows: BTreeMap<EventId, Groups<Key, Amount>>,
    totals: BTreeMap<EventId, Amount>,
    /// By the name of each binary that was seen: the functions that were seen in it.
    pub functions: BTreeMap<String, BTreeSet<String>>,
    /// The binaries in which some code that was seen has no symbol.
    pub with_unnamed: BTreeSet<String>,
    pub tally: Tally,
}

impl Counts {
    pub fn rows(&self, section: &Section) -> impl Iterator<Item = (&[Key], &Amount)> {
        section.events.iter().filter_map(|event| self.rows.get(event)).flat_map(Groups::iter)
    }

    pub fn total(&self, section: &Section) -> Amount {
        let mut sum = Amount::default();
        section.events.iter().filter_map(|it| self.totals.get(it)).for_each(|&it| sum += it);
        sum
    }
}

#[derive(Default)]
struct Sum {
    amount: Amount,
    /// The number of the last sample that was added.
    last_sample: u64,
}

struct Counter<'q> {
    query: &'q Query,
    wholes: &'q Wholes,
    /// The query's keys, and then the binary.
    fields: &'q [Field],
    has_addresses: bool,
    names: Names<'q>,
    contexts: Contexts<'q>,
    walker: Walker<'q>,
    /// The walker's number for a sample's own frame, where stacks are not walked.
    own_frames: HashMap<(Option<SiteId>, u64), u32>,
    frames: Vec<u32>,
    /// By context and frame.
    row_of: HashMap<(u32, u32), u32>,
    /// By the event, and then the keys.
    rows: Groups<Key, Sum>,
    /// By event.
    totals: Vec<Amount>,
    samples: u64,
}

/// Whether a frame's value depends on its binary having symbols.
pub(super) fn needs_symbols(field: &Field) -> bool {
    field.is_function() || matches!(&*field.name, "symoff" | "srcline" | "srcfile")
}

fn lasting_name(field: &Field, key: Key, profile: &Profile) -> Key {
    let is_function = field.is_function() || field.name == "caller";
    match key {
        Key::Unmapped(_) if is_function => Key::Text(profile.texts.intern(NO_SYMBOL)),
        Key::Text(id) if is_function => {
            Key::Text(profile.texts.intern(&*names::of_function(&profile.texts.text(id))))
        }
        _ => key,
    }
}

impl Counter<'_> {
    fn own_frame(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> u32 {
        let frame = resolver.frame(sample);
        let site = frame.and_then(|frame| frame.site);
        let address = frame.filter(|_| self.has_addresses || site.is_none()).map(|it| it.address);
        *self.own_frames.entry((site, address.unwrap_or(0))).or_insert_with(|| {
            let function = Field::known("sym");
            let keys = self.fields.iter().chain([&function]).map(|field| {
                self.names.of(frame.map_or(Key::Absent, |it| field.read_frame(it, resolver)))
            });
            self.walker.frames.number(&Vec::from_iter(keys.chain([CALLED])))
        })
    }

    fn row(&mut self, context: u32, frame: u32, profile: &Profile) -> u32 {
        *self.row_of.entry((context, frame)).or_insert_with(|| {
            let ((event, of_sample), of_frame) =
                (self.contexts.get(context), self.walker.frames.keys(frame));
            let binary = || profile.show(of_frame[self.query.keys.len()]).to_string();
            let whole = (!self.wholes.is_empty()).then(|| self.wholes.get(&binary())).flatten();
            let keys = self.query.keys.iter().enumerate().map(|(index, field)| {
                if let Some(whole) = whole.filter(|_| needs_symbols(field)) {
                    return Key::Text(profile.texts.intern(whole));
                }
                let keys = if field.scope() == Scope::Frame { of_frame } else { of_sample };
                lasting_name(field, self.names.of(keys[index]), profile)
            });
            let event = Key::Unsigned(event.0.into());
            self.rows.number(&Vec::from_iter([event].into_iter().chain(keys)))
        })
    }
}

impl Fold for Counter<'_> {
    type Part = Part;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let (context, amount) = (self.contexts.number(sample, resolver), Amount::of(sample));
        self.frames.clear();
        if self.query.children {
            self.walker.walk(sample, resolver, &mut self.frames);
        } else {
            let frame = self.own_frame(sample, resolver);
            self.frames.push(frame);
        }
        self.samples += 1;
        self.totals[sample.event.0 as usize] += amount;
        for depth in 0..self.frames.len() {
            let row = self.row(context, self.frames[depth], resolver.profile);
            let sum = self.rows.measure_mut(row);
            if std::mem::replace(&mut sum.last_sample, self.samples) != self.samples {
                sum.amount += amount;
            }
        }
    }

    fn looks_ahead(&self) -> bool {
        true
    }

    fn finish(self, _: &mut Resolver<'_>) -> Part {
        Part { rows: self.rows, totals: self.totals, frames: self.walker.frames }
    }
}

/// What is left of a [`Counter`].
struct Part {
    rows: Groups<Key, Sum>,
    totals: Vec<Amount>,
    frames: Groups<Key, ()>,
}

impl Counts {
    fn add(&mut self, part: Part, profile: &Profile) {
        for (keys, sum) in part.rows.iter() {
            let [Key::Unsigned(event), keys @ ..] = keys else { continue };
            *self.rows.entry(EventId(*event as u32)).or_default().entry(keys) += sum.amount;
        }
        for (event, amount) in (0..).map(EventId).zip(part.totals) {
            *self.totals.entry(event).or_default() += amount;
        }
        for (keys, ()) in part.frames.iter() {
            let &[.., binary, function, CALLED] = keys else { continue };
            let binary = profile.show(binary).to_string();
            if matches!(function, Key::Unmapped(_)) {
                self.with_unnamed.insert(binary.clone());
            }
            let seen = self.functions.entry(binary).or_default();
            if let (Key::Text(_), Value::Text(name)) = (function, profile.show(function)) {
                let is_telling = !IN_ANY_PROGRAM.contains(&&*name) && !name.ends_with("@plt");
                seen.extend(is_telling.then(|| names::of_function(&name).into_owned()));
            }
        }
    }
}

pub(super) fn scan(
    Side { profile, selection }: Side<'_>,
    query: &Query,
    wholes: &Wholes,
) -> Result<Counts, Error> {
    let fields = Vec::from_iter(query.keys.iter().cloned().chain(Field::named("dso")));
    let (parts, tally) = profile.scan(selection, || Counter {
        query,
        wholes,
        fields: &fields,
        has_addresses: fields
            .iter()
            .any(|it| it.scope() == Scope::Frame && it.kind == Kind::Address),
        names: Names::new(profile),
        contexts: Contexts::new(&query.keys, |field| field.scope() != Scope::Frame),
        walker: Walker::new(&fields, profile),
        own_frames: HashMap::default(),
        frames: Vec::new(),
        row_of: HashMap::default(),
        rows: Groups::default(),
        totals: vec![Amount::default(); profile.events().len()],
        samples: 0,
    })?;
    let mut counts = Counts { tally, ..Counts::default() };
    parts.into_iter().for_each(|part| counts.add(part, profile));
    Ok(counts)
}
