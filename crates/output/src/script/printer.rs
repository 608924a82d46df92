//! A worker's share of the output: a line, or a stack, for each sample.

use foldhash::HashMap;
use skidless_engine::{
    Cut, EventId, Frame, Input, Item, Moment, Place, Resolver, Sample, Selection, Sequence, SiteId,
    Thread, Value,
};
use skidless_perfdata::{
    AttrFlags, Callchain, ChainEntry, CpuMode, Part, Record, RecordType, Registers, SideBand,
    Trailer,
};
use skidless_pmu::sample::{Arch, DataSource};

use super::code::Names;
use super::columns::{Columns, columns};
use super::numbers::{Append, Repeated};
use super::page::{Gap, Page};
use super::plan::{Plan, has_aux_trace};
use super::prefix::{Comm, Prefix, Prefixes};
use super::source::{Manner, Sources};
use super::{Script, branches, instructions, side_band, trace};

const BEFORE_IP: Columns =
    columns!(TRACE | ADDR | DATA_SRC | WEIGHT | INS_LAT | RETIRE_LAT | CGROUP);
const AFTER_IP: Columns = columns!(IREGS | UREGS | PHYS_ADDR | DATA_PAGE_SIZE | CODE_PAGE_SIZE)
    .union(branches::COLUMNS)
    .union(instructions::COLUMNS);

/// Every part of it says "not available".
const NO_DATA_SOURCE: u64 = 0x1e_0508_0021;
/// perf cuts the text there.
const LONGEST_DATA_SOURCE: usize = 99;
/// Hardware makes a few dozen. This bounds what a file of noise can cost.
const MOST_DATA_SOURCES: usize = 4096;
/// `flags` describes branches decoded from an AUX trace, and is blank for every other sample.
const FLAGS_WIDTH: usize = 24;

pub(super) struct Printer<'s> {
    script: &'s Script<'s>,
    selection: &'s Selection,
    pub page: Page,
    prefixes: Prefixes<'s>,
    /// The period and the event's name, by input, event and period.
    event: Repeated<(usize, EventId, u64)>,
    names: Names<'s>,
    sources: Sources,
    stack: Vec<Frame>,
    data_sources: HashMap<u64, String>,
}

impl Sequence for Printer<'_> {
    #[inline]
    fn add(&mut self, item: Item<'_>, resolver: &mut Resolver<'_>) {
        match item {
            Item::Sample(sample) => self.sample(sample, resolver),
            Item::Other(place, record) if self.script.options.records.contains(&record.kind()) => {
                self.other(place, record, resolver);
            }
            Item::Other(..) => {}
        }
    }

    fn looks_ahead(&self) -> bool {
        self.names.is_in_use()
    }

    fn expect(&self, sites: &[SiteId]) {
        self.names.fetch(sites);
    }
}

/// perf forgets a thread's name at its exit record, unless there is an AUX trace.
fn comm(thread: Thread, tid: i32, input: &Input) -> Comm {
    thread
        .comm
        .filter(|_| !thread.exited || has_aux_trace(input))
        .map_or(Comm::Unnamed(tid), Comm::Named)
}

/// Without frame pointers, any word can end up in a chain. perf prints no frames if one of them
/// looks like a marker that it does not know.
#[inline]
fn is_corrupt(chain: Callchain<'_>, max_stack: usize) -> bool {
    let mut frames = 0;
    for entry in chain.entries() {
        match entry {
            ChainEntry::Address(_) => frames += 1,
            ChainEntry::Context(CpuMode::Unknown) => return frames < max_stack,
            _ => {}
        }
    }
    false
}

/// IBS's registers stand in for the memory fields that were not recorded.
fn raw_access(sample: &Sample<'_>) -> Option<skidless_hardware::ibs::Memory> {
    sample.ibs()?.memory()
}

