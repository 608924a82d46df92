//! Which samples a scan delivers.

use std::ops::RangeInclusive;

use foldhash::HashMap;

use crate::index::Block;
use crate::{Field, Key, Profile, Resolver, Sample, Value};

/// Nanoseconds.
pub type TimeSpan = RangeInclusive<u64>;

/// The default selects everything.
#[derive(Clone, Default)]
pub struct Selection {
    /// If there are any, a sample outside all of them counts nowhere.
    pub times: Vec<TimeSpan>,
    /// The same for CPUs.
    pub cpus: Vec<RangeInclusive<u32>>,
    /// A sample whose field has none of the values is hidden, and still counts in the totals.
    pub lists: Vec<(Field, Vec<String>)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Verdict {
    Keep,
    Hide,
    Drop,
}

impl Selection {
    pub fn has_time(&self, time: u64) -> bool {
        self.times.is_empty() || self.times.iter().any(|span| span.contains(&time))
    }

    pub fn has_cpu(&self, cpu: Option<u32>) -> bool {
        self.cpus.is_empty() || cpu.is_some_and(|cpu| self.cpus.iter().any(|it| it.contains(&cpu)))
    }

    pub(crate) fn may_include(&self, block: &Block) -> bool {
        let (earliest, latest) = (block.earliest.time, block.latest.time);
        let overlaps = |span: &TimeSpan| *span.start() <= latest && earliest <= *span.end();
        // Blocks have time 0 in a recording whose side-band has no times.
        self.times.is_empty() || earliest == 0 || self.times.iter().any(overlaps)
    }
}

/// A worker's use of a selection.
pub(crate) struct Selector<'s> {
    selection: &'s Selection,
    selects_all: bool,
    /// For each list, whether it has a key's value.
    listed: Vec<HashMap<Key, bool>>,
}

impl<'s> Selector<'s> {
    pub fn new(selection: &'s Selection) -> Self {
        let Selection { times, cpus, lists } = selection;
        let selects_all = times.is_empty() && cpus.is_empty() && lists.is_empty();
        Self { selection, selects_all, listed: vec![HashMap::default(); lists.len()] }
    }

    #[inline]
    pub fn judge(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Verdict {
        if self.selects_all { Verdict::Keep } else { self.judge_closely(sample, resolver) }
    }

    fn judge_closely(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Verdict {
        let time = sample.time().unwrap_or(sample.at.time);
        if !self.selection.has_time(time) || !self.selection.has_cpu(sample.cpu()) {
            return Verdict::Drop;
        }
        for ((field, values), listed) in self.selection.lists.iter().zip(&mut self.listed) {
            let key = field.read(sample, resolver);
            if !*listed.entry(key).or_insert_with(|| is_listed(key, values, resolver.profile)) {
                return Verdict::Hide;
            }
        }
        Verdict::Keep
    }
}

/// A binary may be listed by its name or by its path.
fn is_listed(key: Key, values: &[String], profile: &Profile) -> bool {
    let has = |text: &[u8]| values.iter().any(|value| value.as_bytes() == text);
    let by_path = matches!(key, Key::Binary(Some(id)) if has(profile.binaries.info(id).path()));
    let value = profile.show(key);
    by_path || (value != Value::Absent && has(value.to_string().as_bytes()))
}
