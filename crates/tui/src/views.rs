//! The views of precise data, as their own commands print them.

use skidless_analysis::branches::{Code, Layout, Trace};
use skidless_analysis::findings::{self, Finding};
use skidless_analysis::memory::lines;
use skidless_analysis::{ibs, memory, values};
use skidless_engine::{Field, Profile, Selection, Tally};
use skidless_hardware::ibs::Unit;
use skidless_output as output;
use skidless_output::grid::Format;
use skidless_perfdata::{Attr, EventType, SampleType};

use crate::Error;
use crate::pager::Pager;
use crate::screen::Hint;

const BRANCH_ROWS: usize = 25;
const VALUES: usize = 8;

pub const KEYS: &[Hint] = &[
    ("1 to 6", "Switch views"),
    ("Tab", "Go to the next table; with Shift, to the one before"),
    ("← →", "Scroll sideways"),
    ("/ n", "Search, and find the next"),
    ("w", "Filter samples with a --where expression"),
    ("s", "Change the sort keys of the memory and IBS views"),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Memory,
    CacheLines,
    Values,
    Branches,
    Ibs,
}

#[derive(Clone)]
pub struct View {
    pub kind: Kind,
    /// Empty if it cannot be sorted.
    pub keys: Vec<Field>,
}

/// What a view is asked for.
pub struct Request<'a> {
    pub profile: &'a Profile,
    pub selection: Selection,
    pub least_percent: f64,
    pub width: usize,
}

impl Kind {
    /// Its tab, its title, and the sort keys that it starts with.
    fn about(self) -> (&'static str, &'static str, &'static [&'static str]) {
        const ACCESS: &[&str] = &["mem", "sym", "dso", "symbol_daddr", "snoop", "tlb"];
        match self {
            Self::Memory => ("Memory", "Accesses by level, latency, code and data", ACCESS),
            Self::CacheLines => ("Cache lines", "Cache lines that threads fight over", &[]),
            Self::Values => ("Values", "What functions are called with", &[]),
            Self::Branches => ("Branches", "Blocks, branches, loops and calls", &[]),
            Self::Ibs => ("IBS", "Cache, TLB and branch rates", &["dso", "sym"]),
        }
    }

    pub fn name(self) -> &'static str {
        self.about().0
    }

    fn suits(self, profile: &Profile) -> bool {
        let any = |test: fn(&Attr) -> bool| {
            profile.events().iter().any(|event| event.samples > 0 && test(&event.attr))
        };
        let has_ibs = |unit| profile.ibs_events(unit).is_ok();
        // `record -d` gives these the fields, but no access.
        let has_accesses = any(|attr| {
            attr.sample_type.intersects(SampleType::ADDR | SampleType::DATA_SRC)
                && !attr.is_timer()
                && attr.kind != EventType::TRACEPOINT
        });
        match self {
            Self::Memory | Self::CacheLines => has_accesses || has_ibs(Unit::Op),
            // With a stack dump, the user's registers are there only to unwind it.
            Self::Values => any(|Attr { sample_type: fields, .. }| {
                fields.contains(SampleType::REGS_INTR)
                    || fields.contains(SampleType::REGS_USER)
                        && !fields.contains(SampleType::STACK_USER)
            }),
            Self::Branches => profile.has_branch_history(),
            Self::Ibs => has_ibs(Unit::Op) || has_ibs(Unit::Fetch),
        }
    }
}

/// Those that the recording has data for.
pub fn of(profile: &Profile) -> Vec<View> {
    let all = [Kind::Memory, Kind::CacheLines, Kind::Values, Kind::Branches, Kind::Ibs];
    let keys = |kind: Kind| kind.about().2.iter().flat_map(|name| Field::named(name)).collect();
    all.into_iter()
        .filter(|it| it.suits(profile))
        .map(|kind| View { kind, keys: keys(kind) })
        .collect()
}

impl View {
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
        let mut pager = Pager::new(self.kind.about().1, String::from_utf8(text)?);
        pager.findings = [findings, findings::of_fields(request.profile, &self.keys)].concat();
        pager.hints = vec![("?", "keys"), ("q", "back"), ("Tab", "next table"), ("/", "search")];
        pager.hints.extend([("←→", "scroll"), ("w", "where")]);
        pager.hints.extend((!self.keys.is_empty()).then_some(("s", "sort")));
        Ok(pager)
    }
}

type Findings = Result<Vec<Finding>, Error>;

impl Request<'_> {
    fn findings(&self, own: impl IntoIterator<Item = Finding>, tally: &Tally) -> Findings {
        Ok(own.into_iter().chain(findings::of(self.profile, tally)).collect())
    }

    fn memory(&self, keys: &[Field], out: &mut Vec<u8>) -> Findings {
        let Self { profile, least_percent, .. } = *self;
        let query = memory::table::Query { keys: keys.to_vec(), ..Default::default() };
        let (table, tally) = memory::table::table(profile, &self.selection, &query)?;
        let (format, width) = (Format::Text, Some(self.width));
        output::memory::table::Report { profile, keys, format, least_percent, quiet: false, width }
            .write(table, out)?;
        self.findings([], &tally)
    }

    fn cache_lines(&self, out: &mut Vec<u8>) -> Findings {
        let query = lines::Query::usual(self.profile);
        let (lines, tally) = lines::lines(self.profile, &self.selection, &query)?;
        let (format, width) = (Format::Text, Some(self.width));
        output::memory::lines::Report { lines: &lines, format, width }.write(out)?;
        self.findings([], &tally)
    }

    fn values(&self, out: &mut Vec<u8>) -> Findings {
        let query = values::Query { top: VALUES, ..Default::default() };
        let (functions, tally) = values::profile(self.profile, &self.selection, &query)?;
        let style = output::values::TextStyle { most_callers: VALUES, width: Some(self.width) };
        output::values::write(&functions, Format::Text, style, out)?;
        Ok(values::findings(self.profile, &query, &functions, &tally))
    }

    fn branches(&self, out: &mut Vec<u8>) -> Findings {
        use output::branches::{Tables, View};
        let code = Code::of(self.profile);
        let (trace, tally) = Trace::collect(code, &self.selection, true)?;
        let layout = Layout::of(&trace, code);
        let tables = Tables { trace: &trace, layout: &layout, code, limit: BRANCH_ROWS };
        tables.write(&View::ALL, Format::Text, Some(self.width), out)?;
        let unknown = trace.unknown_code(&layout, self.profile);
        self.findings(unknown.into_iter().chain(trace.findings(self.profile)), &tally)
    }

    /// Rates are of the recorded events, each sample with its own period.
    fn ibs(&self, keys: &[Field], out: &mut Vec<u8>) -> Findings {
        let Self { profile, least_percent, .. } = *self;
        let selection = Selection { events: None, accumulate: false, ..self.selection.clone() };
        let (overviews, tally) = ibs::overviews(profile, &selection, keys)?;
        let tables = output::ibs::Tables { profile, keys, overviews: &overviews, least_percent };
        tables.write(Format::Text, Some(self.width), out)?;
        self.findings(overviews.iter().flat_map(|it| it.findings(profile)), &tally)
    }
}
