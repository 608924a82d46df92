//! Samples that were never recorded.

use skidless_engine::{EventCounts, Input, Profile};
use skidless_findings::{Finding, Kind, counted, share};
use skidless_perfdata::{Attr, AttrFlags};

/// A recording states a loss in up to three ways, and two of them overlap. Here each counts once.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Losses {
    /// Samples that found the ring full.
    pub(crate) in_ring: u64,
    /// Whether `in_ring` is a count of all records, for want of a count for each event.
    pub(crate) includes_side_band: bool,
    /// Other records that found the ring full.
    pub side_band: u64,
    pub(crate) in_hardware: u64,
    /// Samples that a filter dropped on purpose.
    pub filtered: u64,
}

fn sum(counts: impl Iterator<Item = u64>) -> u64 {
    counts.fold(0, u64::saturating_add)
}

impl Losses {
    pub fn of(input: &Input) -> Self {
        let (health, events) = (&input.health, input.metadata.events.list());
        let in_ring = |of_dummies: bool| {
            let chosen =
                events.iter().zip(&health.events).filter(|it| it.0.attr.is_dummy() == of_dummies);
            sum(chosen.filter_map(|(_, counts)| counts.lost_in_ring))
        };
        let by_event = health.events.iter().any(|counts| counts.lost_in_ring.is_some());
        let total = |count: fn(&EventCounts) -> u64| sum(health.events.iter().map(count));
        Self {
            in_ring: if by_event { in_ring(false) } else { health.lost_records },
            includes_side_band: !by_event && health.lost_records > 0,
            side_band: in_ring(true),
            in_hardware: total(|counts| counts.lost_in_hardware),
            filtered: total(|counts| counts.filtered),
        }
    }

    pub fn samples(&self) -> u64 {
        self.in_ring.saturating_add(self.in_hardware)
    }
}

pub(super) fn of(input: &Input, profile: &Profile) -> Vec<Finding> {
    let losses = Losses::of(input);
    let all = sum(input.health.events.iter().map(|it| it.samples).chain([losses.samples()]));
    let lost = |count| format!("{} ({})", counted(count, "sample"), share(count, all));
    let has =
        |test: fn(&Attr) -> bool| input.metadata.events.list().iter().any(|it| test(&it.attr));
    let mut findings = vec![
        has(|attr| attr.flags.contains(AttrFlags::WRITE_BACKWARD)).then(|| {
            let message =
                "the recording holds only the newest samples, since it was made with --overwrite";
            Finding::new(Kind::Overwritten, message)
        }),
        Finding::if_any(Kind::LostSamples, losses.in_ring, |count| {
            let about = if losses.includes_side_band { "about " } else { "" };
            // Recent kernels also count the periods that a timer missed.
            let cause = match has(|attr| attr.is_timer()) {
                true => "a full buffer or a late timer; record with a lower -F or a larger -m",
                false => "a full buffer; record with a larger -m or a lower -F",
            };
            format!("lost {about}{} to {cause}", lost(count))
        }),
        Finding::if_any(Kind::LostRecords, losses.side_band, |count| {
            let records = counted(count, "record");
            let what = if input.has_switches() { "names, waits and switches" } else { "names" };
            format!(
                "lost {records} of threads and mappings, so {what} may be missing; record with a larger -m"
            )
        }),
        Finding::if_any(Kind::LostInHardware, losses.in_hardware, |count| {
            format!("the hardware dropped {}; record fewer precise events at once", lost(count))
        }),
        Finding::if_any(Kind::DroppedSamples, losses.filtered, |count| {
            format!("a filter dropped {} on purpose", counted(count, "sample"))
        })
        .map(|finding| finding.warn_if(false)),
    ];
    for (&event, counts) in input.event_ids.iter().zip(&input.health.events) {
        let throttled = Finding::if_any(Kind::Throttled, counts.throttles, |count| {
            format!(
                "the kernel paused {} {}, for {:.1} ms in all, and that time is in no sample; \
                 record with a lower -F, or raise kernel.perf_event_max_sample_rate",
                profile.event(event).name,
                counted(count, "time"),
                counts.throttled_nanoseconds as f64 / 1e6,
            )
        });
        let span = input.health.time_span.map_or(0, |(first, last)| last - first);
        findings.push(throttled.map(|it| it.warn_if(counts.throttled_nanoseconds >= span / 200)));
    }
    findings.into_iter().flatten().collect()
}
