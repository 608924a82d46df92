//! Which binary of the earlier recording has another name in the later one.

use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::{BinaryInfo, BinaryKind, Field, Role, Value};
use skidless_findings::{Finding, Kind};

use super::Side;
use super::names::stem_of_binary;
use super::scan::Counts;

/// The kernel cuts a thread's name at this many bytes.
const LONGEST_COMM: usize = 15;

/// A file in which code was sampled.
struct Candidate<'a> {
    info: &'a BinaryInfo,
    functions: &'a BTreeSet<String>,
    is_only_program: bool,
}

type Test = fn(&Candidate<'_>, &Candidate<'_>) -> bool;

/// The surest first.
const EVIDENCE: [(&str, Test); 4] = [
    ("they have the same build id", |a, b| {
        a.info.build_id().is_some() && a.info.build_id() == b.info.build_id()
    }),
    ("their names differ only in a version or a hash", |a, b| {
        stem_of_binary(&a.info.name) == stem_of_binary(&b.info.name)
    }),
    ("most of their sampled functions have the same names", |a, b| {
        let common = a.functions.intersection(b.functions).count();
        is_library(&a.info.name) == is_library(&b.info.name)
            && 2 * common > a.functions.len().min(b.functions.len())
            && 4 * common > a.functions.len().max(b.functions.len())
    }),
    ("each is the only program of its recording", |a, b| a.is_only_program && b.is_only_program),
];

fn is_library(name: &str) -> bool {
    name.split('.').skip(1).any(|word| word == "so")
}

/// Those that the other recording has nothing of the same name for.
fn candidates<'a>(own: Side<'a>, counts: &'a Counts, other: Side<'_>) -> Vec<Candidate<'a>> {
    let files = own.profile.binaries.iter().map(|(_, info)| info);
    let files =
        files.filter(|info| *info.kind() == BinaryKind::File && !info.name.starts_with('['));
    let by_name = BTreeMap::from_iter(files.map(|info| (&info.name, info)));
    let sampled = counts.functions.iter().filter_map(|(name, it)| Some((*by_name.get(name)?, it)));
    let programs = sampled.clone().filter(|(info, _)| !is_library(&info.name)).count();
    let others = BTreeSet::from_iter(other.profile.binaries.iter().map(|(_, info)| &info.name));
    let candidate = |(info, functions): (&'a BinaryInfo, _)| Candidate {
        info,
        functions,
        is_only_program: programs == 1 && !is_library(&info.name),
    };
    sampled.filter(|(info, _)| !others.contains(&info.name)).map(candidate).collect()
}

/// By the earlier name: the later one, and the reason to think so.
pub(super) struct Renames(BTreeMap<String, (String, &'static str)>);

impl Renames {
    /// Two binaries are paired only if neither could as well be paired with another.
    pub fn between(sides: [Side<'_>; 2], counts: &[Counts; 2]) -> Self {
        let [mut before, mut after] =
            [0, 1].map(|it| candidates(sides[it], &counts[it], sides[1 - it]));
        let mut renames = BTreeMap::new();
        for (reason, test) in EVIDENCE {
            for earlier in &before {
                if let [later] = Vec::from_iter(after.iter().filter(|it| test(earlier, it)))[..]
                    && before.iter().filter(|it| test(it, later)).count() == 1
                {
                    renames.insert(earlier.info.name.clone(), (later.info.name.clone(), reason));
                }
            }
            before.retain(|it| !renames.contains_key(&it.info.name));
            after.retain(|it| renames.values().all(|(name, _)| *name != it.info.name));
        }
        Self(renames)
    }

    pub fn later_name<'a>(&'a self, earlier: &'a str) -> &'a str {
        self.0.get(earlier).map_or(earlier, |(later, _)| later)
    }

    pub fn applies_to(field: &Field) -> bool {
        matches!(field.role, Role::ThreadName | Role::Binary)
    }

    /// A program's threads are named after it.
    pub fn of_thread<'p>(&self, field: &Field, earlier: Value<'p>) -> Value<'p> {
        let Value::Text(text) = &earlier else { return earlier };
        let cut = |name: &str| name[..name.floor_char_boundary(LONGEST_COMM)].to_owned();
        let mut pairs = self.0.iter().filter(|_| field.role == Role::ThreadName);
        let later = pairs.find(|(name, _)| cut(name) == *text).map(|(_, (later, _))| cut(later));
        later.map_or(earlier, |later| Value::Text(later.into()))
    }

    pub fn findings(&self) -> impl Iterator<Item = Finding> {
        self.0.iter().map(|(earlier, (later, reason))| {
            let message = format!("{earlier} is compared with {later}, since {reason}");
            Finding::new(Kind::RenamedBinary, message)
        })
    }
}
