//! The events that do the work of placeholders, as the recording's threads share them.

use std::sync::{Mutex, MutexGuard, PoisonError};

use foldhash::{HashMap, HashSet};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{ReadFormat, Record, RecordType};
use skidless_pmu::Plan;

use crate::system::event::EventFd;

/// An event's index in the plan, and an address that it watches.
pub(super) type Point = (usize, u64);

pub(super) struct Deputy {
    pub descriptor: EventFd,
    pub id: u64,
    /// The id of the placeholder on the same CPU.
    pub placeholder: u64,
    pub read_format: ReadFormat,
}

impl Deputy {
    fn lost(&self) -> u64 {
        self.descriptor.lost(self.read_format, self.id).unwrap_or(0)
    }
}

#[derive(Default)]
pub(crate) struct Deputies(Mutex<State>);

#[derive(Default)]
struct State {
    by_process: HashMap<i32, HashMap<Point, Vec<Deputy>>>,
    /// Each deputy's placeholder. It outlasts the deputy, whose records may still be on their way.
    placeholders: HashMap<u64, u64>,
    /// What the closed deputies of each placeholder had dropped.
    lost: HashMap<u64, u64>,
    enabled: HashSet<usize>,
    /// The events whose symbols some program had.
    found: HashSet<usize>,
    findings: Vec<Finding>,
}

/// A fault that repeats in every process must not fill the file with notes.
const MOST_FINDINGS: usize = 16;

impl Deputies {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts `deputies` unless their event is disabled.
    pub(super) fn appoint(&self, pid: i32, point: Point, deputies: Vec<Deputy>) {
        let mut state = self.state();
        state.placeholders.extend(deputies.iter().map(|it| (it.id, it.placeholder)));
        if state.enabled.contains(&point.0) {
            deputies.iter().for_each(|deputy| drop(deputy.descriptor.set_enabled(true)));
        }
        state.by_process.entry(pid).or_default().insert(point, deputies);
    }

    pub(super) fn is_armed(&self, pid: i32, point: Point) -> bool {
        self.state().by_process.get(&pid).is_some_and(|points| points.contains_key(&point))
    }

    /// Closes those of a process that are not at one of the `kept` points.
    pub(super) fn dismiss(&self, pid: i32, kept: &[Point]) {
        let mut state = self.state();
        let mut points = state.by_process.remove(&pid).unwrap_or_default();
        let dismissed = Vec::from_iter(points.extract_if(|point, _| !kept.contains(point)));
        state.by_process.extend((!points.is_empty()).then_some((pid, points)));
        for deputy in dismissed.iter().flat_map(|(_, deputies)| deputies) {
            *state.lost.entry(deputy.placeholder).or_default() += deputy.lost();
        }
        // Closing a uprobe takes milliseconds, and happens after this.
        drop(state);
    }

    pub fn set_enabled(&self, event: usize, enabled: bool) {
        let mut state = self.state();
        let _ = if enabled { state.enabled.insert(event) } else { state.enabled.remove(&event) };
        let points = state.by_process.values().flatten().filter(|(point, _)| point.0 == event);
        for deputy in points.flat_map(|(_, deputies)| deputies) {
            let _ = deputy.descriptor.set_enabled(enabled);
        }
    }

    /// How many records the deputies of each placeholder have dropped.
    pub fn lost(&self) -> HashMap<u64, u64> {
        let state = self.state();
        let mut lost = state.lost.clone();
        for deputy in state.by_process.values().flat_map(HashMap::values).flatten() {
            *lost.entry(deputy.placeholder).or_default() += deputy.lost();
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

    pub(super) fn note_found(&self, event: usize) {
        self.state().found.insert(event);
    }

    pub(super) fn was_found(&self, event: usize) -> bool {
        self.state().found.contains(&event)
    }

    pub(super) fn note(&self, finding: Finding) {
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

pub(super) const NOT_FOUND_REMEDY: &str = "look for it with `nm -C`: it may be misspelled, \
    stripped, inlined, or cloned under a name such as NAME.isra.0";
