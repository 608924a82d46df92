//! The one grouping that the overview's tables are summed from.

use std::ops::AddAssign;

use skidless_engine::waits::{Cause, State};
use skidless_engine::{Field, Key, Kind, Pending, Resolver, Sample, Scan, Weight};

use crate::aggregate::{Labels, Measure, group_by};

/// In nanoseconds. Waits that are shorter often end before they can be read.
pub(super) const SHORT: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Sum {
    pub weight: Weight,
    /// Zero if it is not known, as is `longest`.
    pub count: u64,
    /// In nanoseconds.
    pub longest: u64,
    /// Its share of the time in which no thread ran. Only our own recordings say.
    pub elapsed: u64,
    /// How many waits shorter than [`SHORT`] were read.
    pub(super) short_reads: u64,
}

impl AddAssign for Sum {
    fn add_assign(&mut self, other: Self) {
        self.weight += other.weight;
        self.count = self.count.saturating_add(other.count);
        self.longest = self.longest.max(other.longest);
        self.elapsed = self.elapsed.saturating_add(other.elapsed);
        self.short_reads += other.short_reads;
    }
}

impl std::iter::Sum for Sum {
    fn sum<I: Iterator<Item = Self>>(parts: I) -> Self {
        let mut sum = Self::default();
        parts.for_each(|part| sum += part);
        sum
    }
}

impl Measure for Sum {
    fn add_sample(&mut self, sample: &Sample<'_>) {
        let (count, longest, elapsed) =
            sample.recorded_wait().map_or((0, 0, 0), |it| (it.count, it.longest, it.elapsed));
        let short_reads = u64::from((1..SHORT).contains(&longest));
        *self += Self { weight: Weight::of(sample), count, longest, elapsed, short_reads };
    }
}

/// What follows the state is absent unless the thread is blocked.
pub(super) struct Row {
    pub pid: Key,
    pub tid: Key,
    pub comm: Key,
    pub state: State,
    pub cause: Cause,
    pub object: Key,
    pub function: Key,
    pub line: Key,
    /// The values of the user's keys.
    pub keys: Vec<Key>,
    pub sum: Sum,
}

/// The innermost function of the user's own, or else the sampled one.
pub(crate) fn function() -> Field {
    let sampled = Field::known("sym");
    let mut field = Field::of_sample("function", "", Kind::Text, move |sample, resolver| {
        resolver.user_function(sample).or_else(|| Some(sampled.read(sample, resolver)))
    });
    field.role = skidless_engine::Role::Function;
    field
}

/// Whether a function of this name takes or releases a lock.
pub(crate) fn is_locking(name: &str) -> bool {
    const LOCKING: [&str; 14] = [
        "ObjectMonitor::enter",
        "ObjectMonitor::Enter",
        "contended",
        "lock_slow",
        "mutex_lock",
        "mutex_trylock",
        "mutex_timedlock",
        "mutex_clocklock",
        "mutex_unlock",
        "pthread_spin_lock",
        "pthread_spin_unlock",
        "rwlock_",
        "lock_wait",
        "lock_wake",
    ];
    let begins_word = |(at, _): (usize, &str)| !name[..at].ends_with(char::is_alphabetic);
    LOCKING.iter().any(|part| name.match_indices(part).any(begins_word))
}

/// The recorder knows a lock only by how glibc waits for it. The stack shows other libraries'.
fn cause(sample: &Sample<'_>, resolver: &mut Resolver<'_>) -> Option<Cause> {
    const DEEPEST: usize = 6;
    let cause = sample.recorded_wait()?.call.cause;
    if cause != Cause::Condition {
        return Some(cause);
    }
    let sites =
        Vec::from_iter(resolver.stack(sample).iter().take(DEEPEST).filter_map(|it| it.site));
    let is_lock = sites.into_iter().any(|site| {
        let (binary, symbol) = (resolver.site(site).binary, resolver.function(site));
        let name =
            symbol.map(|it| resolver.profile.binaries.symbol_name(binary, it)).unwrap_or_default();
        is_locking(&name)
    });
    Some(if is_lock { Cause::Lock } else { cause })
}

pub(super) fn request<'a>(scan: &mut Scan<'a>, keys: &[Field]) -> Pending<'a, Vec<Row>> {
    let number = |read: fn(&Sample<'_>, &mut Resolver<'_>) -> Option<u64>| {
        Field::of_sample("", "", Kind::Unsigned, move |sample, resolver| {
            read(sample, resolver).map(Key::Unsigned)
        })
    };
    let [pid, tid, comm, object, line] =
        ["pid", "tid", "comm", "wait", "userline"].map(Field::known);
    let of_thread =
        [pid, tid, comm, number(|sample, resolver| Some(resolver.state(sample)? as u64))];
    let cause = number(|sample, resolver| Some(cause(sample, resolver)? as u64));
    let of_wait = [&[cause, object, function(), line], keys].concat();
    // This spares reading the debug information for the samples of running threads.
    let if_blocked = |field: Field| {
        Field::of_sample("", "", field.kind, move |sample, resolver| {
            (resolver.state(sample)? == State::Blocked).then(|| field.read(sample, resolver))
        })
    };
    let read =
        Vec::from_iter(of_thread.iter().cloned().chain(of_wait.iter().cloned().map(if_blocked)));
    let (profile, columns) = (scan.profile, [&of_thread[..], &of_wait].concat());
    group_by::<Sum>(scan, &read).map(move |grouped, _| {
        let groups =
            grouped.rows(&Vec::from_iter(grouped.events()), &mut Labels::new(profile, &columns));
        let row = |(keys, &sum): (&[Key], &Sum)| {
            let (&[pid, tid, comm, state, cause, object, function, line], keys) =
                keys.split_first_chunk()?;
            let state = State::ALL.into_iter().find(|&it| state == Key::Unsigned(it as u64))?;
            let cause = if let Key::Unsigned(number) = cause {
                Cause::from_number(number)
            } else {
                Cause::Other
            };
            Some(Row {
                pid,
                tid,
                comm,
                state,
                cause,
                object,
                function,
                line,
                keys: keys.into(),
                sum,
            })
        };
        groups.iter().filter_map(row).collect()
    })
}
