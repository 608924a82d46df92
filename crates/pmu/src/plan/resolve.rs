//! From an event's name to its PMU and config. One name may stand for several events.

use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, EventType};

use super::terms::raw_config;
use super::{Draft, PlannedEvent, Planner, Symbolic, TimeEvent};
use crate::syntax::Selector;
use crate::{Catalogue, EventGroup, EventSpec, Machine, Pmu, Refusal, Vendor};
use crate::{generic, matches_glob, named_events};

/// The PMUs that write a trace to an AUX buffer instead of taking samples.
const TRACERS: [&str; 5] = ["intel_pt", "intel_bts", "arm_spe", "cs_etm", "hisi_ptt"];

impl<'a> Planner<'a> {
    /// Resolves every event, and leaves out those that exist on none of the request's CPUs.
    pub(super) fn resolve<'g>(
        &mut self,
        groups: &'g [EventGroup],
        catalogue: &dyn Catalogue,
    ) -> Result<Vec<Vec<Draft<'g>>>, Refusal>
    where
        'a: 'g,
    {
        let mut resolved = resolve(groups, self.machine, catalogue)?;
        for group in &mut resolved {
            group.retain(|draft| self.request.covers(draft.event.cpus.as_deref()));
            group.iter_mut().filter_map(|draft| draft.finding.take()).for_each(|it| self.note(it));
        }
        resolved.retain(|group| !group.is_empty());
        Ok(resolved)
    }
}

/// Refuses a request if none of its events is left.
pub(super) fn check_some_left(groups: &[EventGroup], left: usize) -> Result<(), Refusal> {
    match groups.iter().flat_map(|group| &group.events).next() {
        Some(first) if left == 0 => Err(Refusal::new(
            format!("{} does not exist on these CPUs", first.text),
            "choose others with -C",
        )),
        _ => Ok(()),
    }
}

fn refuse_tracer(pmu: &str) -> Result<(), Refusal> {
    if !TRACERS.iter().any(|tracer| pmu.starts_with(tracer)) {
        return Ok(());
    }
    Err(Refusal::mistake(
        format!("{pmu} is not supported: it writes a trace to an AUX buffer, and takes no samples"),
        "record it with perf, or use -b or `mem record`",
    ))
}

/// On a hybrid CPU, a group is repeated for each type of core.
fn resolve<'a>(
    groups: &'a [EventGroup],
    machine: &'a Machine,
    catalogue: &dyn Catalogue,
) -> Result<Vec<Vec<Draft<'a>>>, Refusal> {
    let (mut resolved, mut position) = (Vec::new(), 0);
    for group in groups {
        let mut drafts = Vec::new();
        for spec in &group.events {
            drafts.extend(Resolver { spec, position, machine, catalogue }.drafts()?);
            position += 1;
        }
        match group.events.len() {
            1 => resolved.extend(drafts.into_iter().map(|draft| vec![draft])),
            _ => resolved.extend(by_core_type(drafts, machine)),
        }
    }
    Ok(resolved)
}

pub(super) fn not_filtered() -> Refusal {
    Refusal::mistake(
        "--filter applies to each event of the -e before it, and this is no tracepoint",
        "give it an -e of its own; `record --where` filters the samples of any event",
    )
}

fn by_core_type<'a>(drafts: Vec<Draft<'a>>, machine: &Machine) -> Vec<Vec<Draft<'a>>> {
    let is_on = |draft: &Draft<'_>, pmu: &Pmu| draft.core().map(|own| own.kind == pmu.kind);
    let mut cores = machine.core_pmus();
    cores.retain(|pmu| drafts.iter().any(|draft| is_on(draft, pmu) == Some(true)));
    if cores.is_empty() {
        return vec![drafts];
    }
    let group_on = |pmu: &Pmu| {
        let mut group = drafts.clone();
        group.retain(|draft| is_on(draft, pmu) != Some(false));
        group.iter_mut().for_each(|draft| draft.event.cpus = pmu.cpus.clone());
        group
    };
    cores.into_iter().map(group_on).collect()
}

