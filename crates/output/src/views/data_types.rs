//! `annotate --data-type`: the types that cost the time, each with its layout and its accesses.

use std::cmp::Reverse;

use skidless_analysis::data::{
    self, AccessCost, DataProfile, Entry, LayoutRow, MemberCost, TypeCost,
};
use skidless_analysis::findings;
use skidless_engine::memory::CACHE_LINE;
use skidless_engine::{BinaryKind, Key, Profile, Value, Weight};
use skidless_findings::{Finding, Kind, counted, share};

use super::view::{Error, Request, View};
use crate::document::{Cell, Document, Format, Member, Picture, Reference, Table, TypeLayout};

pub const VIEW: View = View {
    name: "Data types",
    about: "the types and members that cost the time",
    command: "annotate --data-type",
    has_own_flags: true,
    keys: "",
    is_of_recorded_events: true,
    suits,
    document: |request| document(request, None),
};

const UNKNOWN: &str = "(unknown)";
/// Without a name or a limit, layouts are drawn for this many types that have this percentage.
const USUAL_LAYOUTS: usize = 5;
const USUAL_PERCENT: f64 = 2.0;
/// A page cannot be asked for another type.
const LAYOUTS_OF_PAGE: usize = 12;
/// People see at most this many types in the list, and this many accesses of each.
const MOST_LISTED: usize = 20;
const MOST_ACCESSES: usize = 10;

/// Opening every binary of a whole system would take long, so only programs of the user's are tried.
fn suits(profile: &Profile) -> bool {
    const MOST_TRIED: usize = 16;
    let own = profile.binaries.iter().filter(|(_, it)| {
        let is_systems = ["/usr/", "/lib", "/bin/", "/sbin/", "["]
            .iter()
            .any(|start| it.path().starts_with(start.as_bytes()));
        *it.kind() == BinaryKind::File && !is_systems
    });
    let has_types = |(id, _)| profile.binaries.load(id).is_some_and(|it| it.may_have_types());
    profile.capabilities().any(|it| it.has_accesses || it.counts_cpu_time())
        && own.take(MOST_TRIED).any(has_types)
}

/// Whether `wanted` is the name, with or without its keyword, its scopes or its template arguments.
fn is_named(cost: &TypeCost<'_>, wanted: &str) -> bool {
    let name = cost.name.as_deref().unwrap_or(UNKNOWN);
    [name, name.split('<').next().unwrap_or(name)].iter().any(|name| {
        name.strip_suffix(wanted).is_some_and(|it| {
            ["", "struct ", "union ", "enum "].contains(&it) || it.ends_with("::")
        })
    })
}

/// With `wanted`, only the types of that name.
pub fn document<'a>(request: Request<'a>, wanted: Option<&str>) -> Result<Document<'a>, Error> {
    let Request { profile, selection, least_percent, format, .. } = request;
    let (mut profiles, tally) = data::profiles(profile, selection)?;
    let mut document = Document { findings: findings::of(profile, &tally), ..Document::default() };
    if profiles.iter().all(|it| it.typed.samples == 0) {
        let finding = Finding::new(
            Kind::FieldNotRecorded,
            "no selected sample is at data whose type is known",
        );
        document.findings.push(finding.remedy(
            "build for x86-64 with full debug information (-g, or debug = true in Cargo's profile), \
             and give --vmlinux for the kernel",
        ));
    }
    let named = profiles.iter().flat_map(|it| &it.types).filter(|it| it.layout.is_some());
    let heaviest = named.filter_map(|it| it.name.clone()).next();
    for DataProfile { types, whole, .. } in &mut profiles {
        types.retain(|it| wanted.is_none_or(|name| is_named(it, name)));
        types.retain(|it| it.weight.percent_of(*whole) >= least_percent);
    }
    if let Some((wanted, heaviest)) =
        wanted.zip(heaviest).filter(|_| profiles.iter().all(|it| it.types.is_empty()))
    {
        return Err(Error::Unsuited(format!(
            "no selected sample is at a type named {wanted:?}; the costliest is {heaviest:?}, and \
             `skidless report --sort type` lists them all"
        )));
    }
    if format.is_data() {
        let rows = profiles.iter().flat_map(|of| of.accesses().into_iter().map(move |it| (of, it)));
        document.push(accesses(request, &Vec::from_iter(rows)));
        return Ok(document);
    }
    for of in &profiles {
        let is_chosen = wanted.is_some() || least_percent > 0.0;
        let event = &profile.event(of.event).name;
        document.heading(
            format!("{event}: {}", counted(of.whole.samples, "sample")),
            [format!(
                "{} of the event is at instructions that touch memory, and {} of that has a type. \
                 Shares are of the whole event.",
                share(of.at_memory.period, of.whole.period.max(1)),
                share(of.typed.period, of.at_memory.period.max(1)),
            )],
        );
        document.about([Some(Reference::Event(event.clone()))]);
        if wanted.is_none() {
            document.push(ranking(format, of));
        }
        let drawn = of.types.iter().filter(|it| it.layout.is_some() || wanted.is_some());
        let drawn = drawn.enumerate().take_while(|&(rank, it)| {
            is_chosen
                || rank == 0
                || format == Format::Page && rank < LAYOUTS_OF_PAGE
                || rank < USUAL_LAYOUTS && it.weight.percent_of(of.whole) >= USUAL_PERCENT
        });
        drawn.for_each(|(_, it)| draw(request, of, it, &mut document));
    }
    Ok(document)
}

