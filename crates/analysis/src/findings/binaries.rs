//! Binaries that gave no names, or names that may be wrong.

use skidless_binary::Unavailable;
use skidless_engine::{BinaryId, BinaryInfo, Profile, Tally, Unusable};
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
        let Some((kind, problem, why)) = problem(info) else { continue };
        let path = String::from_utf8_lossy(info.path());
        let weight = match samples {
            0 => String::new(),
            _ => format!(" ({}, {})", counted(samples, "sample"), share(samples, all)),
        };
        let matters = kind == Kind::StaleBinary || samples as f64 >= NOTABLE_SHARE * all as f64;
        let finding = Finding::new(kind, format!("{problem} {path}{weight}: {why}"));
        findings.push(finding.counting(samples).warn_if(matters));
    }
    findings.extend(tally.binaries.keys().filter_map(|&id| stripped(id, profile, tally)));
    findings.sort_by_key(|finding| std::cmp::Reverse(finding.count));
    findings.extend(ambiguous_generated(tally));
    findings.extend(profile.binaries.finder().server_failures().into_iter().map(|failure| {
        let remedy = "names and lines may be missing; check DEBUGINFOD_URLS, or unset it";
        Finding::new(Kind::DebuginfodFailed, format!("{failure}; {remedy}"))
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
        "{} is stripped, so {}{} of the samples have no function's name; install its debug file, \
         set DEBUGINFOD_URLS, or record a build that is not stripped",
        String::from_utf8_lossy(info.path()),
        if probes < samples { "about " } else { "" },
        share(unnamed, all),
    );
    let matters = unnamed as f64 >= NOTABLE_STRIPPED_SHARE * all as f64;
    Some(Finding::new(Kind::StrippedBinary, message).counting(unnamed).warn_if(matters))
}

fn ambiguous_generated(tally: &Tally) -> Option<Finding> {
    let (samples, all) = (tally.ambiguous_generated, tally.samples());
    let message = format!(
        "{} ({}) fell where several generated functions have been, and are named after the last; \
         record with -k mono, and have the program write a jitdump file (node --perf-prof)",
        counted(samples, "sample"),
        share(samples, all),
    );
    let finding = Finding::new(Kind::ReusedJitAddresses, message).counting(samples);
    (samples > 0).then(|| finding.warn_if(samples as f64 >= NOTABLE_SHARE * all as f64))
}

/// The finding's kind, the problem and its cause.
fn problem(info: &BinaryInfo) -> Option<(Kind, &'static str, String)> {
    let kind = match info.failure() {
        Some(Unusable::Replaced | Unusable::Unavailable(Unavailable::Stale { .. })) => {
            Kind::StaleBinary
        }
        Some(_) => Kind::MissingBinary,
        None => {
            let why = "it was recorded on another host without a build id; give --symfs that host's files";
            return info
                .is_unverified()
                .then(|| (Kind::UnverifiedBinary, "names may be wrong for", why.into()));
        }
    };
    Some((kind, "no names for", info.failure()?.to_string()))
}
