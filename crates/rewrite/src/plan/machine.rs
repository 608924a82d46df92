//! A header describes one machine, and the inputs may come from several.

use foldhash::HashSet;
use skidless_engine::ibs::{Decoder, amd_cpu};
use skidless_engine::{Input, Profile};
use skidless_findings::{Finding, Kind};
use skidless_perfdata::{Attr, Features, SampleType};
use skidless_pmu::sample::Arch;

use crate::error::Error;
use crate::rewriter::{KEEP_APART, label};

const REGISTERS: SampleType =
    SampleType::REGS_USER.union(SampleType::REGS_INTR).union(SampleType::STACK_USER);

/// What readers must know of an input's machine to decode its samples, the most specific first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Needs {
    /// IBS registers differ between CPU models.
    model: bool,
    /// A precise event is IBS on AMD and PEBS on Intel, which fill the same fields differently.
    vendor: bool,
    architecture: bool,
}

impl Needs {
    fn of(Input { metadata, .. }: &Input) -> Self {
        let has = |fields, is_chosen: &dyn Fn(&Attr) -> bool| {
            let mut attrs = metadata.events.list().iter().map(|event| &event.attr);
            attrs.any(|attr| attr.sample_type.intersects(fields) && is_chosen(attr))
        };
        let by_vendor = REGISTERS | SampleType::RAW | SampleType::WEIGHT_STRUCT;
        Self {
            model: has(SampleType::RAW, &|it| Decoder::unit_of(it, &metadata.features).is_some()),
            vendor: has(by_vendor, &|it| it.precise_ip > 0 && !it.is_timer()),
            architecture: has(REGISTERS, &|_| true),
        }
    }
}

fn is_foreign(input: &Input, output: &Features) -> bool {
    let (Some(own), Some(other)) = (&input.metadata.features.arch, &output.arch) else {
        return false;
    };
    own != other && (input.arch != Arch::from_name(other) || input.arch == Arch::Other)
}

/// The header describes the machine of the input that needs it most, and fails if that would make
/// readers decode another input wrongly.
pub(super) fn features(profile: &Profile, findings: &mut Vec<Finding>) -> Result<Features, Error> {
    let need = |input: &&Input| (Needs::of(input), input.metadata.features.arch.is_some());
    let described = profile.inputs.iter().rev().max_by_key(need).ok_or(Error::NoEvents)?;
    let mut features = described.metadata.features.clone();
    (features.compression, features.directory_version) = (None, None);
    for input in profile.inputs.iter().filter(|input| input.number != described.number) {
        findings.extend(check_fit(input, described)?);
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
    Ok(features)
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

fn check_fit(input: &Input, described: &Input) -> Result<Option<Finding>, Error> {
    let (own, output) = (&input.metadata.features, &described.metadata.features);
    let (needs, is_foreign) = (Needs::of(input), is_foreign(input, output));
    let (own_cpu, output_cpu) = (amd_cpu(own), amd_cpu(output));
    let conflicts = [
        (needs.architecture && is_foreign, "registers or stack dumps of another architecture"),
        (needs.model && own_cpu != output_cpu, "IBS samples of another kind of CPU"),
        (
            needs.vendor && own_cpu.is_some() != output_cpu.is_some(),
            "precise samples of another vendor",
        ),
    ];
    let (input, described) = (label(input), label(described));
    if let Some(&(_, what)) = conflicts.iter().find(|it| it.0) {
        return Err(Error::MixedMachines { input, what, described });
    }
    let message =
        format!("{input} is from another architecture than {described}, which the header names");
    Ok(is_foreign.then(|| Finding::new(Kind::MixedMachines, message).remedy(KEEP_APART)))
}