fn name_of(cost: &TypeCost<'_>) -> String {
    cost.name.as_deref().unwrap_or(UNKNOWN).into()
}

fn reference(cost: &TypeCost<'_>, member: &str) -> Option<Reference> {
    Reference::member(cost.name.as_ref()?, member)
}

fn ranking<'a>(format: Format, of: &DataProfile<'a>) -> Table<'a> {
    let table = Table::of(format, of.types.iter().take(MOST_LISTED))
        .shown("Share", |it| Cell::Percent(it.weight.percent_of(of.whole)))
        .shown("Samples", |it| it.weight.samples)
        .shown("Size", |it| it.layout.as_ref().map(|it| it.size))
        .shown("Data Type", name_of)
        .referring(|it| reference(it, ""))
        .finish();
    Table { is_cut: of.types.len() > MOST_LISTED, ..table }
}

fn draw<'a>(
    request: Request<'a>,
    of: &DataProfile<'a>,
    cost: &TypeCost<'a>,
    document: &mut Document<'a>,
) {
    let size =
        cost.layout.as_ref().map_or(String::new(), |it| format!(", {}", counted(it.size, "byte")));
    document
        .heading(format!("{}{size}: {:.2}%", name_of(cost), cost.weight.percent_of(of.whole)), []);
    let event = request.profile.event(of.event).name.clone();
    document.about([reference(cost, ""), Some(Reference::Event(event))]);
    match (cost.rows(), &cost.layout) {
        (rows, _) if rows.is_empty() => {}
        (rows, Some(layout)) if request.format == Format::Page => {
            document.push(picture(cost, layout.size, &rows, of.whole));
            document.push(members(cost, &rows, of.whole));
        }
        (rows, _) => document.push(layout(request.format, &rows, of.whole)),
    }
    let own = of.accesses().into_iter().filter(|it| std::ptr::eq(it.0, cost));
    let own = Vec::from_iter(own.map(|it| (of, it)));
    let table = accesses(request, &own[..own.len().min(MOST_ACCESSES)]);
    let heading = if request.format == Format::Page { "Accesses" } else { "" }.into();
    document.push(Table { heading, is_cut: own.len() > MOST_ACCESSES, ..table });
}

fn picture(cost: &TypeCost<'_>, size: u64, rows: &[LayoutRow<'_>], whole: Weight) -> Picture {
    let (mut members, mut lines) = (Vec::new(), Vec::new());
    for &LayoutRow { entry, offset, size, weight } in rows {
        let declaration = match entry {
            Entry::Member { name, type_name } => Some((name.to_owned(), type_name.to_owned())),
            Entry::Hole => None,
            Entry::Part { .. } => continue,
            Entry::Line { used } => {
                lines.push((offset, used));
                continue;
            }
        };
        members.push(Member {
            reference: declaration.as_ref().and_then(|it| reference(cost, &it.0)),
            percent: (weight.samples > 0).then(|| weight.percent_of(whole)),
            size: size.unwrap_or_default(),
            declaration,
            offset,
        });
    }
    Picture::Layout(TypeLayout { size, line_size: CACHE_LINE, members, lines })
}

