//! How long accesses took.

/// In cycles, of the samples that have a latency.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Latencies {
    pub samples: u64,
    pub total: u64,
    /// By nearest rank, so each is a latency that occurred: the 50th, 90th, 99th and 100th.
    pub percentiles: [u64; 4],
}

impl Latencies {
    /// From each latency, in rising order, with its count.
    pub(super) fn of(counts: impl Iterator<Item = (u64, u64)> + Clone) -> Self {
        let samples: u64 = counts.clone().map(|(_, count)| count).sum();
        let ranks = [50, 90, 99, 100].map(|percent| (samples * percent).div_ceil(100));
        let (mut latencies, mut seen) = (Self { samples, ..Self::default() }, 0);
        for (latency, count) in counts {
            latencies.total = latencies.total.saturating_add(latency.saturating_mul(count));
            let unreached = latencies.percentiles.iter_mut().zip(ranks).filter(|it| seen < it.1);
            unreached.for_each(|(percentile, _)| *percentile = latency);
            seen += count;
        }
        latencies
    }

    pub fn mean(&self) -> Option<f64> {
        (self.samples > 0).then(|| self.total as f64 / self.samples as f64)
    }
}
