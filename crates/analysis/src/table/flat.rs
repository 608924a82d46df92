//! Counting samples by their own fields, without stacks.

use std::collections::BTreeMap;

use skidless_engine::{
    Error, EventId, Field, Fold, Key, Profile, Resolver, Sample, Selection, Tally, Weight,
};

use super::{Counted, Names, Row, Section, Whole, sorted};
use crate::groups::Groups;

#[derive(Default)]
pub(super) struct Counts(BTreeMap<EventId, Groups<Key, Weight>>);

struct Counter<'q> {
    fields: &'q [Field],
    keys: Vec<Key>,
    counts: Counts,
}

impl Fold for Counter<'_> {
    type Part = Counts;

    #[inline]
    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        for (key, field) in self.keys.iter_mut().zip(self.fields) {
            *key = field.read(sample, resolver);
        }
        *self.counts.0.entry(sample.event).or_default().entry(&self.keys) += Weight::of(sample);
    }

    fn finish(self, resolver: &mut Resolver<'_>) -> Counts {
        let (mut named, mut names) = (Counts::default(), Names::new(resolver.profile));
        named.merge(self.counts, |key| names.of(key));
        named
    }
}

pub(super) fn scan(
    profile: &Profile,
    selection: &Selection,
    fields: &[Field],
) -> Result<(Counts, Tally), Error> {
    let new =
        || Counter { fields, keys: vec![Key::Absent; fields.len()], counts: Counts::default() };
    let (mut parts, tally) = profile.scan(selection, new)?;
    let mut counts = parts.pop().unwrap_or_default();
    parts.into_iter().for_each(|part| counts.merge(part, |key| key));
    Ok((counts, tally))
}

impl Counts {
    fn merge(&mut self, other: Self, mut convert: impl FnMut(Key) -> Key) {
        for (event, groups) in other.0 {
            self.0.entry(event).or_default().merge(groups, &mut convert);
        }
    }

    pub fn rows<'p>(
        &self,
        section: &Section,
        whole: Whole<'_>,
        profile: &'p Profile,
    ) -> (Weight, Vec<Row<'p>>) {
        let parts: Vec<_> = section.events.iter().filter_map(|event| self.0.get(event)).collect();
        let mut sum = Groups::<Key, Weight>::default();
        let groups = if let [only] = parts[..] {
            only
        } else {
            let all = parts.iter().flat_map(|groups| groups.iter());
            all.for_each(|(keys, &weight)| *sum.entry(keys) += weight);
            &sum
        };
        let base = whole.given(groups.iter().map(|(_, &weight)| weight).sum());
        let counted =
            groups.iter().map(|(keys, &own)| Counted { keys, own, total: own, tree: Vec::new() });
        (base, sorted(counted, base, whole.query, profile))
    }
}