/// The picture has the order of the bytes, so this has the sampled members, the costliest first.
fn members<'a>(cost: &TypeCost<'_>, rows: &[LayoutRow<'_>], whole: Weight) -> Table<'a> {
    let named =
        rows.iter().filter(|row| row.weight.samples > 0).filter_map(|row| match row.entry {
            Entry::Member { name, type_name } => Some((row, name, Some(type_name))),
            Entry::Part { name } => Some((row, name, None)),
            Entry::Hole | Entry::Line { .. } => None,
        });
    let mut named = Vec::from_iter(named);
    named.sort_by_key(|it| Reverse(it.0.weight));
    Table::of(Format::Page, &named)
        .heading("", "Members")
        .shown("Share", |it| Cell::Percent(it.0.weight.percent_of(whole)))
        .shown("Offset", |it| it.0.offset)
        .shown("Size", |it| it.0.size)
        .shown("Member", |it| it.1.to_owned())
        .referring(|it| reference(cost, it.1))
        .shown("Type", |it| it.2.map(str::to_owned))
        .finish()
}

fn layout<'a>(format: Format, rows: &[LayoutRow<'_>], whole: Weight) -> Table<'a> {
    let is_line = |row: &LayoutRow<'_>| matches!(row.entry, Entry::Line { .. });
    Table::of(format, rows)
        .shown("Share", |row| {
            (row.weight.samples > 0).then(|| Cell::Percent(row.weight.percent_of(whole)))
        })
        .shown("Offset", |row| (!is_line(row)).then_some(Value::Address(row.offset)))
        .shown("Size", |row| row.size.filter(|_| !is_line(row)))
        .shown("Member", |row| match row.entry {
            Entry::Member { name, .. } => name.into(),
            Entry::Part { name } => format!("  {name}"),
            Entry::Hole => "(hole)".into(),
            Entry::Line { .. } => format!("-- cache line {}", row.offset / CACHE_LINE),
        })
        .shown("Type", |row| match row.entry {
            Entry::Member { type_name, .. } => Some(type_name.to_owned()),
            Entry::Line { used } => {
                row.size.map(|size| format!("-- hot code uses {used} of {size} bytes"))
            }
            Entry::Part { .. } | Entry::Hole => None,
        })
        .finish()
}

type AccessRow<'r, 'a> =
    (&'r DataProfile<'a>, (&'r TypeCost<'a>, &'r MemberCost<'a>, &'r AccessCost<'a>));

fn accesses<'a>(
    Request { profile, format, .. }: Request<'a>,
    rows: &[AccessRow<'_, 'a>],
) -> Table<'a> {
    Table::of(format, rows)
        .data("event", |(of, _)| &*profile.event(of.event).name)
        .weights(|(of, (.., it))| (it.weight, of.whole))
        .shown("Share", |(of, (.., it))| Cell::Percent(it.weight.percent_of(of.whole)))
        .data("type", |(_, (cost, ..))| cost.name.clone())
        .data("type_size", |(_, (cost, ..))| cost.layout.as_ref().map(|it| it.size))
        .data("offset", |(_, (cost, member, _))| cost.layout.as_ref().map(|_| member.offset))
        .column("member", "Member", |(_, (_, it, _))| {
            Some(it.name.clone()).filter(|it| !it.is_empty())
        })
        .referring(|(_, (cost, it, _))| reference(cost, &it.name))
        .data("line_bytes_used", |(_, (cost, member, _))| {
            cost.line_at(member.offset).map(|it| it.1)
        })
        .column("variable", "Variable", |(_, (.., it))| it.variable.clone())
        .column("pattern", "Pattern", |(_, (.., it))| it.pattern.map(|it| it.to_string()))
        .column("userline", "Source", |(_, (.., it))| it.user_line.clone())
        .column("sym", "Symbol", |(_, (.., it))| it.function.clone())
        .data("dso", |(_, (.., it))| profile.show(Key::Binary(Some(it.site.binary))))
        .data("address", |(_, (.., it))| {
            let linked = profile.binaries.load(it.site.binary)?.address_of(it.site.position)?;
            Some(Value::Address(linked.0))
        })
        .finish()
}
