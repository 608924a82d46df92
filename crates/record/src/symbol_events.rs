//! The breakpoints and uprobes that are open on symbols, in each process. The file knows each only
//! by its placeholder, the idle event that was opened before the symbol's address was known.

use std::sync::{Mutex, MutexGuard};

use foldhash::{HashMap, HashSet};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{ReadFormat, Record, RecordType};
use skidless_pmu::Plan;

use crate::system::event::EventFd;

/// An event's index in the plan, and an address that it watches.
pub(crate) type EventAddress = (usize, u64);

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
    by_process: HashMap<i32, HashMap<EventAddress, Vec<SymbolEvent>>>,
    /// The placeholder for each event's id. Entries stay, since a closed event's records may be queued.
    placeholders: HashMap<u64, u64>,
    /// What the closed events of each placeholder had dropped.
    lost: HashMap<u64, u64>,
    enabled: HashSet<usize>,
    /// The events whose symbols some program had.
    found: HashSet<usize>,
    findings: Vec<Finding>,
}

/// A fault that repeats in every process must not fill the file with notes.
const MOST_FINDINGS: usize = 16;

impl SymbolEvents {
    fn state(&self) -> MutexGuard<'_, State> {
        crate::system::lock(&self.0)
    }

    /// Also enables them, unless their placeholder is disabled.
    pub(crate) fn insert(&self, pid: i32, point: EventAddress, events: Vec<SymbolEvent>) {
        let mut state = self.state();
        state.placeholders.extend(events.iter().map(|it| (it.id, it.placeholder)));
        if state.enabled.contains(&point.0) {
            events.iter().for_each(|opened| drop(opened.descriptor.set_enabled(true)));
        }
        state.by_process.entry(pid).or_default().insert(point, events);
    }

    pub(crate) fn is_armed(&self, pid: i32, point: EventAddress) -> bool {
        self.state().by_process.get(&pid).is_some_and(|points| points.contains_key(&point))
    }

    /// Closes the events of a process, except those at the `kept` addresses.
    pub(crate) fn close(&self, pid: i32, kept: &[EventAddress]) {
        let mut state = self.state();
        let mut points = state.by_process.remove(&pid).unwrap_or_default();
        let closed = Vec::from_iter(points.extract_if(|point, _| !kept.contains(point)));
        state.by_process.extend((!points.is_empty()).then_some((pid, points)));
        for opened in closed.iter().flat_map(|(_, events)| events) {
            *state.lost.entry(opened.placeholder).or_default() += opened.lost();
        }
        // Closing a uprobe takes milliseconds, so the lock is released first.
        drop(state);
    }

    pub fn set_enabled(&self, event: usize, enabled: bool) {
        let mut state = self.state();
        let _ = if enabled { state.enabled.insert(event) } else { state.enabled.remove(&event) };
        let points = state.by_process.values().flatten().filter(|(point, _)| point.0 == event);
        for opened in points.flat_map(|(_, events)| events) {
            let _ = opened.descriptor.set_enabled(enabled);
        }
    }

    /// How many records the events of each placeholder have dropped.
    pub fn lost(&self) -> HashMap<u64, u64> {
        let state = self.state();
        let mut lost = state.lost.clone();
        for opened in state.by_process.values().flat_map(HashMap::values).flatten() {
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
        findings.extend_from_slice(&self.state().findings);
        findings
    }
}

pub(crate) const NOT_FOUND_REMEDY: &str = "look for it with `nm -C`: it may be misspelled, \
    stripped, inlined, or cloned under a name such as NAME.isra.0";
