use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use skidless_waits::{Call, Change, State, Step};

use super::accounts::Accounts;
use crate::watch::{Look, Observation};

const TASK: (i32, i32) = (7, 7);

/// One thread, whose life a test spells out.
struct Life {
    accounts: Accounts,
    now: u64,
}

impl Life {
    fn new() -> Self {
        let mut life = Self { accounts: Accounts::default(), now: 1 };
        life.accounts.observe(1, Observation::Enabled(true));
        life.step(Change::Exec);
        life
    }

    fn step(&mut self, change: Change) {
        let step = Step { time: self.now, task: TASK, cpu: None, change };
        self.accounts.observe(self.now, Observation::Step(step));
    }

    fn look(&mut self, began: u64, name: &str) {
        let look = Look { began, call: Call { name: name.into(), ..Call::default() }, place: None };
        self.accounts.observe(self.now, Observation::Look(TASK.1, Arc::new(look)));
    }

    fn wait(&mut self, length: u64, seen_in: Option<&str>) {
        self.step(Change::Switch(State::Blocked));
        self.now += length / 2;
        seen_in.inspect(|name| self.look(self.now, name));
        self.accounts.observe(self.now, Observation::Tick);
        self.now += length - length / 2;
        self.step(Change::Switch(State::Running));
    }

    /// The nanoseconds and the count, by state and system call.
    fn end(mut self) -> BTreeMap<String, (u64, u64)> {
        self.accounts.observe(self.now, Observation::Flush);
        let mut sums = BTreeMap::<_, (u64, u64)>::new();
        for entry in self.accounts.entries {
            let name = entry.look.map(|it| String::from_utf8(it.call.name.clone()).unwrap());
            let sum = sums
                .entry(format!("{} {}", entry.state.name(), name.unwrap_or_default()))
                .or_default();
            *sum = (sum.0 + entry.amount.nanoseconds, sum.1 + entry.amount.count);
        }
        sums
    }
}

#[test]
fn unseen_short_waits_do_not_go_to_a_long_one() {
    let mut life = Life::new();
    (0..100).for_each(|turn| life.wait(100_000, (turn == 40).then_some("read")));
    life.wait(900_000_000, Some("nanosleep"));
    life.wait(60_000, None);
    life.wait(400_000_000, None);
    let expected = [
        ("blocked ", (400_000_000, 1)),
        ("blocked nanosleep", (900_000_000, 1)),
        ("blocked read", (10_060_000, 101)),
    ];
    assert_eq!(life.end(), BTreeMap::from(expected.map(|(name, sum)| (name.into(), sum))));
}

#[test]
fn waits_that_are_seen_more_easily_do_not_take_the_time_of_the_others() {
    let mut life = Life::new();
    for turn in 0..100 {
        life.wait(20_000_000, (turn % 30 == 7).then_some("short"));
        life.wait(30_000_000, Some("long"));
    }
    let sums = life.end();
    assert_eq!(
        (sums["blocked short"], sums["blocked long"]),
        ((2_000_000_000, 100), (3_000_000_000, 100))
    );
}

#[test]
fn a_look_during_which_the_thread_ran_is_not_used() {
    let mut life = Life::new();
    life.wait(1000, None);
    life.step(Change::Switch(State::Blocked));
    life.look(life.now - 1, "torn");
    life.now += 1000;
    assert_eq!(life.end(), BTreeMap::from([("blocked ".into(), (2000, 2))]));
}

#[test]
fn the_time_from_a_wake_up_to_a_cpu_is_runnable() {
    let mut life = Life::new();
    life.accounts.observe(life.now, Observation::RunDelay(TASK.1, 500));
    life.step(Change::Switch(State::Blocked));
    life.look(life.now, "read");
    life.now += 5_000_000;
    life.accounts.observe(life.now, Observation::RunDelay(TASK.1, 3_000_500));
    life.step(Change::Switch(State::Running));
    let sums = life.end();
    assert_eq!((sums["blocked read"], sums["runnable read"]), ((2_000_000, 1), (3_000_000, 0)));
}

proptest! {
    #![proptest_config(skidless_testkit::seeded(200))]

    #[test]
    fn every_nanosecond_is_written_once(
        turns in prop::collection::vec((1..3_000_000u64, 10..32u32, 0..4u8), 1..60),
    ) {
        let (mut life, mut waits) = (Life::new(), 0);
        for (running, power, kind) in turns {
            life.now += running;
            if kind == 0 {
                life.step(Change::Switch(State::Runnable));
                life.now += 1 << power;
                life.step(Change::Switch(State::Running));
            } else {
                life.wait(1 << power, [None, Some("a"), Some("b")][kind as usize - 1]);
                waits += 1;
            }
        }
        let (lifetime, sums) = (life.now - 1, life.end());
        let blocked = sums.iter().filter(|it| it.0.starts_with("blocked"));
        prop_assert_eq!(sums.values().map(|it| it.0).sum::<u64>(), lifetime);
        prop_assert_eq!(blocked.map(|it| it.1.1).sum::<u64>(), waits);
    }
}
