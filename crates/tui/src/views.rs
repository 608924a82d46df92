//! The views of precise data, as their own commands print them.

use skidless_analysis::branches::History;
use skidless_analysis::findings;
use skidless_analysis::memory::{self, lines};
use skidless_analysis::precise::{self, View as Kind};
use skidless_analysis::{ibs, values};
use skidless_engine::{Field, Profile, Selection, Tally};
use skidless_findings::Finding;
use skidless_output as output;
use skidless_output::grid::Format;

use crate::Error;
use crate::pager::Pager;
use crate::screen::Hint;

const BRANCH_ROWS: usize = 25;

pub const KEYS: &[Hint] = &[
    ("1 to 6", "Switch views"),
    ("Tab", "Go to the next table; with Shift, to the one before"),
    ("← →", "Scroll sideways"),
    ("/ n", "Search, and find the next"),
    ("w", "Filter samples with a --where expression"),
    ("s", "Change the sort keys of the memory and IBS views"),
];

#[derive(Clone)]
pub struct View {
    kind: Kind,
    /// Empty if it cannot be sorted.
    pub keys: Vec<Field>,
}

/// What a view is asked for.
pub struct Request<'a> {
    pub profile: &'a Profile,
    pub selection: Selection,
    pub least_percent: f64,
    pub screen_width: usize,
}

/// Its tab, its title, and the sort keys that it starts with.
fn about(kind: Kind) -> (&'static str, &'static str, &'static str) {
    // Fewer than `mem report` has, to fit a terminal.
    const ACCESS: &str = "mem,sym,dso,symbol_daddr,snoop,tlb";
    match kind {
        Kind::Memory => ("Memory", "Accesses by level, latency, code and data", ACCESS),
        Kind::CacheLines => ("Cache lines", "Cache lines that threads fight over", ""),
        Kind::Values => ("Values", "What functions are called with", ""),
        Kind::Branches => ("Branches", "Blocks, branches, loops and calls", ""),
        Kind::Ibs => ("IBS", "Cache, TLB and branch rates", ibs::USUAL_KEYS),
    }
}

/// Those that the recording has data for.
pub fn of(profile: &Profile) -> Vec<View> {
    let keys = |kind| about(kind).2.split_terminator(',').flat_map(Field::named).collect();
    let suited = Kind::ALL.into_iter().filter(|it| it.suits(profile));
    suited.map(|kind| View { kind, keys: keys(kind) }).collect()
}

impl View {
    pub fn name(&self) -> &'static str {
        about(self.kind).0
    }

    pub fn load(&self, request: &Request<'_>) -> Result<Pager, Error> {
        let mut text = Vec::new();
        let findings = match self.kind {
            Kind::Memory => request.memory(&self.keys, &mut text),
            Kind::CacheLines => request.cache_lines(&mut text),
            Kind::Values => request.values(&mut text),
            Kind::Branches => request.branches(&mut text),
            Kind::Ibs => request.ibs(&self.keys, &mut text),
        }?;
        if text.is_empty() {
            text.extend(b"No selected sample has anything for this view.");
        }
        let mut pager =
            Pager::new(about(self.kind).1, str::from_utf8(&text)?, request.screen_width);
        pager.findings = [findings, findings::of_fields(request.profile, &self.keys)].concat();
        pager.hints = vec![("?", "keys"), ("q", "back"), ("Tab", "next table"), ("/", "search")];
        pager.hints.extend([("←→", "scroll"), ("w", "where")]);
        pager.hints.extend((!self.keys.is_empty()).then_some(("s", "sort")));
        Ok(pager)
    }
}

type Findings = Result<Vec<Finding>, Error>;

impl Request<'_> {
    /// On a narrow terminal it is better to scroll than to lose most of each name.
    fn width(&self) -> usize {
        self.screen_width.max(100)
    }

    fn findings(&self, own: impl IntoIterator<Item = Finding>, tally: &Tally) -> Findings {
        Ok(own.into_iter().chain(findings::of(self.profile, tally)).collect())
    }

    fn memory(&self, keys: &[Field], out: &mut Vec<u8>) -> Findings {
        let Self { profile, least_percent, .. } = *self;
        let query = memory::table::Query { keys: keys.to_vec(), ..Default::default() };
        let (table, tally) = memory::table::table(profile, &self.selection, &query)?;
        let (format, width) = (Format::Text, Some(self.width()));
        output::memory::table::Report { profile, keys, format, least_percent, quiet: false, width }
            .write(table, out)?;
        self.findings([], &tally)
    }

    fn cache_lines(&self, out: &mut Vec<u8>) -> Findings {
        let query = lines::Query::usual(self.profile);
        let (lines, tally) = lines::lines(self.profile, &self.selection, &query)?;
        let (format, width) = (Format::Text, Some(self.width()));
        output::memory::lines::Report { lines: &lines, format, width }.write(out)?;
        self.findings([], &tally)
    }

    fn values(&self, out: &mut Vec<u8>) -> Findings {
        let (functions, findings) = precise::values(self.profile, &self.selection)?;
        let (most_callers, width) = (values::USUAL_TOP.get(), Some(self.width()));
        let style = output::values::TextStyle { most_callers, width };
        output::values::write(&functions, Format::Text, style, out)?;
        Ok(findings)
    }

    fn branches(&self, out: &mut Vec<u8>) -> Findings {
        use output::branches::{Tables, View};
        let history = History::collect(self.profile, &self.selection, true)?;
        Tables::new(&history, BRANCH_ROWS).write(
            &View::ALL,
            Format::Text,
            Some(self.width()),
            out,
        )?;
        self.findings(history.findings(self.profile), &history.tally)
    }

    fn ibs(&self, keys: &[Field], out: &mut Vec<u8>) -> Findings {
        let Self { profile, least_percent, .. } = *self;
        let (overviews, tally) = precise::ibs(profile, &self.selection, keys)?;
        let tables = output::ibs::Tables { profile, keys, overviews: &overviews, least_percent };
        tables.write(Format::Text, Some(self.width()), out)?;
        self.findings(overviews.iter().flat_map(|it| it.findings(profile)), &tally)
    }
}
