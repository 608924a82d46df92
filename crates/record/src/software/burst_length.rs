//! Adapts the length of bursts, to keep the overhead of the default rate down.
//!
//! Much of a stop goes to its fixed steps and to cold caches, so a burst of twice the length costs
//! far less than two. Where stops are costly, each burst therefore stands for several ticks (its
//! stretch), and is that many times as long. The branches for each CPU second stay the same, so
//! shares stay right. They are noisier, though, so bursts become short again when stops get cheap.

use foldhash::HashMap;
use skidless_pmu::software::LONGEST_STRETCH;

/// The most of their CPU time that threads may be stopped for. With cache misses, that costs 3%.
const MOST_PER_MILLE: u64 = 24;
/// Below this, bursts of half the length would stay under that limit.
const LEAST_PER_MILLE: u64 = 15;
/// The first stops decode the hot code, and say nothing of the later ones.
const COLD_STOPS: u64 = 16;
const STOPS_JUDGED: u64 = 32;
const MOST_THREADS: usize = 4096;

pub(super) struct BurstLength {
    /// The timer's period. `None` keeps a burst for every tick.
    period: Option<u64>,
    stretch: u32,
    cold_stops: u64,
    /// Stops since the stretch was last reconsidered.
    stops: u64,
    stopped_time: u64,
    /// Counted by thread, since otherwise one of two alternating threads could get every burst.
    ticks: HashMap<i32, u32>,
    threads_seen: u32,
}

impl BurstLength {
    pub fn new(period: Option<u64>) -> Self {
        let (stops, stopped_time, ticks, threads_seen) = Default::default();
        Self {
            period,
            stretch: 1,
            cold_stops: COLD_STOPS,
            stops,
            stopped_time,
            ticks,
            threads_seen,
        }
    }

    /// The number of ticks that this one's burst stands for, if it is to have one.
    pub fn stretch_of_tick(&mut self, tid: i32) -> Option<u32> {
        if self.ticks.len() > MOST_THREADS {
            self.ticks.clear();
        }
        // Threads start out of step, so that short ones get their share.
        let ticks = self.ticks.entry(tid).or_insert_with(|| {
            self.threads_seen = self.threads_seen.wrapping_add(1);
            self.threads_seen
        });
        *ticks = ticks.wrapping_add(1);
        ticks.is_multiple_of(self.stretch).then_some(self.stretch)
    }

    /// A tick without a burst still wakes a worker.
    pub fn count_skip(&mut self, time: u64) {
        self.stopped_time += time;
    }

    pub fn count_stop(&mut self, time: u64) {
        let Some(period) = self.period else { return };
        if self.cold_stops > 0 {
            self.cold_stops -= 1;
            return;
        }
        let thousandth = (u64::from(self.stretch) * period / 1000).max(1);
        self.stops += 1;
        // A stop during which the host took the CPU away says nothing of the next.
        self.stopped_time += time.min(2 * MOST_PER_MILLE * thousandth);
        if self.stops == STOPS_JUDGED {
            self.stretch = match self.stopped_time / (self.stops * thousandth) {
                MOST_PER_MILLE.. => (2 * self.stretch).min(LONGEST_STRETCH),
                ..LEAST_PER_MILLE => (self.stretch / 2).max(1),
                _ => self.stretch,
            };
            (self.stops, self.stopped_time) = (0, 0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The ticks that the bursts of each of two threads stand for, and the last stretch.
    fn run(period: Option<u64>, cost: impl Fn(u32) -> u64) -> ([u32; 2], u32) {
        let (mut burst_length, mut covered) = (BurstLength::new(period), [0; 2]);
        for tick in 0..2000 {
            if let Some(stretch) = burst_length.stretch_of_tick(tick % 2) {
                covered[tick as usize % 2] += stretch;
                burst_length.count_stop(cost(stretch));
            }
        }
        (covered, burst_length.stretch)
    }

    #[test]
    fn cheap_stops_and_a_chosen_rate_keep_every_tick() {
        assert_eq!(run(Some(100_000), |_| 2_000), ([1000, 1000], 1));
        assert_eq!(run(None, |_| 50_000), ([1000, 1000], 1));
    }

    #[test]
    fn neither_one_slow_stop_nor_a_costly_phase_lengthens_bursts_for_good() {
        let mut burst_length = BurstLength::new(Some(100_000));
        let mut stretch_after = |times: &[u64]| {
            times.iter().for_each(|&time| burst_length.count_stop(time));
            burst_length.stretch
        };
        assert_eq!(stretch_after(&[&[1_800; 30][..], &[1_000_000], &[1_800; 30]].concat()), 1);
        assert_eq!(stretch_after(&[20_000; 100]), LONGEST_STRETCH);
        assert_eq!(stretch_after(&[1_800; 100]), 1);
    }

    #[test]
    fn costly_stops_become_fewer_and_each_thread_keeps_its_share() {
        for (fixed, wanted) in [(2_000, 2), (4_000, 4), (50_000, LONGEST_STRETCH)] {
            let (covered, stretch) = run(Some(100_000), |it| fixed + 1_000 * u64::from(it));
            assert_eq!(stretch, wanted);
            assert!(covered.iter().all(|ticks| ticks.abs_diff(1000) < 10), "{covered:?}");
        }
    }
}
