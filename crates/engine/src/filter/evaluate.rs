//! Trying a filter on samples.

use foldhash::HashMap;

use super::Filter;
use super::tree::{Number, Pattern, Scalar, Test};
use crate::{Field, Key, Profile, Resolver, Sample, Value};

/// Some fields have a key for each address, so answers cannot be kept without bound.
const MOST_ANSWERS: usize = 1 << 16;

/// A worker's use of a filter.
pub struct Evaluator<'f> {
    test: &'f Test,
    /// For each test of a text, whether a key fits, so that each is spelled and matched once.
    answers: Vec<HashMap<Key, Option<bool>>>,
}

impl<'f> Evaluator<'f> {
    pub fn new(filter: &'f Filter) -> Self {
        let answers = vec![HashMap::default(); filter.0.mentions.text_tests];
        Self { test: &filter.0.test, answers }
    }

    #[inline]
    pub fn matches(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        self.holds(self.test, sample, resolver)
    }

    fn holds(&mut self, test: &Test, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> bool {
        match test {
            Test::All(tests) => tests.iter().all(|test| self.holds(test, sample, resolver)),
            Test::Any(tests) => tests.iter().any(|test| self.holds(test, sample, resolver)),
            Test::Not(test) => !self.holds(test, sample, resolver),
            Test::Has(field) => field.read(sample, resolver) != Key::Absent,
            Test::Compare(left, how, right) => value(left, sample, resolver)
                .and_then(|left| Some(how.holds(left, value(right, sample, resolver)?)))
                .unwrap_or(false),
            Test::Within(number, ranges) => integer(number, sample, resolver)
                .is_some_and(|number| ranges.iter().any(|range| range.contains(&number))),
            Test::Text { field, patterns, wanted, slot } => {
                let (key, answers) = (field.read(sample, resolver), &mut self.answers[*slot]);
                if answers.len() >= MOST_ANSWERS {
                    answers.clear();
                }
                *answers.entry(key).or_insert_with(|| fits(key, patterns, resolver.profile))
                    == Some(*wanted)
            }
            Test::SameText { left, right, wanted } => {
                same_text([left, right], sample, resolver) == Some(*wanted)
            }
            Test::Pseudo(event) => sample.ibs().and_then(|ibs| event.evaluate(&ibs)).is_some(),
            &Test::MaskedMatch { byte, mask, value } => {
                sample.ibs().is_some_and(|ibs| ibs.masked_match(byte, mask, value))
            }
            &Test::AnySet { byte, mask } => sample.ibs().is_some_and(|ibs| ibs.any_set(byte, mask)),
        }
    }
}

/// An exact text fits any label, and a glob the plain name. A glob for a path fits a binary's path.
fn fits(key: Key, patterns: &[Pattern], profile: &Profile) -> Option<bool> {
    let name = Some(profile.plain(key)).filter(|it| *it != Value::Absent)?.to_string();
    Some(patterns.iter().any(|pattern| match (key, pattern) {
        (_, Pattern::Exact(text)) => name == **text || profile.is_named(key, text),
        (Key::Binary(Some(id)), Pattern::Glob(text)) if text.contains('/') => {
            pattern.fits(&String::from_utf8_lossy(profile.binaries.info(id).path()))
        }
        _ => pattern.fits(&name),
    }))
}

fn same_text(
    fields: [&Field; 2],
    sample: &Sample<'_>,
    resolver: &mut Resolver<'_>,
) -> Option<bool> {
    let [left, right] = fields.map(|field| field.read(sample, resolver));
    let profile = resolver.profile;
    (left != Key::Absent && right != Key::Absent)
        .then(|| left == right || profile.plain(left) == profile.plain(right))
}

fn integer(number: &Number, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<i128> {
    value(number, sample, resolver)?.integer()
}

#[inline]
fn value(number: &Number, sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<Scalar> {
    Some(Scalar::Integer(match number {
        Number::Literal(value) => return Some(*value),
        Number::Field(field) => match field.read_number(sample, resolver) {
            Key::Absent => return None,
            Key::Unsigned(number) | Key::Address(number) => number.into(),
            Key::Signed(number) => number.into(),
            Key::Task(_, id) => id.into(),
            // A floating-point argument is kept as text.
            other => {
                return resolver.profile.plain(other).to_string().parse().ok().map(Scalar::Real);
            }
        },
        Number::Signed(number) => (integer(number, sample, resolver)? as i64).into(),
        Number::Chain(first, steps) => steps
            .iter()
            .try_fold(integer(first, sample, resolver)?, |left, (operator, right)| {
                operator(left, integer(right, sample, resolver)?)
            })?,
    }))
}
