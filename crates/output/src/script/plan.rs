//! Which fields each event prints, given what was asked for and what was recorded.

use skidless_engine::{EventId, Field, Input, Profile};
use skidless_perfdata::{Attr, BranchFilter, EventType, RecordType, SampleType};

use super::Options;
use super::columns::{Choice, Columns, Family, columns};
use crate::escape;

#[derive(Debug, thiserror::Error)]
pub enum NotRecorded {
    /// perf2bolt looks for the first two sentences.
    #[error(
        "Samples for '{event}' event do not have {attribute} attribute set. Cannot print '{field}' \
         field. Leave it out of -F{remedy}"
    )]
    Field { event: String, attribute: &'static str, field: String, remedy: String },
    #[error(
        "no event recorded what the field `{0}` needs; `skidless list fields` says what that is"
    )]
    Further(String),
    #[error("the recording has no `{0}` events; leave out -F {0}:")]
    Family(&'static str),
    #[error("`symoff` is an offset from `sym`; add sym to -F, or remove symoff too")]
    OffsetWithoutSymbol,
    #[error("`sym` and `dso` need an address, and the samples have none; leave them out of -F")]
    Address,
    #[error("`brstackinsn` needs every taken branch; record with -b")]
    AllBranches,
    #[error("`tod` needs the recording's clock data; record with -k CLOCK_MONOTONIC")]
    Clock,
}

/// Columns, what a sample needs for them under perf's name, and the flag that records it.
const NEEDS: [(Columns, SampleType, &str, &str); 14] = {
    use {Columns as C, SampleType as S};
    [
        (C::IP, S::IP, "IP", ""),
        (C::ADDR, S::ADDR, "ADDR", "-d"),
        (C::DATA_SRC, S::DATA_SRC, "DATA_SRC", "-d"),
        (C::WEIGHT, S::WEIGHT.union(S::WEIGHT_STRUCT), "WEIGHT", "-W"),
        (columns!(PID | TID), S::TID, "TID", ""),
        (C::TIME, S::TIME, "TIME", "-T"),
        (C::CPU, S::CPU, "CPU", "--sample-cpu"),
        (C::IREGS, S::REGS_INTR, "IREGS", "-I"),
        (C::UREGS, S::REGS_USER, "UREGS", "--user-regs"),
        (C::PHYS_ADDR, S::PHYS_ADDR, "PHYS_ADDR", "--phys-data"),
        (C::DATA_PAGE_SIZE, S::DATA_PAGE_SIZE, "DATA_PAGE_SIZE", "--data-page-size"),
        (C::CODE_PAGE_SIZE, S::CODE_PAGE_SIZE, "CODE_PAGE_SIZE", "--code-page-size"),
        (columns!(INS_LAT | RETIRE_LAT), S::WEIGHT_STRUCT, "WEIGHT_STRUCT", "-W"),
        (C::CGROUP, S::CGROUP, "CGROUP", "perf's --all-cgroups"),
    ]
};

pub fn has_aux_trace(input: &Input) -> bool {
    input.health.records.contains_key(&RecordType::AUXTRACE_INFO)
}

/// How one event's lines look.
#[derive(Clone, Default)]
pub(super) struct Plan {
    pub columns: Columns,
    pub further: Vec<Field>,
    /// The event's name, padded, with its colon.
    pub label: String,
    pub attr: Attr,
    /// Whether `ip` is a line for each frame, where a sample has a stack.
    pub shows_stacks: bool,
    /// Whether the thread's name is aligned, as it is where a sample is one line.
    pub pads_comm: bool,
    /// Each sample is a branch from `ip` to `addr`.
    pub is_branch_trace: bool,
    /// Whether `addr` is followed by its symbol and binary.
    pub names_address: bool,
}

/// By input, and then by event.
pub(super) struct Plans(Vec<Vec<Plan>>);

impl Plans {
    pub fn new(profile: &Profile, options: &Options) -> Result<Self, NotRecorded> {
        let has = |family| profile.events().iter().any(|it| Family::of(&it.attr) == family);
        let absent =
            |(_, family): &&(_, _)| options.fields.silenced.contains(family) && !has(*family);
        if let Some((name, _)) = Family::NAMED.iter().find(absent) {
            return Err(NotRecorded::Family(name));
        }
        let recorded = profile.events().iter().map(|event| event.attr.known_fields()).collect();
        let lacking = |field: &&Field| !field.needs.is_empty() && !field.needs.intersects(recorded);
        let mut asked = Family::ALL.iter().flat_map(|&it| &options.fields.choice(it).further);
        if let Some(field) = asked.find(lacking) {
            return Err(NotRecorded::Further(field.name.clone()));
        }
        let plans = profile.inputs.iter().map(|input| Planner { profile, input, options }.plans());
        plans.collect::<Result<_, _>>().map(Self)
    }

    #[inline]
    pub fn get(&self, input: &Input, event: EventId) -> &Plan {
        &self.0[input.number][event.0 as usize]
    }
}

struct Planner<'a> {
    profile: &'a Profile,
    input: &'a Input,
    options: &'a Options,
}

