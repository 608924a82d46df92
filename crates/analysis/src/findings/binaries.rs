//! Binaries that gave no names, or names that may be wrong.

use skidless_binary::Unavailable;
use skidless_engine::{BinaryId, BinaryInfo, Profile, Tally};
use skidless_findings::{Finding, Kind, counted, share};

/// A missing binary with a smaller share of the samples is left to `check`.
const NOTABLE_SHARE: f64 = 0.005;
/// Most systems strip their libraries, so a small share in those is no news.
const NOTABLE_STRIPPED_SHARE: f64 = 0.1;

pub(super) fn of(profile: &Profile, tally: &Tally) -> Vec<Finding> {
    let all = tally.samples();
    let mut findings = Vec::new();
    for (&id, &samples) in &tally.binaries {
        let info = profile.binaries.info(id);
        let Some((kind, problem, why, remedy)) = problem(info) else { continue };
        let path = String::from_utf8_lossy(info.path());
        let weight = match samples {
            0 => String::new(),
            _ => format!(" ({}, {})", counted(samples, "sample"), share(samples, all)),
        };
        let matters = kind == Kind::StaleBinary || samples as f64 >= NOTABLE_SHARE * all as f64;
        let finding = Finding::new(kind, format!("{problem} {path}{weight}: {why}")).remedy(remedy);
        findings.push(finding.counting(samples).warn_if(matters));
    }
    findings.extend(tally.binaries.keys().filter_map(|&id| stripped(id, profile, tally)));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.count));
    findings.extend(ambiguous_generated(tally));
    findings.extend(profile.binaries.finder().server_failures().into_iter().map(|failure| {
        let is_limit = failure.contains("DEBUGINFOD_MAXSIZE");
        Finding::new(
            Kind::DebuginfodFailed,
            format!("{failure}, so names and lines may be missing"),
        )
        .remedy(if is_limit {
            "raise that limit"
        } else {
            "check DEBUGINFOD_URLS, or unset it"
        })
    }));
    findings
}

fn stripped(id: BinaryId, profile: &Profile, tally: &Tally) -> Option<Finding> {
    let (info, all) = (profile.binaries.info(id), tally.samples());
    let (samples, least) = (tally.binaries[&id], NOTABLE_SHARE * all as f64);
    // The vDSO has no file for the remedy to apply to.
    if (samples as f64) < least || info.name.starts_with('[') || !info.proved_stripped() {
        return None;
    }
    let probes = tally.probes.iter().filter(|(binary, _)| *binary == id);
    let unnamed = probes.clone().filter(|&&(_, at)| profile.binaries.symbol_at(id, at).is_none());
    let (unnamed, probes) = (unnamed.count() as u64, probes.count() as u64);
    let unnamed = (samples * unnamed).checked_div(probes).filter(|&it| it as f64 >= least)?;
    let message = format!(
        "{} is stripped, so {}{} of the samples have no function's name",
        String::from_utf8_lossy(info.path()),
        if probes < samples { "about " } else { "" },
        share(unnamed, all),
    );
    let matters = unnamed as f64 >= NOTABLE_STRIPPED_SHARE * all as f64;
    let remedy =
        "install its debug file, set DEBUGINFOD_URLS, or record a build that is not stripped";
    Some(
        Finding::new(Kind::StrippedBinary, message)
            .remedy(remedy)
            .counting(unnamed)
            .warn_if(matters),
    )
}

fn ambiguous_generated(tally: &Tally) -> Option<Finding> {
    let (samples, all) = (tally.ambiguous_generated, tally.samples());
    let message = format!(
        "{} ({}) fell where several generated functions have been, so they have no name",
        counted(samples, "sample"),
        share(samples, all),
    );
    let remedy =
        "have the program write a jitdump file (node --perf-prof), and record with -k mono";
    let finding = Finding::new(Kind::ReusedJitAddresses, message).counting(samples).remedy(remedy);
    (samples > 0).then(|| finding.warn_if(samples as f64 >= NOTABLE_SHARE * all as f64))
}

/// The finding's kind, the problem, its cause and the remedy.
fn problem(info: &BinaryInfo) -> Option<(Kind, &'static str, String, &'static str)> {
    let Some(failure) = info.failure() else {
        let why = "it was recorded on another host without a build id".into();
        let remedy = "give --symfs that host's files";
        return info.is_unverified().then_some((
            Kind::UnverifiedBinary,
            "names may be wrong for",
            why,
            remedy,
        ));
    };
    let (kind, problem) = match failure {
        Unavailable::Changed => (Kind::StaleBinary, "names, lines or stacks are missing for"),
        Unavailable::Replaced | Unavailable::Stale { .. } => (Kind::StaleBinary, "no names for"),
        _ => (Kind::MissingBinary, "no names for"),
    };
    Some((kind, problem, failure.to_string(), failure.remedy()))
}