struct Resolver<'a, 'c> {
    spec: &'a EventSpec,
    position: usize,
    machine: &'a Machine,
    catalogue: &'c dyn Catalogue,
}

impl<'a> Resolver<'a, '_> {
    fn drafts(&self) -> Result<Vec<Draft<'a>>, Refusal> {
        let in_context = |why: Refusal| why.of(format_args!("cannot use {}", self.spec.text));
        if let Some(letter) = ['b', 'R'].into_iter().find(|&c| self.spec.modifiers.has(c)) {
            let cause = format!("the modifier `{letter}` is not supported");
            return Err(in_context(Refusal::mistake(cause, "remove it")));
        }
        let mut drafts = match self.spec.selector {
            Selector::Name(ref name) => self.named(name),
            Selector::Uprobe(ref name) => self.uprobe(name),
            Selector::Breakpoint { symbol: Some(ref name), address: offset, length, access } => {
                let symbol = Symbolic { name: name.clone(), offset, length };
                breakpoint(0, length, access, self.machine).map(|attr| self.on_symbol(attr, symbol))
            }
            Selector::Breakpoint { symbol: None, address, length, access } => {
                breakpoint(address, length, access, self.machine)
                    .map(|attr| vec![self.draft(attr, None)])
            }
        }
        .map_err(in_context)?;
        for draft in &mut drafts {
            draft.pmu.map_or(Ok(()), |pmu| refuse_tracer(&pmu.name)).map_err(in_context)?;
            draft.apply_terms().map_err(in_context)?;
            let event = &mut draft.event;
            if event.filter.is_some() && event.attr.kind != EventType::TRACEPOINT {
                return Err(in_context(not_filtered()));
            }
            let is_generic = matches!(event.attr.kind, EventType::HARDWARE | EventType::HW_CACHE);
            if let Some(pmu) = draft.pmu.filter(|_| is_generic && self.is_hybrid()) {
                event.attr.config |= u64::from(pmu.kind.0) << 32;
            }
            if let Some(name) = &draft.own.name {
                event.name.clone_from(name);
            }
        }
        Ok(drafts)
    }

    fn is_hybrid(&self) -> bool {
        self.machine.core_pmus().len() > 1
    }

    fn draft(&self, attr: Attr, pmu: Option<&'a Pmu>) -> Draft<'a> {
        let event = PlannedEvent {
            name: self.spec.text.clone(),
            attr,
            cpus: pmu.and_then(|pmu| pmu.cpus.clone()),
            position: self.position,
            filter: self.spec.filter.clone(),
            ..PlannedEvent::default()
        };
        Draft { event, spec: self.spec, pmu, own: Default::default(), finding: None }
    }

    fn on_symbol(&self, attr: Attr, symbol: Symbolic) -> Vec<Draft<'a>> {
        let mut draft = self.draft(attr, None);
        draft.event.symbol = Some(symbol);
        vec![draft]
    }

    fn uprobe(&self, name: &str) -> Result<Vec<Draft<'a>>, Refusal> {
        let pmu = self.machine.pmu("uprobe").ok_or_else(|| {
            Refusal::new("this kernel has no uprobes", format!("use mem:{name}:x"))
        })?;
        let symbol = Symbolic { name: name.to_owned(), offset: 0, length: None };
        Ok(self.on_symbol(Attr { kind: pmu.kind, ..Attr::default() }, symbol))
    }

    /// One of several drafts for `name`, which is renamed after its PMU.
    fn draft_on(&self, pmu: &'a Pmu, name: &str, attr: Attr) -> Draft<'a> {
        let mut draft = self.draft(attr, Some(pmu));
        draft.event.name = format!("{}/{name}/{}", pmu.name, self.spec.modifiers.letters());
        draft
    }

    fn named(&self, name: &str) -> Result<Vec<Draft<'a>>, Refusal> {
        if TimeEvent::named(name).is_some() {
            return Err(Refusal::mistake("only `stat` measures it", "sample task-clock"));
        }
        let raw = raw_config(name).map(|config| (EventType::RAW, config));
        if let Some((kind, config)) = generic::find(name).or(raw) {
            return Ok(self.on_cores(name, Attr { kind, config, ..Attr::default() }));
        }
        if !name.contains(':') {
            refuse_tracer(name)?;
        }
        let mut drafts = self.pmus(name);
        if drafts.is_empty() {
            drafts = self.aliases(name)?;
        }
        if !drafts.is_empty() {
            return Ok(drafts);
        }
        let vendor = self.catalogue.vendor_event(name);
        if let Some(attrs) = vendor.as_ref().ok().filter(|attrs| !attrs.is_empty()) {
            return Ok(self.vendors(name, attrs));
        }
        match name.split_once(':') {
            Some((event, letters)) if generic::find(event).is_some() => Err(Refusal::mistake(
                format!("`{letters}` is not a list of modifiers"),
                "choose from u k h I G H p P S D W e",
            )),
            Some((system, _)) if !system.contains(char::is_uppercase) => self.tracepoints(name),
            _ => Err(self.unknown(name, vendor.err())),
        }
    }

    /// Each type of core has its own encoding of a vendor's event, or lacks the event.
    fn vendors(&self, name: &str, attrs: &[Attr]) -> Vec<Draft<'a>> {
        let cores = self.machine.core_pmus();
        let on = |pmu: &&'a Pmu| {
            let attr = attrs.iter().find(|attr| attr.kind == pmu.kind)?;
            Some(self.draft_on(pmu, name, *attr))
        };
        let mut drafts = Vec::from_iter(cores.iter().filter_map(on));
        if !self.is_hybrid() || drafts.is_empty() {
            let pmu = self.machine.pmus.iter().find(|pmu| pmu.kind == attrs[0].kind);
            return vec![self.draft(attrs[0], pmu.or(cores.first().copied()))];
        }
        let lacking = cores.iter().filter(|pmu| on(pmu).is_none()).map(|pmu| pmu.name.as_str());
        let lacking = Vec::from_iter(lacking).join(" and ");
        if !lacking.is_empty() {
            let message =
                format!("libpfm4 has no {name} for {lacking}, so those cores are left out");
            let remedy = "keep the program on the other cores with taskset";
            drafts[0].finding = Some(Finding::new(Kind::CoresLeftOut, message).remedy(remedy));
        }
        drafts
    }

    fn on_cores(&self, name: &str, attr: Attr) -> Vec<Draft<'a>> {
        let on = |pmu: &'a Pmu| {
            let kind = if attr.kind == EventType::RAW { pmu.kind } else { attr.kind };
            self.draft_on(pmu, name, Attr { kind, ..attr })
        };
        match self.machine.core_pmus() {
            _ if attr.kind == EventType::SOFTWARE => vec![self.draft(attr, None)],
            cores if cores.len() > 1 => cores.into_iter().map(on).collect(),
            cores => vec![self.draft(attr, cores.first().copied())],
        }
    }

    /// The PMU called `name`, or all that are numbered or matched by it.
    fn pmus(&self, name: &str) -> Vec<Draft<'a>> {
        let is_meant = |pmu: &&Pmu| {
            let bare = pmu.name.strip_prefix("uncore_").unwrap_or(&pmu.name);
            let family = |full: &'_ str| {
                let unnumbered = full.trim_end_matches(|c: char| c.is_ascii_digit());
                matches_glob(name, full) || unnumbered.strip_suffix('_') == Some(name)
            };
            // A hybrid CPU has `cpu_core` and `cpu_atom` in the place of `cpu`.
            let is_core_type = name == "cpu" && pmu.is_core && pmu.name.starts_with("cpu_");
            family(&pmu.name) || family(bare) || is_core_type
        };
        let pmus = self.machine.pmus.iter().filter(is_meant);
        let draft = |pmu: &'a Pmu| {
            let attr = Attr { kind: pmu.kind, ..Attr::default() };
            let mut draft = self.draft(attr, Some(pmu).filter(|pmu| pmu.is_core || pmu.kind.0 > 5));
            draft.event.name = self.spec.text.replacen(name, &pmu.name, 1);
            draft
        };
        if self.spec.text.contains('/') { pmus.map(draft).collect() } else { Vec::new() }
    }

    fn aliases(&self, name: &str) -> Result<Vec<Draft<'a>>, Refusal> {
        let mut drafts = Vec::new();
        for pmu in &self.machine.pmus {
            let mut draft = self.draft_on(pmu, name, Attr { kind: pmu.kind, ..Attr::default() });
            if draft.apply_alias(name)? {
                drafts.push(draft);
            }
        }
        if let [only] = &mut drafts[..] {
            only.event.name.clone_from(&self.spec.text);
        }
        Ok(drafts)
    }

    fn tracepoints(&self, pattern: &str) -> Result<Vec<Draft<'a>>, Refusal> {
        let draft = |(name, config): (String, u64)| {
            let attr = Attr { kind: EventType::TRACEPOINT, config, ..Attr::default() };
            let mut draft = self.draft(attr, None);
            draft.event.name = self.spec.text.replacen(pattern, &name, 1);
            draft
        };
        let drafts = Vec::from_iter(self.catalogue.tracepoints(pattern)?.into_iter().map(draft));
        if drafts.is_empty() {
            let remedy = "`skidless list tracepoint` shows them";
            return Err(Refusal::mistake("there is no such tracepoint", remedy));
        }
        Ok(drafts)
    }

    fn unknown(&self, name: &str, from_vendor: Option<Refusal>) -> Refusal {
        let machine = self.machine;
        let distance = |known: &String| strsim::damerau_levenshtein(known, name);
        let names = named_events(machine).into_iter().map(|event| event.name);
        let nearest = names.min_by_key(distance).filter(|known| distance(known) <= 2);
        let is_vendor_name = name.contains(['.', '_']);
        let is_hardware = ["cpu", "mem-loads", "mem-stores"].contains(&name) || name.contains('.');
        match (nearest, from_vendor) {
            _ if name.starts_with("ibs_") && machine.cpu.vendor != Vendor::Amd => {
                Refusal::new("only AMD CPUs have IBS", "use cycles:P")
            }
            _ if ["ibs_op", "ibs_fetch"].contains(&name) && machine.pmu(name).is_none() => {
                machine.why_no_precision()
            }
            _ if is_hardware && machine.core_pmus().is_empty() => machine.why_no_pmu(),
            (Some(nearest), _) => {
                Refusal::mistake("unknown event", format!("did you mean {nearest}?"))
            }
            (None, Some(why)) if is_vendor_name => why,
            _ => Refusal::mistake("unknown event", "`skidless list` shows the events"),
        }
    }
}