/// perf reads zeros beyond a dump, and shows no user frame where it could not begin to unwind.
fn end_as_perf_does(stack: &mut Vec<Frame>, first_unwound: usize, cut: Cut) {
    let has_only_entered_kernel = first_unwound > 0 && stack.len() == first_unwound + 1;
    match cut {
        Cut::DumpTooShort => stack.push(Frame { address: u64::MAX, site: None }),
        Cut::DumpFailed | Cut::NotMapped | Cut::MissingBinary if has_only_entered_kernel => {
            stack.truncate(first_unwound)
        }
        _ => {}
    }
}

impl<'s> Printer<'s> {
    pub fn new(script: &'s Script<'s>, selection: &'s Selection) -> Self {
        Self {
            script,
            selection,
            page: Page::default(),
            prefixes: Prefixes::new(&script.options, &script.profile.texts),
            event: Repeated::NONE,
            names: Names::new(script.profile, script.options.kernel_paths),
            sources: Sources::default(),
            stack: Vec::new(),
            data_sources: HashMap::default(),
        }
    }

    fn sample(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let plan = self.script.plans.get(sample.input, sample.event);
        let is_silent = plan.columns.is_empty() && plan.further.is_empty();
        if is_silent || !self.selection.has_time(sample.time().unwrap_or(sample.at.time)) {
            return;
        }
        self.heading(sample, plan, resolver);
        if plan.columns.intersects(BEFORE_IP) && !plan.is_branch_trace {
            self.before_ip(sample, plan, resolver);
        }
        // Further columns stay on the first line, so that an empty line still ends a stack.
        let has_stack = plan.shows_stacks && sample.callchain().is_some();
        if has_stack {
            self.further(sample, plan, resolver);
            self.frames(sample, plan, resolver);
        } else if plan.columns.contains(Columns::IP) {
            let frame = resolver.frame(sample).unwrap_or(Frame { address: 0, site: None });
            let manner = Manner { columns: plan.columns, is_unwound: false, has_inlines: false };
            self.frame(b' ', frame, manner, resolver);
        }
        if plan.is_branch_trace && plan.columns.contains(Columns::ADDR) {
            self.page.text.text(" => ");
            self.address(sample, plan, resolver);
        }
        if plan.columns.intersects(AFTER_IP) {
            self.after_ip(sample, plan, resolver);
        }
        if !has_stack {
            self.further(sample, plan, resolver);
        }
        self.page.text.push(b'\n');
    }

    #[inline]
    fn heading(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        let task = sample.task();
        let prefix = Prefix {
            input: sample.input,
            comm: comm(resolver.thread(sample), task.map_or(-1, |(_, tid)| tid), sample.input),
            task,
            cpu: sample.cpu(),
            time: sample.time(),
            kind: RecordType::SAMPLE,
            misc: sample.misc(),
        };
        self.prefixes.append(&prefix, plan, &mut self.page);
        let period = sample.period.unwrap_or(sample.attr().sample_period);
        let spell = |out: &mut Vec<u8>| {
            if plan.columns.contains(Columns::PERIOD) {
                out.unsigned(period, 10);
                out.push(b' ');
            }
            if plan.columns.contains(Columns::EVENT) {
                out.text(&plan.label);
            }
            if plan.columns.contains(Columns::FLAGS) {
                out.blanks(FLAGS_WIDTH);
            }
        };
        self.event.append((sample.input.number, sample.event, period), spell, &mut self.page.text);
    }

    #[inline(always)]
    fn frame(&mut self, lead: u8, frame: Frame, manner: Manner, resolver: &mut Resolver<'_>) {
        let out = &mut self.page.text;
        if !manner.is_plain() {
            return self.sources.append(lead, frame, manner, &self.names, resolver, out);
        }
        out.push(lead);
        out.wide_hex(frame.address);
        out.extend_from_slice(self.names.of(frame, manner.columns, resolver));
    }

