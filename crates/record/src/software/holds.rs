//! For how long a thread has stayed where its tick found it, by the switch records.
//!
//! ```text
//! tick --(no instruction)--> switched out, preempted --(held)--> switched in, on any CPU
//! ```

use foldhash::HashMap;

/// The nanoseconds within which a worker that preempts at once has the CPU. One that does not must
/// wait for the end of the thread's slice, which takes milliseconds.
pub(super) const PROMPT: u64 = 100_000;
/// In real time it always preempts, however long a virtual machine takes to deliver the interrupt.
pub(super) const PROMPT_IN_REAL_TIME: u64 = 1_000_000;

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
pub(super) struct Holds(HashMap<i32, Thread>);

impl Holds {
    pub fn tick(&mut self, tid: i32, time: u64) {
        let thread = self.0.entry(tid).or_default();
        if time > thread.tick {
            // If a later switch-in came first, an earlier one may have too.
            let returned = (thread.last_switch_in > time).then_some(time);
            *thread = Thread { tick: time, left: None, returned, ..*thread };
        }
    }

    pub fn switch_out(&mut self, tid: i32, time: u64, is_preempted: bool) {
        if let Some(thread) = self.0.get_mut(&tid).filter(|it| time >= it.tick) {
            thread.left = thread.left.into_iter().chain([(time, is_preempted)]).min();
        }
    }

    pub fn switch_in(&mut self, tid: i32, time: u64) {
        let thread = self.0.entry(tid).or_default();
        thread.last_switch_in = thread.last_switch_in.max(time);
        if time > thread.tick {
            thread.returned = thread.returned.into_iter().chain([time]).min();
        }
    }

    pub fn forget(&mut self, tid: i32) {
        self.0.remove(&tid);
    }

    /// The time before which the thread's memory is as its tick left it. `None` if the thread may
    /// have run on after the tick.
    pub fn held_until(&self, tid: i32, tick: u64, prompt: u64) -> Option<u64> {
        let thread = self.0.get(&tid).filter(|it| it.tick == tick)?;
        let (left, is_preempted) = thread.left?;
        (is_preempted && left - tick <= prompt).then_some(thread.returned.unwrap_or(u64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(records: impl Fn(&mut Holds)) -> Option<u64> {
        let mut holds = Holds::default();
        holds.switch_in(7, 500);
        holds.tick(7, 1000);
        records(&mut holds);
        holds.held_until(7, 1000, PROMPT)
    }

    #[test]
    fn only_a_prompt_preemption_holds_a_thread() {
        assert_eq!(after(|it| it.switch_out(7, 9000, true)), Some(u64::MAX));
        assert_eq!(after(|it| it.switch_out(7, 9000, false)), None);
        assert_eq!(after(|it| it.switch_out(7, 3_000_000, true)), None);
        assert_eq!(after(|it| it.switch_out(8, 9000, true)), None);
    }

    #[test]
    fn the_first_switch_in_ends_the_hold_in_whatever_order_the_rings_are_read() {
        let held = after(|it| {
            it.switch_in(7, 40_000);
            it.switch_out(7, 30_000, false);
            it.switch_in(7, 20_000);
            it.switch_out(7, 9000, true);
        });
        assert_eq!(held, Some(20_000));
        let mut holds = Holds::default();
        holds.switch_in(7, 20_000);
        holds.tick(7, 1000);
        holds.switch_out(7, 9000, true);
        assert_eq!(holds.held_until(7, 1000, PROMPT), Some(1000));
    }
}
