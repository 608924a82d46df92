//! A header describes one machine, and the inputs may come from several.

use foldhash::HashSet;
use skidless_engine::{Input, Profile};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Features, SampleType};
use skidless_pmu::sample::Arch;

use super::label;

/// The fields whose meaning depends on the architecture.
pub(super) const REGISTERS: SampleType =
    SampleType::REGS_USER.union(SampleType::REGS_INTR).union(SampleType::STACK_USER);

fn has_registers(input: &Input) -> bool {
    input.metadata.events.list().iter().any(|it| it.attr.sample_type.intersects(REGISTERS))
}

/// Whether it has raw IBS samples, which are decoded by the CPU's model.
fn has_ibs(input: &Input) -> bool {
    let pmus = &input.metadata.features.pmu_types;
    let is_ibs = |kind| pmus.iter().any(|it| it.0 == kind && it.1.starts_with("ibs_"));
    let mut attrs = input.metadata.events.list().iter().map(|event| event.attr);
    attrs.any(|attr| attr.sample_type.contains(SampleType::RAW) && is_ibs(attr.kind.0))
}

fn is_foreign(input: &Input, output: &Features) -> bool {
    let (Some(own), Some(other)) = (&input.metadata.features.arch, &output.arch) else {
        return false;
    };
    own != other && (input.arch != Arch::from_name(other) || input.arch == Arch::Other)
}

pub(super) fn has_foreign_registers(input: &Input, output: &Features) -> bool {
    has_registers(input) && is_foreign(input, output)
}

/// Those of the input that depends on them most, with what the others can add.
pub(super) fn features(profile: &Profile, findings: &mut Vec<Finding>) -> Features {
    let need = |input: &&Input| {
        (has_ibs(input), has_registers(input), input.metadata.features.arch.is_some())
    };
    let Some(chief) = profile.inputs.iter().rev().max_by_key(need) else {
        return Features::default();
    };
    let mut features = chief.metadata.features.clone();
    (features.compression, features.directory_version) = (None, None);
    for input in profile.inputs.iter().filter(|input| input.number != chief.number) {
        findings.extend(difference(input, chief));
        absorb(&mut features, &input.metadata.features);
    }
    let all = || profile.inputs.iter().map(|input| &input.metadata.features);
    let mut seen = HashSet::default();
    let entries = all().flat_map(|features| &features.build_ids);
    features.build_ids = entries.filter(|it| seen.insert((&it.path, &it.id))).cloned().collect();
    // No host has the joined name, so no reader trusts its own files to be the recorded ones.
    let mut seen = HashSet::default();
    let hosts = all().filter_map(|it| it.hostname.as_deref()).filter(|host| seen.insert(*host));
    features.hostname = Some(hosts.collect::<Vec<_>>().join(", ")).filter(|it| !it.is_empty());
    features
}

fn absorb(features: &mut Features, other: &Features) {
    // The topology is a table over the CPUs, which perf indexes by each sample's.
    if other.cpu_count != features.cpu_count || other.hostname != features.hostname {
        features.opaque.clear();
    }
    let counts = features.cpu_count.into_iter().chain(other.cpu_count);
    features.cpu_count = counts.max_by_key(|count| count.available);
    if other.clock_data != features.clock_data {
        features.clock_data = None;
    }
    let known: HashSet<String> = features.pmu_caps.iter().map(|(pmu, _)| pmu.clone()).collect();
    features.pmu_caps.extend(other.pmu_caps.iter().filter(|it| !known.contains(&it.0)).cloned());
}

fn difference(input: &Input, chief: &Input) -> Option<Finding> {
    let (own, output) = (&input.metadata.features, &chief.metadata.features);
    let consequence = if has_foreign_registers(input, output) {
        "architecture, so its registers and stack dumps are left out"
    } else if is_foreign(input, output) {
        "architecture, which the header cannot say"
    } else if has_ibs(input) && own.cpu_id != output.cpu_id {
        "CPU, so IBS fields that differ between the two are decoded wrongly"
    } else {
        return None;
    };
    let message = format!(
        "the header describes the machine of {}; {} is from another {consequence}; \
         to keep everything, read the inputs together with several -i",
        label(chief),
        label(input),
    );
    Some(Finding::new(Kind::MixedMachines, message))
}
