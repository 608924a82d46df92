//! The running time, divided finely enough for every rule to take its part.

use std::cmp::Reverse;
use std::hash::Hash;

use foldhash::HashMap;
use skidless_binary::Position;
use skidless_engine::waits::State;
use skidless_engine::{
    BinaryId, Error, EventId, Field, Fold, Frame, Key, Profile, Resolver, Sample, Selection,
    Shares, SiteId, Tally, Trigger, Value, WaitFormat, Weight,
};
use skidless_hardware::ibs::Unit;
use skidless_perfdata::SampleType;
use skidless_pmu::sample::{Level, Operation, Snoop};

use super::activity::{Activity, Classifier};
use super::{Cause, Evidence, bounds};

/// What shares are of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    /// Each moment is divided among the threads that ran, or else among the waits.
    Wall,
    /// The same, without the moments at which no thread ran.
    Running,
    /// The running and the blocked time of all threads, added up.
    Threads,
    Cpu,
    /// The cycles of the hardware's samples of loads and stores, as in `mem report`.
    Latency,
    /// The period of an event that measures neither time nor latency.
    Events(EventId),
}

impl Basis {
    pub fn is_time(self) -> bool {
        !matches!(self, Self::Latency | Self::Events(_))
    }

    /// With the events that measure it.
    pub(super) fn of(profile: &Profile) -> Option<(Self, Vec<EventId>)> {
        let recorded = (0..).map(EventId).zip(profile.events()).filter(|(id, event)| {
            let it = event.capabilities;
            profile.derivation(*id).is_none() && event.samples > 0 && !it.is_off_cpu
        });
        let own = recorded.filter(|it| !it.1.capabilities.comes_in_bursts());
        // perf's own samples of waits do not say what else ran meanwhile.
        let has_schedule = profile.inputs.iter().all(|it| it.has_schedule())
            && profile.capabilities().all(|it| it.waits != Some(WaitFormat::Plain));
        let has_waits = profile.off_cpu_event().is_some();
        let timer = profile.timer_event().filter(|&it| has_waits || profile.event(it).samples > 0);
        let of_time = own.clone().find(|it| it.1.capabilities.shares == Shares::Time);
        if let Some(timer) = timer {
            let basis = match (has_schedule, has_waits) {
                (true, true) => Self::Wall,
                (true, false) => Self::Running,
                (false, true) => Self::Threads,
                (false, false) => Self::Cpu,
            };
            return Some((basis, vec![timer]));
        }
        if let Some((_, first)) = of_time {
            // A hybrid CPU has the event once for each type of core.
            let identity = |it: &skidless_engine::EventInfo| (it.attr.kind, it.attr.config as u32);
            let alike = own.filter(|it| identity(it.1) == identity(first));
            return Some((Self::Cpu, alike.map(|it| it.0).collect()));
        }
        let has_latency = |(id, it): &(EventId, &skidless_engine::EventInfo)| {
            super::memory::samples_accesses(&it.capabilities)
                && it.attr.sample_type.intersects(SampleType::WEIGHT | SampleType::WEIGHT_STRUCT)
                || profile.ibs_events(Unit::Op).is_ok_and(|all| all.contains(id))
        };
        let accesses = Vec::from_iter(own.clone().filter(has_latency).map(|it| it.0));
        match accesses.is_empty() {
            true => own.clone().next().map(|(id, _)| (Self::Events(id), vec![id])),
            false => Some((Self::Latency, accesses)),
        }
    }
}

pub(super) type Instruction = (BinaryId, Position);

/// Who answered an access, as far as the hardware says.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Served {
    NotSaid,
    OwnCache,
    /// As slow as a miss, like a load that waits for a line which another has asked for.
    Slowly,
    FarAway,
    OtherCore,
}

impl Served {
    pub fn is_slow(self) -> bool {
        !matches!(self, Self::NotSaid | Self::OwnCache)
    }
}

