//! Sharing a burst's tick among its calls.
//!
//! All that the tick measured is that the thread spent time at one instruction. So the time goes to
//! the later executions of that instruction, and to the calls that they are in.

use skidless_pmu::software::CallWeights;
use skidless_runahead::{Call, End, Event, Taken, Trace};

/// The most samples of a burst.
const MOST_DRAWN: f64 = 48.0;
/// This part of the time goes by the instructions that ran, so that no call has none.
const BY_INSTRUCTIONS: f64 = 1.0 / 16.0;
/// Of two executions of a load, the one that reaches a new page is this much likelier to have waited.
const NEW_PAGE: f64 = 32.0;

/// Each straight run's share of the tick. `start` is where the tick found the thread.
fn shares_of_runs(start: u64, branches: &[Taken]) -> Vec<f64> {
    let work = |run: &Taken| f64::from(run.instructions) + f64::from(run.lines_written);
    let again = branches.array_windows().map(|[before, run]| {
        let weight = 1.0 + f64::from(run.lines_written);
        match (before.to..=run.from).contains(&start) {
            true if run.pages > before.pages => weight + NEW_PAGE,
            true => weight,
            false => 0.0,
        }
    });
    let again = Vec::from_iter([0.0].into_iter().chain(again));
    let (all_work, all_again) = (branches.iter().map(work).sum::<f64>(), again.iter().sum::<f64>());
    let share = |(run, again): (&Taken, f64)| match work(run) / all_work.max(1.0) {
        by_work if all_again == 0.0 => by_work,
        by_work => BY_INSTRUCTIONS * by_work + (1.0 - BY_INSTRUCTIONS) * again / all_again,
    };
    branches.iter().zip(again).map(share).collect()
}

/// A call's shares of the tick.
#[derive(Clone, Copy, Default)]
struct Shares {
    own: f64,
    with_callees: f64,
    is_unfinished: bool,
}

/// For each branch. Only those of calls mean anything.
fn shares_of_calls(start: u64, Trace { branches, end, .. }: &Trace) -> Vec<Shares> {
    let mut shares = vec![Shares::default(); branches.len()];
    // The calls in progress, each with the share that had passed when it began.
    let (mut open, mut passed) = (Vec::<(usize, f64)>::new(), 0.0);
    for (index, (taken, share)) in branches.iter().zip(shares_of_runs(start, branches)).enumerate()
    {
        passed += share;
        open.last().inspect(|(call, _)| shares[*call].own += share);
        let is_left =
            |(call, _): &mut (usize, f64)| branches[*call].stack_pointer < taken.stack_pointer;
        while let Some((call, began)) = open.pop_if(is_left) {
            shares[call].with_callees = passed - began;
        }
        open.extend(taken.is_call().then_some((index, passed)));
    }
    for (call, began) in open {
        shares[call].with_callees = passed - began;
        shares[call].is_unfinished = 2 * call < branches.len() || *end == End::SystemCall;
    }
    shares
}

/// Draws calls, half for their number and half for their time. Each comes with the nanoseconds that it
/// stands for without its callees, which add up to at most `period`. `random` is from 0 to 1.
pub(super) fn draw(
    trace: &Trace,
    (start, period): (u64, u64),
    random: f64,
) -> Vec<(&Event<Call>, u64, CallWeights)> {
    let shares = shares_of_calls(start, trace);
    let calls = Vec::from_iter(trace.calls.iter().map(|call| (call, shares[call.branches - 1])));
    let (kept, time) = (calls.len() as f64, calls.iter().map(|it| it.1.with_callees).sum::<f64>());
    let each_stands_for = trace.branches.iter().filter(|it| it.is_call()).count() as f64 / kept;
    let mut position = random;
    let drawn = Vec::from_iter(calls.into_iter().filter_map(|(call, shares)| {
        let size = 1.0 / kept + shares.with_callees / time.max(f64::MIN_POSITIVE);
        let chance = (size * MOST_DRAWN / 2.0).min(1.0);
        position = position.fract() + chance;
        (position >= 1.0).then_some((call, shares, each_stands_for / chance))
    }));
    let excess = drawn.iter().map(|(_, shares, count)| shares.own * count).sum::<f64>().max(1.0);
    let nanoseconds = |share: f64| (share.min(1.0) * period as f64) as u64;
    let callee = |call: &Event<Call>| trace.branches[call.branches - 1].to;
    let weigh = |&(call, Shares { own, with_callees, is_unfinished }, count): &(_, Shares, f64)| {
        let siblings = drawn.iter().filter(|it| callee(it.0) == callee(call)).count() as u16;
        let (time, calls) = (nanoseconds(with_callees * count), (1000.0 * count) as u64);
        (
            call,
            nanoseconds(own * count / excess),
            CallWeights { time, calls, siblings, is_unfinished },
        )
    };
    drawn.iter().map(weigh).collect()
}
