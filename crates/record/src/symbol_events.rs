//! The breakpoints and uprobes that are open on symbols, in each process. The file knows each only
//! by its placeholder, the idle event that was opened before the symbol's address was known.

use std::sync::{Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::{ReadFormat, Record, RecordType};
use skidless_pmu::Plan;

use crate::system::event::EventFd;

pub(crate) struct SymbolEvent {
    pub descriptor: EventFd,
    pub id: u64,
    /// The id of the placeholder on the same CPU.
    pub placeholder: u64,
    pub read_format: ReadFormat,
}

impl SymbolEvent {
    fn lost(&self) -> u64 {
        self.descriptor.lost(self.read_format, self.id).unwrap_or(0)
    }
}

#[derive(Default)]
pub(crate) struct SymbolEvents(Mutex<State>);

#[derive(Default)]
struct State {
    /// The events on one address, with their index in the plan, by the key that they were given.
    open: HashMap<u64, (usize, Vec<SymbolEvent>)>,
    last_key: u64,
    /// The placeholder for each event's id. Entries stay, since a closed event's records may be queued.
    placeholders: HashMap<u64, u64>,
    /// What the closed events of each placeholder had dropped.
    lost: HashMap<u64, u64>,
    enabled: HashSet<usize>,
    /// The events whose symbols some program had.
    found: HashSet<usize>,
    /// The processes that ran with a symbol before its event was set.
    late: HashSet<i32>,
    findings: Vec<Finding>,
}

/// A fault that repeats in every process must not fill the file with notes.
const MOST_FINDINGS: usize = 16;

impl SymbolEvents {
    fn state(&self) -> MutexGuard<'_, State> {
        crate::system::lock(&self.0)
    }

    /// Also enables them, unless their placeholder is disabled. Returns the key for closing them.
    pub(crate) fn insert(&self, event: usize, events: Vec<SymbolEvent>) -> u64 {
        let state = &mut *self.state();
        state.placeholders.extend(events.iter().map(|it| (it.id, it.placeholder)));
        if state.enabled.contains(&event) {
            events.iter().for_each(|opened| drop(opened.descriptor.set_enabled(true)));
        }
        state.last_key += 1;
        state.open.insert(state.last_key, (event, events));
        state.last_key
    }

    pub(crate) fn close(&self, key: u64) {
        let mut state = self.state();
        let closed = state.open.remove(&key);
        for opened in closed.iter().flat_map(|(_, events)| events) {
            *state.lost.entry(opened.placeholder).or_default() += opened.lost();
        }
        // Closing a uprobe takes milliseconds, so the lock is released first.
        drop(state);
    }

    pub fn set_enabled(&self, event: usize, enabled: bool) {
        let mut state = self.state();
        let _ = if enabled { state.enabled.insert(event) } else { state.enabled.remove(&event) };
        let points = state.open.values().filter(|(index, _)| *index == event);
        for opened in points.flat_map(|(_, events)| events) {
            let _ = opened.descriptor.set_enabled(enabled);
        }
    }

    /// How many records the events of each placeholder have dropped.
    pub fn lost(&self) -> HashMap<u64, u64> {
        let state = self.state();
        let mut lost = state.lost.clone();
        for opened in state.open.values().flat_map(|(_, events)| events) {
            *lost.entry(opened.placeholder).or_default() += opened.lost();
        }
        lost
    }

    /// Gives the records from a ring for samples the ids that the file knows.
    pub fn renumber(&self, mut records: &mut [u8]) {
        let state = self.state();
        while let Some(record) = Record::first(records).filter(|_| !state.placeholders.is_empty()) {
            let (kind, size) = (record.kind(), record.bytes().len());
            let (own, rest) = records.split_at_mut(size);
            let (words, last) = (own.as_chunks_mut().0, size / 8 - 1);
            let places: &[usize] = match kind {
                RecordType::SAMPLE => &[1],
                RecordType::LOST => &[1, last],
                RecordType::THROTTLE | RecordType::UNTHROTTLE => &[2, 3, last],
                _ => &[last],
            };
            for &place in places.iter().filter(|&&place| (1..=last).contains(&place)) {
                if let Some(id) = state.placeholders.get(&u64::from_le_bytes(words[place])) {
                    words[place] = id.to_le_bytes();
                }
            }
            records = rest;
        }
    }

    pub(crate) fn note_found(&self, event: usize) {
        self.state().found.insert(event);
    }

    pub(crate) fn was_found(&self, event: usize) -> bool {
        self.state().found.contains(&event)
    }

    pub(crate) fn note_late(&self, pid: i32) {
        self.state().late.insert(pid);
    }

    pub(crate) fn note(&self, finding: Finding) {
        let findings = &mut self.state().findings;
        if findings.len() < MOST_FINDINGS && !findings.contains(&finding) {
            findings.push(finding);
        }
    }

    /// What has gone wrong so far.
    pub fn findings(&self, plan: &Plan) -> Vec<Finding> {
        let missing = plan.events.iter().enumerate().filter(|(index, _)| !self.was_found(*index));
        let missing = missing.filter_map(|(_, event)| {
            let (name, symbol) = (&event.name, &event.symbol.as_ref()?.name);
            let message = format!("{name} never fired: no program or library had `{symbol}`");
            Some(Finding::new(Kind::SymbolNotFound, message).remedy(NOT_FOUND_REMEDY))
        });
        let mut findings = Vec::from_iter(missing);
        let state = self.state();
        let late = Finding::if_any(Kind::ProgramsNotFollowed, state.late.len() as u64, |count| {
            format!(
                "the first calls or accesses may be missing in {}, which loaded a symbol while not traced",
                counted(count, "process")
            )
        });
        findings.extend(late.map(|finding| finding.remedy(TRACE_REMEDY)));
        findings.extend_from_slice(&state.findings);
        findings
    }
}

pub(crate) const NOT_FOUND_REMEDY: &str = "look for it with `nm -C`: it may be misspelled, \
    stripped, inlined, or cloned under a name such as NAME.isra.0";
pub(crate) const TRACE_REMEDY: &str =
    "add --trace, if the program can bear to run under ptrace, as under a debugger";