/// What the samples of a row have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub thread: Key,
    pub sampled: Option<Instruction>,
    pub cause: Option<Instruction>,
    pub sampled_function: Key,
    /// Whether that is the user's own, or has the user's inlined in it.
    pub is_own: bool,
    /// The innermost of the user's own, or else the sampled one.
    pub function: Key,
    pub line: Key,
    pub allocated_at: Key,
    pub activity: Activity,
    pub served: Served,
    /// The innermost of the watched functions that is on the stack.
    pub under: Option<usize>,
    /// The threads that ran or wanted to.
    pub threads: Option<u32>,
    pub has_free_cpu: Option<bool>,
}

impl Place {
    /// The sampled function, if it is a library's that the user's function calls.
    pub fn callee(&self) -> Key {
        let is_callee = !self.is_own && self.sampled_function != self.function;
        if is_callee { self.sampled_function } else { Key::Absent }
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Times {
    /// In the unit of the basis.
    pub time: u64,
    /// The same, before it was divided among threads.
    pub cpu: u64,
    /// It stays as it was when a rule takes a part.
    pub samples: u64,
}

impl Times {
    fn add(&mut self, other: Self) {
        self.samples += other.samples;
        self.time = self.time.saturating_add(other.time);
        self.cpu = self.cpu.saturating_add(other.cpu);
    }
}

/// The time that a rule has taken.
#[derive(Default)]
pub(super) struct Claim {
    pub time: u64,
    pub parts: Vec<(Place, u64)>,
}

impl Claim {
    pub fn add(&mut self, other: Self) {
        self.time = self.time.saturating_add(other.time);
        self.parts.extend(other.parts);
    }

    /// The values of `key` with their times, the costliest first. Absent ones are left out.
    pub fn ranked(&self, profile: &Profile, key: impl Fn(&Place) -> Key) -> Vec<(Key, u64)> {
        let mut sums = HashMap::<Key, u64>::default();
        for (place, time) in &self.parts {
            let sum = sums.entry(key(place)).or_default();
            *sum = sum.saturating_add(*time);
        }
        let mut sums = Vec::from_iter(sums.into_iter().filter(|it| it.0 != Key::Absent));
        sums.sort_by_cached_key(|&(key, time)| (Reverse(time), profile.show(key)));
        sums
    }

    pub fn costliest(&self, profile: &Profile, key: impl Fn(&Place) -> Key) -> Key {
        self.ranked(profile, key).first().map_or(Key::Absent, |it| it.0)
    }

    /// The value that has most of the time, if one has.
    pub fn usual<'p>(&self, profile: &'p Profile, key: impl Fn(&Place) -> Key) -> Value<'p> {
        let first = self.ranked(profile, key).into_iter().next();
        first.filter(|it| it.1 > self.time / 2).map_or(Value::Absent, |it| profile.show(it.0))
    }
}

pub(super) struct Rows<'p> {
    pub profile: &'p Profile,
    /// What no rule has taken yet.
    pub left: Vec<(Place, Times)>,
    /// Of all rows, as they were.
    pub running: Weight,
    pub cpu: u64,
    /// The running time by [`Place::threads`], which is also as it was.
    pub by_threads: HashMap<u32, Times>,
    /// By state, the waits' shares of the time in which no thread ran.
    pub elapsed: [u64; 3],
}

struct Adder<'a> {
    is_divided: bool,
    is_of_latency: bool,
    watched: &'a [Key],
    fields: [Field; 3],
    classifier: Classifier,
    path: Vec<Frame>,
    sums: Sums,
}

#[derive(Default)]
struct Sums {
    rows: HashMap<Place, Times>,
    samples: u64,
    elapsed: [u64; 3],
}

fn served(sample: &Sample<'_>) -> Served {
    /// No hit in a second-level cache takes this many cycles.
    const SLOW: u64 = 50;
    let (access, capabilities) = (sample.memory(), sample.capabilities());
    let is_said = capabilities.has_accesses || capabilities.trigger == Trigger::Ibs;
    let Some(source) = access.source.filter(|_| is_said) else { return Served::NotSaid };
    match (source.snoop(), source.level()) {
        (Some(Snoop::HitModified | Snoop::Peer), _) => Served::OtherCore,
        (
            _,
            None | Some(Level::AnyCache | Level::FillBuffer | Level::L0 | Level::L1 | Level::L2),
        ) if access.latency >= Some(SLOW) => Served::Slowly,
        (_, None | Some(Level::AnyCache | Level::FillBuffer)) => Served::NotSaid,
        (_, Some(Level::L0 | Level::L1 | Level::L2)) => Served::OwnCache,
        _ => Served::FarAway,
    }
}

