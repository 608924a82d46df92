//! The header has one build id for each path. Where recordings disagree, each mapping gets its own.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use skidless_engine::Profile;
use skidless_findings::{Finding, Kind, counted};
use skidless_perfdata::BuildId;

use super::usage::Usages;
use crate::rewriter::Rewriter;
use crate::translation::{KERNEL, listed_path};

/// The kernel's entry may name a vmlinux.
fn entry_key(entry: &BuildId) -> &[u8] {
    let is_module = entry.path.starts_with(b"[") || entry.path.windows(3).any(|it| it == b".ko");
    if entry.in_kernel && !is_module { KERNEL } else { listed_path(&entry.path) }
}

/// One recording's build ids. The first entry for a path wins.
pub(super) fn of_space(profile: &Profile, space: u32) -> HashMap<&[u8], &[u8]> {
    let inputs = profile.inputs.iter().filter(|input| input.process_space == space);
    let entries = inputs.flat_map(|input| &input.metadata.features.build_ids);
    entries.rev().map(|entry| (entry_key(entry), &entry.id[..])).collect()
}

pub(super) fn keep_apart(rewriter: &mut Rewriter<'_>, usages: &Usages) {
    let profile = rewriter.profile;
    let mut claims = BTreeMap::<&[u8], BTreeSet<Option<&[u8]>>>::new();
    for (&space, usage) in &usages.0 {
        let ids = of_space(profile, space);
        for path in usage.paths.iter().map(|path| listed_path(path)).chain(ids.keys().copied()) {
            claims.entry(path).or_default().insert(ids.get(path).copied());
        }
    }
    claims.retain(|_, ids| ids.len() > 1);
    rewriter.features.build_ids.retain(|entry| !claims.contains_key(entry_key(entry)));
    for (input, translation) in profile.inputs.iter().zip(&mut rewriter.translations) {
        let ids = of_space(profile, input.process_space).into_iter();
        let moved = ids.filter(|(path, _)| claims.contains_key(path));
        translation.mapping_ids = moved.map(|(path, id)| (path.into(), id.into())).collect();
    }
    claims.retain(|&path, ids| path != KERNEL && ids.iter().flatten().count() > 1);
    if let Some(example) = claims.keys().next() {
        let message = format!(
            "the inputs have different builds of {}, such as {}; skidless keeps them apart, but \
             perf takes one build's names for both",
            counted(claims.len() as u64, "file"),
            String::from_utf8_lossy(example),
        );
        let finding = Finding::new(Kind::MixedBuilds, message);
        rewriter.findings.push(finding.counting(claims.len() as u64));
    }
}
