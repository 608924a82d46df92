//! The clock that stamps files. It lags behind the real one by a timer tick or two.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use rustix::time::{ClockId, clock_gettime};

const LONGEST_LAG: Duration = Duration::from_millis(50);
const STEP: Duration = Duration::from_micros(500);

/// A file that changes from now on is stamped with this time or a later one.
pub fn now() -> SystemTime {
    let time = clock_gettime(ClockId::RealtimeCoarse);
    UNIX_EPOCH + Duration::new(time.tv_sec.max(0) as u64, time.tv_nsec as u32)
}

/// Waits until [`now`] is later than the stamp of any file that was written before `moment`.
pub fn pass(moment: SystemTime) {
    // Bounded, in case the clock was set back.
    while moment.duration_since(now()).is_ok_and(|lag| lag < LONGEST_LAG) {
        std::thread::sleep(STEP);
    }
}