impl Fold for Adder<'_> {
    type Part = Sums;

    fn add(&mut self, sample: &Sample<'_>, resolver: &mut Resolver<'_>) {
        let mut time = Weight::of(sample).period;
        if self.is_of_latency {
            let access = sample.memory();
            // A store without a latency is of another event, whose period does not compare.
            if access.latency.unwrap_or(0) == 0 && access.operation != Some(Operation::Load) {
                return;
            }
            time = time.saturating_mul(access.latency.unwrap_or(0).max(1));
        }
        if let Some(state) = resolver.state(sample).filter(|&it| it != State::Running) {
            let sum = &mut self.sums.elapsed[state as usize];
            *sum = sum.saturating_add(time);
            return;
        }
        let (sampled, cause) =
            (resolver.frame(sample).and_then(|it| it.site), resolver.cause(sample));
        let served = served(sample);
        // Hardware that says who served an access is precise enough to stand in for missing code.
        let cause = cause.or(sampled.filter(|_| served != Served::NotSaid));
        let is_own = sampled.is_some_and(|it| resolver.user_function_at(it).is_some());
        let instruction =
            |id: Option<SiteId>| id.map(|it| resolver.site(it)).map(|it| (it.binary, it.position));
        let (sampled, cause) = (instruction(sampled), instruction(cause));
        resolver.call_path(sample, &mut self.path);
        let [of_frame, own, thread] = &self.fields;
        let mut on_stack = self.path.iter().take_while(|_| !self.watched.is_empty());
        let under = on_stack.find_map(|&frame| {
            let function = of_frame.read_frame(frame, resolver);
            self.watched.iter().position(|&it| it == function)
        });
        let activity = self.classifier.activity(sample, &self.path, resolver);
        let mut function = own.read(sample, resolver);
        // Where no code is the user's own, the allocator's caller says more than the allocator.
        if activity == Activity::Allocating {
            let (inner, outer) =
                self.path.split_at(self.classifier.allocators_frames(&self.path, resolver));
            let is_inner = inner.iter().any(|&it| of_frame.read_frame(it, resolver) == function);
            let caller = outer.first().filter(|_| is_inner);
            function = caller.map_or(function, |&it| of_frame.read_frame(it, resolver));
        }
        let load = resolver.load(sample).filter(|_| self.is_divided);
        let place = Place {
            thread: thread.read(sample, resolver),
            sampled,
            cause,
            sampled_function: of_frame.read(sample, resolver),
            is_own,
            function,
            line: resolver.user_line_of_cause(sample).unwrap_or(Key::Absent),
            allocated_at: resolver.allocation_site(sample).unwrap_or(Key::Absent),
            activity,
            served,
            under,
            threads: load.map(|it| it.ready),
            has_free_cpu: load.and_then(|it| it.has_free_cpu),
        };
        let cpu = time.saturating_mul(load.map_or(1, |it| it.running).into());
        self.sums.rows.entry(place).or_default().add(Times { time, cpu, samples: 1 });
        self.sums.samples += 1;
    }

    fn finish(self, _: &mut Resolver<'_>) -> Sums {
        self.sums
    }
}

