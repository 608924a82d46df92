//! The overview of waits: each thread's time by state, the costliest waits, and the locks among them.

mod holders;
mod idle;
mod rows;
mod unread;

pub use holders::{Activity, Holders};
pub use rows::Sum;
pub(crate) use rows::{function, is_locking};

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use skidless_engine::waits::{Cause, State, UNSAMPLED};
use skidless_engine::{Error, Field, Key, Profile, Scan, Selection, Tally, Value};

use holders::Spans;
use rows::Row;
use unread::Unread;

/// The costliest locks, for which the holders are looked into.
pub const MOST_LOCKS: usize = 10;

pub struct Thread<'p> {
    pub pid: Value<'p>,
    pub tid: Value<'p>,
    /// The name under which it spent the most time.
    pub comm: Value<'p>,
    /// Nanoseconds, by [`State`].
    pub times: [u64; 3],
    /// True if it only waits for work.
    pub is_idle: bool,
}

/// Blocked time with the same values of the keys.
pub struct Wait<'p> {
    pub values: Vec<Value<'p>>,
    /// The innermost of the user's own.
    pub function: Value<'p>,
    /// That of most of its time.
    pub cause: Cause,
    pub sum: Sum,
    /// For a condition, the same estimate as [`Lock::unread`].
    pub unread: u64,
    pub tids: BTreeSet<Value<'p>>,
    /// True if it is of the threads that only wait for work.
    pub is_idle: bool,
}

/// The time that one thread waited for a lock in one place.
pub struct Waiter<'p> {
    pub tid: Value<'p>,
    pub comm: Value<'p>,
    pub function: Value<'p>,
    pub line: Value<'p>,
    pub sum: Sum,
}

pub struct Lock<'p> {
    pub name: Value<'p>,
    pub pid: Value<'p>,
    pub sum: Sum,
    /// An estimate of the nanoseconds in further waits for it, which were too short to be read.
    pub unread: u64,
    pub waiters: Vec<Waiter<'p>>,
    pub holders: Holders<'p>,
}

/// Each list has its costliest first.
pub struct Overview<'p> {
    /// False if no event measures running time.
    pub has_running: bool,
    pub threads: Vec<Thread<'p>>,
    pub waits: Vec<Wait<'p>>,
    pub locks: Vec<Lock<'p>>,
}

impl Thread<'_> {
    pub fn total(&self) -> u64 {
        self.times.into_iter().fold(0, u64::saturating_add)
    }
}

/// Whether this function stands for time without a known place.
pub(crate) fn is_unsampled(function: &Value<'_>) -> bool {
    matches!(function, Value::Text(name) if name == UNSAMPLED)
}

/// It reads `offcpu-time` and the timer, whichever events `selection` has.
pub fn overview<'p>(
    profile: &'p Profile,
    selection: &Selection,
    keys: &[Field],
) -> Result<(Overview<'p>, Tally), Error> {
    let events = profile.timer_event().into_iter().chain(profile.off_cpu_event()).collect();
    let selection = Selection { events: Some(events), accumulate: false, ..selection.clone() };
    let mut scan = Scan::new(profile, &selection);
    let (rows, spans) = (rows::request(&mut scan, keys), Spans::request(&mut scan));
    let tally = scan.run()?;
    let rows = rows.get(&tally);
    let idle = idle::threads(&rows);
    let blocked = Vec::from_iter(rows.iter().filter(|row| row.state == State::Blocked));
    let overview = Overview {
        has_running: profile.timer_event().is_some(),
        threads: threads(&rows, &idle, profile),
        waits: waits(&blocked, &idle, profile),
        locks: locks(&blocked, spans.get(&tally), profile, &selection)?,
    };
    Ok((overview, tally))
}

