//! A file has one kernel address space. An address that two recordings use for different code can
//! only be left without a name.

use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::Profile;
use skidless_findings::{Finding, Kind};

use super::build_ids;
use super::usage::{KernelCode, Usages, addresses};
use crate::rewriter::{KEEP_APART, Rewriter};
use crate::translation::{KernelMappings, is_kernel_image, listed_path};

/// The code of each recording that has samples in the kernel, with its build ids, by address.
fn sampled_code(profile: &Profile, usages: &Usages) -> Vec<(KernelCode, u32)> {
    let mut all = Vec::new();
    for (&space, usage) in usages.0.iter().filter(|(_, usage)| usage.has_kernel_samples) {
        let ids = build_ids::of_space(profile, space);
        for mut code in usage.kernel_code.iter().cloned() {
            let listed = ids.get(listed_path(&code.name)).map(|id| id.to_vec());
            code.build_id = code.build_id.or(listed);
            all.push((code, space));
        }
        if !usage.kernel_code.iter().any(|code| is_kernel_image(&code.name)) {
            let (anywhere, name) = (addresses(0, 0), Vec::new());
            let (start, end) = (anywhere.start, anywhere.end);
            all.push((KernelCode { start, end, name, file_offset: 0, build_id: None }, space));
        }
    }
    all.sort();
    all
}

/// Runs of code that overlaps.
fn clusters(sorted: &[(KernelCode, u32)]) -> impl Iterator<Item = &[(KernelCode, u32)]> {
    let mut end = 0;
    sorted.chunk_by(move |(before, _), (next, _)| {
        end = before.end.max(end);
        next.start < end
    })
}

/// Whether all recordings that use these addresses have the same code there, as far as they say.
fn is_agreed(cluster: &[(KernelCode, u32)]) -> bool {
    let mut by_space = BTreeMap::<u32, Vec<&KernelCode>>::new();
    cluster.iter().for_each(|(code, space)| by_space.entry(*space).or_default().push(code));
    let place = |it: &KernelCode| (it.start, it.end, it.file_offset, it.name.clone());
    let layouts: BTreeSet<Vec<_>> =
        by_space.values().map(|code| code.iter().map(|it| place(it)).collect()).collect();
    let identified = cluster.iter().filter_map(|(it, _)| Some((place(it), it.build_id.as_ref()?)));
    let builds: BTreeSet<_> = identified.collect();
    let places: BTreeSet<_> = builds.iter().map(|(place, _)| place).collect();
    by_space.len() == 1 || (layouts.len() == 1 && builds.len() == places.len())
}

pub(super) fn keep_apart(rewriter: &mut Rewriter<'_>, usages: &Usages) {
    let code = sampled_code(rewriter.profile, usages);
    let mut mappings = BTreeMap::new();
    for (&space, usage) in &usages.0 {
        let is_unused = !usage.has_kernel_samples && (space != 0 || !code.is_empty());
        mappings.insert(space, KernelMappings { is_unused, ..KernelMappings::default() });
    }
    for (code, space) in clusters(&code).filter(|cluster| !is_agreed(cluster)).flatten() {
        mappings.entry(*space).or_default().contested.insert(code.start);
    }
    let images: Vec<_> = code.iter().filter(|(it, _)| is_kernel_image(&it.name)).cloned().collect();
    let has_several = !images.is_empty() && !is_agreed(&images);
    for (_, space) in images.iter().filter(|(image, _)| has_several && image.build_id.is_none()) {
        mappings.entry(*space).or_default().is_unidentified = true;
    }
    let loses_names = mappings.values().any(|it| it.is_unidentified || !it.contested.is_empty());
    rewriter.findings.extend(finding(loses_names, has_several));
    for (input, translation) in rewriter.profile.inputs.iter().zip(&mut rewriter.translations) {
        translation.kernel = mappings[&input.process_space].clone();
    }
}

fn finding(loses_names: bool, has_several_images: bool) -> Option<Finding> {
    let consequence = match (loses_names, has_several_images) {
        (true, _) => "kernel code that could be either's has no names",
        (false, true) => "perf, unlike skidless, names only the last one's code",
        (false, false) => return None,
    };
    let message = format!("the inputs come from different kernels or boots, so {consequence}");
    Some(Finding::new(Kind::MixedKernels, message).remedy(KEEP_APART))
}