impl<'p> Rows<'p> {
    pub fn scan(
        profile: &'p Profile,
        selection: &Selection,
        (basis, events): (Basis, &[EventId]),
        watched: &[Key],
    ) -> Result<(Self, Tally), Error> {
        let is_divided = matches!(basis, Basis::Wall | Basis::Running);
        let waits = profile.off_cpu_event().filter(|_| basis == Basis::Wall);
        let events = Some(events.iter().copied().chain(waits).collect());
        let selection = Selection { events, latency: is_divided, ..selection.clone() };
        let (parts, tally) = profile.scan(&selection, || Adder {
            is_divided,
            is_of_latency: basis == Basis::Latency,
            watched,
            fields: [Field::known("sym"), crate::waits::function(), Field::known("tid")],
            classifier: Classifier::default(),
            path: Vec::new(),
            sums: Sums::default(),
        })?;
        let (mut all, mut whole) = (Sums::default(), Times::default());
        let mut by_threads = HashMap::<u32, Times>::default();
        for part in parts {
            all.samples += part.samples;
            for (sum, more) in all.elapsed.iter_mut().zip(part.elapsed) {
                *sum = sum.saturating_add(more);
            }
            for (place, times) in part.rows {
                all.rows.entry(place).or_default().add(times);
                place.threads.inspect(|&it| by_threads.entry(it).or_default().add(times));
                whole.add(times);
            }
        }
        let running = Weight { period: whole.time, samples: all.samples };
        let (left, elapsed) = (Vec::from_iter(all.rows), all.elapsed);
        Ok((Self { profile, left, running, cpu: whole.cpu, by_threads, elapsed }, tally))
    }

    /// What is left of the rows that `is_meant`.
    pub fn sum(&self, is_meant: impl Fn(&Place) -> bool) -> Times {
        let mut sum = Times::default();
        self.left.iter().filter(|it| is_meant(&it.0)).for_each(|it| sum.add(it.1));
        sum
    }

    /// The same with its parts, which stay where they are.
    pub fn look_at(&self, is_meant: impl Fn(&Place) -> bool) -> Claim {
        let parts = self.left.iter().filter(|it| is_meant(&it.0)).map(|it| (it.0, it.1.time));
        Claim { time: self.sum(&is_meant).time, parts: parts.collect() }
    }

    /// `choose` says which claim a row goes to, and what share of it.
    pub fn take_by<K: Eq + Hash>(
        &mut self,
        choose: impl Fn(&Place) -> Option<(K, f64)>,
    ) -> HashMap<K, Claim> {
        let mut claims = HashMap::<K, Claim>::default();
        for (place, Times { time, cpu, .. }) in &mut self.left {
            let Some((key, share)) = choose(place) else { continue };
            let part = |all: u64| ((all as f64 * share).ceil() as u64).min(all);
            let (claim, taken) = (claims.entry(key).or_default(), part(*time));
            (*time, *cpu) = (*time - taken, *cpu - part(*cpu));
            claim.time = claim.time.saturating_add(taken);
            claim.parts.push((*place, taken));
        }
        self.left.retain(|it| it.1.time > 0);
        claims
    }

    pub fn take(&mut self, is_meant: impl Fn(&Place) -> bool) -> Claim {
        self.take_up_to(u64::MAX, is_meant)
    }

    /// It takes the same share of each row.
    pub fn take_up_to(&mut self, most: u64, is_meant: impl Fn(&Place) -> bool) -> Claim {
        let share = most as f64 / self.sum(&is_meant).time.max(1) as f64;
        self.take_by(|it| is_meant(it).then_some(((), share))).remove(&()).unwrap_or_default()
    }

    pub fn bounds(&self, time: u64) -> [u64; 2] {
        bounds(time, self.running.period, self.running.samples)
    }

    /// At the claim's costliest function, and the costliest line in that.
    pub fn cause(&self, claim: &Claim, evidence: Evidence<'p>) -> Cause<'p> {
        let function = claim.costliest(self.profile, |it| it.function);
        let line = |it: &Place| if it.function == function { it.line } else { Key::Absent };
        let sampled =
            |it: &Place| if it.function == function { it.sampled_function } else { Key::Absent };
        let sampled = claim.costliest(self.profile, sampled);
        Cause {
            time: claim.time,
            bounds: self.bounds(claim.time),
            function: self.profile.show(function),
            line: self.profile.show(claim.costliest(self.profile, line)),
            sampled: self.profile.show(sampled),
            is_in_callee: sampled != Key::Absent
                && claim.parts.iter().any(|it| it.0.callee() == sampled),
            evidence,
        }
    }
}