    fn frames(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        // This counts the sample for its binary, which decides whether a missing one matters.
        resolver.frame(sample);
        resolver.copy_stack(sample, &mut self.stack);
        self.page.text.push(b'\n');
        let max_stack = self.script.profile.options.max_stack;
        if sample.callchain().is_some_and(|chain| is_corrupt(chain, max_stack)) {
            return;
        }
        let first_unwound = resolver.first_unwound(sample);
        // Judging loads binaries, which a list of addresses does not otherwise need.
        let is_judged = first_unwound.is_some() || plan.columns.contains(Columns::SYM);
        if let Some((cut, first)) =
            is_judged.then(|| resolver.cut(sample)).flatten().zip(first_unwound)
        {
            end_as_perf_does(&mut self.stack, first, cut);
        }
        let inlines = self.script.profile.options.inlines;
        for index in 0..self.stack.len() {
            let is_unwound = first_unwound.is_some_and(|first| index >= first);
            let has_inlines = inlines.unwrap_or(is_unwound);
            let manner = Manner { columns: plan.columns, is_unwound, has_inlines };
            self.frame(b'\t', self.stack[index], manner, resolver);
            self.page.text.push(b'\n');
        }
    }

    fn before_ip(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        if plan.columns.contains(Columns::TRACE)
            && let Some((format, raw)) = sample.input.tracepoint(&plan.attr).zip(sample.raw())
        {
            trace::append(format, raw, &mut self.page.text);
        }
        if plan.columns.contains(Columns::ADDR) {
            self.address(sample, plan, resolver);
        }
        if plan.columns.contains(Columns::DATA_SRC) {
            let source =
                sample.word(Part::DataSource).or_else(|| Some(raw_access(sample)?.data_source));
            self.data_source(source.unwrap_or(NO_DATA_SOURCE));
        }
        let (out, weight) = (&mut self.page.text, sample.weight());
        let (instruction, retirement) = weight.and_then(|it| it.extra).unwrap_or_default();
        for (column, value) in [
            (
                Columns::WEIGHT,
                weight.map(|it| it.value).or_else(|| raw_access(sample)?.weight).unwrap_or(0),
            ),
            (Columns::INS_LAT, instruction.into()),
            (Columns::RETIRE_LAT, retirement.into()),
        ] {
            if plan.columns.contains(column) {
                out.decimal(value, 16);
            }
        }
        if plan.columns.contains(Columns::CGROUP) {
            let path = resolver.cgroup(sample).map(|path| resolver.profile.texts.get(path));
            out.push(b' ');
            out.escaped(path.as_deref().unwrap_or(b"unknown"));
        }
    }

    fn address(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        let address =
            sample.word(Part::Address).or_else(|| raw_access(sample)?.address).unwrap_or(0);
        self.page.text.wide_hex(address);
        if plan.names_address {
            // Data addresses seldom repeat, so their text is not kept.
            let binaries = &resolver.profile.binaries;
            let location = resolver.mapping(sample, address).map(|mapping| {
                let (binary, position) = (mapping.binary, mapping.position_of(address));
                let wanted = plan.columns.contains(Columns::SYM);
                (binary, position, wanted.then(|| binaries.symbol_at(binary, position)).flatten())
            });
            self.names.spell(location, plan.columns, &mut self.page.text);
        }
    }

    fn data_source(&mut self, word: u64) {
        if self.data_sources.len() >= MOST_DATA_SOURCES {
            self.data_sources.clear();
        }
        let text = self.data_sources.entry(word).or_insert_with(|| {
            let mut text = format!("{word:16x} {}", DataSource(word).script_text());
            text.truncate(LONGEST_DATA_SOURCE);
            text
        });
        self.page.text.text(text);
        self.page.leave(Gap::AfterDataSource(text.len()));
    }

