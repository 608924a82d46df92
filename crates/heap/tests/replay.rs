//! The replay's sites, against histories whose true order is known.

use proptest::prelude::*;
use skidless_heap::protocol::tag;
use skidless_heap::{Chunk, Code, Life, Moment, Replay, Touch};

const PID: i32 = 7;
const RINGS: usize = 3;
const START: u64 = 0x10_0000;
/// The time between steps.
const STEP: u64 = 10;

/// One thread's allocation.
#[derive(Clone, Copy, Debug)]
struct Step {
    ring: usize,
    /// One of a few small blocks, or `None` for a large block over all of them.
    block: Option<u64>,
    site: u64,
    is_timed: bool,
    /// If the recorder reads the rings after it, for how many more steps that pass lasts.
    pass: Option<u64>,
}

fn untimed(ring: usize, site: u64) -> Step {
    Step { ring, block: Some(0), site, is_timed: false, pass: None }
}

fn timed(ring: usize, site: u64) -> Step {
    Step { is_timed: true, ..untimed(ring, site) }
}

/// The first step is at [`STEP`].
fn replay_of(steps: &[Step]) -> Replay {
    let (mut replay, mut last_pass) = (Replay::default(), 0);
    let mut rings: [Vec<u64>; RINGS] = Default::default();
    replay.observe(0, PID, Life::Exec { name: [0; 16] });
    for (step, number) in steps.iter().zip(1..) {
        let (words, time) = (&mut rings[step.ring], STEP * number);
        if step.is_timed || step.block.is_none() {
            words.extend([tag::TIME << tag::SHIFT, time]);
        }
        match step.block {
            Some(block) => words.extend([16 << tag::SHIFT | (START + 16 * block), step.site]),
            None => words.extend([tag::SAMPLED << tag::SHIFT | START, step.site, 1 << 16, 0, 0, 0]),
        }
        if let Some(length) = step.pass.or((number == steps.len() as u64).then_some(0)) {
            let end = time + 7 + STEP * length;
            for (ring, words) in std::mem::take(&mut rings).into_iter().enumerate() {
                let chunk = Chunk { ring, pid: PID, time: last_pass..end, words };
                replay.add(&chunk, true, &mut |_, _, _| Code::User);
            }
            last_pass = time + 7;
        }
    }
    replay
}

/// After so many steps.
fn timer(steps: usize) -> Moment {
    let time = STEP * steps as u64 + 5;
    Moment { time, pid: PID, until: time, logged: None }
}

fn burst(before: &[Step], ring: usize) -> Moment {
    let count = before.iter().filter(|it| it.ring == ring).count() as u64;
    Moment { logged: Some((ring, count)), ..timer(before.len()) }
}

fn site(steps: &[Step], moment: Moment, ahead: Option<u64>) -> u64 {
    replay_of(steps).sites(moment, &[Touch { address: START + 8, ahead }]).unwrap()[0]
}

#[test]
fn a_timer_has_no_site_where_the_order_is_unclear() {
    assert_eq!(site(&[timed(0, 1)], timer(1), None), 1);
    assert_eq!(site(&[timed(0, 1), untimed(0, 2)], timer(1), None), 0);
}

#[test]
fn a_burst_has_the_site_of_the_last_allocation_before_its_tick_or_of_its_own() {
    let steps = [timed(0, 1), untimed(0, 2), untimed(0, 3), untimed(0, 4)];
    assert_eq!([1, 2, 3, 4].map(|it| site(&steps, burst(&steps[..it], 0), None)), [1, 2, 3, 4]);
    assert_eq!(site(&steps, burst(&steps[..2], 0), Some(9)), 9);
}

#[test]
fn a_burst_has_no_site_that_another_thread_replaced_while_it_read_memory() {
    let steps = [timed(0, 1), timed(1, 2)];
    let read_until = |until| site(&steps, Moment { until, ..burst(&steps[..1], 0) }, None);
    assert_eq!([2 * STEP - 1, 2 * STEP].map(read_until), [1, 0]);
}

#[test]
fn a_burst_has_no_sites_if_its_thread_ran_on_after_the_tick() {
    let steps = [timed(0, 1), timed(0, 2)];
    let moment = Moment { logged: Some((0, 2)), ..timer(1) };
    assert_eq!(replay_of(&steps).sites(moment, &[Touch { address: START, ahead: None }]), None);
}

fn any_step() -> impl Strategy<Value = Step> {
    let (block, pass) =
        (prop::option::weighted(0.8, 0..3u64), prop::option::weighted(0.15, 0..4u64));
    (0..RINGS, block, 1..4u64, prop::bool::weighted(0.4), pass)
        .prop_map(|(ring, block, site, is_timed, pass)| Step { ring, block, site, is_timed, pass })
}

proptest! {
    #![proptest_config(skidless_testkit::seeded(3000))]

    #[test]
    fn a_site_is_the_true_one_or_absent(
        history in prop::collection::vec((any_step(), prop::option::of(0..RINGS)), 1..30),
    ) {
        let (steps, bursts): (Vec<_>, Vec<_>) = history.into_iter().unzip();
        let mut replay = replay_of(&steps);
        let touches = [0, 1, 2].map(|block| Touch { address: START + 16 * block, ahead: None });
        for (done, ring) in (1..).zip(bursts) {
            let before = &steps[..done];
            let moment = ring.map_or(timer(done), |ring| burst(before, ring));
            for (block, found) in (0..).zip(replay.sites(moment, &touches).unwrap()) {
                // A program touches only what it has allocated.
                let last = before.iter().rfind(|it| it.block.is_none_or(|it| it == block));
                prop_assert!(last.is_none_or(|it| [0, it.site].contains(&found)), "{done}, {block}");
            }
        }
    }
}