impl Planner<'_> {
    fn events(&self) -> impl Iterator<Item = (EventId, &Attr)> {
        self.profile.events_of(self.input)
    }

    fn name(&self, event: EventId) -> String {
        escape::for_terminal(&self.profile.event(event).name).into_owned()
    }

    fn plans(&self) -> Result<Vec<Plan>, NotRecorded> {
        let names = self.profile.events().iter().map(|event| escape::for_terminal(&event.name));
        let width = names.map(|name| name.len()).max().unwrap_or(0);
        let mut plans = vec![Plan::default(); self.profile.events().len()];
        for family in Family::ALL {
            let choice = self.options.fields.choice(family);
            let columns = self.columns(family, choice)?;
            for (event, attr) in self.events().filter(|(_, attr)| Family::of(attr) == family) {
                let name = self.name(event);
                let label = format!("{}{name}: ", " ".repeat(width - name.len()));
                plans[event.0 as usize] = self.plan(attr, columns, choice, label);
            }
        }
        Ok(plans)
    }

    fn plan(&self, attr: &Attr, mut columns: Columns, choice: &Choice, label: String) -> Plan {
        const BRANCH_INSTRUCTIONS: u64 = 4;
        const PAGE_FAULTS: [u64; 3] = [2, 5, 6];
        let is_branch_trace = (attr.kind, attr.config, attr.sample_period)
            == (EventType::HARDWARE, BRANCH_INSTRUCTIONS, 1);
        if is_branch_trace && !choice.is_changed && attr.sample_type.contains(SampleType::ADDR) {
            columns |= Columns::ADDR;
        }
        // perf's `srcline` belongs to an address. Without one, it is a column like any other.
        let is_lone = columns.contains(Columns::SRCLINE) && !columns.contains(Columns::IP);
        let lone_line = Field::named("srcline").ok().filter(|_| is_lone);
        let shows_stacks = !self.options.hide_stacks && columns.contains(Columns::IP);
        Plan {
            columns,
            further: choice.further.iter().cloned().chain(lone_line).collect(),
            label,
            attr: *attr,
            shows_stacks,
            pads_comm: !(shows_stacks && attr.sample_type.contains(SampleType::CALLCHAIN)),
            is_branch_trace,
            names_address: is_branch_trace
                || (attr.kind == EventType::SOFTWARE && PAGE_FAULTS.contains(&attr.config)),
        }
    }

    /// The first event of a family decides for all of it.
    fn columns(&self, family: Family, choice: &Choice) -> Result<Columns, NotRecorded> {
        let members = || self.events().filter(|(_, attr)| Family::of(attr) == family);
        let Some((event, attr)) = members().find(|(_, attr)| !attr.is_dummy()) else {
            return Ok(choice.columns);
        };
        let mut columns = self.recorded(choice, event, attr)?;
        self.check(columns, attr)?;
        if columns.contains(Columns::DSOFF) {
            columns |= Columns::DSO;
        }
        let has_stacks = |(_, attr): (_, &Attr)| attr.sample_type.contains(SampleType::CALLCHAIN);
        if self.options.hide_stacks {
            return Ok(columns);
        }
        if self.input.metadata.is_pipe {
            // perf decides as each event arrives, by the events so far.
            let so_far = self.events().take_while(|(other, _)| *other != event);
            let types: SampleType = so_far.map(|(_, attr)| attr.sample_type).collect();
            if (types | attr.sample_type)
                .intersects(SampleType::CALLCHAIN | SampleType::BRANCH_STACK)
            {
                columns |= columns!(IP | SYM) - choice.removed;
            }
        } else if family == Family::Tracepoint && !choice.is_changed && members().any(has_stacks) {
            columns |= columns!(IP | SYM | SYMOFF | DSO);
        }
        Ok(columns)
    }

    /// Leaves out the defaults that were not recorded.
    fn recorded(
        &self,
        choice: &Choice,
        event: EventId,
        attr: &Attr,
    ) -> Result<Columns, NotRecorded> {
        // With an AUX trace, the fields may be meant for samples that perf would derive from it.
        let mut excused = match has_aux_trace(self.input) {
            true => columns!(ADDR | DATA_SRC | WEIGHT | CPU | IREGS | PHYS_ADDR),
            false => Columns::empty(),
        };
        if self
            .input
            .event_ids
            .iter()
            .zip(&self.input.ibs)
            .any(|(&id, ibs)| id == event && ibs.is_some())
        {
            excused |= columns!(ADDR | DATA_SRC | WEIGHT | PHYS_ADDR);
        }
        let mut columns = choice.columns;
        for (needing, needed, attribute, flag) in NEEDS {
            let missing = if attr.sample_type.intersects(needed) { continue } else { needing };
            let demanded = missing & columns & choice.demanded;
            if !(demanded - excused).is_empty() {
                let remedy =
                    if flag.is_empty() { "" } else { ", or record with " }.to_owned() + flag;
                let (event, field) = (self.name(event), demanded.name());
                return Err(NotRecorded::Field { event, attribute, field, remedy });
            }
            columns -= missing - demanded;
        }
        Ok(columns)
    }

    fn check(&self, columns: Columns, attr: &Attr) -> Result<(), NotRecorded> {
        let has_address = attr.sample_type.intersects(SampleType::IP | SampleType::ADDR);
        let all_branches =
            self.events().any(|it| it.1.branch_sample_type.contains(BranchFilter::ANY));
        if columns.intersects(columns!(SYM | DSO)) && !has_address {
            Err(NotRecorded::Address)
        } else if columns.contains(Columns::SYMOFF) && !columns.contains(Columns::SYM) {
            Err(NotRecorded::OffsetWithoutSymbol)
        } else if columns.intersects(columns!(BRSTACKINSN | BRSTACKINSNLEN)) && !all_branches {
            Err(NotRecorded::AllBranches)
        } else if columns.contains(Columns::TOD)
            && self.input.metadata.features.clock_data.is_none()
        {
            Err(NotRecorded::Clock)
        } else {
            Ok(())
        }
    }
}