fn threads<'p>(rows: &[Row], idle: &BTreeSet<Key>, profile: &'p Profile) -> Vec<Thread<'p>> {
    let mut by_thread = BTreeMap::<(Key, Key), ([u64; 3], BTreeMap<Value<'p>, u64>)>::new();
    for row in rows {
        let (times, names) = by_thread.entry((row.pid, row.tid)).or_default();
        for sum in
            [&mut times[row.state as usize], names.entry(profile.show(row.comm)).or_default()]
        {
            *sum = sum.saturating_add(row.sum.weight.period);
        }
    }
    let mut threads =
        Vec::from_iter(by_thread.into_iter().map(|((pid, tid), (times, names))| Thread {
            pid: profile.show(pid),
            tid: profile.show(tid),
            comm: names.into_iter().max_by_key(|it| it.1).map_or(Value::Absent, |it| it.0),
            times,
            is_idle: idle.contains(&tid),
        }));
    threads.sort_by_key(|it| (it.is_idle, Reverse(it.total())));
    threads
}

fn waits<'p>(blocked: &[&Row], idle: &BTreeSet<Key>, profile: &'p Profile) -> Vec<Wait<'p>> {
    let mut groups = BTreeMap::<_, Vec<&Row>>::new();
    for &row in blocked {
        let values = Vec::from_iter(row.keys.iter().map(|&key| profile.show(key)));
        let key = (idle.contains(&row.tid), values, profile.show(row.function));
        groups.entry(key).or_default().push(row);
    }
    let unread = Unread::new(Cause::Condition, blocked, profile);
    let mut waits =
        Vec::from_iter(groups.into_iter().map(|((is_idle, values, function), rows)| {
            let heaviest = rows.iter().max_by_key(|it| (it.sum.weight, it.cause as u8));
            Wait {
                values,
                function,
                cause: heaviest.map_or(Cause::Other, |it| it.cause),
                sum: rows.iter().map(|it| it.sum).sum(),
                unread: unread.like(&rows),
                tids: rows.iter().map(|it| profile.show(it.tid)).collect(),
                is_idle,
            }
        }));
    waits.sort_by_key(|it| (it.is_idle, Reverse(it.sum.weight.period)));
    waits
}

fn locks<'p>(
    blocked: &[&Row],
    spans: Spans,
    profile: &'p Profile,
    selection: &Selection,
) -> Result<Vec<Lock<'p>>, Error> {
    let mut by_lock = BTreeMap::<(Key, Key), Vec<&Row>>::new();
    for row in blocked.iter().filter(|row| row.cause == Cause::Lock) {
        by_lock.entry((row.pid, row.object)).or_default().push(row);
    }
    let mut all = Vec::from_iter(by_lock);
    let total = |rows: &[&Row]| rows.iter().map(|row| row.sum).sum::<Sum>();
    all.sort_by_cached_key(|(_, rows)| Reverse(total(rows).weight.period));
    let ids = Vec::from_iter(all.iter().map(|it| it.0));
    let holders = spans.holders(&ids, profile, selection)?;
    let unread = Unread::new(Cause::Lock, blocked, profile);
    let lock = |(((pid, name), rows), holders): (((Key, Key), Vec<&Row>), _)| {
        let mut sums = BTreeMap::<_, Sum>::new();
        for row in &rows {
            *sums
                .entry([row.tid, row.comm, row.function, row.line].map(|it| profile.show(it)))
                .or_default() += row.sum;
        }
        let waiter = |([tid, comm, function, line], sum): ([Value<'p>; 4], Sum)| Waiter {
            tid,
            comm,
            function,
            line,
            sum,
        };
        let mut waiters = Vec::from_iter(sums.into_iter().map(waiter));
        waiters.sort_by_key(|it| Reverse(it.sum.weight.period));
        Lock {
            name: profile.show(name),
            pid: profile.show(pid),
            sum: total(&rows),
            unread: unread.like(&rows),
            waiters,
            holders,
        }
    };
    Ok(all.into_iter().zip(holders).map(lock).collect())
}