    fn after_ip(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        let (out, columns) = (&mut self.page.text, plan.columns);
        if columns.contains(Columns::IREGS) {
            append_registers(sample.interrupt_registers(), sample.input.arch, out);
        }
        if columns.contains(Columns::UREGS) {
            append_registers(sample.user_registers(), sample.input.arch, out);
        }
        if columns.intersects(branches::COLUMNS) {
            branches::append(sample, columns, &mut self.names, resolver, out);
        }
        if columns.intersects(instructions::COLUMNS) {
            instructions::append(sample, columns, resolver, out);
        }
        if columns.contains(Columns::PHYS_ADDR) {
            let recorded = sample.word(Part::PhysicalAddress);
            out.wide_hex(recorded.or_else(|| raw_access(sample)?.physical_address).unwrap_or(0));
        }
        if columns.contains(Columns::DATA_PAGE_SIZE) {
            append_page_size(sample.word(Part::DataPageSize), out);
        }
        if columns.contains(Columns::CODE_PAGE_SIZE) {
            append_page_size(sample.word(Part::CodePageSize), out);
        }
    }

    #[inline]
    fn further(&mut self, sample: &Sample<'_>, plan: &Plan, resolver: &mut Resolver<'_>) {
        let out = &mut self.page.text;
        for field in &plan.further {
            out.push(b' ');
            match self.script.profile.plain(field.read(sample, resolver)) {
                Value::Absent => out.push(b'-'),
                Value::Text(text) => out.escaped(text.as_bytes()),
                number => out.format(format_args!("{number}")),
            }
        }
    }

    fn other(&mut self, place: Place<'_>, record: Record<'_>, resolver: &mut Resolver<'_>) {
        let Place { input, at } = place;
        let Some(event) = input.metadata.events.of_side_band(record) else { return };
        let plan = self.script.plans.get(input, input.event_ids[event]);
        let Ok((body, mut trailer)) = SideBand::parse(record, &plan.attr) else { return };
        let subject = side_band::subject(&body).or(trailer.task).unwrap_or((-1, -1));
        if !plan.attr.flags.contains(AttrFlags::SAMPLE_ID_ALL) {
            let time = if let SideBand::Fork(it) | SideBand::Exit(it) = body { it.time } else { 0 };
            trailer = Trailer { task: Some(subject), time: Some(time), cpu: Some(0), ..trailer };
        }
        let Trailer { task, time, cpu, .. } = trailer;
        if cpu.is_some() && !self.selection.has_cpu(cpu) {
            return;
        }
        let (kind, misc, mut thread) = (record.kind(), record.misc(), Thread::default());
        if subject.1 != -1 {
            // An exit is printed before it takes effect.
            let order = at.order.saturating_sub((kind == RecordType::EXIT).into());
            thread = resolver.thread_at(input, subject, Moment { order, ..at });
        }
        let prefix =
            Prefix { input, comm: comm(thread, subject.1, input), task, cpu, time, kind, misc };
        self.prefixes.append(&prefix, plan, &mut self.page);
        side_band::append(record, &body, Some(self.script.profile), &mut self.page.text);
    }
}

fn append_registers(registers: Option<Registers<'_>>, arch: Arch, out: &mut Vec<u8>) {
    let Some(registers) = registers else { return };
    out.text(" ABI:");
    out.decimal(registers.abi as u8, 0);
    out.push(b' ');
    for (bit, value) in registers.iter() {
        out.right(arch.register_name(bit.into()).unwrap_or("unknown"), 5);
        out.text(":0x");
        out.hex(value);
        out.push(b' ');
    }
}

fn append_page_size(size: Option<u64>, out: &mut Vec<u8>) {
    let Some(size) = size.filter(|&size| size != 0) else { return out.text(" N/A") };
    // The largest unit of which there are at least two.
    let unit = (1..=3).take_while(|unit| size >> (10 * unit) > 1).count();
    out.push(b' ');
    out.decimal(size >> (10 * unit), 0);
    out.push(b"BKMG"[unit]);
}
