//! What the holders of a lock were doing while others waited for it.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::LazyLock;

use foldhash::HashMap;
use skidless_engine::waits::{Cause, State, UNSAMPLED_ADDRESS};
use skidless_engine::{
    Error, Field, Fold, Key, Pending, Profile, Resolver, Sample, Scan, Selection, Value,
};

use super::MOST_LOCKS;
use crate::aggregate::{Groups, Labels};

static OBJECT: LazyLock<Field> = LazyLock::new(|| Field::known("wait"));

/// A process, and a value of `wait` in it.
type LockId = (Key, Key);

/// The time that one holder spent in one place, while another thread was seen to wait.
pub struct Activity<'p> {
    pub tid: Value<'p>,
    pub comm: Value<'p>,
    pub state: Value<'p>,
    pub syscall: Value<'p>,
    pub object: Value<'p>,
    pub function: Value<'p>,
    pub line: Value<'p>,
    pub nanoseconds: u64,
}

/// What is known of the holders of a lock.
#[derive(Default)]
pub struct Holders<'p> {
    /// Each that a look at a waiter has named.
    pub threads: Vec<Value<'p>>,
    /// The costliest first. They may be rare; see [`Self::typical`].
    pub seen: Vec<Activity<'p>>,
    /// The length of the waits that were looked at, and of their parts that `seen` describes.
    lengths: [u128; 2],
}

impl<'p> Holders<'p> {
    /// It takes two looks to see what a holder does, so a lock that changes hands quickly shows only
    /// the few that stalled. Then this is empty.
    pub fn typical(&self) -> &[Activity<'p>] {
        const LEAST_SEEN: f64 = 0.1;
        let [all, described] = self.lengths.map(|it| it as f64);
        if described >= LEAST_SEEN * all { &self.seen } else { &[] }
    }

    pub(crate) fn add(&mut self, other: Self) {
        self.threads.extend(other.threads);
        self.seen.extend(other.seen);
        self.lengths = [0, 1].map(|at| self.lengths[at] + other.lengths[at]);
    }
}

#[derive(Default)]
pub(super) struct Spans {
    /// By lock and holder, the times at which another thread was seen to wait for that holder.
    by_holder: HashMap<(LockId, Key), Vec<Range<u64>>>,
    /// By lock, the length of the waits that were looked at, and the part with a known holder.
    lengths: HashMap<LockId, [u128; 2]>,
}

impl Fold for Spans {
    type Part = Self;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        if let Some(wait) = sample.recorded_wait().filter(|it| it.state == State::Blocked)
            && let Some((from, to)) = wait.seen.filter(|_| wait.call.cause == Cause::Lock)
            && let Some((pid, _)) = sample.task()
        {
            let task = |id| Key::Task(sample.input.process_space, id);
            let lock = (task(pid), OBJECT.read(sample, resolver));
            let length = wait.longest.min(sample.period.unwrap_or(0));
            let [all, known] = self.lengths.entry(lock).or_default();
            *all += u128::from(length);
            if let Some(holder) = wait.call.holder {
                *known += u128::from(length.min(to.saturating_sub(from)));
                let spans = self.by_holder.entry((lock, task(holder))).or_default();
                spans.extend((from < to).then_some(from..to));
            }
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self {
        self
    }
}

/// By holder: each lock's place in the list of locks, and spans that are in order and apart.
type Held = HashMap<Key, Vec<(usize, Vec<Range<u64>>)>>;

struct Meanwhile<'a> {
    locks: &'a [LockId],
    held: &'a Held,
    fields: &'a [Field],
    /// The fields' values, and then the lock's place.
    sums: Groups<Key, u64>,
}

/// When a sample's thread was in its place, and what each nanosecond of that stands for.
fn known_time(sample: &Sample<'_>) -> Option<(Range<u64>, u64)> {
    let (time, period) = sample.time().zip(sample.period)?;
    let length = match sample.recorded_wait() {
        // The others that the sample stands for were at other times.
        Some(wait) if wait.state == State::Blocked => {
            wait.seen.map(|_| wait.longest.min(period))?
        }
        None if sample.ip() != Some(UNSAMPLED_ADDRESS) => {
            return Some((time..time.saturating_add(1), period));
        }
        _ => period,
    };
    Some((time.saturating_sub(length)..time, 1))
}

