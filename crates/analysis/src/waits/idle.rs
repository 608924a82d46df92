//! Which threads only wait for work.

use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::Key;
use skidless_engine::waits::{Cause, State};

use super::rows::Row;

/// An idle thread spends at least this share of its time waiting for work. Its time does not include
/// waits for a CPU, which depend on the other threads.
const IDLE_SHARE: f64 = 0.98;
/// This many threads in one place are a pool.
const SMALLEST_POOL: usize = 4;

/// A thread waits for work on a condition variable, for events or for a signal. A pool may also
/// sleep, or wait on connections that stay silent. If no thread does more, none is set apart.
pub(super) fn threads(rows: &[Row]) -> BTreeSet<Key> {
    let (mut totals, mut pools) =
        (BTreeMap::<Key, f64>::new(), BTreeMap::<_, BTreeSet<Key>>::new());
    for row in rows {
        let time = if row.state == State::Runnable { 0 } else { row.sum.weight.period };
        *totals.entry(row.tid).or_default() += time as f64;
        pools.entry((row.cause as u8, row.function, row.line)).or_default().insert(row.tid);
    }
    let mut for_work = BTreeMap::<Key, f64>::new();
    for row in rows.iter().filter(|row| row.state == State::Blocked) {
        let is_pool = pools[&(row.cause as u8, row.function, row.line)].len() >= SMALLEST_POOL;
        let is_for_work = match row.cause {
            Cause::Condition | Cause::Event => true,
            Cause::Timer => is_pool,
            Cause::Channel => is_pool && row.sum.count <= 1,
            Cause::Lock | Cause::Child | Cause::File | Cause::Other => false,
        };
        *for_work.entry(row.tid).or_default() +=
            if is_for_work { row.sum.weight.period as f64 } else { 0.0 };
    }
    let idle = for_work.into_iter().filter(|(tid, time)| *time >= IDLE_SHARE * totals[tid]);
    Some(BTreeSet::from_iter(idle.map(|it| it.0)))
        .filter(|it| it.len() < totals.len())
        .unwrap_or_default()
}
