//! For how long a thread has stayed where its tick found it, by the switch records.
//!
//! ```text
//! tick --(no instruction)--> switched out, preempted --(held)--> switched in, on any CPU
//! ```

use foldhash::HashMap;

/// Judges how soon after a tick a worker must have got the CPU, for its wake-up to have been the cause.
/// If it was not, the thread ran on until a later interrupt.
pub(super) struct Promptness {
    /// The lower quartile, which late switches do not raise. It is 3 µs on some machines, and 50 on others.
    usual: u64,
    is_real_time: bool,
}

impl Promptness {
    const LONGEST: u64 = 1_000_000;

    pub fn new(is_real_time: bool) -> Self {
        Self { usual: 50_000, is_real_time }
    }

    pub fn accepts(&mut self, delay: u64) -> bool {
        if delay > Self::LONGEST {
            return false;
        }
        let (usual, step) = (self.usual, self.usual / 8);
        self.usual = if delay > usual { usual + step / 3 } else { usual - step };
        // In real time a wake-up always preempts, however long its interrupt takes.
        self.is_real_time || delay <= 2 * usual
    }
}

#[derive(Clone, Copy, Default)]
struct Thread {
    tick: u64,
    /// The first switch-out after the tick, and whether it was a preemption.
    left: Option<(u64, bool)>,
    /// The first switch-in after the tick.
    returned: Option<u64>,
    last_switch_in: u64,
}

/// The records of different CPUs may come in any order.
#[derive(Default)]
pub(super) struct Holds {
    threads: HashMap<i32, Thread>,
    /// For each burst under way, by its thread and its tick, when the thread ran again. On another CPU
    /// that thread may have its next tick meanwhile, and dropping the burst would hide slow code.
    bursts: HashMap<(i32, u64), u64>,
}

impl Holds {
    pub fn tick(&mut self, tid: i32, time: u64) {
        let thread = self.threads.entry(tid).or_default();
        if time > thread.tick {
            // If a later switch-in came first, an earlier one may have too.
            let returned = (thread.last_switch_in > time).then_some(time);
            *thread = Thread { tick: time, left: None, returned, ..*thread };
        }
    }

    pub fn switch_out(&mut self, tid: i32, time: u64, is_preempted: bool) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|it| time >= it.tick) {
            thread.left = thread.left.into_iter().chain([(time, is_preempted)]).min();
        }
    }

    pub fn switch_in(&mut self, tid: i32, time: u64) {
        let thread = self.threads.entry(tid).or_default();
        thread.last_switch_in = thread.last_switch_in.max(time);
        for (_, released) in self.bursts.iter_mut().filter(|it| it.0.0 == tid && time > it.0.1) {
            *released = time.min(*released);
        }
        if time > thread.tick {
            thread.returned = thread.returned.into_iter().chain([time]).min();
        }
    }

    pub fn forget(&mut self, tid: i32) {
        self.threads.remove(&tid);
    }

    /// How long after its tick the thread was preempted. `None` if it left its CPU for another reason.
    pub fn delay(&self, tid: i32, tick: u64) -> Option<u64> {
        let (left, is_preempted) = self.threads.get(&tid).filter(|it| it.tick == tick)?.left?;
        is_preempted.then_some(left - tick)
    }

    /// False if the thread has run again.
    pub fn begin_burst(&mut self, tid: i32, tick: u64) -> bool {
        let is_held =
            self.threads.get(&tid).is_some_and(|it| it.tick == tick && it.returned.is_none());
        self.bursts.extend(is_held.then_some(((tid, tick), u64::MAX)));
        is_held
    }

    /// The time before which the thread has not run again. `None` if that is not known.
    pub fn end_burst(&mut self, tid: i32, tick: u64) -> Option<u64> {
        self.bursts.remove(&(tid, tick))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ticked() -> Holds {
        let mut holds = Holds::default();
        holds.switch_in(7, 500);
        holds.tick(7, 1000);
        holds
    }

    fn after(records: impl Fn(&mut Holds)) -> Option<u64> {
        let mut holds = ticked();
        records(&mut holds);
        holds.delay(7, 1000)
    }

    #[test]
    fn only_a_preemption_holds_a_thread() {
        assert_eq!(after(|it| it.switch_out(7, 9000, true)), Some(8000));
        assert_eq!(after(|it| it.switch_out(7, 9000, false)), None);
        assert_eq!(after(|it| it.switch_out(8, 9000, true)), None);
    }

    #[test]
    fn a_late_preemption_is_told_by_what_is_usual_on_the_machine() {
        for usual in [3_000, 90_000] {
            let mut promptness = Promptness::new(false);
            (0..100).for_each(|_| _ = promptness.accepts(usual));
            assert_eq!([usual * 3 / 2, usual * 3].map(|it| promptness.accepts(it)), [true, false]);
        }
    }

    #[test]
    fn the_first_switch_in_ends_the_hold_in_whatever_order_the_rings_are_read() {
        let mut holds = ticked();
        assert!(holds.begin_burst(7, 1000));
        holds.tick(7, 50_000);
        holds.switch_in(7, 40_000);
        holds.switch_in(8, 15_000);
        holds.switch_in(7, 20_000);
        assert_eq!(holds.end_burst(7, 1000), Some(20_000));
        let mut holds = Holds::default();
        holds.switch_in(7, 20_000);
        holds.tick(7, 1000);
        holds.switch_out(7, 9000, true);
        assert!(!holds.begin_burst(7, 1000));
    }
}