impl Fold for Meanwhile<'_> {
    type Part = Groups<Key, u64>;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let holder = sample.task().map(|(_, tid)| Key::Task(sample.input.process_space, tid));
        let Some(locks) = holder.and_then(|it| self.held.get(&it)) else { return };
        let Some((own, scale)) = known_time(sample) else { return };
        let object = OBJECT.read(sample, resolver);
        // A thread that waits for a lock has given it up.
        for (lock, spans) in locks.iter().filter(|it| self.locks[it.0].1 != object) {
            let later = spans[spans.partition_point(|it| it.end <= own.start)..].iter();
            let overlaps = later
                .take_while(|it| it.start < own.end)
                .map(|it| it.end.min(own.end) - it.start.max(own.start));
            if let overlap @ 1.. = overlaps.sum::<u64>() * scale {
                let values = self.fields.iter().map(|field| field.read(sample, resolver));
                let sum =
                    self.sums.entry(&Vec::from_iter(values.chain([Key::Unsigned(*lock as u64)])));
                *sum = sum.saturating_add(overlap);
            }
        }
    }

    fn finish(self, _: &mut Resolver<'_>) -> Self::Part {
        self.sums
    }
}

fn united(mut spans: Vec<Range<u64>>) -> Vec<Range<u64>> {
    spans.sort_unstable_by_key(|it| it.start);
    spans.dedup_by(|next, kept| {
        let joins = next.start <= kept.end;
        kept.end = if joins { kept.end.max(next.end) } else { kept.end };
        joins
    });
    spans
}

impl Spans {
    pub fn request<'a>(scan: &mut Scan<'a>) -> Pending<'a, Self> {
        scan.add(Self::default).map(|parts, _| {
            let mut all = Self::default();
            for part in parts {
                for (key, spans) in part.by_holder {
                    all.by_holder.entry(key).or_default().extend(spans);
                }
                for (lock, more) in part.lengths {
                    let sums = all.lengths.entry(lock).or_default();
                    *sums = [0, 1].map(|at| sums[at] + more[at]);
                }
            }
            all
        })
    }

    /// For each of `locks`, which have the costliest first. The holders need not be among the selected
    /// threads.
    pub fn holders<'p>(
        self,
        locks: &[LockId],
        profile: &'p Profile,
        selection: &Selection,
    ) -> Result<Vec<Holders<'p>>, Error> {
        let mut all = Vec::from_iter(locks.iter().enumerate().map(|(place, lock)| {
            let [all, known] = self.lengths.get(lock).copied().unwrap_or_default();
            Holders {
                lengths: [all, if place < MOST_LOCKS { known } else { 0 }],
                ..Holders::default()
            }
        }));
        let places = HashMap::<_, usize>::from_iter(locks.iter().zip(0..));
        let mut held = Held::default();
        for ((lock, holder), spans) in self.by_holder {
            let Some(&place) = places.get(&lock) else { continue };
            all[place].threads.push(profile.show(holder));
            if place < MOST_LOCKS && !spans.is_empty() {
                held.entry(holder).or_default().push((place, united(spans)));
            }
        }
        if held.is_empty() {
            return Ok(all);
        }
        let mut fields =
            ["tid", "comm", "state", "syscall", "wait", "userline"].map(Field::known).to_vec();
        fields.push(super::rows::function());
        let selection = Selection { events: selection.events.clone(), ..Selection::default() };
        let (parts, _) = profile.scan(&selection, || Meanwhile {
            locks,
            held: &held,
            fields: &fields,
            sums: Groups::default(),
        })?;
        let (mut labels, mut sums) =
            (Labels::new(profile, &fields), std::collections::BTreeMap::<_, u64>::new());
        for (keys, &nanoseconds) in parts.iter().flat_map(Groups::iter) {
            let Some(&Key::Unsigned(lock)) = keys.last() else { continue };
            let values: [Value<'p>; 7] =
                std::array::from_fn(|at| profile.show(labels.of(at, keys[at])));
            let sum = sums.entry((lock as usize, values)).or_default();
            *sum = sum.saturating_add(nanoseconds);
        }
        for ((lock, [tid, comm, state, syscall, object, line, function]), nanoseconds) in sums {
            all[lock].seen.push(Activity {
                tid,
                comm,
                state,
                syscall,
                object,
                function,
                line,
                nanoseconds,
            });
        }
        all.iter_mut().for_each(|it| it.seen.sort_by_key(|it| Reverse(it.nanoseconds)));
        Ok(all)
    }
}
