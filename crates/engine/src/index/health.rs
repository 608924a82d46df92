//! What the first pass counts.

use std::collections::BTreeMap;

use foldhash::HashMap;
use skidless_hardware::ibs::Caps;
use skidless_perfdata::{Events, Misc, Record, RecordType, Sample, SideBand, Trailer};

use crate::ibs::Decoder;
use crate::waits::UNDATED;

#[derive(Clone, Debug, Default)]
pub struct EventCounts {
    pub samples: u64,
    /// Samples whose address is that of the instruction that caused the event.
    pub exact: u64,
    /// Samples that the hardware dropped, which no other count includes.
    pub lost_in_hardware: u64,
    /// The recorder's closing count of this event's records that found the ring full.
    pub lost_in_ring: Option<u64>,
    /// Samples that a filter dropped on purpose.
    pub filtered: u64,
    pub throttles: u64,
    /// Summed over CPUs.
    pub throttled_nanoseconds: u64,
    /// Samples whose IBS registers are cut short, not marked as valid, or made up by an erratum.
    pub invalid_ibs: u64,
    /// The IBS capabilities, from the last valid sample.
    pub(crate) ibs_caps: Option<Caps>,
    /// If the recorder said so.
    pub(crate) opened_per_cpu_and_thread: Option<(bool, bool)>,
}

impl EventCounts {
    /// Whether each thread is known to have counters of its own.
    pub fn follows_threads(&self) -> bool {
        self.opened_per_cpu_and_thread.is_some_and(|(_, per_thread)| per_thread)
    }

    pub(super) fn note_ibs(&mut self, sample: &Sample<'_>, decoder: Decoder) {
        match decoder.decode(sample.raw().unwrap_or_default()) {
            Ok(registers) => self.ibs_caps = Some(registers.caps()),
            Err(_) => self.invalid_ibs += 1,
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Health {
    /// By the event's index in its file.
    pub events: Vec<EventCounts>,
    /// How many there are of each type other than samples.
    pub records: BTreeMap<RecordType, u64>,
    /// The sum of the LOST records, which count records of every kind.
    pub lost_records: u64,
    /// Samples with an id that no event has.
    pub unidentified_samples: u64,
    pub malformed_records: u64,
    /// Samples older than a round that had already ended.
    pub late_samples: u64,
    /// Whether some samples are sums over the whole recording, with a time that means nothing.
    pub has_undated: bool,
    /// Of the first and the last sample. A wait counts from its start.
    pub time_span: Option<(u64, u64)>,
    /// The latest time when the last round ended, and when the one before it did.
    round_times: [u64; 2],
    throttled_since: HashMap<(u64, Option<u32>), u64>,
}

impl Health {
    #[inline]
    pub(super) fn note_sample_time(&mut self, time: u64, is_own: bool) {
        self.has_undated |= time >= UNDATED;
        if is_own && (1..UNDATED).contains(&time) {
            let (first, last) = self.time_span.unwrap_or((time, time));
            self.time_span = Some((first.min(time), last.max(time)));
            self.late_samples += u64::from(self.is_late(time));
        }
    }

    #[inline]
    pub(super) fn is_late(&self, time: u64) -> bool {
        time < self.round_times[1]
    }

    pub(super) fn note_record(&mut self, kind: RecordType) {
        *self.records.entry(kind).or_default() += 1;
        if kind == RecordType::FINISHED_ROUND {
            self.round_times = [self.time_span.map_or(0, |(_, last)| last), self.round_times[0]];
        }
    }

    /// An ID_INDEX record has a count, and then each counter's id, ring, CPU and thread.
    pub(super) fn note_counters(&mut self, record: Record<'_>, events: &Events) {
        let mut words = record.body().as_chunks().0.iter().map(|word| u64::from_le_bytes(*word));
        for _ in 0..words.next().unwrap_or(0) {
            let [Some(id), _, Some(cpu), Some(tid)] = [(); 4].map(|()| words.next()) else {
                return;
            };
            if let Some(counts) = events.with_id(id).and_then(|it| self.events.get_mut(it)) {
                counts.opened_per_cpu_and_thread = Some((cpu as i32 != -1, tid as i32 != -1));
            }
        }
    }

    pub(super) fn note_loss(
        &mut self,
        record: &SideBand<'_>,
        misc: Misc,
        trailer: &Trailer,
        event: usize,
    ) {
        let counts = &mut self.events[event];
        let (total, amount) = match *record {
            SideBand::Lost { count, .. } => (&mut self.lost_records, count),
            SideBand::LostSamples { count } if misc.has(Misc::LOST_FILTERED) => {
                (&mut counts.filtered, count)
            }
            // The kernel stamps its own with a time. The recorder's repeat the LOST records.
            SideBand::LostSamples { count } if trailer.time.is_none_or(|time| time == 0) => {
                (counts.lost_in_ring.get_or_insert(0), count)
            }
            SideBand::LostSamples { count } => (&mut counts.lost_in_hardware, count),
            SideBand::Throttle { time, stream_id, .. } => {
                self.throttled_since.insert((stream_id, trailer.cpu), time);
                (&mut counts.throttles, 1)
            }
            SideBand::Unthrottle { time, stream_id, .. } => {
                let since = self.throttled_since.remove(&(stream_id, trailer.cpu));
                (&mut counts.throttled_nanoseconds, time.saturating_sub(since.unwrap_or(time)))
            }
            _ => return,
        };
        *total = total.saturating_add(amount);
    }
}