fn breakpoint(
    address: u64,
    length: Option<u64>,
    access: u32,
    machine: &Machine,
) -> Result<Attr, Refusal> {
    const READ: u32 = 1;
    const EXECUTE: u32 = 4;
    let is_arm = machine.cpu.vendor == Vendor::Arm;
    let instruction = if is_arm { 4 } else { 8 };
    let length = length.unwrap_or(if access == EXECUTE { instruction } else { 4 });
    // AMD's address masks watch any larger power of two.
    let fits = length.is_power_of_two() && (length <= 8 || machine.cpu.has("bpext"));
    let kind = EventType::BREAKPOINT;
    let attr = Attr { kind, bp_type: access, config1: address, config2: length, ..Attr::default() };
    let bad_length = format!("this breakpoint cannot have the length {length}");
    match access {
        EXECUTE if length == instruction => Ok(attr),
        EXECUTE => Err(Refusal::new(bad_length, "leave the length out")),
        READ if !is_arm => Err(Refusal::new("x86 cannot watch reads alone", "use rw")),
        _ if !fits => Err(Refusal::new(bad_length, "use 1, 2, 4 or 8")),
        _ if !is_arm && !address.is_multiple_of(length) => Err(Refusal::new(
            format!("the address is not a multiple of the breakpoint's length, {length}"),
            format!("use a shorter length, as in mem:{address:#x}/1"),
        )),
        _ => Ok(attr),
    }
}
